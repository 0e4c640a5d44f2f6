/* hydrad-rsh's own node has no process of the run, and its shepherd only brings it a record and a witness. A launcher
 * starts hundreds of them at once, so that shepherd is forked when the rush is over, or as soon as something fails. */
#include "run.h"

#include <sys/wait.h>

#define POSTPONEMENT (250 * MILLISECOND)

static struct branch *branch;
static struct timer postponement;

bool first_node_is_postponed(const struct run *run)
{
    return run->plan.launch.rsh && run->node_count > 1;
}

static void start(void *context)
{
    struct run *run = context;
    timer_stop(&postponement);
    forks_add(run->nodes, &run->plan.launch);
    branch_adopt(branch, run->nodes->forked_fd);
    if (run->fallback)
        tree_broadcast(run->tree, DOWN(FALLBACK, fallback, run->fallback));
}

void postponed_begin(struct run *run)
{
    branch = tree_postpone(run->tree, run->plan.launch.nodes);
    timer_start(&postponement, run->loop, POSTPONEMENT, start, run);
}

static bool command_exited(const struct run *run)
{
    const NodeReport *report = run->nodes[1].report;
    return !run->failed && !run->verdict && !run->findings.interruption && report->n_wait_statuses &&
           report->wait_statuses[0] >= 0 && WIFEXITED(report->wait_statuses[0]) &&
           WEXITSTATUS(report->wait_statuses[0]) < 126;
}

void postponed_settle(struct run *run)
{
    if (!timer_running(&postponement) || !run->nodes[1].report)
        return;
    if (!command_exited(run)) {
        start(run);
        return;
    }
    timer_stop(&postponement);
    run_add_report(run->nodes, node_report_new(run->nodes->plan));
    branch_excuse(branch);
}
