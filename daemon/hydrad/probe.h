/* A question to another service, which may stall: one thread asks it, however many want the answer. */
#pragma once

#include "wait.h"

struct probe {
    /* Runs on a thread. Returns what is amiss, on the heap, or NULL. */
    char *(*ask)(const void *argument);
    const void *argument;
    struct loop *loop;
    char *finding; /* the latest answer */
    char *next_finding;
    bool asking;
    uint64_t asked_us;
    struct wait_queue waiters;
};

void probe_init(struct probe *probe, struct loop *loop, char *(*ask)(const void *argument), const void *argument);
/* `resume` runs from the loop once `finding` is fresh, or overdue. */
void probe_refresh(struct probe *probe, struct wait *wait, void (*resume)(void *context), void *context);
bool probe_overdue(const struct probe *probe);
