#include "call.h"

#include "text.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

const char *daemon_socket(void)
{
    const char *path = getenv("HYDRAD_SOCKET");
    return path && *path ? path : DEFAULT_SOCKET;
}

int daemon_connect(const char *socket_path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (strlen(socket_path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, socket_path, strlen(socket_path));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    return take_fd(&fd);
}

int listen_on_port(uint16_t *port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = { .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(*port) } };
    AUTO_CLOSE int fd = socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){}, sizeof(int));
    } else {
        address.v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(*port) };
        fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    }
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, &address.any, sizeof address.v6) < 0 || listen(fd, LISTEN_BACKLOG) < 0 ||
        getsockname(fd, &address.any, &(socklen_t){ sizeof address }) < 0)
        return -errno;
    *port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
    return take_fd(&fd);
}

bool network_from_environment(Network *network)
{
    network__init(network);
    network->munge_socket = getenv("HYDRAD_MUNGE_SOCKET") ?: "";
    const char *text = getenv("HYDRAD_PORT");
    uint64_t port = DEFAULT_PORT;
    bool valid = !text || !*text || parse_number(text, 1, UINT16_MAX, &port);
    network->port = port;
    return valid;
}

struct call {
    Request *request;
    call_done *done;
    void *context;
    struct dial *dial;
    struct link *link;
    struct timer deadline;
    uint64_t timeout_us;
    int connect_error;
};

void call_cancel(struct call *call)
{
    if (!call)
        return;
    timer_stop(&call->deadline);
    dial_cancel(call->dial);
    link_free(call->link);
    message_free(call->request);
    free(call);
}

static void on_reply(void *context, void *reply)
{
    struct call *call = context;
    call->done(call->context, reply);
    call_cancel(call);
}

static void fail(struct call *call, Refusal *refusal)
{
    Reply reply = REPLY__INIT;
    reply.body_case = REPLY__BODY_REFUSAL;
    reply.refusal = refusal;
    on_reply(call, &reply);
    message_free(refusal);
}

static void on_closed(void *context, int)
{
    fail(context, refusal_new(REFUSAL__REASON__DAEMON_DOWN, SEE_THE_JOURNAL,
                              "hydrad closed the connection before it had answered"));
}

static void on_deadline(void *context)
{
    struct call *call = context;
    AUTO_FREE char *waited = format_duration(call->timeout_us);
    if (call->connect_error)
        fail(call, refusal_new(REFUSAL__REASON__DAEMON_DOWN, "start it (systemctl start hydrad)",
                               "hydrad is not running (%s: %s)", daemon_socket(), strerror(call->connect_error)));
    else if (call->dial)
        fail(call, dial_explain_timeout(call->dial, waited));
    else
        fail(call,
             refusal_new(REFUSAL__REASON__DAEMON_DOWN, SEE_THE_JOURNAL, "hydrad did not answer within %s", waited));
}

static const struct link_reader reply_reader = { &reply__descriptor, REPLY_MAX_FRAME, on_reply, nullptr, on_closed };

static void on_dialled(void *context, struct link *link, const char *, const Refusal *refusal)
{
    struct call *call = context;
    call->dial = nullptr;
    if (refusal) {
        fail(call, message_copy(refusal));
        return;
    }
    call->link = link;
    link_redirect(link, &reply_reader, call);
    link_send(link, call->request);
}

struct call *call_start(struct loop *loop, const Network *network, const char *host, const Request *request,
                        uint64_t timeout_us, call_done *done, void *context)
{
    struct call *call = xcalloc(1, sizeof *call);
    *call = (struct call){ .done = done, .context = context, .timeout_us = timeout_us };
    if (host) {
        call->request = message_copy(request);
        call->dial = dial_start(loop, network, host, nullptr, on_dialled, call);
    } else {
        int fd = daemon_connect(daemon_socket());
        if (fd < 0) {
            call->connect_error = -fd;
        } else {
            call->link = link_new(loop, fd, &reply_reader, call);
            link_send(call->link, request);
        }
    }
    timer_start(&call->deadline, loop, call->connect_error ? 0 : timeout_us, on_deadline, call);
    return call;
}
