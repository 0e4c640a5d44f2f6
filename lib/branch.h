/* What the parts of a tree share. */
#pragma once

#include "liveness.h"
#include "tree.h"

struct branch {
    struct tree *tree;
    Node **nodes; /* the child, then those below it */
    size_t node_count;
    bool joining, reads_stdin, ready, drained;
    struct dial *dial;
    struct timer patience;
    struct link *link;
    struct liveness liveness;
    char *boot_id;
    size_t output_taken;
    uint64_t puts_waiting, puts_taken;
};

struct tree {
    struct loop *loop;
    const Launch *launch;
    const struct tree_events *events;
    void *context;
    bool is_root;
    struct branch **branches;
    size_t branch_count;
    size_t not_ready, not_drained;
    struct tree **grafts;
    size_t graft_count;

    size_t barrier_members, in_barrier;
    struct buffer puts;
    uint64_t puts_total;
    PutsWanted release; /* how far the root has got with fetching */
    /* Bytes of pieces in all barriers: that the root has asked for, that have come here, and that all below have. */
    uint64_t puts_fetched, puts_passed, puts_taken;
};

/* barrier.c. `branch` is NULL for the own node. */
void barrier_join(struct tree *tree, struct branch *branch, const Barrier *part);
void barrier_fetch(struct tree *tree, const PutsWanted *wanted);
void barrier_pass_up(struct tree *tree, Barrier *piece);
/* After a piece has gone down, or a branch has taken some or left. */
void barrier_advance(struct tree *tree);
