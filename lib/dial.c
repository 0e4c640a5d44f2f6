/* The client's side of the handshake: resolve, connect, hear the greeting, make a credential, check the proof. */
#include "call.h"
#include "liveness.h"

#include <errno.h>
#include <munge.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long one of a host's addresses may keep us from trying the next. */
#define ADDRESS_PATIENCE (3 * SECOND)

struct dial {
    struct loop *loop;
    Network *network;
    char *host;
    Enter *enter;
    dial_done *done;
    void *context;
    bool in_task, cancelled;
    bool munged_stalled; /* our own */
    Refusal *refusal;    /* a failure that waits to be told */
    struct timer timer;

    struct addrinfo *addresses, *next_address;
    int fd, connect_error;
    struct source *connecting;

    struct link *link;
    struct liveness liveness; /* tells a node that is cut off from a hydrad that is slow */
    Greeting *greeting;
    Welcome__Awaited awaited; /* by the daemon */
    char *address, *credential;
    uint8_t key[LINK_KEY_SIZE];
};

static void stop_connecting(struct dial *dial)
{
    timer_stop(&dial->timer);
    liveness_stop(&dial->liveness);
    source_drop(&dial->connecting);
    close_fd(&dial->fd);
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    stop_connecting(dial);
    link_free(dial->link);
    dial->link = nullptr;
    dial->cancelled = true;
    if (dial->in_task)
        return;
    if (dial->addresses)
        freeaddrinfo(dial->addresses);
    message_free(dial->network);
    message_free(dial->enter);
    message_free(dial->refusal);
    message_free(dial->greeting);
    free(dial->host);
    free(dial->address);
    free(dial->credential);
    explicit_bzero(dial, sizeof *dial);
    free(dial);
}

static void fail(struct dial *dial, Refusal *refusal)
{
    dial->done(dial->context, nullptr, nullptr, refusal);
    message_free(refusal);
    dial_cancel(dial);
}

/* Returns whether the dial goes on. */
static bool end_task(struct dial *dial)
{
    dial->in_task = false;
    if (dial->cancelled) {
        dial_cancel(dial);
        return false;
    }
    Refusal *refusal = dial->refusal;
    dial->refusal = nullptr;
    if (refusal)
        fail(dial, refusal);
    return !refusal;
}

static void on_task_not_started(void *context)
{
    end_task(context);
}

static Refusal *out_of_resources(int error)
{
    return refusal_new(REFUSAL__REASON__RESOURCES, RAISE_THE_LIMITS, "%s could not open a connection to it: %s",
                       own_host(), strerror(error));
}

static void begin_task(struct dial *dial, void (*work)(void *), void (*done)(void *))
{
    int result = task_start(dial->loop, work, done, dial);
    dial->in_task = result >= 0;
    if (result < 0) {
        dial->refusal = out_of_resources(-result);
        timer_start(&dial->timer, dial->loop, 0, on_task_not_started, dial);
    }
}

static Refusal *not_a_daemon(const struct dial *dial)
{
    return refusal_new(REFUSAL__REASON__PROTOCOL, "ask an administrator what holds that port",
                       "the program on port %u is not a hydrad that you can trust", dial->network->port);
}

static Refusal *closed_early(void)
{
    return refusal_new(REFUSAL__REASON__DAEMON_DOWN, SEE_THE_JOURNAL,
                       "hydrad closed the connection before it had answered");
}

static Refusal *cut_off(void)
{
    return refusal_new(REFUSAL__REASON__UNREACHABLE, CHECK_THE_NODE, "it stopped answering %s during the launch",
                       own_host());
}

static void on_closed(void *context, int error)
{
    struct dial *dial = context;
    if (error == EPROTO || error == EMSGSIZE)
        fail(dial, not_a_daemon(dial));
    else if (error == ETIMEDOUT || error == EHOSTUNREACH)
        fail(dial, cut_off());
    else
        fail(dial, closed_early());
}

static void on_welcome(void *context, void *message)
{
    struct dial *dial = context;
    const Welcome *welcome = message;
    if ((dial->awaited = welcome->awaited))
        return;
    if (welcome->refusal) {
        fail(dial, message_copy(welcome->refusal));
        return;
    }
    if (dial->in_task || !dial->credential || welcome->proof.len != HANDSHAKE_PROOF_SIZE) {
        fail(dial, not_a_daemon(dial));
        return;
    }
    uint8_t proof[HANDSHAKE_PROOF_SIZE];
    handshake_proof(dial->key, dial->greeting->nonce.data, proof);
    if (sodium_memcmp(proof, welcome->proof.data, sizeof proof) != 0) {
        fail(dial, not_a_daemon(dial));
        return;
    }
    struct link *link = dial->link;
    dial->link = nullptr;
    link_encrypt(link, dial->key, true);
    dial->done(dial->context, link, dial->greeting->boot_id, nullptr);
    dial_cancel(dial);
}

static void make_credential(void *context)
{
    struct dial *dial = context;
    randombytes_buf(dial->key, sizeof dial->key);
    Ticket ticket = TICKET__INIT;
    ticket.key = (ProtobufCBinaryData){ sizeof dial->key, dial->key };
    ticket.nonce = dial->greeting->nonce;
    ticket.host = dial->host;
    ticket.address = dial->address;
    ticket.enter = dial->enter;
    struct buffer payload = {};
    message_pack(&ticket, &payload);

    munge_ctx_t munge = munge_ctx_create();
    if (!munge)
        abort();
    if (*dial->network->munge_socket)
        munge_ctx_set(munge, MUNGE_OPT_SOCKET, dial->network->munge_socket);
    munge_ctx_set(munge, MUNGE_OPT_UID_RESTRICTION, (uid_t)dial->greeting->uid);
    if (dial->greeting->uid == 0)
        munge_ctx_set(munge, MUNGE_OPT_GID_RESTRICTION, (gid_t)CREDENTIAL_GID);
    munge_ctx_set(munge, MUNGE_OPT_CIPHER_TYPE, MUNGE_CIPHER_AES128);
    munge_ctx_set(munge, MUNGE_OPT_ZIP_TYPE, MUNGE_ZIP_NONE);
    munge_err_t error = munge_encode(&dial->credential, munge, payload.data, (int)payload.size);
    const char *why = munge_ctx_strerror(munge) ?: munge_strerror(error);
    dial->munged_stalled = error == EMUNGE_SOCKET && munged_is_stalled(why, dial->munged_stalled);
    if (error != EMUNGE_SUCCESS && !dial->munged_stalled) {
        AUTO_FREE char *remedy = xasprintf("start munged on %s (systemctl start munge)", own_host());
        dial->refusal = refusal_new(REFUSAL__REASON__NO_MUNGE, remedy, "munged on %s gave no credential for it (%s)",
                                    own_host(), why);
    }
    munge_ctx_destroy(munge);
    explicit_bzero(payload.data, payload.size);
    buffer_free(&payload);
}

static void connect_next(void *context);

/* hydrad waits for a hello no longer than a few of libmunge's attempts take. */
static void dial_again(struct dial *dial)
{
    link_free(dial->link);
    message_free(dial->greeting);
    free(dial->address);
    dial->link = nullptr;
    dial->greeting = nullptr;
    dial->address = nullptr;
    dial->next_address = dial->addresses;
    connect_next(dial);
}

static void on_credential(void *context)
{
    struct dial *dial = context;
    if (!end_task(dial))
        return;
    if (dial->munged_stalled) {
        dial_again(dial);
        return;
    }
    Hello hello = HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.credential = dial->credential;
    link_send(dial->link, &hello);
}

static void on_greeting(void *context, void *message)
{
    static const struct link_reader reader = { &welcome__descriptor, HANDSHAKE_MAX_FRAME, on_welcome, nullptr,
                                               on_closed };
    struct dial *dial = context;
    const Greeting *greeting = message;
    if (greeting->version != WIRE_VERSION) {
        fail(dial,
             refusal_new(REFUSAL__REASON__PROTOCOL, "install the same release of hydrad on both nodes",
                         "hydrad speaks protocol %u, and %s speaks %u", greeting->version, own_host(), WIRE_VERSION));
    } else if (greeting->nonce.len != HANDSHAKE_NONCE_SIZE || (greeting->uid != 0 && greeting->uid != geteuid())) {
        fail(dial, not_a_daemon(dial));
    } else {
        dial->greeting = message_copy(greeting);
        dial->address = handshake_address(link_fd(dial->link), false);
        link_redirect(dial->link, &reader, dial);
        begin_task(dial, make_credential, on_credential);
    }
}

/* That the node refused says more than that another of its addresses has no route. */
static void note_connect_error(struct dial *dial, int error)
{
    if (dial->connect_error != ECONNREFUSED)
        dial->connect_error = error;
}

/* Our caller has the deadline. */
static void on_silence(void *, enum silence)
{
}

static void on_connected(void *context, int fd)
{
    static const struct link_reader reader = { &greeting__descriptor, HANDSHAKE_MAX_FRAME, on_greeting, nullptr,
                                               on_closed };
    struct dial *dial = context;
    int error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
    if (error) {
        note_connect_error(dial, error);
        connect_next(dial);
        return;
    }
    take_fd(&dial->fd);
    stop_connecting(dial);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    dial->link = link_new(dial->loop, fd, &reader, dial);
    if (!dial->enter)
        return;
    dial->liveness = (struct liveness){ .loop = dial->loop,
                                        .fd = fd,
                                        .daemon_port = dial->network->port,
                                        .timeout_us = dial->enter->node_timeout_us,
                                        .changed = on_silence };
    liveness_start(&dial->liveness);
}

static Refusal *explain_connect(const struct dial *dial)
{
    int error = dial->connect_error;
    if (error == ECONNREFUSED)
        return refusal_new(REFUSAL__REASON__DAEMON_DOWN, "start it there (systemctl start hydrad)",
                           "hydrad is not running: nothing listens on port %u", dial->network->port);
    if (error == ECONNRESET) /* it stopped listening with the connection still in its queue */
        return closed_early();
    if (is_shortage(error))
        return out_of_resources(error);
    return refusal_new(REFUSAL__REASON__UNREACHABLE, CHECK_THE_NODE, "port %u cannot be reached from %s: %s",
                       dial->network->port, own_host(), strerror(error));
}

static void connect_next(void *context)
{
    struct dial *dial = context;
    for (const struct addrinfo *address; (address = dial->next_address);) {
        stop_connecting(dial);
        dial->next_address = address->ai_next;
        dial->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (dial->fd >= 0 && (connect(dial->fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
            dial->connecting = source_write(dial->loop, dial->fd, on_connected, dial);
            if (dial->next_address)
                timer_start(&dial->timer, dial->loop, ADDRESS_PATIENCE, connect_next, dial);
            return;
        }
        note_connect_error(dial, errno);
    }
    fail(dial, explain_connect(dial));
}

static void resolve(void *context)
{
    struct dial *dial = context;
    char port[16];
    snprintf(port, sizeof port, "%u", dial->network->port);
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    errno = 0;
    int error = getaddrinfo(dial->host, port, &hints, &dial->addresses);
    /* glibc calls a host unknown when it cannot open /etc/hosts. EAGAIN is a name server's silence. */
    if (error && is_shortage(errno) && errno != EAGAIN)
        dial->refusal = out_of_resources(errno);
    else if (error)
        dial->refusal = refusal_new(REFUSAL__REASON__UNKNOWN_HOST, "check the spelling in the host list",
                                    "no such host is known (%s)", gai_strerror(error));
}

static void on_resolved(void *context)
{
    struct dial *dial = context;
    if (end_task(dial)) {
        dial->next_address = dial->addresses;
        connect_next(dial);
    }
}

struct dial *dial_start(struct loop *loop, const Network *network, const char *host, const Enter *enter,
                        dial_done *done, void *context)
{
    if (sodium_init() < 0)
        abort();
    struct dial *dial = xcalloc(1, sizeof *dial);
    *dial = (struct dial){ .loop = loop,
                           .network = message_copy(network),
                           .host = xstrdup(host),
                           .enter = message_copy(enter),
                           .done = done,
                           .context = context,
                           .fd = -1 };
    begin_task(dial, resolve, on_resolved);
    return dial;
}

static bool awaits_own_munged(const struct dial *dial)
{
    return dial->munged_stalled || (dial->in_task && dial->link);
}

char *dial_awaited(const struct dial *dial)
{
    if (dial->liveness.silent_us)
        return xasprintf("%s, which cannot be reached", dial->host);
    if (awaits_own_munged(dial))
        return xasprintf("munged on %s", own_host());
    if (dial->in_task)
        return xasprintf("the name service on %s", own_host());
    if (dial->awaited == WELCOME__AWAITED__MUNGED)
        return xasprintf("munged on %s", dial->host);
    if (dial->awaited == WELCOME__AWAITED__NAME_SERVICE)
        return xasprintf("the name service on %s", dial->host);
    return xasprintf("hydrad on %s, port %u", dial->host, dial->network->port);
}

Refusal *dial_explain_timeout(const struct dial *dial, const char *waited)
{
    if (dial->liveness.silent_us)
        return cut_off();
    if (awaits_own_munged(dial))
        return refusal_new(REFUSAL__REASON__NO_MUNGE, "restart it (systemctl restart munge)",
                           "munged on %s gave no credential for it within %s", own_host(), waited);
    if (dial->in_task)
        return refusal_new(REFUSAL__REASON__UNKNOWN_HOST, "check the name service",
                           "its name was not resolved within %s", waited);
    if (dial->awaited == WELCOME__AWAITED__MUNGED)
        return refusal_new(REFUSAL__REASON__NO_MUNGE, "restart it there (systemctl restart munge)",
                           "its munged did not answer within %s", waited);
    if (dial->awaited == WELCOME__AWAITED__NAME_SERVICE)
        return refusal_new(REFUSAL__REASON__RESOURCES, CHECK_THE_NAME_SERVICE,
                           "its name service did not look up the user within %s", waited);
    if (dial->link)
        return refusal_new(REFUSAL__REASON__DAEMON_DOWN, SEE_THE_JOURNAL, "hydrad did not answer within %s", waited);
    return refusal_new(REFUSAL__REASON__UNREACHABLE, CHECK_THE_NODE, "port %u did not answer within %s",
                       dial->network->port, waited);
}
