#include "loop.h"

#include "util.h"

#include <errno.h>
#include <stdlib.h>

struct poller {
    int fd;
    bool paused;
    struct source *source;
    struct epoll_event batch[64];
    int batch_size;
};

static void on_poller_ready(void *context, int fd)
{
    struct poller *poller = context;
    poller->batch_size = epoll_wait(fd, poller->batch, COUNT_OF(poller->batch), 0);
    /* A pause takes effect after the batch: cutting it short would starve the same descriptors every time. */
    for (int i = 0; i < poller->batch_size; i++) {
        struct polled *polled = poller->batch[i].data.ptr;
        if (polled)
            polled->ready(polled, poller->batch[i].events);
    }
    poller->batch_size = 0;
}

int poller_new(struct loop *loop, struct poller **result)
{
    struct poller *poller = xcalloc(1, sizeof *poller);
    poller->fd = epoll_create1(EPOLL_CLOEXEC);
    int error = poller->fd < 0 ? -errno : source_read(loop, &poller->source, poller->fd, on_poller_ready, poller);
    if (error < 0) {
        poller_free(poller);
        return error;
    }
    *result = poller;
    return 0;
}

void poller_free(struct poller *poller)
{
    if (!poller)
        return;
    source_drop(&poller->source);
    close_fd(&poller->fd);
    free(poller);
}

static int control(struct poller *poller, int operation, struct polled *polled, uint32_t events)
{
    struct epoll_event event = { .events = events, .data.ptr = polled };
    return epoll_ctl(poller->fd, operation, polled->fd, &event) < 0 ? -errno : 0;
}

int poller_add(struct poller *poller, struct polled *polled, uint32_t events)
{
    return control(poller, EPOLL_CTL_ADD, polled, events);
}

int poller_change(struct poller *poller, struct polled *polled, uint32_t events)
{
    return control(poller, EPOLL_CTL_MOD, polled, events);
}

void poller_close(struct poller *poller, struct polled *polled)
{
    if (polled->fd < 0)
        return;
    /* Closing alone would leave it registered while a child on its way to exec holds a copy. */
    control(poller, EPOLL_CTL_DEL, polled, 0);
    close_fd(&polled->fd);
    for (int i = 0; i < poller->batch_size; i++)
        if (poller->batch[i].data.ptr == polled)
            poller->batch[i].data.ptr = nullptr;
}

void poller_pause(struct poller *poller, bool paused)
{
    if (paused != poller->paused)
        source_enable(poller->source, !paused);
    poller->paused = paused;
}
