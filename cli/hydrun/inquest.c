/* When a shepherd goes without a report, its node's hydrad is asked what happened. One question covers a killed
 * shepherd, an OOM, a scheduler's kill and a reboot. The nodes that it cut off are asked too. */
#include "call.h"
#include "console.h"
#include "hostlist.h"
#include "run.h"
#include "turns.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define RETRY_INTERVAL (500 * MILLISECOND)
/* Enough for systemd to restart a hydrad. One that is down after a silence may be booting, and gets the node timeout.
 */
#define RESTART_PATIENCE (5 * SECOND)
#define ANSWER_PATIENCE (10 * SECOND)

enum standing {
    LOST,    /* its link closed */
    CUT_OFF, /* it was below that one */
    SILENT,  /* it did not answer a stop */
};

struct inquest {
    struct node *node;
    enum standing standing;
    char *boot_id;
    Death *shepherd; /* of our own child */
    bool was_unreachable;
    uint64_t began_us;
    struct timer retry;
    struct turn turn;
};

static NodeReport *blank_report(const struct node *node, bool ranks_were_lost)
{
    NodeReport *report = node_report_new(node->plan);
    if (ranks_were_lost)
        report->casualties = node_ranks(node->plan, &report->n_casualties);
    return report;
}

static Loss *set_loss(NodeReport *report, Loss__Fate fate)
{
    report->loss = report->loss ?: message_new(&loss__descriptor);
    report->loss->fate = fate;
    return report->loss;
}

static void name_the_loss(struct inquest *inquest, NodeReport *report)
{
    if (inquest->shepherd) {
        Loss *loss = set_loss(report, LOSS__FATE__SHEPHERD_DIED);
        message_free(loss->shepherd);
        loss->shepherd = inquest->shepherd;
        report->oom = report->oom ?: oom_since(inquest->node->run->oom);
    } else if (!report->loss || report->loss->before_launch) {
        bool unreachable = report->orphaning && report->orphaning->unreachable;
        Loss *loss = set_loss(report, unreachable ? LOSS__FATE__UNREACHABLE : LOSS__FATE__LINK_BROKE);
        loss->silent_us = monotonic_us() - inquest->began_us;
    }
}

/* A node that was only cut off, or slow, is no cause unless something has happened to it as well. */
static void excuse(const struct inquest *inquest, NodeReport *report)
{
    Loss__Fate fate = report->loss ? report->loss->fate : LOSS__FATE__UNEXPLAINED;
    if (fate == LOSS__FATE__UNEXPLAINED || fate == LOSS__FATE__LINK_BROKE ||
        (fate == LOSS__FATE__UNREACHABLE && inquest->standing == CUT_OFF)) {
        message_free(report->loss);
        report->loss = nullptr;
    }
}

static void close_inquest(struct inquest *inquest, NodeReport *report)
{
    struct node *node = inquest->node;
    if (inquest->standing == LOST)
        name_the_loss(inquest, report);
    else
        excuse(inquest, report);
    run_add_report(node, report);
    conclude_if_over(node->run);
}

static bool worth_retrying(const struct inquest *inquest, const Refusal *refusal)
{
    const struct run *run = inquest->node->run;
    if (inquest->node->forked || inquest->standing != LOST || run->killed ||
        (refusal->reason != REFUSAL__REASON__UNREACHABLE && refusal->reason != REFUSAL__REASON__DAEMON_DOWN &&
         !inquest->was_unreachable))
        return false;
    uint64_t patience = inquest->was_unreachable ? run->plan.launch.node_timeout_us : RESTART_PATIENCE;
    return monotonic_us() - inquest->began_us < patience;
}

static void ask(void *context);

static void on_answer(void *context, const Reply *reply)
{
    struct inquest *inquest = context;
    struct node *node = inquest->node;
    turn_end(&inquest->turn);
    if (reply->body_case == REPLY__BODY_REPORT) {
        NodeReport *report = message_copy(reply->report);
        NodeReport *blank = blank_report(node, true);
        /* The daemon knows the node by its own name, and after a power cut perhaps not the ranks. */
        SWAP(report->host, blank->host);
        if (!report->n_ranks) {
            SWAP(report->ranks, blank->ranks);
            SWAP(report->n_ranks, blank->n_ranks);
        }
        message_free(blank);
        report->node = node->plan->index;
        node->owed_verdict = true;
        close_inquest(inquest, report);
        return;
    }

    const Refusal *refusal = reply->body_case == REPLY__BODY_REFUSAL ? reply->refusal : nullptr;
    bool unreachable = refusal && refusal->reason == REFUSAL__REASON__UNREACHABLE;
    inquest->was_unreachable |= unreachable;
    if (refusal && refusal->reason != REFUSAL__REASON__NOT_FOUND && worth_retrying(inquest, refusal)) {
        timer_start(&inquest->retry, node->run->loop, RETRY_INTERVAL, ask, inquest);
        return;
    }
    NodeReport *report = blank_report(node, true);
    Loss *loss = set_loss(report, unreachable ? LOSS__FATE__UNREACHABLE : LOSS__FATE__UNEXPLAINED);
    loss->silent_us = unreachable ? monotonic_us() - inquest->began_us : 0;
    if (refusal && !node->forked)
        loss->detail = xstrdup(refusal->message);
    close_inquest(inquest, report);
}

/* A remote shell ends once the shepherd's ranks have, and its status is all that there is to go by. */
static void do_without_daemon(struct inquest *inquest)
{
    const struct node *node = inquest->node;
    char *fate = node->shell ? remote_shell_fate(node->shell) : nullptr;
    if (node->shell && !fate && monotonic_us() - inquest->began_us < RESTART_PATIENCE) {
        timer_start(&inquest->retry, node->run->loop, RETRY_INTERVAL / 10, ask, inquest);
        return;
    }
    NodeReport *report = blank_report(node, true);
    Loss *loss = set_loss(report, LOSS__FATE__UNEXPLAINED);
    loss->detail = fate ?: loss->detail;
    close_inquest(inquest, report);
}

static void call_daemon(void *context)
{
    struct inquest *inquest = context;
    const struct node *node = inquest->node;
    struct run *run = node->run;
    RunKey key = node_key(node);
    Inquest question = INQUEST__INIT;
    question.key = &key;
    question.boot_id = inquest->boot_id;
    /* The daemon answers for a node that was cut off once it has stopped its ranks. */
    uint64_t patience = run->killed ? 2 * SECOND : ANSWER_PATIENCE;
    call_start(run->loop, run->plan.launch.network, node->forked ? nullptr : node->plan->host,
               REQUEST(INQUEST, inquest, &question), patience, on_answer, inquest);
}

static void ask(void *context)
{
    struct inquest *inquest = context;
    const struct node *node = inquest->node;
    if (node->run->plan.launcher == LAUNCHER_FORK || node->shell)
        do_without_daemon(inquest);
    else
        turn_await(&inquest->turn, node->run->loop, call_daemon, inquest);
}

static void open_inquest(struct node *node, enum standing standing, const LinkLost *lost)
{
    struct run *run = node->run;
    run->awaited += node->report != nullptr;
    message_free(node->report);
    node->report = nullptr;
    struct inquest *inquest = node->inquest = xcalloc(1, sizeof *inquest);
    *inquest = (struct inquest){ .node = node,
                                 .standing = standing,
                                 .boot_id = xstrdup(lost ? lost->boot_id : ""),
                                 .shepherd = node->forked ? forks_sweep(node) : nullptr,
                                 .was_unreachable = lost && lost->silent_us,
                                 .began_us = monotonic_us() - (lost ? lost->silent_us : 0) };
    timer_start(&inquest->retry, run->loop, 0, ask, inquest);
}

static void report_first_node(struct node *node, const LinkLost *lost)
{
    if (lost->joined && !lost->timed_out && !node->fork_error) {
        open_inquest(node, LOST, lost);
        return;
    }
    NodeReport *report = blank_report(node, lost->timed_out);
    if (lost->timed_out)
        set_loss(report, LOSS__FATE__UNREACHABLE)->silent_us = lost->silent_us;
    else if (node->fork_error)
        report->refusal = refusal_new(REFUSAL__REASON__RESOURCES, RAISE_THE_LIMITS, "cannot start a process: %s",
                                      strerror(node->fork_error));
    else
        report->refusal = message_copy(lost->refusal);
    run_add_report(node, report);
}

void inquest_lost_link(struct run *run, const LinkLost *lost)
{
    if (lost->node >= run->node_count)
        return;
    struct node *first = &run->nodes[lost->node], *end = first + MIN(lost->node_count, run->node_count - lost->node);
    if (!first->inquest)
        report_first_node(first, lost);
    for (struct node *node = first + 1; node < end; node++) {
        if (node->report || node->inquest)
            continue;
        if (lost->joined)
            open_inquest(node, CUT_OFF, nullptr);
        else
            run_add_report(node, blank_report(node, false));
    }
}

void inquest_silent_nodes(struct run *run)
{
    AUTO_FREE const char **hosts = xcalloc(run->node_count, sizeof *hosts);
    size_t count = 0;
    for (struct node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        if (node->report || node->inquest)
            continue;
        if (!node->forked)
            hosts[count++] = node->plan->host;
        open_inquest(node, SILENT, nullptr);
    }
    AUTO_FREE char *folded = hostlist_fold_briefly(hosts, count);
    AUTO_FREE char *notice =
        count == 1 ? xasprintf("%s has not answered the order to stop; its ranks end when it does", folded)
                   : xasprintf("%zu nodes have not answered the order to stop, and their ranks end when they do: %s",
                               count, folded);
    if (count)
        console_notice(run->console, notice);
}
