/* What a shepherd says on its connection. It is the user's word: it is stored and shown, and never acted on. */
#include "clients.h"
#include "fields.h"
#include "inquiry.h"
#include "jobs.h"
#include "journal.h"
#include "operate.h"
#include "run_cgroup.h"
#include "run_end.h"
#include "witness/witness.h"

#include <errno.h>
#include <sys/param.h>

#define MAX_NAME_LENGTH 1024
#define SMALL_WORDS (16 << 10)

struct enrolment {
    struct run *run;
    struct run_name name;
    struct process shepherd; /* a copy of the run's */
    bool wants_cgroup, wants_move;
    uint32_t launcher_pid;
    char *cgroup;
};

static void set_name(char **field, const char *text)
{
    AUTO_FREE char *name = xasprintf("%.*s", MAX_NAME_LENGTH, text);
    set_text(field, name);
}

static void describe(struct run *run, const Enrol *enrol)
{
    RunRecord *record = run->record;
    bool is_new = !record->size;
    run->takes_orders = enrol->takes_orders || !jobs_get(run->daemon->jobs, run->record->job);
    set_name(&record->program, enrol->program);
    set_name(&record->first_host, enrol->first_host);
    record->size = enrol->size;
    record->custody = enrol->custody;
    record->most_ranks = MAX(record->most_ranks, enrol->n_ranks);
    if (!record->finished) {
        record->keep_leftovers = enrol->keep_leftovers;
        SET_NUMBERS(record->report, ranks, enrol->ranks, enrol->n_ranks);
    }
    if (is_new)
        note_enrolled(record);
    run_changed(run);
}

static void send_testimony(void *context)
{
    struct client *client = context;
    AUTO_MESSAGE Testimony *testimony = run_testimony(client->run);
    size_t count = client->testimonies_owed + (client->request != nullptr);
    for (client->testimonies_owed = 0; count; count--) {
        if (link_backlog(client->link) < MAX_BACKLOG)
            CLIENT_ANSWER(client, TESTIMONY, testimony, testimony);
        else
            client_reply(client, &(Reply)REPLY__INIT);
    }
}

static void send_enrolled(void *context)
{
    struct client *client = context;
    if (client->run->state == RUN_STARTING) {
        wait_on(&client->wait, &client->run->changes, send_enrolled, client);
        return;
    }
    Enrolled enrolled = ENROLLED__INIT;
    enrolled.cgroup = client->run->record->cgroup;
    CLIENT_ANSWER(client, ENROLLED, enrolled, &enrolled);
    if (client->testimonies_owed)
        send_testimony(client);
}

static void enrol_in_task(void *context)
{
    struct enrolment *enrolment = context;
    struct process_stat stat = {};
    if (process_stat(enrolment->shepherd.pid, &stat) == 0 && process_alive(&enrolment->shepherd))
        enrolment->shepherd.start_time = stat.start_time;
    /* The witness will tell who signals the launcher, so it cannot be just any process. */
    if ((uint32_t)stat.parent != enrolment->launcher_pid)
        enrolment->launcher_pid = 0;
    enrolment->cgroup =
        run_cgroup_enrol(&enrolment->shepherd, enrolment->name, enrolment->wants_cgroup, enrolment->wants_move);
}

static void enrolled_locally(void *context)
{
    AUTO_FREE struct enrolment *enrolment = context;
    struct run *run = enrolment->run;
    run->shepherd.start_time = enrolment->shepherd.start_time;
    run->record->launcher_pid = enrolment->launcher_pid;
    run_begin(run, enrolment->cgroup);
    free(enrolment->cgroup);
}

/* The job is the user's word too, unless root's record agrees; and one that is over is a stale environment's. */
static const JobKey *job_of(struct client *client, const JobKey *named)
{
    const Job *job = jobs_named(client->daemon->jobs, named);
    if (!job)
        return named;
    return job_belongs_to(job, client->uid) && job->state != JOB__STATE__ENDED ? job->key : nullptr;
}

static Refusal *enrol_locally(struct client *client, struct run_name name, struct run **result)
{
    const Enrol *enrol = client->request->enrol;
    Refusal *refusal = runs_refuse(client->daemon, name) ?: enrol->wants_cgroup ? drain_refuse(name.uid) : nullptr;
    if (refusal) {
        note_refusal(name.uid, refusal);
        return refusal;
    }
    /* Whoever connected may have passed the socket on and exited, and the pid gone to another's process. */
    struct process shepherd = {};
    int error = -process_hold(&shepherd, client->pid);
    if (error && error != ESRCH)
        return overloaded(error);
    if (error || !runs_as(client->pid, client->uid)) {
        if (!error)
            process_close(&shepherd);
        return refusal_new(REFUSAL__REASON__NOT_ALLOWED, "do not run hydrun set-uid",
                           "the process that connected is gone, or is another user's");
    }

    struct enrolment *enrolment = xcalloc(1, sizeof *enrolment);
    *enrolment = (struct enrolment){ .name = name,
                                     .shepherd = shepherd,
                                     .wants_cgroup = enrol->wants_cgroup,
                                     .wants_move = enrol->wants_move,
                                     .launcher_pid = enrol->launcher_pid };
    error = -task_start(client->daemon->loop, enrol_in_task, enrolled_locally, enrolment);
    if (error > 0) {
        free(enrolment);
        process_close(&shepherd);
        return overloaded(error);
    }
    *result = enrolment->run = run_new(client->daemon, name, job_of(client, enrol->job));
    enrolment->run->shepherd = shepherd;
    return nullptr;
}

static bool is_shepherd_of(const struct client *client, const struct run *run)
{
    return run && run->state <= RUN_ORPHANED && !run->connected && client->pid == (run->child_pid ?: run->shepherd.pid ?: (pid_t)run->record->shepherd_pid);
}

/* The limit is for all of a user's runs together, since a status lists every rank. */
static size_t ranks_elsewhere(const struct client *client, const RunKey *key)
{
    size_t count = 0;
    const struct run *run;
    TAILQ_FOREACH (run, &client->daemon->runs, entry) {
        const RunRecord *record = run->record;
        if (record->uid == client->uid && (record->key->run != key->run || record->key->node != key->node))
            count += record->most_ranks;
    }
    return count;
}

void answer_enrol(struct client *client)
{
    const Enrol *enrol = client->request->enrol;
    if (!enrol->key || enrol->n_ranks + ranks_elsewhere(client, enrol->key) > MAX_RUN_RANKS) {
        client_refuse(client, refusal_new(REFUSAL__REASON__BAD_REQUEST, "use more nodes",
                                          "a run needs an id, and a user at most %d ranks here", MAX_RUN_RANKS));
        return;
    }
    const struct run_name name = { .uid = client->uid, .run = enrol->key->run, .node = enrol->key->node };
    struct run *run = runs_get(client->daemon, name);
    Refusal *refusal = is_shepherd_of(client, run) ? nullptr : enrol_locally(client, name, &run);
    if (refusal) {
        client_refuse(client, refusal);
        return;
    }
    client_tie(client, run);
    describe(run, enrol);
    if (run->state == RUN_STARTING && enrol->wants_move) {
        Reply admitted = REPLY__INIT;
        admitted.body_case = REPLY__BODY_ADMITTED;
        link_send(client->link, &admitted);
    }
    send_enrolled(client);
}

void hear_started(struct client *shepherd, const Request *request)
{
    struct run *run = shepherd->run;
    const Started *started = request->started;
    if (started->n_pids > run->record->report->n_ranks)
        return;
    if (started->n_pids && !run->record->n_pids)
        note_ranks_started(run->record);
    SET_NUMBERS(run->record, pids, started->pids, started->n_pids);
    if (run->watch)
        witness_update(run->watch, run->record);
    run_changed(run);
}

static void ask_systemd_and_testify(void *context)
{
    struct client *client = context;
    struct daemon *daemon = client->daemon;
    if (client->request->testify->all_well || !daemon->under_systemd || daemon->draining || daemon->shutdown.finding)
        send_testimony(client);
    else
        probe_refresh(&daemon->shutdown, &client->wait, send_testimony, client);
}

void answer_testify(struct client *client)
{
    if (!client->request->testify->signalled ||
        !inquiry_start(client->run, &client->wait, ask_systemd_and_testify, client))
        ask_systemd_and_testify(client);
}

/* Whether the records of a user's live runs can take so many bytes more. */
static bool has_room(const struct client *client, size_t bytes)
{
    const struct run *run;
    if (bytes <= SMALL_WORDS)
        return true;
    TAILQ_FOREACH (run, &client->daemon->runs, entry)
        if (run->record->uid == client->uid)
            bytes += run->record->report_bytes + run->record->verdict_bytes;
    if (bytes > MAX_USER_BYTES)
        journal_for_user(client->uid, "the live runs of uid %u hold %d MiB of reports, so one more is dropped",
                         client->uid, MAX_USER_MIB);
    return bytes <= MAX_USER_BYTES;
}

void hear_finished(struct client *shepherd, const Request *request)
{
    struct run *run = shepherd->run;
    RunRecord *record = run->record;
    size_t bytes = link_message_bytes(shepherd->link);
    if (!request->finished->report || request->finished->report->n_ranks > record->report->n_ranks ||
        !has_room(shepherd, bytes))
        return;
    record->report_bytes = bytes;
    bool is_news = !record->finished;
    SET_MESSAGE(record->report, request->finished->report);
    record->finished = true;
    record->keep_leftovers = request->finished->keep_leftovers;
    run->finished_us = run->finished_us ?: monotonic_us();
    run_changed(run);
    if (is_news)
        wake_all(&run->changes);
}

static void conclude_live(const struct client *client, struct run *run, const Verdict *verdict, size_t bytes)
{
    if (!has_room(client, bytes) || !record_conclude(run, run->record, verdict))
        return;
    run->record->verdict_bytes = bytes;
    run_changed(run);
    wake_all(&run->changes);
}

void hear_conclude(struct client *shepherd, const Request *request)
{
    conclude_live(shepherd, shepherd->run, request->conclude->verdict, link_message_bytes(shepherd->link));
}

void hear_fallback(struct client *shepherd, const Request *request)
{
    if (link_message_bytes(shepherd->link) <= SMALL_WORDS)
        SET_MESSAGE(shepherd->run->fallback, request->fallback->verdict);
}

void answer_conclude(struct client *client)
{
    const RunKey *key = client->request->conclude->key;
    struct run *run = key ? runs_find(client->daemon, client->uid, key) : nullptr;
    AUTO_MESSAGE RunRecord *record = key && !run ? records_find(client->daemon->records, client->uid, key) : nullptr;
    if (run) {
        conclude_live(client, run, client->request->conclude->verdict, client->request_bytes);
    } else if (!record) {
        client_refuse(client, refusal_new(REFUSAL__REASON__NOT_FOUND, "", "there is no record of that run"));
        return;
    } else if (record_conclude(nullptr, record, client->request->conclude->verdict)) {
        records_save(client->daemon->records, record, true);
    }
    client_reply(client, &(Reply)REPLY__INIT);
}
