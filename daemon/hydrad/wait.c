#include "wait.h"

void wait_on(struct wait *wait, struct wait_queue *queue, void (*resume)(void *context), void *context)
{
    *wait = (struct wait){ .queue = queue, .resume = resume, .context = context };
    TAILQ_INSERT_TAIL(queue, wait, entry);
}

void wait_cancel(struct wait *wait)
{
    if (wait->queue)
        TAILQ_REMOVE(wait->queue, wait, entry);
    wait->queue = nullptr;
    timer_stop(&wait->timer);
}

static void wake(void *context)
{
    struct wait *wait = context;
    wait_cancel(wait);
    wait->resume(wait->context);
}

void wait_at_most(struct wait *wait, struct loop *loop, uint64_t us)
{
    timer_start(&wait->timer, loop, us, wake, wait);
}

void wake_first(struct wait_queue *queue)
{
    if (!TAILQ_EMPTY(queue))
        wake(TAILQ_FIRST(queue));
}

void wake_all(struct wait_queue *queue)
{
    struct wait_queue woken = TAILQ_HEAD_INITIALIZER(woken);
    struct wait *wait;
    TAILQ_CONCAT(&woken, queue, entry);
    TAILQ_FOREACH (wait, &woken, entry)
        wait->queue = &woken;
    while (!TAILQ_EMPTY(&woken))
        wake_first(&woken);
}
