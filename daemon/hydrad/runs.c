#include "runs.h"

#include "boots.h"
#include "evidence.h"
#include "fields.h"
#include "jobs.h"
#include "recognition.h"
#include "run_end.h"
#include "witness/witness.h"

#include <signal.h>
#include <string.h>

#define MAX_RUNS 8192
#define MAX_USER_RUNS 1024
#define SAVE_DELAY (20 * MILLISECOND)
/* A run that is over sooner is written once, and never synced. */
#define DURABLE_AGE (250 * MILLISECOND)

struct run *runs_get(struct daemon *daemon, struct run_name name)
{
    struct run *run;
    TAILQ_FOREACH (run, &daemon->runs, entry)
        if (run->record->uid == name.uid && run->record->key->run == name.run && run->record->key->node == name.node)
            break;
    return run;
}

struct run *runs_find(struct daemon *daemon, uid_t asker, const RunKey *key)
{
    struct run *run, *found = nullptr;
    TAILQ_FOREACH (run, &daemon->runs, entry) {
        const RunRecord *record = run->record;
        if (record->key->run == key->run && record->key->node == key->node &&
            (found ? record->uid == asker : may_see(asker, record->uid)))
            found = run;
    }
    return found;
}

Refusal *runs_refuse(struct daemon *daemon, struct run_name name)
{
    if (geteuid() != 0 && name.uid != geteuid())
        return not_our_user();
    if (daemon->draining)
        return refusal_new(REFUSAL__REASON__DAEMON_DOWN, "use another node", "the node is shutting down");
    if (runs_get(daemon, name))
        return refusal_new(REFUSAL__REASON__BAD_REQUEST, "launch it again", "this run already has a shepherd here");
    size_t all = 0, own = 0;
    const struct run *run;
    TAILQ_FOREACH (run, &daemon->runs, entry) {
        all++;
        own += run->record->uid == name.uid;
    }
    if (own >= MAX_USER_RUNS || all >= MAX_RUNS)
        return refusal_new(REFUSAL__REASON__RESOURCES, "wait for some to end",
                           "hydrad takes at most %d runs at a time from one user, and %d in all", MAX_USER_RUNS,
                           MAX_RUNS);
    return nullptr;
}

static struct run *add_run(struct daemon *daemon, RunRecord *record)
{
    struct run *run = xcalloc(1, sizeof *run);
    run->daemon = daemon;
    run->record = record;
    run->cgroup_events.fd = -1;
    TAILQ_INIT(&run->changes);
    TAILQ_INIT(&run->connection);
    TAILQ_INSERT_TAIL(&daemon->runs, run, entry);
    return run;
}

struct run *run_new(struct daemon *daemon, struct run_name name, const JobKey *job)
{
    RunRecord *record = message_new(&run_record__descriptor);
    record->format = RECORD_FORMAT;
    record->uid = name.uid;
    record->key = message_new(&run_key__descriptor);
    record->key->run = name.run;
    record->key->node = name.node;
    if (job_key_valid(job)) {
        record->job = message_new(&job_key__descriptor);
        set_text(&record->job->scheduler, job->scheduler);
        set_text(&record->job->id, job->id);
        record->job->attempt = job->attempt;
    }
    record->started_us = realtime_us();
    record->boot_id = xstrdup(boots_current(daemon->boots));
    record->report = message_new(&node_report__descriptor);
    record->report->node = name.node;
    record->report->host = xstrdup(own_host());
    return add_run(daemon, record);
}

void run_free(struct run *run)
{
    struct daemon *daemon = run->daemon;
    TAILQ_REMOVE(&daemon->runs, run, entry);
    run->state = RUN_LINGERING;
    wake_all(&run->changes);
    wake_all(&run->connection);
    timer_stop(&run->save_timer);
    wait_cancel(&run->shutdown_wait);
    run_stop_lingering(run);
    process_close(&run->shepherd);
    message_free(run->record);
    message_free(run->fallback);
    free(run);
    if (daemon->draining && !runs_busy(daemon))
        loop_exit(daemon->loop);
}

static uint64_t age_us(const struct run *run)
{
    return realtime_us() - run->record->started_us;
}

static void on_save_timer(void *context)
{
    struct run *run = context;
    /* By the time it enrols, a shepherd has joined its job's memory cgroup. */
    if (run->state == RUN_LIVE && run->enrolled && !run->oom)
        run->oom = oom_baseline_new(run->shepherd.pid);
    uint64_t age = age_us(run);
    if (age < DURABLE_AGE)
        timer_start(&run->save_timer, run->daemon->loop, DURABLE_AGE - age, on_save_timer, run);
    else
        run_save(run);
}

void run_save(struct run *run)
{
    timer_stop(&run->save_timer);
    records_save(run->daemon->records, run->record, age_us(run) >= DURABLE_AGE);
    run->save_due = false;
}

void run_changed(struct run *run)
{
    if (run->save_due || run->state == RUN_STARTING)
        return;
    run->save_due = true;
    timer_start(&run->save_timer, run->daemon->loop, SAVE_DELAY, on_save_timer, run);
}

void runs_save_all(struct daemon *daemon)
{
    struct run *run;
    TAILQ_FOREACH (run, &daemon->runs, entry)
        if (timer_running(&run->save_timer) || run->state == RUN_SWEEPING)
            records_save(daemon->records, run->record, true);
}

static void follow(struct run *run)
{
    run->state = RUN_LIVE;
    process_watch(&run->shepherd, run->daemon->loop, run_shepherd_ended, run);
}

void run_begin(struct run *run, const char *cgroup)
{
    RunRecord *record = run->record;
    record->shepherd_pid = run->shepherd.pid;
    record->shepherd_start_time = run->shepherd.start_time;
    set_text(&record->cgroup, cgroup ?: "");
    run->watch = witness_watch(run->daemon->witness, record);
    follow(run);
    run_changed(run);
    if (run->doomed)
        run_kill(run);
    wake_all(&run->changes);
}

static void take_up(void *context, RunRecord *record)
{
    struct daemon *daemon = context;
    if (strcmp(record->boot_id, boots_current(daemon->boots)) != 0) {
        if (!record->finished && !record->report->loss)
            record_loss(record, boots_loss(daemon->boots, record->boot_id));
        record->ended_us = record->ended_us ?: realtime_us();
        set_text(&record->cgroup, "");
        records_save(daemon->records, record, true);
        message_free(record);
        return;
    }

    struct run *run = add_run(daemon, record);
    const Job *job = jobs_get(daemon->jobs, record->job);
    run->doomed = job && job->state == JOB__STATE__ENDED;
    if (record->ended_us) {
        run_sweep(run);
        return;
    }
    run->watch = witness_watch(daemon->witness, record);
    if (recognition_hold(run) < 0) {
        run_shepherd_ended(run);
        return;
    }
    run->oom = oom_baseline_new(run->shepherd.pid);
    follow(run);
    recognition_start(run);
}

void runs_take_up(struct daemon *daemon)
{
    records_take_open(daemon->records, take_up, daemon);
}

void runs_end_job(struct daemon *daemon, const JobKey *job)
{
    struct run *run, *next;
    TAILQ_FOREACH_SAFE (run, &daemon->runs, entry, next)
        if (same_job(run->record->job, job))
            run_kill(run);
}

bool runs_busy(const struct daemon *daemon)
{
    const struct run *run;
    TAILQ_FOREACH (run, &daemon->runs, entry)
        if (run->state != RUN_LINGERING)
            return true;
    return false;
}

void runs_drain(struct daemon *daemon)
{
    struct run *run;
    daemon->draining = true;
    TAILQ_FOREACH (run, &daemon->runs, entry)
        if (run->state == RUN_LIVE)
            process_signal(&run->shepherd, SIGTERM);
}

Testimony *run_testimony(struct run *run)
{
    struct daemon *daemon = run->daemon;
    Testimony *testimony = run->watch ? witness_testify(run->watch, run->record) : message_new(&testimony__descriptor);
    testimony->shutting_down = daemon->draining || daemon->shutdown.finding;
    const Job *job = jobs_get(daemon->jobs, run->record->job);
    if (job && (!job->has_uid || job->uid == run->record->uid)) {
        Job shown = *job;
        JobEntry cgroups = JOB_ENTRY__INIT; /* by which the judge tells the job's memory limit from another */
        if (job->entry) {
            cgroups.cgroup = job->entry->cgroup;
            cgroups.v1_cgroups = job->entry->v1_cgroups;
            cgroups.n_v1_cgroups = job->entry->n_v1_cgroups;
        }
        shown.entry = &cgroups;
        shown.inquiry_command.len = 0;
        shown.time_used_us = job_time_used(job);
        testimony->job = message_copy(&shown);
    }
    return testimony;
}

bool runs_as(pid_t pid, uid_t uid)
{
    char status[1024];
    uint64_t real_uid;
    return read_text(status, sizeof status, "/proc/%d/status", pid) > 0 && find_number(status, "Uid:", &real_uid) &&
           real_uid == uid;
}
