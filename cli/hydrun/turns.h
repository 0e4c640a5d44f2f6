/* Bounds how many of hydrun's calls to daemons are under way. */
#pragma once

#include "loop.h"

#include <sys/queue.h>

struct turn {
    STAILQ_ENTRY(turn) entry;
    struct loop *loop;
    void (*begin)(void *context);
    void *context;
    bool has_place;
    struct timer timer;
};

/* `begin` may run at once. It starts a call, whose answer ends the turn. */
void turn_await(struct turn *turn, struct loop *loop, void (*begin)(void *context), void *context);
void turn_end(struct turn *turn);
