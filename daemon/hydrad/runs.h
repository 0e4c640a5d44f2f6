/* The runs on this node, from admission until their cgroup is gone. */
#pragma once

#include "daemon.h"
#include "process.h"
#include "records.h"

#define MAX_RUN_RANKS 65536

struct run {
    TAILQ_ENTRY(run) entry;
    struct daemon *daemon;
    RunRecord *record;
    enum {
        RUN_STARTING, /* a task is making its cgroup or its shepherd */
        RUN_LIVE,
        RUN_ORPHANED,  /* the shepherd is gone; its last words may still be in its socket */
        RUN_SWEEPING,  /* a task is emptying its cgroup */
        RUN_LINGERING, /* it has ended, but processes remain in its cgroup */
    } state;
    struct process shepherd;
    _Atomic pid_t child_pid; /* if we start the shepherd; set by the task, before the shepherd does anything */
    bool enrolled, connected, takes_orders, doomed, save_due;
    bool status_known;
    int wait_status;
    uint64_t finished_us; /* monotonic */
    Verdict *fallback;    /* in case it ends with no other */
    struct watch *watch;
    struct oom_baseline *oom;
    struct timer save_timer, timer;
    struct wait shutdown_wait;
    struct polled cgroup_events;
    struct wait_queue changes;    /* woken when its state changes, it finishes or it gets a verdict */
    struct wait_queue connection; /* woken when the shepherd's connection is of no more use */
};

/* NULL if this user may have another run of that name; else a refusal for the caller to free. */
Refusal *runs_refuse(struct daemon *daemon, struct run_name name);
struct run *run_new(struct daemon *daemon, struct run_name name, const JobKey *job);
/* For a run that is starting: either it now has `shepherd` open and perhaps a cgroup, or it leaves no trace. */
void run_begin(struct run *run, const char *cgroup);
void run_free(struct run *run);

struct run *runs_get(struct daemon *daemon, struct run_name name);
/* The asker's own, or for root anyone's. */
struct run *runs_find(struct daemon *daemon, uid_t asker, const RunKey *key);
void runs_take_up(struct daemon *daemon);
void runs_end_job(struct daemon *daemon, const JobKey *job);
/* Whether any has a shepherd, or is being swept up. */
bool runs_busy(const struct daemon *daemon);
/* Asks each shepherd to end its run. */
void runs_drain(struct daemon *daemon);
void runs_save_all(struct daemon *daemon);

/* Whether that is the real uid of a process. */
bool runs_as(pid_t pid, uid_t uid);

/* The record has changed: saves it soon. */
void run_changed(struct run *run);
void run_save(struct run *run);
/* Free it with message_free(). */
Testimony *run_testimony(struct run *run);
