/* What the parts of hydrun share. It serves one run and exits with it, so little is ever freed. */
#pragma once

#include "evidence.h"
#include "plan/plan.h"
#include "tree.h"

/* How many shepherds a run's spawns may start. Nodes never move, so there is room for these from the start. */
#define MAX_SPAWNED_NODES 65536

struct node {
    struct run *run;
    Node *plan;
    uint32_t group;
    NodeReport *report; /* NULL until it has reported, or its inquest is over */
    bool clock_known;
    int64_t clock_offset_us;

    pid_t forked_pid; /* of a shepherd that is our own child, until it is reaped */
    int forked_fd, fork_error;
    bool forked;
    struct remote_shell *shell;
    struct inquest *inquest;
    bool owed_verdict; /* its hydrad has the record, and no shepherd is left to bring the verdict */

    bool owes_census, reads_stdin, left_stdin;
    uint64_t stdin_taken;
};

/* What hydrun and hydrad-rsh each do in their own way. Only the latter has a proxy to hear of. */
struct front_end {
    void (*tell)(struct run *run, Verdict *verdict);
    void (*incident)(struct run *run, const Incident *incident);
    void (*proxy_idle)(struct run *run, bool idle);
    int (*exit_status)(const struct run *run);
};

struct run {
    struct plan plan;
    const struct front_end *front_end;
    struct loop *loop;
    struct tree *tree;
    struct node *nodes;
    size_t node_count;
    size_t awaited; /* the reports that are still to come, and anything else that the verdict must wait for */
    Findings findings;
    struct oom_baseline *oom;
    uint64_t started_us; /* since the epoch */
    uint64_t began_us;   /* monotonic */
    int report_fd, output_fds[2];

    struct console *console;
    struct stdin_relay *input;

    bool ready, drained;
    bool failed;   /* something has ended the run; what happens after it is no cause */
    bool stopping; /* the shepherds have been told */
    bool killed;   /* and to allow no grace */
    bool gave_up;  /* on nodes that did not answer that */
    int ending_signal;
    int terminal_signal; /* one that the terminal has sent to the rank as well */
    struct timer timeout, stop_wait;

    struct service *service; /* NULL until a rank asks for it */
    size_t undrained_spawns;
    struct stall *stall;
    Verdict *verdict;
    Fallback *fallback; /* the last that was sent */
    bool concluded;
    struct timer verdict_wait, output_lull;
    size_t verdicts_in_flight;
};

/* begin.c: the first thing that a program does, and, with the plan filled in, the last. */
void run_prepare(const char *name);
int run_to_end(struct run *run);

/* run.c: the course of the run */
extern const struct tree_events run_tree_events;
void run_start(struct run *run);
/* For the run's last nodes, of which those that are forked come first and have been. */
void run_launch_nodes(struct run *run, struct tree *tree, Node **nodes, size_t count);
/* Stops the ranks. */
void run_fail(struct run *run);
void run_kill(struct run *run);
void run_pass_ending_signal(struct run *run, int signal);
/* How its hydrad knows the run. */
RunKey node_key(const struct node *node);
/* Takes the report. */
void run_add_report(struct node *node, NodeReport *report);

/* join.c */
void join_start(const struct plan *plan);

/* afterword.c: when every node has reported. While it waits for hydrad, it counts as one that has not. */
void afterword_ask(struct run *run);

/* forks.c: the shepherds that are our own children */
void forks_start(struct run *run, const sigset_t *signal_mask);
void forks_add(struct node *node, const Launch *launch);
/* For one whose link has closed, or that is to be killed: reaps it and ends all that it has left. */
Death *forks_sweep(struct node *node);
void forks_wait(struct run *run);

/* postponed.c: the shepherd of hydrad-rsh's own node */
bool first_node_is_postponed(const struct run *run);
void postponed_begin(struct run *run);
/* Once the other node has reported, starts it or does without. */
void postponed_settle(struct run *run);

/* remote_shell.c */
void remote_shells_start(struct run *run, struct tree *tree, size_t first_node);
pid_t remote_shell_pid(const struct remote_shell *shell);  /* 0 for NULL, and once it has ended */
char *remote_shell_fate(const struct remote_shell *shell); /* NULL while it runs; the caller frees it */

/* terminal.c */
void terminal_describe(struct plan *plan);
/* Whether the rank has had this signal from the terminal itself, and may do with it as it likes. */
bool terminal_signalled_rank(struct run *run, const struct signalfd_siginfo *info);
/* If it then died of it, the run was interrupted. */
void terminal_note_interruption(struct run *run);

/* inquest.c: what became of nodes that did not report */
void inquest_lost_link(struct run *run, const LinkLost *lost);
void inquest_silent_nodes(struct run *run);

/* stall.c: ranks that wait for one that has ended */
void stall_note_end(const struct node *node, const RankEnded *ended);
void stall_note_waiting(const struct node *node, uint64_t barrier);
void stall_note_joined(const struct node *node);
void stall_note_census(struct node *node, const Census *census);

/* service/: names, spawn and PMIx's exchanges */
void service_ask(struct node *node, const Ask *ask);
void service_note_report(const struct node *node);

/* watch.c: runs that do not move */
void watch_start(struct run *run);
void watch_hear(const struct node *node, const Up *up);
void watch_note_output(void);
/* Like run_fail(), once the findings say where the ranks are. */
void watch_end_with_stacks(struct run *run);

/* orders.c */
void orders_obey(const struct node *node, const Order *order);

/* telling.c */
extern const struct front_end hydrun_front_end;

/* summary.c: once every node has reported */
void summary_tell(struct run *run);

/* signals.c */
void signals_block(sigset_t *before);
void signals_start(struct run *run);

/* conclude.c: after anything that brings the end nearer */
void conclude_if_over(void *context);
/* Without waiting for a reader to take the rest of the output. */
void conclude_now(struct run *run);
