#include "call_back.h"

#include "call.h"
#include "process.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static Summons *read_summons(void)
{
    uint8_t packed[HANDSHAKE_MAX_FRAME];
    size_t size = fread(packed, 1, sizeof packed, stdin);
    Summons *summons = summons__unpack(nullptr, size, packed);
    if (!summons || summons->key.len != LINK_KEY_SIZE || !summons->caller)
        errx(125, "the remote shell passed no summons on stdin; do not give it -n");
    return summons;
}

static int connect_to(const char *host, uint32_t port_number)
{
    char port[16];
    snprintf(port, sizeof port, "%u", port_number);
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *addresses;
    if (getaddrinfo(host, port, &hints, &addresses) != 0)
        return -EHOSTUNREACH;
    int result = -EHOSTUNREACH;
    for (const struct addrinfo *address = addresses; address && result < 0; address = address->ai_next) {
        AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){ 3 }, sizeof(int));
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        result = fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) == 0 ? take_fd(&fd) : -errno;
    }
    freeaddrinfo(addresses);
    return result;
}

/* The address that ssh came from is known to lead to this node, unless a jump host was on the way. */
static int connect_to_hydrun(const Summons *summons)
{
    const char *connection = getenv("SSH_CONNECTION");
    AUTO_FREE char *client = connection ? xasprintf("%.*s", (int)strcspn(connection, " "), connection) : nullptr;
    int fd = client ? connect_to(client, summons->port) : -1;
    if (fd < 0)
        fd = connect_to(same_host(summons->host, own_host()) ? "localhost" : summons->host, summons->port);
    if (fd < 0)
        errx(125, "%s cannot reach hydrun on %s, port %u: %s; open the port, and fix it with MPIEXEC_PORT_RANGE",
             own_host(), summons->host, summons->port, strerror(-fd));
    return fd;
}

static void guard(pid_t shepherd)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    int status = 0;
    waitpid(shepherd, &status, 0);
    if (status)
        process_kill_children(nullptr, nullptr);
    _exit(shell_status(status));
}

int call_back(Summons **summons)
{
    close_descriptors_from(3);
    *summons = read_summons();
    int fd = connect_to_hydrun(*summons);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t shepherd = fork();
    if (shepherd < 0)
        err(126, "cannot start a process on %s", own_host());
    if (shepherd > 0) {
        close(fd);
        guard(shepherd);
    }
    setsid();
    return fd;
}
