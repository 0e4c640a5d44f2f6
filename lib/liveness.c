#include "liveness.h"

#include "util.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#define TICK SECOND
#define KERNEL_PATIENCE (600 * SECOND)
#define MAX_KEEPALIVE_PROBES 127

/* Spaced so that the kernel does not give up before the timeout. */
static void enable_keepalive(struct liveness *liveness)
{
    liveness->keepalive_s = (int)MIN(MAX(liveness->timeout_us / (100 * SECOND), 1), 3600);
    setsockopt(liveness->fd, IPPROTO_TCP, TCP_KEEPIDLE, &liveness->keepalive_s, sizeof(int));
    setsockopt(liveness->fd, IPPROTO_TCP, TCP_KEEPINTVL, &liveness->keepalive_s, sizeof(int));
    setsockopt(liveness->fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){ MAX_KEEPALIVE_PROBES }, sizeof(int));
    /* Else data in flight breaks the link after 15 minutes. Any shorter, this would also break it to a suspended peer.
     */
    if (liveness->timeout_us > KERNEL_PATIENCE)
        setsockopt(liveness->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ INT_MAX }, sizeof(int));
    setsockopt(liveness->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
}

static bool unanswered(const struct liveness *liveness)
{
    struct tcp_info info;
    if (getsockopt(liveness->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) < 0)
        return false;
    uint64_t quiet_us = MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND;
    return (info.tcpi_probes || info.tcpi_retransmits) && quiet_us > liveness->keepalive_s * SECOND + TICK / 2;
}

/* TCP's retries grow to two minutes apart, so only a fresh connection shows promptly that a node is back. */
static void start_probe(struct liveness *liveness)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = { .v6 = {} };
    socklen_t size = sizeof peer;
    if (getpeername(liveness->fd, &peer.any, &size) < 0)
        return;
    *(peer.any.sa_family == AF_INET ? &peer.v4.sin_port : &peer.v6.sin6_port) = htons(liveness->daemon_port);
    AUTO_CLOSE int fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    liveness->probing = fd >= 0 && (connect(fd, &peer.any, size) == 0 || errno == EINPROGRESS);
    if (liveness->probing)
        liveness->probe_fd = take_fd(&fd);
}

/* Returns whether the node answered it; a refusal is an answer. */
static bool end_probe(struct liveness *liveness)
{
    if (!liveness->probing)
        return false;
    int error = ETIMEDOUT;
    if (poll(&(struct pollfd){ .fd = liveness->probe_fd, .events = POLLOUT }, 1, 0) > 0)
        getsockopt(liveness->probe_fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
    close_fd(&liveness->probe_fd);
    liveness->probing = false;
    return error == 0 || error == ECONNREFUSED;
}

static void on_tick(void *context)
{
    struct liveness *liveness = context;
    if (!liveness->keepalive_s)
        enable_keepalive(liveness);
    bool probe_answered = end_probe(liveness), link_silent = unanswered(liveness);
    if (!link_silent)
        liveness->silent_us = 0;
    else
        liveness->silent_us = probe_answered ? TICK : liveness->silent_us + TICK;
    if (liveness->silent_us > liveness->timeout_us && liveness->silent_us > TICK) {
        liveness->changed(liveness->context, SILENCE_TOO_LONG);
        return;
    }
    if (link_silent)
        start_probe(liveness);
    timer_start(&liveness->tick, liveness->loop, TICK, on_tick, liveness);
    if (liveness->noticed != (liveness->silent_us >= SILENCE_NOTICE)) {
        liveness->noticed = !liveness->noticed;
        liveness->changed(liveness->context, liveness->noticed ? SILENCE_NOTICEABLE : SILENCE_OVER);
    }
}

void liveness_start(struct liveness *liveness)
{
    timer_start(&liveness->tick, liveness->loop, TICK, on_tick, liveness);
}

void liveness_stop(struct liveness *liveness)
{
    timer_stop(&liveness->tick);
    end_probe(liveness);
}
