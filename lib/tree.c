#include "branch.h"

#include "call.h"
#include "exchange.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define FLUSH_TIMEOUT (2 * SECOND)

Nothing nothing = NOTHING__INIT;

bool node_reads_stdin(const Launch *launch, const Node *node)
{
    if (launch->stdin_mode == LAUNCH__STDIN__ALL_RANKS)
        return node->n_ranks;
    return launch->stdin_mode == LAUNCH__STDIN__ONE_RANK && node_has_rank(node, launch->stdin_rank);
}

static void add_member(struct tree *tree, const Node *node)
{
    tree->not_ready++;
    tree->not_drained++;
    tree->barrier_members += node->n_ranks > 0;
}

struct tree *tree_new(struct loop *loop, const Launch *launch, const Node *own_node, const struct tree_events *events,
                      void *context)
{
    struct tree *tree = xcalloc(1, sizeof *tree);
    *tree = (struct tree){ .loop = loop, .launch = launch, .events = events, .context = context, .is_root = !own_node };
    if (own_node)
        add_member(tree, own_node);
    return tree;
}

void tree_contribute(struct tree *tree, const Up *up)
{
    if (up->body_case == UP__BODY_BARRIER)
        barrier_join(tree, nullptr, up->barrier);
    else if (up->body_case == UP__BODY_READY && --tree->not_ready == 0)
        tree->events->message(tree->context, UP(READY, ready, &nothing));
    else if (up->body_case == UP__BODY_DRAINED && --tree->not_drained == 0)
        tree->events->message(tree->context, UP(DRAINED, drained, &nothing));
}

static void contribute_once(struct tree *tree, bool *done, const Up *up)
{
    if (!*done) {
        *done = true;
        tree_contribute(tree, up);
    }
}

static void note_drained(struct branch *branch)
{
    contribute_once(branch->tree, &branch->drained, UP(DRAINED, drained, &nothing));
    barrier_advance(branch->tree);
}

static void note_puts_taken(struct branch *branch, uint64_t bytes)
{
    branch->puts_taken = bytes;
    barrier_advance(branch->tree);
}

static void close_branch(struct branch *branch)
{
    dial_cancel(branch->dial);
    timer_stop(&branch->patience);
    liveness_stop(&branch->liveness);
    link_free(branch->link);
    branch->dial = nullptr;
    branch->link = nullptr;
    branch->joining = false;
}

static void lose_branch(struct branch *branch, const Refusal *refusal, bool timed_out)
{
    struct tree *tree = branch->tree;
    LinkLost lost = LINK_LOST__INIT;
    lost.node = branch->nodes[0]->index;
    lost.node_count = branch->node_count;
    lost.joined = branch->link && !refusal;
    lost.refusal = (Refusal *)refusal;
    lost.silent_us = branch->liveness.silent_us;
    lost.timed_out = timed_out;
    lost.boot_id = branch->boot_id ?: "";
    close_branch(branch);
    /* A child that has said all it had to say is not missed. */
    if (!branch->drained)
        tree->events->message(tree->context, UP(LOST, lost, &lost));
    contribute_once(tree, &branch->ready, UP(READY, ready, &nothing));
    note_drained(branch);
}

static void on_message(void *context, void *message)
{
    struct branch *branch = context;
    struct tree *tree = branch->tree;
    Up *up = message;
    if (up->body_case == UP__BODY_READY)
        contribute_once(tree, &branch->ready, up);
    else if (up->body_case == UP__BODY_DRAINED)
        note_drained(branch);
    else if (up->body_case == UP__BODY_BARRIER)
        barrier_join(tree, branch, up->barrier);
    else if (up->body_case == UP__BODY_PIECE)
        barrier_pass_up(tree, up->piece);
    else if (up->body_case == UP__BODY_PUTS_TAKEN)
        note_puts_taken(branch, up->puts_taken->value);
    else if (up->body_case == UP__BODY_LOST && up->lost->node == branch->nodes[0]->index)
        lose_branch(branch, up->lost->refusal, false); /* the child itself could not join its job */
    else
        tree->events->message(tree->context, up);
}

static void on_output(void *context, const struct bulk *bulk)
{
    struct branch *branch = context;
    branch->tree->events->output(branch->tree->context, branch, bulk);
}

static void on_closed(void *context, int)
{
    lose_branch(context, nullptr, false);
}

static const struct link_reader child_reader = { &up__descriptor, TREE_MAX_FRAME, on_message, on_output, on_closed };

static void tell(const struct branch *branch, char *notice)
{
    branch->tree->events->message(branch->tree->context, UP(NOTICE, notice, notice));
    free(notice);
}

static void on_silence(void *context, enum silence silence)
{
    struct branch *branch = context;
    const char *host = branch->nodes[0]->host;
    AUTO_FREE char *silent = format_duration(SILENCE_NOTICE);
    AUTO_FREE char *timeout = format_duration(branch->tree->launch->node_timeout_us);
    if (silence == SILENCE_TOO_LONG)
        lose_branch(branch, nullptr, true);
    else if (silence == SILENCE_OVER)
        tell(branch, xasprintf("%s can be reached again", host));
    else
        tell(branch, xasprintf("%s has been unreachable for %s; it is given up after %s (--node-timeout)", host, silent,
                               timeout));
}

void branch_join(void *context, struct link *link, const char *boot_id, const Refusal *refusal)
{
    struct branch *branch = context;
    struct tree *tree = branch->tree;
    branch->dial = nullptr;
    if (!branch->joining) { /* it has been called off */
        link_free(link);
        return;
    }
    branch->joining = false;
    if (refusal) {
        lose_branch(branch, refusal, false);
        return;
    }
    timer_stop(&branch->patience);
    branch->link = link;
    branch->boot_id = xstrdup(boot_id);
    link_redirect(link, &child_reader, branch);

    Launch launch = *tree->launch;
    launch.nodes = branch->nodes;
    launch.n_nodes = branch->node_count;
    launch.parent_host = tree->launch->nodes[0]->host;
    launch.launcher_pid = tree->launch->nodes[0]->index == 0 ? tree->launch->launcher_pid : 0;
    link_send(link, DOWN(LAUNCH, launch, &launch));

    branch->liveness = (struct liveness){ .loop = tree->loop,
                                          .fd = link_fd(link),
                                          .daemon_port = launch.network->port,
                                          .timeout_us = launch.node_timeout_us,
                                          .changed = on_silence,
                                          .context = branch };
    liveness_start(&branch->liveness);
}

static void on_launch_timeout(void *context)
{
    struct branch *branch = context;
    const Launch *launch = branch->tree->launch;
    AUTO_FREE char *waited = format_duration(MAX(launch->node_timeout_us, SLOW_LAUNCH_NOTICE));
    AUTO_MESSAGE Refusal *refusal = dial_explain_timeout(branch->dial, waited);
    lose_branch(branch, refusal, false);
}

static void on_slow_launch(void *context)
{
    struct branch *branch = context;
    const Launch *launch = branch->tree->launch;
    if (launch->node_timeout_us <= SLOW_LAUNCH_NOTICE) {
        on_launch_timeout(branch);
        return;
    }
    AUTO_FREE char *timeout = format_duration(launch->node_timeout_us);
    timer_start(&branch->patience, branch->tree->loop, launch->node_timeout_us - SLOW_LAUNCH_NOTICE, on_launch_timeout,
                branch);
    AUTO_FREE char *awaited = dial_awaited(branch->dial);
    tell(branch, xasprintf("waiting for %s; it is given up after %s (--node-timeout)", awaited, timeout));
}

static struct branch *add_branch(struct tree *tree, Node **nodes, size_t count)
{
    struct branch *branch = xcalloc(1, sizeof *branch);
    *branch = (struct branch){ .tree = tree, .nodes = nodes, .node_count = count };
    for (size_t i = 0; i < count; i++)
        branch->reads_stdin |= node_reads_stdin(tree->launch, nodes[i]);
    APPEND(tree->branches, tree->branch_count, branch);
    add_member(tree, nodes[0]);
    return branch;
}

static size_t levels_needed(size_t count, size_t width)
{
    size_t levels = 0;
    for (size_t level_size = width; count; level_size *= width, levels++)
        count -= MIN(count, level_size);
    return levels;
}

size_t tree_width(size_t count, size_t fanout)
{
    size_t width = MIN(MAX(fanout, 1), count), levels = levels_needed(count, width);
    while (width > 1 && levels_needed(count, width - 1) == levels)
        width--;
    return width;
}

void tree_launch(struct tree *tree, Node **nodes, size_t count)
{
    const Launch *launch = tree->launch;
    size_t width = tree_width(count, launch->fanout);
    for (size_t i = 0; i < width; i++) {
        size_t first = count * i / width, end = count * (i + 1) / width;
        struct branch *branch = add_branch(tree, nodes + first, end - first);
        RunKey key = RUN_KEY__INIT;
        key.run = launch->run;
        key.node = nodes[first]->index;
        Enter enter = ENTER__INIT;
        enter.key = &key;
        enter.job = launch->job;
        enter.node_timeout_us = launch->node_timeout_us;
        branch->joining = true;
        branch->dial = dial_start(tree->loop, launch->network, nodes[first]->host, &enter, branch_join, branch);
        timer_start(&branch->patience, tree->loop, SLOW_LAUNCH_NOTICE, on_slow_launch, branch);
    }
}

void branch_adopt(struct branch *branch, int fd)
{
    branch->link = link_new(branch->tree->loop, fd, &child_reader, branch);
}

void tree_adopt(struct tree *tree, int fd, Node **node)
{
    branch_adopt(add_branch(tree, node, 1), fd);
}

struct branch *tree_postpone(struct tree *tree, Node **node)
{
    struct branch *branch = add_branch(tree, node, 1);
    branch->ready = true;
    tree->not_ready--;
    return branch;
}

void branch_excuse(struct branch *branch)
{
    note_drained(branch);
}

struct branch *tree_expect(struct tree *tree, Node **node)
{
    struct branch *branch = add_branch(tree, node, 1);
    branch->joining = true;
    return branch;
}

void tree_graft(struct tree *tree, struct tree *other)
{
    APPEND(tree->grafts, tree->graft_count, other);
}

static void send_to_branches(struct tree *tree, const Down *down)
{
    for (size_t i = 0; i < tree->branch_count; i++) {
        struct branch *branch = tree->branches[i];
        bool outcome = down->body_case == DOWN__BODY_OUTCOME;
        if (outcome && down->outcome->node - branch->nodes[0]->index >= branch->node_count)
            continue;
        /* One that has drained waits only for the farewell, and still serves hydractl. */
        bool farewell = down->body_case == DOWN__BODY_VERDICT || down->body_case == DOWN__BODY_ORPHANING;
        if (branch->link && (farewell || outcome || !branch->drained))
            link_send(branch->link, down);
        else if (branch->joining && down->body_case == DOWN__BODY_STOP)
            lose_branch(branch, nullptr, false);
    }
}

static void send_answer(struct tree *tree, const Answer *answer)
{
    for (size_t i = 0; i < tree->branch_count; i++) {
        const struct branch *branch = tree->branches[i];
        Answer part;
        if (branch->link && !branch->drained &&
            answer_narrow(answer, branch->nodes[0]->index, branch->node_count, &part))
            link_send(branch->link, DOWN(ANSWER, answer, &part));
    }
}

void tree_broadcast(struct tree *tree, const Down *down)
{
    if (down->body_case == DOWN__BODY_ANSWER) {
        send_answer(tree, down->answer);
    } else if (down->body_case == DOWN__BODY_PUTS_WANTED) {
        barrier_fetch(tree, down->puts_wanted);
    } else if (down->body_case == DOWN__BODY_BARRIER) {
        send_to_branches(tree, down);
        tree->puts_passed += down->barrier->total ? down->barrier->puts.len : 0;
        if (!tree->is_root)
            barrier_advance(tree);
    } else {
        send_to_branches(tree, down);
        for (size_t i = 0; i < tree->graft_count && down->body_case != DOWN__BODY_GO; i++)
            send_to_branches(tree->grafts[i], down);
    }
}

void tree_send_stdin(struct tree *tree, const struct bulk *bulk)
{
    for (size_t i = 0; i < tree->branch_count; i++)
        if (tree->branches[i]->link && tree->branches[i]->reads_stdin)
            link_send_bulk(tree->branches[i]->link, bulk);
}

void branch_output_taken(struct branch *branch, size_t size)
{
    branch->output_taken += size;
    if (branch->link && branch->output_taken >= OUTPUT_WINDOW / 4) {
        link_send(branch->link, DOWN(OUTPUT_TAKEN, output_taken, AMOUNT(branch->output_taken)));
        branch->output_taken = 0;
    }
}

static void each_branch(struct tree *tree, void (*act)(struct branch *branch))
{
    for (size_t k = 0; k <= tree->graft_count; k++) {
        const struct tree *part = k ? tree->grafts[k - 1] : tree;
        for (size_t i = 0; i < part->branch_count; i++)
            act(part->branches[i]);
    }
}

static void flush_branch(struct branch *branch)
{
    if (branch->link)
        link_flush(branch->link, FLUSH_TIMEOUT);
}

void tree_flush(struct tree *tree)
{
    each_branch(tree, flush_branch);
}

void tree_close(struct tree *tree)
{
    tree_flush(tree);
    each_branch(tree, close_branch);
}
