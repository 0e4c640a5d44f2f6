#include "run_end.h"

#include "cgroup.h"
#include "evidence.h"
#include "fields.h"
#include "inquiry.h"
#include "jobs.h"
#include "journal.h"
#include "operate.h"
#include "run_cgroup.h"
#include "strays.h"
#include "text.h"
#include "tidying.h"
#include "witness/witness.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#define LAST_WORDS (250 * MILLISECOND)
#define SWEEP_RETRY (10 * SECOND)
#define MAX_UNKILLABLE 8

static struct poller *lingering;

struct sweep {
    struct run *run;
    char *directory;
    bool kill, removed;
};

void record_loss(RunRecord *record, Loss *loss)
{
    NodeReport *report = record->report;
    message_free(report->loss);
    report->loss = loss;
    SET_NUMBERS(report, casualties, report->ranks, report->n_ranks);
}

/* Anyone can write a verdict that blames a node. Only what we saw ourselves bears it out. */
static Cause__Kind witnessed_fault(struct run *run, const RunRecord *record, Cause__Kind claimed)
{
    if (claimed != CAUSE__KIND__HARDWARE && claimed != CAUSE__KIND__NODE_REBOOTED)
        return CAUSE__KIND__UNKNOWN;
    AUTO_MESSAGE Testimony *fresh = run && run->watch ? run_testimony(run) : nullptr;
    const Testimony *own = fresh ?: record->finished ? nullptr : record->report->testimony;
    bool seen = own && claimed == CAUSE__KIND__NODE_REBOOTED && own->shutting_down;
    for (size_t i = 0; own && claimed == CAUSE__KIND__HARDWARE && i < own->n_hardware; i++)
        seen |= own->hardware[i]->fatal;
    return seen ? claimed : CAUSE__KIND__UNKNOWN;
}

bool record_conclude(struct run *run, RunRecord *record, const Verdict *verdict)
{
    if (record->verdict || !verdict || !verdict->cause)
        return false;
    record->verdict = message_copy(verdict);
    record->verdict->run = record->key->run;
    record->node_fault = witnessed_fault(run, record, verdict->cause->kind);
    journal_verdict(record);
    note_verdict(record);
    return true;
}

/* A success gives way to the scheduler's reason for ending the job. */
static void fall_back(struct run *run)
{
    const Job *job = jobs_get(run->daemon->jobs, run->record->job);
    if (run->fallback && (run->fallback->exit_status || !job || job->reason <= JOB__REASON__COMPLETED))
        record_conclude(run, run->record, run->fallback);
}

static void name_unkillable(RunRecord *record)
{
    NodeReport *report = record->report;
    size_t count;
    AUTO_FREE pid_t *pids = cgroup_processes(record->cgroup, &count);
    if (report->n_unkillable)
        return;
    for (size_t i = 0; i < count && i < MAX_UNKILLABLE; i++) {
        RankProcess *process = message_new(&rank_process__descriptor);
        process->pid = pids[i];
        process->rank = -1;
        for (size_t k = 0; k < record->n_pids && k < report->n_ranks; k++)
            if (record->pids[k] == process->pid)
                process->rank = (int32_t)report->ranks[k];
        APPEND(report->unkillable, report->n_unkillable, process);
    }
}

static void sweep_again(void *context)
{
    run_sweep(context);
}

static void on_cgroup_event(struct polled *events, uint32_t)
{
    run_sweep(CONTAINER_OF(events, struct run, cgroup_events));
}

void run_stop_lingering(struct run *run)
{
    poller_close(lingering, &run->cgroup_events);
    timer_stop(&run->timer);
}

static void linger(struct run *run)
{
    run->state = RUN_LINGERING;
    run->cgroup_events = (struct polled){ run_cgroup_watch(run->record->cgroup), on_cgroup_event };
    if (run->cgroup_events.fd < 0 || (!lingering && poller_new(run->daemon->loop, &lingering) < 0) ||
        poller_add(lingering, &run->cgroup_events, EPOLLPRI) < 0) {
        close_fd(&run->cgroup_events.fd);
        timer_start(&run->timer, run->daemon->loop, SWEEP_RETRY, sweep_again, run);
    }
    wake_all(&run->changes);
}

static void swept(struct run *run, bool removed, bool killed)
{
    RunRecord *record = run->record;
    bool first_time = !record->ended_us;
    if (first_time) {
        record->ended_us = realtime_us();
        if (record->report->loss && !record->finished && run->enrolled)
            tidying_start(run);
        if (killed && !removed)
            name_unkillable(record);
        fall_back(run);
        if (!record->verdict && !(record->custody == CUSTODY__WATCHED && record->finished)) {
            note_no_verdict(record);
            journal_for_user(record->uid, "run " RUN_ID_FORMAT " of uid %u (%s) ended here with no verdict: %s",
                             record->key->run, record->uid, record->program,
                             record->finished ? "its shepherd lost touch with hydrun" : "its shepherd was lost");
        }
    }
    if (removed)
        set_text(&record->cgroup, "");
    if (removed || first_time)
        run_save(run);
    if (removed)
        run_free(run);
    else if (run->doomed && !killed)
        run_sweep(run);
    else
        linger(run);
}

static void sweep_in_task(void *context)
{
    struct sweep *sweep = context;
    sweep->removed = run_cgroup_sweep(sweep->directory, sweep->kill);
}

static void on_swept(void *context)
{
    AUTO_FREE struct sweep *sweep = context;
    free(sweep->directory);
    swept(sweep->run, sweep->removed, sweep->kill);
}

void run_sweep(struct run *run)
{
    run_stop_lingering(run);
    run->state = RUN_SWEEPING;
    if (!*run->record->cgroup) {
        swept(run, true, false);
        return;
    }
    struct sweep *sweep = xcalloc(1, sizeof *sweep);
    *sweep = (struct sweep){ run, xstrdup(run->record->cgroup), .kill = run->doomed || !run->record->keep_leftovers };
    if (task_start(run->daemon->loop, sweep_in_task, on_swept, sweep) < 0) {
        /* The run itself may be what has used up the threads. */
        if (sweep->kill)
            cgroup_kill(sweep->directory);
        free(sweep->directory);
        free(sweep);
        timer_start(&run->timer, run->daemon->loop, LAST_WORDS, sweep_again, run);
    }
}

static Loss *loss_of_shepherd(const struct run *run)
{
    Loss *loss = message_new(&loss__descriptor);
    loss->shepherd = message_new(&death__descriptor);
    loss->shepherd->pid = run->record->shepherd_pid;
    loss->shepherd->status_known = run->status_known;
    loss->shepherd->wait_status = run->wait_status;
    return loss;
}

/* Its ranks had ended, but it still carried their output, and the link to the nodes below. */
static void explain_late_death(struct run *run)
{
    RunRecord *record = run->record;
    if (!run->status_known || !run->wait_status || run->doomed || record->verdict || record->custody ||
        record->report->orphaning)
        return;
    record->report->loss = loss_of_shepherd(run);
    record->report->loss->fate = LOSS__FATE__SHEPHERD_DIED;
    message_free(record->report->testimony);
    record->report->testimony = run_testimony(run);
}

static void explain_loss(struct run *run)
{
    RunRecord *record = run->record;
    Loss *loss = loss_of_shepherd(run);
    /* One that never spoke to this daemon may have finished in good order, with nobody to tell. */
    if (run->status_known ? run->wait_status != 0 : run->enrolled)
        loss->fate = LOSS__FATE__SHEPHERD_DIED;
    else if (run->child_pid && !run->enrolled)
        loss->detail = xstrdup("the launch was given up before any rank started here");
    else if (!run->enrolled)
        loss->detail = xstrdup("its shepherd ended while hydrad was not running");
    loss->before_launch = run->child_pid && !run->enrolled && loss->fate != LOSS__FATE__SHEPHERD_DIED;
    if (loss->fate == LOSS__FATE__SHEPHERD_DIED)
        record->keep_leftovers = false;
    record_loss(record, loss);

    message_free(record->report->testimony);
    message_free(record->report->oom);
    record->report->testimony = run_testimony(run);
    record->report->oom = run->oom ? oom_since(run->oom) : nullptr;
}

static void explain_and_sweep(void *context)
{
    struct run *run = context;
    if (!run->record->finished && !run->record->report->loss)
        explain_loss(run);
    else if (!run->record->report->loss)
        explain_late_death(run);
    witness_forget(run->watch);
    if (run->oom)
        oom_baseline_free(run->oom);
    run->watch = nullptr;
    run->oom = nullptr;
    if (run->child_pid && !*run->record->cgroup)
        strays_sweep(run);
    else if (!*run->record->cgroup)
        strays_sweep_session(run);
    run_sweep(run);
}

static void ask_systemd_and_sweep(void *context)
{
    struct run *run = context;
    if (run->record->finished || !run->daemon->under_systemd)
        explain_and_sweep(run);
    else
        probe_refresh(&run->daemon->shutdown, &run->shutdown_wait, explain_and_sweep, run);
}

/* The shepherd is gone, and all that it said has been heard. */
static void run_close(struct run *run)
{
    timer_stop(&run->timer);
    run->state = RUN_SWEEPING;
    wake_all(&run->connection);
    if (run->record->finished || !inquiry_start(run, &run->shutdown_wait, ask_systemd_and_sweep, run))
        ask_systemd_and_sweep(run);
}

static void close_now(void *context)
{
    run_close(context);
}

void run_shepherd_ended(void *context)
{
    struct run *run = context;
    if (run->child_pid)
        run->status_known = waitpid(run->shepherd.pid, &run->wait_status, WNOHANG) > 0;
    else if (run->shepherd.pid && !run->record->finished)
        run->status_known = process_exit_status(&run->shepherd, &run->wait_status);
    run->state = RUN_ORPHANED;

    /* One that is quick, or that ended during our restart, may have a connection that is not even accepted yet. */
    bool killed = run->status_known && WIFSIGNALED(run->wait_status);
    if (!run->connected && (run->enrolled || killed)) {
        run_close(run);
        return;
    }
    timer_start(&run->timer, run->daemon->loop, LAST_WORDS, close_now, run);
    /* What it has said is read first, however far its user has fallen behind others. */
    if (run->connected)
        source_set_priority(run->timer.source, PRIORITY_IDLE);
}

void run_disconnected(struct run *run)
{
    run->connected = false;
    if (run->state == RUN_ORPHANED)
        run_close(run);
}

void run_kill(struct run *run)
{
    run->doomed = true;
    if (run->state == RUN_LIVE)
        process_signal(&run->shepherd, SIGKILL);
    else if (run->state == RUN_LINGERING)
        run_sweep(run);
}
