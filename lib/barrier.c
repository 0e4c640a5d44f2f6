/* A barrier's puts go up the tree and come down to every node. A few travel in one message each way. More would be
 * queued once for each branch, so they wait where they are, and the root has them brought up and sends them down in
 * pieces, never more than a window ahead of the slowest node. */
#include "branch.h"

#include <sys/param.h>

/* For all of a tree's branches together. */
#define QUEUED_PUTS ((size_t)32 << 20)
#define STEPS_IN_A_WINDOW 4

static size_t window(const struct tree *tree)
{
    return QUEUED_PUTS / MIN(MAX(tree->launch->fanout, 32), 2048);
}

static size_t step(const struct tree *tree)
{
    return window(tree) / STEPS_IN_A_WINDOW;
}

void barrier_join(struct tree *tree, struct branch *branch, const Barrier *part)
{
    buffer_append(&tree->puts, part->puts.data, part->puts.len);
    tree->puts_total += part->puts.len + part->total;
    if (branch)
        branch->puts_waiting = part->total;
    if (++tree->in_barrier < tree->barrier_members)
        return;

    Barrier whole = BARRIER__INIT;
    struct buffer puts = {};
    if (tree->puts_total > MIN(tree->puts.size, window(tree)))
        whole.total = tree->puts_total;
    else
        SWAP(puts, tree->puts);
    whole.puts = (ProtobufCBinaryData){ puts.size, puts.data };
    tree->in_barrier = tree->puts_total = 0;
    tree->events->message(tree->context, UP(BARRIER, barrier, &whole));
    buffer_free(&puts);
}

void barrier_pass_up(struct tree *tree, Barrier *piece)
{
    if (tree->is_root)
        tree_broadcast(tree, DOWN(BARRIER, barrier, piece));
    else
        tree->events->message(tree->context, UP(PIECE, piece, piece));
}

/* First from what is here, then from each branch in turn. */
void barrier_fetch(struct tree *tree, const PutsWanted *wanted)
{
    Barrier piece = BARRIER__INIT;
    piece.puts = (ProtobufCBinaryData){ MIN(wanted->size, tree->puts.size), tree->puts.data };
    piece.total = wanted->total;
    piece.place = wanted->place;
    if (piece.puts.len) {
        barrier_pass_up(tree, &piece);
        buffer_consume(&tree->puts, piece.puts.len);
        if (!tree->puts.size)
            buffer_free(&tree->puts);
    }
    for (size_t i = 0, found = piece.puts.len; i < tree->branch_count && found < wanted->size; i++) {
        struct branch *branch = tree->branches[i];
        PutsWanted rest = *wanted;
        rest.size = MIN(wanted->size - found, branch->puts_waiting);
        rest.place += found;
        branch->puts_waiting -= rest.size;
        found += rest.size;
        if (rest.size && branch->link)
            link_send(branch->link, DOWN(PUTS_WANTED, puts_wanted, &rest));
    }
}

/* In whole steps, so that the lag does not add up from level to level. */
static uint64_t taken_by_all(const struct tree *tree)
{
    uint64_t taken = tree->puts_passed;
    for (size_t i = 0; i < tree->branch_count; i++)
        if (tree->branches[i]->link && !tree->branches[i]->drained)
            taken = MIN(taken, tree->branches[i]->puts_taken);
    return taken - taken % step(tree);
}

static void fetch_more(struct tree *tree)
{
    while (tree->release.place < tree->release.total && tree->puts_fetched - taken_by_all(tree) < window(tree)) {
        PutsWanted wanted = tree->release;
        wanted.size = MIN(step(tree), wanted.total - wanted.place);
        tree->release.place += wanted.size;
        tree->puts_fetched += wanted.size;
        barrier_fetch(tree, &wanted);
    }
}

void barrier_advance(struct tree *tree)
{
    if (tree->is_root) {
        fetch_more(tree);
    } else if (tree->puts_passed - tree->puts_taken >= step(tree) && taken_by_all(tree) > tree->puts_taken) {
        tree->puts_taken = taken_by_all(tree);
        tree->events->message(tree->context, UP(PUTS_TAKEN, puts_taken, AMOUNT(tree->puts_taken)));
    }
}

void tree_release_barrier(struct tree *tree, Barrier *barrier)
{
    tree->release = (PutsWanted){ PROTOBUF_C_MESSAGE_INIT(&puts_wanted__descriptor), .total = barrier->total };
    if (barrier->total)
        fetch_more(tree);
    else
        tree_broadcast(tree, DOWN(BARRIER, barrier, barrier));
}
