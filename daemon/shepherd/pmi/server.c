/* The sockets of the PMI server, and the variables that lead ranks to them. */
#include "engine.h"
#include "peer.h"

#include <arpa/inet.h>
#include <envz.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* How many connections may be without a token, besides one for each rank. Past that the oldest is closed. */
#define SPARE_STRANGERS 64
#define ACCEPT_RETRY (100 * MILLISECOND)
#define ACCEPT_TRIES 30
#define OUT_OF_DESCRIPTORS "cannot use PMI: its shepherd is out of file descriptors; raise the hard limit (ulimit -Hn)"
#define READ_SIZE 4096
/* A PMIx client begins with its index at the server, which is -1 until it has been given one. */
#define PMIX_FIRST_BYTE 0xff
/* More than a socket holds, so that only a client that is still writing is cut short. */
#define CATCH_UP_READS 2048

struct pmi_server {
    struct pmi_node node;
    struct loop *loop;
    struct poller *poller;
    struct polled listener;
    uint16_t port;
    int diag_fd;
    struct timer accept_retry;
    unsigned failed_accepts; /* in a row */
    uint64_t catch_ups;
};

struct connection {
    struct pmi_session session;
    struct polled polled;
    bool blocked; /* it is not read until it has taken its replies, which bounds them */
    bool serving; /* an event of its own is being handled */
    bool unread;  /* it came through the port, which PMIx shares */
    uint64_t caught_up;
};

static struct connection *connection_of(struct pmi_session *session)
{
    return CONTAINER_OF(session, struct connection, session);
}

static struct pmi_server *server_of(const struct connection *connection)
{
    return CONTAINER_OF(connection->session.node, struct pmi_server, node);
}

static void close_connection(struct connection *connection)
{
    poller_close(server_of(connection)->poller, &connection->polled);
    pmi_session_close(&connection->session);
    free(connection);
}

static void send_replies(struct pmi_session *session)
{
    struct connection *connection = connection_of(session);
    struct buffer *output = &session->output;
    if (!output->size)
        return;
    ssize_t sent = send(connection->polled.fd, output->data, output->size, MSG_NOSIGNAL);
    /* A client that has gone needs no reply, but what it sent is still read. */
    if (sent >= 0 || !is_shortage(errno))
        buffer_consume(output, sent < 0 ? output->size : (size_t)sent);
    if (!output->size)
        buffer_free(output);
    if (connection->blocked != (output->size > 0)) {
        connection->blocked = !connection->blocked;
        must(poller_change(server_of(connection)->poller, &connection->polled,
                           connection->blocked ? EPOLLOUT : EPOLLIN));
    }
}

static void hand_over_to_pmix(struct connection *connection)
{
    const struct pmi_node *node = connection->session.node;
    ino_t socket = connection->session.socket;
    const char *refusal = connection->session.refusal;
    int fd = fcntl(connection->polled.fd, F_DUPFD_CLOEXEC, 0);
    node->events->spoke_pmix(node->context, fd, socket, refusal ?: fd < 0 ? OUT_OF_DESCRIPTORS : nullptr);
    close_connection(connection);
}

/* Returns false if there was nothing to read, or the connection is no more. */
static bool serve_connection(struct connection *connection)
{
    struct pmi_session *session = &connection->session;
    send_replies(session);
    if (connection->blocked)
        return false;

    uint8_t data[READ_SIZE];
    if (connection->unread && recv(connection->polled.fd, data, 1, MSG_PEEK) == 1 && *data == PMIX_FIRST_BYTE) {
        hand_over_to_pmix(connection);
        return false;
    }
    ssize_t got = read(connection->polled.fd, data, sizeof data);
    if (got < 0 && errno == EAGAIN)
        return false;
    connection->unread = false;
    if (got > 0) {
        buffer_append(&session->input, data, got);
        connection->serving = true;
        pmi_session_serve(session);
        connection->serving = false;
        send_replies(session);
        if (!session->failure)
            return true;
    }
    close_connection(connection);
    return false;
}

static void on_connection_ready(struct polled *polled, uint32_t)
{
    serve_connection(CONTAINER_OF(polled, struct connection, polled));
}

static int add_connection(struct pmi_server *server, int *fd, struct pmi_rank *rank, ino_t socket, const char *refusal)
{
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->polled = (struct polled){ *fd, on_connection_ready };
    int result = poller_add(server->poller, &connection->polled, EPOLLIN);
    if (result < 0) {
        free(connection);
        return result;
    }
    take_fd(fd);
    pmi_session_open(&connection->session, &server->node, rank);
    connection->unread = !rank;
    connection->session.socket = socket;
    connection->session.refusal = refusal;
    return 0;
}

static void limit_strangers(struct pmi_server *server)
{
    struct pmi_session *session, *oldest = nullptr;
    size_t count = 0;
    TAILQ_FOREACH (session, &server->node.sessions, entry)
        if (!session->rank && count++ == 0)
            oldest = session;
    if (oldest && count > server->node.count + SPARE_STRANGERS)
        close_connection(connection_of(oldest));
}

static void resume_accepting(void *context)
{
    struct pmi_server *server = context;
    must(poller_change(server->poller, &server->listener, EPOLLIN));
}

static int accept_connection(const struct pmi_server *server)
{
    return accept4(server->listener.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

/* A connection that cannot be checked is read up to its token, so that the rank is told of rather than left to wait. */
static void on_listener_ready(struct polled *polled, uint32_t)
{
    struct pmi_server *server = CONTAINER_OF(polled, struct pmi_server, listener);
    const char *refusal = nullptr;
    if (server->diag_fd < 0 && (server->diag_fd = peer_open_diag()) < 0 && errno == EMFILE)
        refusal = OUT_OF_DESCRIPTORS;
    AUTO_CLOSE int fd = accept_connection(server);
    if (fd < 0 && errno == EMFILE && server->diag_fd >= 0) {
        refusal = OUT_OF_DESCRIPTORS;
        close_fd(&server->diag_fd);
        fd = accept_connection(server);
    }
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED) {
            AUTO_FREE char *why = xasprintf("cannot use PMI: its connection cannot be accepted: %s", strerror(errno));
            if (++server->failed_accepts == ACCEPT_TRIES)
                server->node.events->refused(server->node.context, SIZE_MAX, why);
            must(poller_change(server->poller, polled, 0));
            timer_start(&server->accept_retry, server->loop, ACCEPT_RETRY, resume_accepting, server);
        }
        return;
    }

    server->failed_accepts = 0;
    ino_t socket = 0;
    if (!refusal) {
        uid_t uid;
        int result = peer_identify(server->diag_fd, fd, &uid, &socket);
        if (result == -EOPNOTSUPP)
            refusal = "cannot use PMI_PORT: the kernel does not say who owns a connection (tcp_diag); use --pmi=fd";
        else if (result < 0 || (uid != geteuid() && uid != 0))
            return;
    }
    int result = add_connection(server, &fd, nullptr, socket, refusal);
    if (result == 0) {
        limit_strangers(server);
        return;
    }
    AUTO_FREE char *why = xasprintf("cannot be served: its PMI connection cannot be watched (%s)", strerror(-result));
    server->node.events->refused(server->node.context, SIZE_MAX, why);
}

static int start_listening(struct pmi_server *server)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Accepted sockets inherit TCP_NODELAY. The kernel caps the backlog. */
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, &address, sizeof address) < 0 || listen(fd, UINT16_MAX) < 0 ||
        getsockname(fd, &address, &(socklen_t){ sizeof address }) < 0)
        return -errno;
    server->port = ntohs(address.sin_port);
    server->listener = (struct polled){ take_fd(&fd), on_listener_ready };
    /* Opened now because it is also the descriptor held in reserve. */
    server->diag_fd = peer_open_diag();
    return poller_add(server->poller, &server->listener, EPOLLIN);
}

int pmi_server_new(struct loop *loop, const Launch *launch, const uint32_t *ranks, const uint32_t *apps, size_t count,
                   const struct pmi_events *events, void *context, struct pmi_server **server)
{
    struct pmi_server *made = xcalloc(1, sizeof *made);
    *made = (struct pmi_server){
        .node = { .launch = launch, .events = events, .context = context, .wake = send_replies },
        .loop = loop,
        .listener.fd = -1,
        .diag_fd = -1,
    };
    pmi_node_init(&made->node, ranks, apps, count);
    int result = poller_new(loop, &made->poller);
    int listening = result < 0 ? result : start_listening(made);
    /* With descriptors only PMIx needs the port, and they may have been chosen because there can be none. */
    if (!launch->pmi_descriptor)
        result = listening;
    if (result < 0) {
        pmi_server_free(made);
        return result;
    }
    *server = made;
    return 0;
}

void pmi_server_free(struct pmi_server *server)
{
    if (!server)
        return;
    for (struct pmi_session *session = TAILQ_FIRST(&server->node.sessions), *next; session; session = next) {
        next = TAILQ_NEXT(session, entry);
        poller_close(server->poller, &connection_of(session)->polled);
        pmi_session_clear(session);
        free(connection_of(session));
    }
    if (server->listener.fd >= 0)
        poller_close(server->poller, &server->listener);
    if (server->poller)
        poller_free(server->poller);
    timer_stop(&server->accept_retry);
    close_fd(&server->diag_fd);
    pmi_node_clear(&server->node);
    free(server);
}

int pmi_server_open_descriptor(struct pmi_server *server, size_t local)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    struct stat status;
    if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0 || fstat(theirs, &status) < 0)
        return -errno;
    int result = add_connection(server, &ours, &server->node.ranks[local], status.st_ino, nullptr);
    return result < 0 ? result : take_fd(&theirs);
}

void pmi_server_release(struct pmi_server *server, const uint8_t *puts, size_t size)
{
    pmi_node_release(&server->node, puts, size);
}

void pmi_server_answer(struct pmi_server *server, const Answer *answer)
{
    pmi_node_answer(&server->node, answer);
}

static struct connection *next_to_catch_up(struct pmi_server *server, size_t local, uint64_t round)
{
    struct pmi_session *session;
    TAILQ_FOREACH (session, &server->node.sessions, entry) {
        struct connection *connection = connection_of(session);
        if (session->rank == &server->node.ranks[local] && !connection->serving && connection->caught_up < round)
            return connection;
    }
    return nullptr;
}

void pmi_server_catch_up(struct pmi_server *server, size_t local)
{
    if (!server)
        return;
    /* The search starts afresh each time, as an event's handler may call this too and so close any connection. */
    uint64_t round = ++server->catch_ups;
    for (struct connection *connection; (connection = next_to_catch_up(server, local, round));) {
        connection->caught_up = round;
        for (int reads = 0; reads < CATCH_UP_READS && serve_connection(connection);)
            reads++;
    }
}

PRINTF_LIKE(2) static void add_variable(struct buffer *block, const char *format, ...)
{
    constexpr int LONGEST = 512;
    va_list arguments;
    va_start(arguments, format);
    char *assignment = (char *)buffer_reserve(block, LONGEST);
    vsnprintf(assignment, LONGEST, format, arguments);
    va_end(arguments);
    block->size += strlen(assignment) + 1;
}

static void set_default(struct buffer *block, const Launch *launch, const App *app, const char *assignment)
{
    if (!envz_entry((const char *)app->environment.data, app->environment.len, assignment) &&
        (app->own_environment ||
         !envz_entry((const char *)launch->environment.data, launch->environment.len, assignment)))
        buffer_append(block, assignment, strlen(assignment) + 1);
}

/* What PMIx_server_setup_fork() would give, without loading libpmix for ranks that may never use it. */
static void set_pmix_variables(const struct pmi_server *server, const struct pmi_rank *rank, struct buffer *block)
{
    static const char fixed[] = "PMIX_SECURITY_MODE=native\0PMIX_GDS_MODULE=hash\0"
#ifdef LIBPMIX_VERSION
                                "PMIX_VERSION=" LIBPMIX_VERSION "\0"
#endif
                                "PMIX_BFROP_BUFFER_TYPE=PMIX_BFROP_BUFFER_NON_DESC";
    const Launch *launch = server->node.launch;
    buffer_append(block, fixed, sizeof fixed);
    add_variable(block, "PMIX_NAMESPACE=" NAMESPACE_FORMAT, launch->run, launch->group + 1);
    add_variable(block, "PMIX_RANK=%" PRIu32, rank->number);
    add_variable(block, "PMIX_HOSTNAME=%s", launch->nodes[0]->host);
    /* Each generation of clients looks for a name of its own. */
    static const int generations[] = { 41, 4, 3, 21 };
    for (size_t i = 0; i < COUNT_OF(generations); i++)
        add_variable(block, "PMIX_SERVER_URI%d=" SERVER_NAMESPACE ".0;tcp4://127.0.0.1:%u", generations[i],
                     server->port);
}

void pmi_server_environment(const struct pmi_server *server, size_t local, struct buffer *block)
{
    const Launch *launch = server->node.launch;
    const struct pmi_rank *rank = &server->node.ranks[local];
    if (launch->pmi_descriptor) {
        add_variable(block, "PMI_FD=%d", PMI_DESCRIPTOR);
    } else {
        add_variable(block, "PMI_PORT=127.0.0.1:%u", server->port);
        add_variable(block, "PMI_ID=%" PRIu32, rank->token);
    }
    add_variable(block, "PMI_RANK=%" PRIu32, rank->number);
    add_variable(block, "PMI_SIZE=%" PRIu32, launch->size);
    add_variable(block, "MPI_LOCALRANKID=%zu", local);
    add_variable(block, "MPI_LOCALNRANKS=%zu", server->node.count);
    if (launch->group)
        add_variable(block, "PMI_SPAWNED=1");
    if (server->port)
        set_pmix_variables(server, rank, block);
    /* Or Open MPI 4 ignores PMIx, and each rank runs alone. */
    set_default(block, launch, launch->apps[rank->app], "OMPI_MCA_schizo=^orte");
    /* Or libpmix drops a message that another rank has sent too, and with it the sign that this one is a victim. */
    set_default(block, launch, launch->apps[rank->app], "OMPI_MCA_opal_base_help_aggregate=0");
    set_default(block, launch, launch->apps[rank->app], "MPIR_CVAR_PMI_VERSION=1");
    set_default(block, launch, launch->apps[rank->app], "GFORTRAN_UNBUFFERED_PRECONNECTED=y");
}
