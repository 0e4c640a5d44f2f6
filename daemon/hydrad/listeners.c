#include "listeners.h"

#include "call.h"
#include "clients.h"
#include "handshake.h"
#include "journal.h"
#include "store.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define ACCEPTS_IN_A_TURN 32 /* with one, a queue would wait a round of the loop for each of its connections */
#define ACCEPT_RETRY (100 * MILLISECOND)

struct listener {
    SLIST_ENTRY(listener) entry;
    struct daemon *daemon;
    void (*take)(struct daemon *daemon, int fd);
    struct source *source;
    struct timer retry;
};

union address {
    struct sockaddr any;
    struct sockaddr_un local;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static SLIST_HEAD(, listener) listeners;
static bool made_socket;

static void accept_again(void *context)
{
    struct listener *listener = context;
    source_enable(listener->source, true);
}

static void on_connection(void *context, int fd)
{
    struct listener *listener = context;
    int connection = 0;
    for (int i = 0; i < ACCEPTS_IN_A_TURN && (connection = accept4(fd, nullptr, nullptr, SOCKET_FLAGS)) >= 0; i++)
        listener->take(listener->daemon, connection);
    if (connection < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)) {
        /* The connection stays queued, so the loop would spin. */
        source_enable(listener->source, false);
        timer_start(&listener->retry, listener->daemon->loop, ACCEPT_RETRY, accept_again, listener);
    }
}

static void serve(struct daemon *daemon, int fd, bool local)
{
    struct listener *listener = xcalloc(1, sizeof *listener);
    listener->daemon = daemon;
    listener->take = local ? client_accept : handshake_start;
    SLIST_INSERT_HEAD(&listeners, listener, entry);
    /* Connections inherit it. */
    if (!local)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    must(source_read(daemon->loop, &listener->source, fd, on_connection, listener));
}

static void remove_stale_socket(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return;
    if (!S_ISSOCK(status.st_mode))
        fatal("%s is in the way of hydrad's socket; move it, or set another socket in the configuration", path);
    AUTO_CLOSE int fd = daemon_connect(path);
    if (fd >= 0 || fd == -EAGAIN)
        fatal("a hydrad is already running on %s; stop it, or set another socket in the configuration", path);
    if (fd == -ECONNREFUSED)
        unlink(path);
}

static int listen_locally(const char *path)
{
    union address address = { .local.sun_family = AF_UNIX };
    if (path[0] != '/' || strlen(path) >= sizeof address.local.sun_path)
        fatal("cannot listen on %s; set socket in the configuration to an absolute path of at most 107 bytes", path);
    memcpy(address.local.sun_path, path, strlen(path));
    AUTO_FREE char *directory = xstrdup(path);
    int result = make_directories(dirname(directory), 0755);
    remove_stale_socket(path);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    mode_t mask = umask(geteuid() == 0 ? 0111 : 0177);
    if (fd < 0 || bind(fd, &address.any, sizeof address.local) < 0 || listen(fd, LISTEN_BACKLOG) < 0)
        fatal("cannot listen on %s: %s; set another socket in the configuration", path, strerror(-result ?: errno));
    umask(mask);
    made_socket = true;
    return fd;
}

static int open_port(const struct daemon *daemon, uint16_t port)
{
    int fd = listen_on_port(&port);
    if (fd < 0) {
        listeners_close(daemon);
        fatal("cannot listen on TCP port %u: %s; stop what holds it, or set another port in the configuration", port,
              strerror(-fd));
    }
    return fd;
}

/* Notes whether it is the socket or the port that the settings ask for; where they are silent, it is. */
static void serve_activated(struct daemon *daemon, int fd, bool *has_socket, bool *has_port)
{
    struct settings *settings = &daemon->settings;
    union address address = {};
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, true) <= 0 ||
        getsockname(fd, &address.any, &(socklen_t){ sizeof address - 1 }) < 0)
        fatal("systemd passed something other than a listening stream socket; use only ListenStream= in hydrad.socket");
    fcntl(fd, F_SETFL, O_NONBLOCK);
    bool local = address.any.sa_family == AF_UNIX;
    if (local) {
        settings->socket = settings->socket ?: xstrdup(address.local.sun_path);
        *has_socket |= strcmp(settings->socket, address.local.sun_path) == 0;
    } else {
        settings->port = settings->port ?: ntohs(address.v4.sin_port);
        *has_port |= settings->port == ntohs(address.v4.sin_port);
    }
    serve(daemon, fd, local);
}

static uint16_t default_port(void)
{
    Network network = NETWORK__INIT;
    if (!network_from_environment(&network))
        fatal("HYDRAD_PORT is not a number from 1 to 65535; correct or unset it");
    return network.port ?: DEFAULT_PORT;
}

void listeners_open(struct daemon *daemon, int activated, const char *state_directory)
{
    struct settings *settings = &daemon->settings;
    bool has_socket = false, has_port = false;
    for (int i = 0; i < activated; i++)
        serve_activated(daemon, SD_LISTEN_FDS_START + i, &has_socket, &has_port);
    settings->port = settings->port ?: default_port();
    settings->socket = settings->socket ?: default_socket(state_directory);
    if (!has_socket)
        serve(daemon, listen_locally(settings->socket), true);
    if (!has_port)
        serve(daemon, open_port(daemon, settings->port), false);
}

void listeners_close(const struct daemon *daemon)
{
    if (made_socket)
        unlink(daemon->settings.socket);
}
