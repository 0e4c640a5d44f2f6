#include "probe.h"

#include "util.h"

#include <stdlib.h>

#define PATIENCE (500 * MILLISECOND)

void probe_init(struct probe *probe, struct loop *loop, char *(*ask)(const void *argument), const void *argument)
{
    *probe = (struct probe){ .ask = ask, .argument = argument, .loop = loop };
    TAILQ_INIT(&probe->waiters);
}

static void ask_in_task(void *context)
{
    struct probe *probe = context;
    probe->next_finding = probe->ask(probe->argument);
}

static void answered(void *context)
{
    struct probe *probe = context;
    free(probe->finding);
    probe->finding = probe->next_finding;
    probe->asking = false;
    wake_all(&probe->waiters);
}

void probe_refresh(struct probe *probe, struct wait *wait, void (*resume)(void *context), void *context)
{
    if (!probe->asking) {
        probe->asked_us = monotonic_us();
        probe->asking = task_start(probe->loop, ask_in_task, answered, probe) >= 0;
    }
    wait_on(wait, &probe->waiters, resume, context);
    uint64_t waited = monotonic_us() - probe->asked_us;
    wait_at_most(wait, probe->loop, waited < PATIENCE ? PATIENCE - waited : 0);
}

bool probe_overdue(const struct probe *probe)
{
    return probe->asking && monotonic_us() - probe->asked_us >= PATIENCE;
}
