/* The end of hydrun: the verdict is made, told, stored and returned. */
#include "call.h"
#include "console.h"
#include "run.h"
#include "turns.h"
#include "verdict.h"

#include <stdlib.h>
#include <unistd.h>

/* A failure is told after the ranks' last words, but a slow reader of those delays it no longer than this. */
#define OUTPUT_PATIENCE SECOND
/* A node that was given up never says that it is drained, so the others' output is over once it pauses this long. */
#define OUTPUT_LULL (500 * MILLISECOND)
#define DELIVERY_TIMEOUT (2 * SECOND)

static Verdict *judge_run(struct run *run)
{
    Findings *findings = &run->findings;
    terminal_note_interruption(run);
    findings->n_nodes = 0;
    for (size_t i = 0; i < run->node_count; i++)
        APPEND(findings->nodes, findings->n_nodes, run->nodes[i].report);
    findings->recorded = run->nodes[0].report->testimony || run->nodes[0].owed_verdict;
    findings->output_failure = (OutputFailure *)console_failure(run->console);
    return judge(findings);
}

static void tell(struct run *run, Verdict *verdict)
{
    run->verdict = verdict;
    run->front_end->tell(run, verdict);
}

static void on_slow_reader(void *context)
{
    struct run *run = context;
    if (run->awaited || run->verdict)
        return;
    Verdict *verdict = judge_run(run);
    /* Success is not known until the output is written. */
    if (verdict->exit_status && verdict->cause->kind != CAUSE__KIND__OUTPUT_FAILED)
        tell(run, verdict);
    else
        message_free(verdict);
}

struct delivery {
    const struct node *node;
    struct turn turn;
};

static void on_delivered(void *context, const Reply *)
{
    AUTO_FREE struct delivery *delivery = context;
    struct run *run = delivery->node->run;
    turn_end(&delivery->turn);
    run->verdicts_in_flight--;
    conclude_if_over(run);
}

static void call_with_verdict(void *context)
{
    const struct node *node = ((struct delivery *)context)->node;
    struct run *run = node->run;
    RunKey key = node_key(node);
    Conclude conclude = CONCLUDE__INIT;
    conclude.key = &key;
    conclude.verdict = run->verdict;
    call_start(run->loop, run->plan.launch.network, node->forked ? nullptr : node->plan->host,
               REQUEST(CONCLUDE, conclude, &conclude), DELIVERY_TIMEOUT, on_delivered, context);
}

static void deliver(struct run *run)
{
    tree_broadcast(run->tree, DOWN(VERDICT, verdict, run->verdict));
    tree_close(run->tree);
    for (const struct node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        if (!node->owed_verdict)
            continue;
        struct delivery *delivery = xcalloc(1, sizeof *delivery);
        delivery->node = node;
        run->verdicts_in_flight++;
        turn_await(&delivery->turn, run->loop, call_with_verdict, delivery);
    }
}

static void leave(struct run *run)
{
    forks_wait(run);
    _exit(run->front_end->exit_status(run));
}

/* Output that fails after a failure was told is still worth its line. */
static void tell_late_output_failure(struct run *run)
{
    const OutputFailure *failure = console_failure(run->console);
    if (!failure || run->findings.output_failure)
        return;
    AUTO_FREE char *line = xasprintf("the output could not be written (%s); the rest is %s%s", failure->error,
                                     *failure->saved_to ? "in " : "lost", failure->saved_to);
    console_notice(run->console, line);
}

static void conclude(struct run *run)
{
    run->concluded = true;
    if (run->verdict)
        tell_late_output_failure(run);
    else
        tell(run, judge_run(run));
    deliver(run);
}

static void on_output_lull(void *context)
{
    struct run *run = context;
    if (run->concluded || run->awaited || !console_is_written(run->console))
        return;
    conclude(run);
    conclude_if_over(run);
}

void conclude_if_over(void *context)
{
    struct run *run = context;
    postponed_settle(run);
    afterword_ask(run);
    if (run->awaited)
        return;
    if (run->gave_up)
        timer_start(&run->output_lull, run->loop, OUTPUT_LULL, on_output_lull, run);
    if (!run->concluded && run->drained && !run->undrained_spawns && console_is_written(run->console))
        conclude(run);
    else if (!run->verdict && !timer_running(&run->verdict_wait))
        timer_start(&run->verdict_wait, run->loop, OUTPUT_PATIENCE, on_slow_reader, run);
    if (run->concluded && !run->verdicts_in_flight && console_is_written(run->console))
        leave(run);
}

static void on_last_chance(void *context)
{
    leave(context);
}

void conclude_now(struct run *run)
{
    if (!run->concluded)
        conclude(run);
    timer_start(&run->verdict_wait, run->loop, OUTPUT_PATIENCE, on_last_chance, run);
    conclude_if_over(run);
}
