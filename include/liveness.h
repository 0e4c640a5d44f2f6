/* Whether the node at the other end of a TCP connection can be reached. Its kernel answers, not its processes, so a
 * node that is suspended or swapping counts as alive. */
#pragma once

#include "loop.h"

#define SILENCE_NOTICE (10 * SECOND)

enum silence {
    SILENCE_NOTICEABLE, /* it has lasted SILENCE_NOTICE */
    SILENCE_OVER,       /* after that */
    SILENCE_TOO_LONG,   /* it has lasted the timeout; nothing follows */
};

struct liveness {
    struct loop *loop;
    int fd;
    uint16_t daemon_port;
    uint64_t timeout_us;
    void (*changed)(void *context, enum silence silence);
    void *context;

    uint64_t silent_us;
    bool probing, noticed;
    int keepalive_s, probe_fd;
    struct timer tick;
};

/* The caller fills the first group of fields and zeroes the rest. */
void liveness_start(struct liveness *liveness);
void liveness_stop(struct liveness *liveness);
