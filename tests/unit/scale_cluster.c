/* Every node of a run, in the process that hydrun forks for its own. The linker puts these functions in place of the
 * real ones (--wrap). Each node has a real tree. hydrun's links are real and encrypted, over socket pairs. Dialling,
 * the links between nodes, liveness, the daemons and the rest of each shepherd are stand-ins. */
#include "scale.h"

#include "call.h"
#include "cli/hydrun/run.h"
#include "daemon/shepherd/pmi/server.h"
#include "exchange.h"
#include "liveness.h"
#include "shepherd.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#define WRAPPED(name) typeof(name) wrap_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)
#define NOTE_MOST(figure, value) (figures->figure = MAX(figures->figure, value))
#define GATHERED_BYTES 100

WRAPPED(shepherd_run_local);
WRAPPED(dial_start);
WRAPPED(call_start);
WRAPPED(liveness_start);
WRAPPED(link_send);
WRAPPED(link_redirect);
WRAPPED(link_fd);
WRAPPED(link_flush);
WRAPPED(link_free);

/* To its parent's tree, a pointer to it is the link. */
struct simulated {
    Launch *launch;
    struct tree *tree;
    size_t links, depth;
    struct link *to_hydrun;
    const struct link_reader *parent_reader; /* NULL once either end has closed */
    void *branch;
    size_t barriers, received;
    struct buffer pieces;
    bool reported, gone;
};

/* What must not happen inside the call that brings it about. */
struct job {
    STAILQ_ENTRY(job) entry;
    void (*run)(struct simulated *node, Up *up);
    struct simulated *node;
    Up *up;
};

static const uint8_t key[LINK_KEY_SIZE];
static int pairs[FANOUT][2];
static size_t width;
static struct loop *cluster_loop;
static const Launch *whole_launch;
static struct simulated *nodes, *dialling; /* NULL in hydrun's process */
static STAILQ_HEAD(, job) jobs = STAILQ_HEAD_INITIALIZER(jobs);
static size_t descending, open_links;

static void later(void (*run)(struct simulated *node, Up *up), struct simulated *node, const Up *up)
{
    struct job job = { .run = run, .node = node, .up = message_copy(up) };
    struct job *kept = xmemdup(&job, sizeof job);
    STAILQ_INSERT_TAIL(&jobs, kept, entry);
}

static void run_jobs(void)
{
    for (struct job *job; (job = STAILQ_FIRST(&jobs)); free(job)) {
        STAILQ_REMOVE_HEAD(&jobs, entry);
        if (!job->node->gone)
            job->run(job->node, job->up);
        message_free(job->up);
    }
}

static void pass_up(struct simulated *node, Up *up)
{
    if (node->to_hydrun) {
        real_link_send(node->to_hydrun, up);
        real_link_flush(node->to_hydrun, 3600 * SECOND);
    } else if (node->parent_reader) {
        node->parent_reader->message(node->branch, up);
    }
}

static void tell_parent(void *context, Up *up)
{
    struct simulated *node = context;
    if (!up->clock_us) {
        up->node = node - nodes;
        up->clock_us = monotonic_us();
    }
    if (descending)
        later(pass_up, node, up);
    else
        pass_up(node, up);
}

static bool is_last(const struct simulated *node)
{
    return node == nodes + node_count - 1;
}

static void report(struct simulated *node, bool stopped)
{
    if (node->reported)
        return;
    node->reported = true;
    AUTO_MESSAGE NodeReport *own = ranks_report(node->launch, stopped);
    tell_parent(node, UP(REPORT, report, own));
    tree_contribute(node->tree, UP(DRAINED, drained, &nothing));
}

static void stop(struct simulated *node, Up *)
{
    report(node, true);
}

static void disconnect(struct simulated *node)
{
    node->gone = true;
    tree_close(node->tree);
    if (node->to_hydrun)
        shutdown(real_link_fd(node->to_hydrun), SHUT_RDWR);
    else if (node->parent_reader)
        node->parent_reader->closed(node->branch, 0);
}

static void finish(struct simulated *node, Up *)
{
    RankEnded alarm = RANK_ENDED__INIT;
    alarm.ends_run = true;
    if (node_crashes(node - nodes)) {
        tell_parent(node, UP(NOTICE, notice, "a node has been unreachable for 10 s"));
        disconnect(node);
    } else if (scenario->fate != LOSE_NODES || (node - nodes) % 3 == 2) {
        if (scenario->fate != SUCCEED && scenario->fate != LOSE_NODES)
            tell_parent(node, UP(RANK_ENDED, rank_ended, &alarm));
        report(node, false);
    }
}

static void enter_barrier(struct simulated *node, Up *)
{
    struct buffer puts = {};
    if (!node->barriers)
        ranks_put(node->launch->nodes[0], &puts);
    Barrier barrier = BARRIER__INIT;
    barrier.puts = (ProtobufCBinaryData){ puts.size, puts.data };
    tree_contribute(node->tree, UP(BARRIER, barrier, &barrier));
    buffer_free(&puts);
}

/* There is memory for only one node to keep the puts. The others count them. */
static void leave_barrier(struct simulated *node, const Barrier *piece)
{
    Barrier whole;
    if (is_last(node) && barrier_assemble(&node->pieces, piece, &whole))
        ranks_check_puts(node->launch, &whole);
    node->received += piece->puts.len;
    if (node->received < piece->total)
        return;
    figures->barriers_passed += node->received == (node->barriers ? 0 : node->launch->size * scenario->put_size);
    node->received = 0;
    later(++node->barriers < 2 ? enter_barrier : finish, node, nullptr);
}

/* A node's tickets are its index plus 1 for the layout, and plus 2 for the gather. */
static void ask(struct simulated *node, bool for_layout)
{
    static uint8_t data[GATHERED_BYTES];
    Member all = MEMBER__INIT, *members = &all;
    all.rank = -1;
    Gather gather = GATHER__INIT;
    gather.members = &members;
    gather.n_members = 1;
    gather.data = (ProtobufCBinaryData){ sizeof data, data };
    Ask *question = for_layout ? ASK(FETCH, fetch, &all) : ASK(GATHER, gather, &gather);
    question->ticket = node - nodes + (for_layout ? 1 : 2);
    tell_parent(node, UP(ASK, ask, question));
}

static void hear(struct simulated *node, const Answer *answer)
{
    uint64_t ticket, index = node - nodes;
    if (answer->own_layout && is_last(node)) {
        NOTE_MOST(layout_bytes, answer__get_packed_size(answer));
        ranks_check_layout(whole_launch, answer->own_layout);
    }
    if (!answer_is_for(answer, index, &ticket))
        return;
    if (ticket == index + 1) {
        figures->answers += answer->with_own_layout;
        ask(node, false);
    } else {
        figures->answers += ticket == index + 2 && answer->data.len == node_count * GATHERED_BYTES;
        later(finish, node, nullptr);
    }
}

static void begin(struct simulated *node, const Launch *launch)
{
    static const struct tree_events events = { tell_parent, nullptr };
    size_t count;
    free(node_ranks(launch->nodes[0], &count));
    figures->nodes++;
    figures->ranks += count;
    NOTE_MOST(launch_bytes, launch__get_packed_size(launch));
    node->launch = message_copy(launch);
    node->tree = tree_new(cluster_loop, node->launch, node->launch->nodes[0], &events, node);
    dialling = node;
    tree_launch(node->tree, node->launch->nodes + 1, launch->n_nodes - 1);
    NOTE_MOST(node_links, node->links + 1);
    NOTE_MOST(depth, node->depth + 1);
    tree_contribute(node->tree, UP(READY, ready, &nothing));
}

static void descend(struct simulated *node, const Down *down)
{
    if (node->gone)
        return;
    descending++;
    if (down->body_case == DOWN__BODY_LAUNCH)
        begin(node, down->launch);
    else
        tree_broadcast(node->tree, down);
    if (down->body_case == DOWN__BODY_GO && scenario->pmix)
        ask(node, true);
    else if (down->body_case == DOWN__BODY_GO)
        later(scenario->put_size ? enter_barrier : finish, node, nullptr);
    else if (down->body_case == DOWN__BODY_BARRIER)
        leave_barrier(node, down->barrier);
    else if (down->body_case == DOWN__BODY_ANSWER)
        hear(node, down->answer);
    else if (down->body_case == DOWN__BODY_STOP)
        later(stop, node, nullptr);
    else if (down->body_case == DOWN__BODY_VERDICT && node == nodes)
        NOTE_MOST(verdict_bytes, verdict__get_packed_size(down->verdict));
    descending--;
}

/* Hydrun's children. Ranks begin once all have had Go, so that a stop cannot overtake it. */
static struct child {
    struct link *link;
    struct simulated *node;
} children[FANOUT + 1];

static void on_down(void *context, void *message)
{
    static size_t have_go;
    struct child *child = context;
    const Down *down = message;
    if (!child->node) {
        child->node = &nodes[down->launch->nodes[0]->index];
        child->node->to_hydrun = child->link;
    }
    descend(child->node, down);
    have_go += down->body_case == DOWN__BODY_GO;
    if (have_go % (width + 1) == 0)
        run_jobs();
}

static void on_hydrun_closed(void *, int)
{
    if (!--open_links)
        _exit(0);
}

static const struct link_reader down_reader = { &down__descriptor, TREE_MAX_FRAME, on_down, nullptr, on_hydrun_closed };

void cluster_prepare(void)
{
    width = tree_width(node_count - 1, FANOUT);
    for (size_t i = 0; i < width; i++)
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pairs[i]) < 0)
            abort();
}

int wrap_shepherd_run_local(const struct local_start *start)
{
    nodes = xcalloc(node_count, sizeof *nodes);
    whole_launch = &simulated_run.plan.launch;
    cluster_loop = loop_new();
    for (; open_links < width; open_links++) {
        close(pairs[open_links][0]);
        children[open_links].link = link_new(cluster_loop, pairs[open_links][1], &down_reader, &children[open_links]);
        link_encrypt(children[open_links].link, key, false);
    }
    struct child *own = &children[open_links++];
    own->link = link_new(cluster_loop, start->link_fd, &down_reader, own);
    on_down(own, DOWN(LAUNCH, launch, (Launch *)start->launch));
    loop_run(cluster_loop);
    return 0;
}

/* hydrun's dials and calls are answered in the next round of its loop. */
struct pending {
    struct timer timer;
    struct loop *loop;
    int fd;
    call_done *done;
    void *context;
    uint32_t node;
};

static size_t calls_open;

static void connect_hydrun(void *context)
{
    AUTO_FREE struct pending *dial = context;
    struct link *link = link_new(dial->loop, dial->fd, &down_reader, nullptr);
    link_encrypt(link, key, true);
    branch_join(dial->context, link, "boot", nullptr);
}

static void connect_node(struct simulated *node, Up *)
{
    branch_join(node->branch, (struct link *)node, "boot", nullptr);
}

struct dial *wrap_dial_start(struct loop *loop, const Network *, const char *, const Enter *enter, dial_done *,
                             void *context)
{
    if (nodes) {
        struct simulated *node = &nodes[enter->key->node];
        *node = (struct simulated){ .branch = context, .depth = dialling->depth + 1 };
        dialling->links++;
        later(connect_node, node, nullptr);
        return nullptr;
    }
    if (figures->hydrun_links == width)
        abort();
    int *pair = pairs[figures->hydrun_links++];
    close(pair[1]);
    struct pending *dial = xcalloc(1, sizeof *dial);
    *dial = (struct pending){ .loop = loop, .fd = pair[0], .context = context };
    timer_start(&dial->timer, loop, 0, connect_hydrun, dial);
    return nullptr;
}

static void answer_call(void *context)
{
    AUTO_FREE struct pending *call = context;
    Launch launch = LAUNCH__INIT;
    launch.nodes = &simulated_run.nodes[call->node].plan;
    AUTO_MESSAGE Reply *reply = message_new(&reply__descriptor);
    reply->body_case = REPLY__BODY_REPORT;
    reply->report = ranks_report(&launch, true);
    if (node_crashes(call->node)) {
        reply->report->loss = message_new(&loss__descriptor);
        reply->report->loss->fate = LOSS__FATE__CRASHED;
    } else {
        reply->report->orphaning = message_new(&orphaning__descriptor);
    }
    calls_open--;
    call->done(call->context, reply);
}

struct call *wrap_call_start(struct loop *loop, const Network *, const char *, const Request *request, uint64_t,
                             call_done *done, void *context)
{
    const RunKey *run = request->body_case == REQUEST__BODY_INQUEST ? request->inquest->key : request->conclude->key;
    struct pending *call = xcalloc(1, sizeof *call);
    *call = (struct pending){ .done = done, .context = context, .node = run->node };
    calls_open++;
    NOTE_MOST(hydrun_calls, calls_open);
    timer_start(&call->timer, loop, 0, answer_call, call);
    return nullptr;
}

void wrap_liveness_start(struct liveness *)
{
}

/* Only trees call these in the cluster's process. A message goes down by reference. */
void wrap_link_send(struct link *link, const void *message)
{
    if (nodes)
        descend((struct simulated *)link, message);
    else
        real_link_send(link, message);
}

void wrap_link_redirect(struct link *link, const struct link_reader *reader, void *context)
{
    if (nodes)
        ((struct simulated *)link)->parent_reader = reader;
    else
        real_link_redirect(link, reader, context);
}

int wrap_link_fd(const struct link *link)
{
    return nodes ? -1 : real_link_fd(link);
}

void wrap_link_flush(struct link *link, uint64_t timeout_us)
{
    if (!nodes)
        real_link_flush(link, timeout_us);
}

void wrap_link_free(struct link *link)
{
    if (!nodes)
        real_link_free(link);
    else if (link)
        ((struct simulated *)link)->parent_reader = nullptr;
}
