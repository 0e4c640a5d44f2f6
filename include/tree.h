/* A parent's links to the shepherds below it, the same in hydrun and in each shepherd. */
#pragma once

#include "link.h"

/* Links are always read, so that nothing waits behind a slow reader; windows bound the memory instead.
 * A child sends output while less than this is not yet taken, and hydrun sends stdin likewise. */
#define OUTPUT_WINDOW (1 << 20)
#define STDIN_WINDOW (1 << 20)
#define TREE_MAX_FRAME (1 << 30)
/* A node that has not joined after this long is waited for aloud. */
#define SLOW_LAUNCH_NOTICE (3 * SECOND)

/* Messages built in place: DOWN(GO, go, &nothing), UP(WAITING, waiting, AMOUNT(3)). */
extern Nothing nothing;
#define DOWN(CASE, field, value)                                                                                       \
    (&(Down){ PROTOBUF_C_MESSAGE_INIT(&down__descriptor), .body_case = DOWN__BODY_##CASE, .field = (value) })
#define UP(CASE, field, value)                                                                                         \
    (&(Up){ PROTOBUF_C_MESSAGE_INIT(&up__descriptor), .body_case = UP__BODY_##CASE, .field = (value) })
#define AMOUNT(number) (&(Amount){ PROTOBUF_C_MESSAGE_INIT(&amount__descriptor), .value = (number) })

struct tree;
struct branch;

struct tree_events {
    /* ready, barrier and drained come once, when all have said so. A branch that is lost counts as ready and drained,
     * after a `lost` message. Those that begin here have no clock. */
    void (*message)(void *context, Up *up);
    /* The receiver owes branch_output_taken() for each byte. */
    void (*output)(void *context, struct branch *branch, const struct bulk *bulk);
};

/* `launch` outlives the tree. A shepherd takes part itself, as `own_node`; hydrun passes NULL. */
struct tree *tree_new(struct loop *loop, const Launch *launch, const Node *own_node, const struct tree_events *events,
                      void *context);
/* How many of so many nodes a parent starts itself. Each costs it time, so it is the fewest that add no level. */
size_t tree_width(size_t count, size_t fanout);
/* Starts shepherds on these nodes: on a few directly, each of which starts those that follow it. */
void tree_launch(struct tree *tree, Node **nodes, size_t count);
/* Takes the socket of a forked shepherd that already has its launch. */
void tree_adopt(struct tree *tree, int fd, Node **node);
/* For a node with no ranks, which the others do not wait for. Its shepherd is adopted later, or it is excused. */
struct branch *tree_postpone(struct tree *tree, Node **node);
void branch_adopt(struct branch *branch, int fd);
void branch_excuse(struct branch *branch);
/* For a shepherd that the caller starts in another way. It ends with branch_join() of that branch, with a link or a
 * refusal. */
struct branch *tree_expect(struct tree *tree, Node **node);
void branch_join(void *context, struct link *link, const char *boot_id, const Refusal *refusal);
/* From now on what is broadcast in `tree`, but for go, barriers and answers, is in `other` too; likewise flushing
 * and closing. */
void tree_graft(struct tree *tree, struct tree *other);
/* The own node's ready, barrier or drained. */
void tree_contribute(struct tree *tree, const Up *up);
/* At the root: sends a barrier that has come up back down, in pieces if it is large. */
void tree_release_barrier(struct tree *tree, Barrier *barrier);

/* A stop also calls off the launches that are still under way. An answer goes only towards its nodes, and a request for
 * puts only to where they wait. */
void tree_broadcast(struct tree *tree, const Down *down);
void tree_send_stdin(struct tree *tree, const struct bulk *bulk);
void branch_output_taken(struct branch *branch, size_t size);
/* Sends what is queued, for a bounded time. */
void tree_flush(struct tree *tree);
/* Flushes and closes every link, with no further event. */
void tree_close(struct tree *tree);

bool node_reads_stdin(const Launch *launch, const Node *node);
