/* What the parts of a shepherd share. A shepherd serves one run and exits with it, so little is ever freed. */
#pragma once

#include "daemon/shepherd/pmi/server.h"
#include "evidence.h"
#include "liveness.h"
#include "process.h"
#include "tree.h"

#include <sys/resource.h>

/* The limits that explain a death. */
struct fatal_limits {
    struct rlimit cpu, file_size, core;
};

struct rank {
    struct shepherd *shepherd;
    uint32_t number;
    pid_t pid;       /* of its first process, which leads its process group; 0 if it was never started */
    bool running;    /* that process has not been reaped */
    bool settled;    /* its end has been weighed */
    bool casualty;   /* it was healthy when we stopped it */
    bool signalled;  /* we have told it to stop, so its first process's status says nothing */
    bool stopped;    /* by SIGSTOP or the like */
    bool slow_death; /* it was found dying when the run was stopped */
    int wait_status;
    uint64_t held_bytes, cpu_us;

    Ending__Phase phase;
    uint32_t barriers;
    struct process program; /* the MPI program beneath a wrapper, or a descendant that was found dying */
    struct fatal_limits program_limits;
    char program_command[16];
    struct timer wrapper_wait;
    uint32_t looks_stopped; /* how many times running it was found stopped */
    bool awaits_testimony;  /* about how that ended */
    Ending *ending;         /* made at the first sign of its end */
};

/* An app made ready for this node. */
struct program {
    char *path;
    bool needs_shell;
    char **arguments;   /* with a free slot before the first */
    char **environment; /* without the variables of each rank */
    size_t variable_count;
};

enum stage {
    STAGE_PREPARING,
    STAGE_RUNNING,
    STAGE_SWEEPING, /* the ranks have ended; what they left has not */
    STAGE_TESTIFYING,
    STAGE_REPORTED,
};

struct shepherd {
    struct loop *loop;
    const Launch *launch;
    const Node *node;
    bool remote;
    sigset_t rank_signal_mask;
    struct signal_reader signals;
    enum stage stage;
    uint64_t started_us; /* since the epoch */

    struct link *parent; /* NULL once it is lost */
    struct liveness parent_liveness;
    struct tree *tree;
    struct enrolment *enrolment; /* NULL without a daemon */
    char *cgroup;                /* the run's, or NULL */

    struct rank *ranks;
    uint32_t *rank_apps;
    size_t rank_count, unsettled;
    struct program *programs; /* by app */
    struct binding *binding;  /* NULL if nothing is bound */

    struct pmi_server *pmi;
    struct pmix_wireup *pmix; /* NULL until a rank speaks PMIx */
    uint32_t barriers_passed;
    struct timer barrier_wait;
    struct output *output;
    struct input *input;
    struct proxy *proxy; /* NULL unless the launch has one */

    int forwarded_signal; /* the last one, job control aside */
    int ending_signal;    /* the last forwarded one that asks the ranks to end */
    int awaited_echo;     /* one that we passed on ourselves, and that hydrun will send back */
    bool suspended, stopping;
    bool alarm_raised, told_ended, told_dumping;
    bool told_phase[ENDING__PHASE__FINALIZED + 1]; /* of an end in each */
    uint32_t fewest_barriers;                      /* among the ends that were told */
    struct timer join_wait, stopped_wait, program_look, recheck, grace;
    uint64_t killing_us, kill_rounds;

    struct oom_baseline *oom;
    NodeReport *report;
    Verdict *verdict;
};

static inline size_t rank_index(const struct rank *rank)
{
    return rank - rank->shepherd->ranks;
}

static inline bool death_failed(const Death *death)
{
    return death && death->status_known && death->wait_status;
}

/* shepherd.c: the link to the parent, and the run's course */
extern const struct link_reader parent_reader;
void shepherd_init(struct shepherd *shepherd);
void shepherd_begin(struct shepherd *shepherd, const Launch *launch, const char *socket_path);
void send_up(struct shepherd *shepherd, Up *up);
PRINTF_LIKE(2) void send_notice(struct shepherd *shepherd, const char *format, ...);
/* Nothing of the ranks is left to wait for. */
void shepherd_finish(struct shepherd *shepherd);

/* start.c */
void ranks_prepare(struct shepherd *shepherd);
void ranks_start(struct shepherd *shepherd);

/* custody.c: ranks that are a scheduler's children */
void custody_prepare(struct shepherd *shepherd);
/* Hangs up on their parent, which waits for that. */
void custody_release(void);

/* reap.c */
void ranks_reap(void *context);
/* For a rank that is not our child. */
void rank_note_exit(struct rank *rank, int wait_status);

/* ending.c: how each rank ends */
Ending *rank_ending(struct rank *rank);
/* Whether it has aborted, or lost its program, though its first process lives. */
bool rank_has_failed(const struct rank *rank);
bool rank_ends_run(const struct rank *rank);
void rank_tell_end(const struct rank *rank, bool fatal);
void rank_settle_if_ended(struct rank *rank);
void rank_fail_launch(struct rank *rank, LaunchFailure *failure);
/* It has started, but we cannot give it PMI or PMIx. Takes the failure. */
void rank_note_unserved(struct rank *rank, LaunchFailure *failure);
void rank_note_joined(struct rank *rank);
void rank_note_abort(struct rank *rank, int code, const char *message);

/* wrapped.c */
void rank_follow_program(struct rank *rank, pid_t pid);
void rank_note_program_end(struct rank *rank, const int *reaped_status);

/* death.c */
void read_fatal_limits(pid_t pid, struct fatal_limits *limits);
uint64_t charged_cpu_us(pid_t pid);
void death_explain_signal(const struct rank *rank, Death *death, const struct fatal_limits *limits, uint64_t slack_us);

/* stopped.c */
void stopped_note_rank(struct rank *rank);
void stopped_watch_programs(struct shepherd *shepherd);

/* wireup.c: what PMI tells us */
int wireup_start(struct shepherd *shepherd);
void wireup_release(struct shepherd *shepherd, const Barrier *barrier);
void wireup_answer(struct shepherd *shepherd, const Answer *answer);
/* For a child that is no rank's. */
void wireup_note_reaped(struct shepherd *shepherd, pid_t pid, int wait_status);
/* The shepherd's descendants, less the PMIx server. The caller frees the list. */
pid_t *wireup_rank_processes(const struct shepherd *shepherd, size_t *count);
/* If nothing else is left, tells the PMIx server to go and returns true. */
bool wireup_dismiss_server(struct shepherd *shepherd);

/* stop.c */
struct rank *rank_of_group(const struct shepherd *shepherd, pid_t group); /* or NULL */
void ranks_forward_signal(struct shepherd *shepherd, int signal);
void ranks_end_aborted(struct shepherd *shepherd);
void ranks_stop(struct shepherd *shepherd, uint64_t grace_us);
/* After each change among the children. */
void ranks_check_gone(struct shepherd *shepherd, bool has_children);

/* foretell.c: for a signal to end that was sent to the shepherd itself */
void foretell_after(struct shepherd *shepherd, const struct signalfd_siginfo *signal);

/* census.c */
void census_take(struct shepherd *shepherd);

/* inspection.c. The answer goes to hydrun, or with a ticket to this node's hydrad. */
void inspection_start(struct shepherd *shepherd, const Look *look, uint64_t ticket);
void order_obey(struct shepherd *shepherd, Order *order);

/* report.c */
void report_keep_ending(struct rank *rank);
void report_complete(struct shepherd *shepherd);
/* Every rank has exited 0, and nobody has sent a signal. */
bool report_all_well(const struct shepherd *shepherd);
/* A signal came from outside. One for the whole run counts on its first nodes only, to spare the scheduler. */
bool report_signalled(const struct shepherd *shepherd);
RankProcess *rank_process_new(const struct rank *rank, pid_t pid, const char *command);
