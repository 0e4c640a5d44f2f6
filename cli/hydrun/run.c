/* The course of a run, as its root sees it: go, barriers, the decision to stop, the reports. */
#include "run.h"

#include "console.h"
#include "crowd.h"
#include "stdin.h"

#include <sys/param.h>

/* After a node has refused, the others get this long to answer, so that one message names all that fail. */
#define LAUNCH_PATIENCE (2 * SECOND)
/* How long after the grace a failed run waits for a node that says nothing. */
#define STOP_PATIENCE (30 * SECOND)
#define KILL_PATIENCE (3 * SECOND)

static void give_up(void *context)
{
    struct run *run = context;
    if (run->gave_up || !run->awaited)
        return;
    run->gave_up = true;
    inquest_silent_nodes(run);
}

static void await_reports(struct run *run, uint64_t grace_us)
{
    uint64_t patience = MAX(MIN(STOP_PATIENCE, run->plan.launch.node_timeout_us), 10 * SECOND);
    if (!run->killed)
        timer_start(&run->stop_wait, run->loop, grace_us + patience, give_up, run);
}

static void stop(void *context)
{
    struct run *run = context;
    if (run->stopping)
        return;
    run->stopping = true;
    await_reports(run, run->plan.launch.grace_us);
    tree_broadcast(run->tree, DOWN(STOP, stop, &nothing));
}

void run_fail(struct run *run)
{
    run->failed = true;
    stop(run);
}

void run_kill(struct run *run)
{
    run_fail(run);
    run->killed = true;
    timer_start(&run->stop_wait, run->loop, KILL_PATIENCE, give_up, run);
    tree_broadcast(run->tree, DOWN(SIGNAL, signal, AMOUNT(SIGKILL)));
}

void run_pass_ending_signal(struct run *run, int signal)
{
    run->ending_signal = signal;
    /* A lone node starts its ranks before it says that it is ready. */
    if (run->ready || run->node_count == 1)
        tree_broadcast(run->tree, DOWN(SIGNAL, signal, AMOUNT(signal)));
    else
        run_fail(run);
}

static void note_failure(struct run *run)
{
    /* Ranks that were asked to end may be checkpointing, and have as long as the sender allows. */
    if (run->failed || run->ending_signal)
        return;
    run->failed = true;
    if (run->ready)
        stop(run);
    else
        timer_start(&run->stop_wait, run->loop, LAUNCH_PATIENCE, stop, run);
}

static void on_ready(struct run *run)
{
    run->ready = true;
    if (run->failed) {
        stop(run);
        return;
    }
    if (!run->plan.launch.go)
        tree_broadcast(run->tree, DOWN(GO, go, &nothing));
    run->input = stdin_start(run);
}

RunKey node_key(const struct node *node)
{
    RunKey key = RUN_KEY__INIT;
    key.run = node->run->findings.run;
    key.node = node->plan->index;
    return key;
}

void run_add_report(struct node *node, NodeReport *report)
{
    node->run->awaited -= !node->report;
    message_free(node->report);
    node->report = report = crowd_keep_report(node->run, report);
    report->clock_offset_us = node->clock_offset_us;
    service_note_report(node);
}

/* The quickest message bounds the difference between two clocks best. */
static void compare_clocks(struct node *node, uint64_t clock_us)
{
    int64_t offset_us = (int64_t)(monotonic_us() - clock_us);
    if (clock_us && (!node->clock_known || offset_us < node->clock_offset_us)) {
        node->clock_known = true;
        node->clock_offset_us = offset_us;
    }
}

static void on_message(void *context, Up *up)
{
    struct run *run = context;
    if (up->node >= run->node_count)
        return;
    struct node *node = &run->nodes[up->node];
    compare_clocks(node, up->clock_us);
    watch_hear(node, up);

    switch (up->body_case) {
    case UP__BODY_READY:
        on_ready(run);
        break;
    case UP__BODY_BARRIER:
        crowd_release_barrier(run, run->tree, up->barrier);
        break;
    case UP__BODY_DRAINED:
        run->drained = true;
        break;
    case UP__BODY_RANK_ENDED:
        if (up->rank_ended->ends_run)
            note_failure(run);
        else
            stall_note_end(node, up->rank_ended);
        break;
    case UP__BODY_WAITING:
        stall_note_waiting(node, up->waiting->value);
        break;
    case UP__BODY_JOINED:
        stall_note_joined(node);
        break;
    case UP__BODY_CENSUS:
        stall_note_census(node, up->census);
        break;
    case UP__BODY_STDIN_TAKEN:
        stdin_taken(run->input, node, up->stdin_taken);
        break;
    case UP__BODY_ASK:
        service_ask(node, up->ask);
        break;
    case UP__BODY_NOTICE:
        crowd_pass_on_notice(run, up->notice);
        break;
    case UP__BODY_BINDING:
        console_notice(run->console, up->binding);
        break;
    case UP__BODY_REPORT:
        if (!node->inquest)
            run_add_report(node, message_copy(up->report));
        break;
    case UP__BODY_INCIDENT:
        if (run->front_end->incident)
            run->front_end->incident(run, up->incident);
        break;
    case UP__BODY_PROXY_IDLE:
        if (run->front_end->proxy_idle)
            run->front_end->proxy_idle(run, up->proxy_idle);
        break;
    case UP__BODY_LOST:
        inquest_lost_link(run, up->lost);
        note_failure(run);
        break;
    case UP__BODY_INTERRUPTED:
        if (!run->ending_signal && !run->stopping)
            run_pass_ending_signal(run, (int)up->interrupted->signal);
        break;
    case UP__BODY_STOPPING:
        if (run->stopping)
            await_reports(run, 0);
        break;
    default:
        break;
    }
    conclude_if_over(run);
}

static void on_output(void *context, struct branch *branch, const struct bulk *bulk)
{
    struct run *run = context;
    watch_note_output();
    console_write(run->console, branch, bulk);
}

static void on_timeout(void *context)
{
    struct run *run = context;
    if (!run->awaited || run->failed)
        return;
    run->findings.timeout_us = run->plan.timeout_us;
    watch_end_with_stacks(run);
}

const struct tree_events run_tree_events = { on_message, on_output };

void run_launch_nodes(struct run *run, struct tree *tree, Node **nodes, size_t count)
{
    size_t next = run->node_count - count;
    for (; next < run->node_count && run->nodes[next].forked; next++)
        tree_adopt(tree, run->nodes[next].forked_fd, nodes++);
    if (run->plan.launcher == LAUNCHER_SSH)
        remote_shells_start(run, tree, next);
    else
        tree_launch(tree, nodes, run->node_count - next);
}

void run_start(struct run *run)
{
    Launch *launch = &run->plan.launch;
    run->console = console_new(run);
    watch_start(run);
    run->tree = tree_new(run->loop, launch, nullptr, &run_tree_events, run);
    if (run->plan.timeout_us)
        timer_start(&run->timeout, run->loop, run->plan.timeout_us, on_timeout, run);
    size_t postponed = first_node_is_postponed(run);
    if (postponed)
        postponed_begin(run);
    run_launch_nodes(run, run->tree, launch->nodes + postponed, launch->n_nodes - postponed);
}
