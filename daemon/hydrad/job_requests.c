/* What a scheduler's plugin asks of us. */
#include "admission.h"
#include "clients.h"
#include "inquiry.h"
#include "jobs.h"

#include <signal.h>

void answer_job(struct client *client)
{
    struct daemon *daemon = client->daemon;
    const Job *job;
    Refusal *refusal = jobs_update(daemon->jobs, client->request->job, &job);
    if (refusal) {
        client_refuse(client, refusal);
        return;
    }
    AUTO_MESSAGE JobKey *ended = job->state == JOB__STATE__ENDED ? message_copy(job->key) : nullptr;
    client_reply(client, &(Reply)REPLY__INIT);
    admission_foresee(daemon, job);
    runs_end_job(daemon, ended);
    wake_all(&daemon->awaiting_job);
}

/* Another user's run may have named the job before it was recorded, and must not hold up its end. */
static bool is_in_job(const struct run *run, const Job *job)
{
    const RunRecord *record = run->record;
    return job && same_job(record->job, job->key) && (!job->has_uid || may_see(record->uid, job->uid));
}

static void await_runs(void *context)
{
    struct client *client = context;
    const Terminate *terminate = client->request->terminate;
    const Job *job = jobs_named(client->daemon->jobs, terminate->key);
    Terminated answer = TERMINATED__INIT;
    struct run *run, *live = nullptr;
    TAILQ_FOREACH (run, &client->daemon->runs, entry) {
        if (is_in_job(run, job) && run->state != RUN_LINGERING) {
            live = run;
            answer.remaining++;
        }
    }
    uint64_t waited = monotonic_us() - client->asked_us;
    if (live && waited < terminate->wait_us) {
        /* A scheduler may allow more time than a visitor has. */
        timer_stop(&client->lifetime);
        wait_on(&client->wait, &live->changes, await_runs, client);
        wait_at_most(&client->wait, client->daemon->loop, terminate->wait_us - waited);
        return;
    }
    answer.runs = client->terminated.runs;
    answer.n_runs = client->terminated.n_runs;
    CLIENT_ANSWER(client, TERMINATED, terminated, &answer);
}

void answer_terminate(struct client *client)
{
    const Job *job = jobs_named(client->daemon->jobs, client->request->terminate->key);
    struct run *run;
    client->terminated.n_runs = 0;
    TAILQ_FOREACH (run, &client->daemon->runs, entry) {
        if (!is_in_job(run, job) || run->state != RUN_LIVE)
            continue;
        APPEND(client->terminated.runs, client->terminated.n_runs, run->record->key->run);
        process_signal(&run->shepherd, SIGTERM);
    }
    await_runs(client);
}

static struct run *run_in_question(const struct client *client)
{
    return runs_find(client->daemon, client->uid, client->request->inquest->key);
}

static void testify_again(void *context)
{
    struct client *client = context;
    struct run *run = run_in_question(client);
    AUTO_MESSAGE Testimony *testimony = run ? run_testimony(run) : message_new(&testimony__descriptor);
    CLIENT_ANSWER(client, TESTIMONY, testimony, testimony);
}

void answer_about_job(struct client *client)
{
    struct run *run = run_in_question(client);
    if (!run || !inquiry_start(run, &client->wait, testify_again, client))
        testify_again(client);
}
