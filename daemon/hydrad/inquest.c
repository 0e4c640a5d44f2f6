/* Questions about the end of a run. One that is just now ending is waited for, and the question asked again. */
#include "boots.h"
#include "clients.h"
#include "jobs.h"
#include "text.h"

#include <fcntl.h>
#include <stdlib.h>

#define PATIENCE (3 * SECOND)
#define MAX_STATUS_SIZE (1 << 20) /* with 65,536 groups */

static bool wait_for(struct client *client, struct run *run)
{
    uint64_t waited = monotonic_us() - client->asked_us;
    if (waited >= PATIENCE)
        return false;
    wait_on(&client->wait, &run->changes, client_resume, client);
    wait_at_most(&client->wait, client->daemon->loop, PATIENCE - waited);
    return true;
}

static void report_loss(struct client *client, NodeReport report, Loss *loss)
{
    report.loss = loss;
    report.casualties = report.ranks;
    report.n_casualties = report.n_ranks;
    CLIENT_ANSWER(client, REPORT, report, &report);
}

static void report_unknown_run(struct client *client)
{
    const Inquest *inquest = client->request->inquest;
    struct boots *boots = client->daemon->boots;
    bool rebooted = *inquest->boot_id && strcmp(inquest->boot_id, boots_current(boots)) != 0;
    AUTO_MESSAGE Loss *loss = rebooted ? boots_loss(boots, inquest->boot_id) : message_new(&loss__descriptor);
    if (!rebooted)
        loss->detail = xstrdup("its hydrad has no record of the run");
    NodeReport report = NODE_REPORT__INIT;
    report.node = inquest->key->node;
    report.host = (char *)own_host();
    report_loss(client, report, loss);
}

static void hold_inquest(struct client *client)
{
    const RunKey *key = client->request->inquest->key;
    struct run *run = runs_find(client->daemon, client->uid, key);
    /* A shepherd that has reported may yet have been killed, unless it has told of losing its parent. */
    if (run && !run->record->report->orphaning && !run->record->ended_us && wait_for(client, run))
        return;

    AUTO_MESSAGE RunRecord *stored = run ? nullptr : records_find(client->daemon->records, client->uid, key);
    const RunRecord *record = run ? run->record : stored;
    if (!record) {
        report_unknown_run(client);
    } else if (record->finished || record->report->loss) {
        CLIENT_ANSWER(client, REPORT, report, record->report);
    } else {
        Loss loss = LOSS__INIT;
        loss.fate = run && run->state <= RUN_LIVE ? LOSS__FATE__LINK_BROKE : LOSS__FATE__UNEXPLAINED;
        report_loss(client, *record->report, &loss);
    }
}

void answer_inquest(struct client *client)
{
    if (client->request->inquest->key && client->request->inquest->about_job)
        answer_about_job(client);
    else if (client->request->inquest->key)
        hold_inquest(client);
    else
        client_refuse(client, refusal_new(REFUSAL__REASON__BAD_REQUEST, "", "the inquest names no run"));
}

static uint64_t signal_set(const char *status, const char *line_start)
{
    const char *line = strstr(status, line_start);
    return line ? strtoull(line + strlen(line_start), nullptr, 16) : 0;
}

/* From /proc/PID/status, which unlike process_stat() never blocks. A fatal signal stays pending while it works. */
static bool is_dying_or_orphaned(const struct run *run)
{
    struct buffer content = {};
    AUTO_FREE char *path = xasprintf("/proc/%d/status", run->shepherd.pid);
    const char *status = read_file(AT_FDCWD, path, MAX_STATUS_SIZE, &content) == 0 ? (char *)content.data : "";
    uint64_t size, parent = 0, dumping = 0;
    find_number(status, "PPid:", &parent);
    find_number(status, "CoreDumping:", &dumping);
    uint64_t pending = signal_set(status, "\nSigPnd:") | signal_set(status, "\nShdPnd:");
    bool dying = dumping || !find_number(status, "VmSize:", &size) || pending & ~signal_set(status, "\nSigBlk:");
    buffer_free(&content);
    return dying || (run->record->launcher_pid && parent != run->record->launcher_pid);
}

static bool about_to_end(const struct run *run)
{
    const RunRecord *record = run->record;
    if (run->state == RUN_STARTING || record->ended_us)
        return false;
    if (run->state > RUN_LIVE || (record->finished && monotonic_us() - run->finished_us < PATIENCE))
        return true;
    return is_dying_or_orphaned(run);
}

static void tell_latest_failure(struct client *client)
{
    struct run *run;
    TAILQ_FOREACH (run, &client->daemon->runs, entry)
        if (run->record->uid == client->uid && about_to_end(run) && wait_for(client, run))
            return;
    AUTO_MESSAGE RunRecord *record = records_latest_failure(client->daemon->records, client->uid);
    if (record)
        CLIENT_ANSWER(client, RECORD, record, record);
    else
        client_refuse(client, refusal_new(REFUSAL__REASON__NOT_FOUND, "name the run's first node with -w HOST",
                                          "there is no record of a failed run of yours"));
}

/* Anyone may label a run with the id of a job that is yet to come, so root is shown only those of the job's user. */
static uid_t viewer_of_job(const struct client *client, const char *job_id)
{
    size_t count;
    Job *const *jobs = jobs_list(client->daemon->jobs, &count);
    while (count--)
        if (jobs[count]->has_uid && may_see(client->uid, jobs[count]->uid) && strcmp(jobs[count]->key->id, job_id) == 0)
            return jobs[count]->uid;
    return client->uid;
}

static void tell_job(struct client *client, const char *job_id)
{
    const uid_t viewer = viewer_of_job(client, job_id);
    struct run *run;
    TAILQ_FOREACH (run, &client->daemon->runs, entry)
        if (may_see(viewer, run->record->uid) && run->record->job && strcmp(run->record->job->id, job_id) == 0 &&
            about_to_end(run) && wait_for(client, run))
            return;
    AUTO_MESSAGE RunRecord *record = records_of_job(client->daemon->records, viewer, job_id);
    if (record)
        CLIENT_ANSWER(client, RECORD, record, record);
    else
        client_refuse(client,
                      refusal_new(REFUSAL__REASON__NOT_FOUND, "check the id, or name the job's nodes with -w HOSTS",
                                  "there is no record of a run of yours in job %s", job_id));
}

static void tell_run(struct client *client, struct run_name name)
{
    struct run *run = runs_get(client->daemon, name);
    if (run && !run->record->verdict && about_to_end(run) && wait_for(client, run))
        return;
    AUTO_MESSAGE RunRecord *stored = run ? nullptr : records_get(client->daemon->records, name);
    RunRecord *record = run ? run->record : stored;
    if (!record)
        client_refuse(client, refusal_new(REFUSAL__REASON__NOT_FOUND, "ask another of the run's nodes with -w HOST",
                                          "the record of run " RUN_ID_FORMAT " is damaged", name.run));
    else
        CLIENT_ANSWER(client, RECORD, record, record);
}

void answer_why(struct client *client)
{
    const char *prefix = client->request->why->run_prefix;
    struct run_search search;
    if (*client->request->why->job_id) {
        tell_job(client, client->request->why->job_id);
        return;
    }
    if (!*prefix) {
        tell_latest_failure(client);
        return;
    }
    if (!run_search_init(&search, client->uid, prefix)) {
        client_refuse(client, refusal_new(REFUSAL__REASON__BAD_REQUEST, "give 1 to 16 hexadecimal digits",
                                          "that is not the start of a run's id"));
        return;
    }

    const struct run *run;
    TAILQ_FOREACH (run, &client->daemon->runs, entry)
        run_search_consider(&search, record_name(run->record));
    records_search(client->daemon->records, &search);
    if (search.result == FOUND_ONE)
        tell_run(client, search.found);
    else if (search.result == FOUND_SEVERAL)
        client_refuse(client, refusal_new(REFUSAL__REASON__BAD_REQUEST, "give more digits",
                                          "%s is ambiguous: it fits both " RUN_ID_FORMAT " and " RUN_ID_FORMAT, prefix,
                                          search.found.run, search.other_run));
    else
        client_refuse(client,
                      refusal_new(REFUSAL__REASON__NOT_FOUND, "check the id, or name the run's first node with -w HOST",
                                  "there is no record of a run of yours that starts with %s", prefix));
}
