/* Waiting on the loop for something to happen, in order of arrival. */
#pragma once

#include "loop.h"

#include <bsd/sys/queue.h>

TAILQ_HEAD(wait_queue, wait);

/* Zeroed is not waiting. */
struct wait {
    TAILQ_ENTRY(wait) entry;
    struct wait_queue *queue;
    struct timer timer;
    void (*resume)(void *context);
    void *context;
};

/* `resume` runs once: when woken, or after the time given to wait_at_most(). */
void wait_on(struct wait *wait, struct wait_queue *queue, void (*resume)(void *context), void *context);
void wait_at_most(struct wait *wait, struct loop *loop, uint64_t us);
void wait_cancel(struct wait *wait);
void wake_first(struct wait_queue *queue);
/* Those who wait again are left for the next time. */
void wake_all(struct wait_queue *queue);
