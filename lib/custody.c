#include "custody.h"

#include "call.h"
#include "digest.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

static socklen_t name_socket(struct sockaddr_un *address, const char *secret, uint32_t first_rank)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    AUTO_FREE char *text = xasprintf("%u %s", first_rank, secret), *name = hashed_name(text);
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "hydrad-%s", name);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static bool peer_is(int fd, uid_t uid)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0 && peer.uid == uid;
}

int custody_listen(const char *secret, uint32_t first_rank)
{
    struct sockaddr_un address;
    socklen_t size = name_socket(&address, secret, first_rank);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    return fd < 0 || bind(fd, &address, size) < 0 || listen(fd, LISTEN_BACKLOG) < 0 ? -errno : take_fd(&fd);
}

int custody_accept(int listener)
{
    AUTO_CLOSE int fd = accept4(listener, nullptr, nullptr, SOCKET_FLAGS);
    if (fd < 0)
        return -errno;
    return peer_is(fd, 0) || peer_is(fd, geteuid()) ? take_fd(&fd) : -EPERM;
}

int custody_connect(const char *secret, uint32_t first_rank, uid_t uid)
{
    struct sockaddr_un address;
    socklen_t size = name_socket(&address, secret, first_rank);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (fd < 0 || connect(fd, &address, size) < 0)
        return -errno;
    return peer_is(fd, uid) ? take_fd(&fd) : -EPERM;
}
