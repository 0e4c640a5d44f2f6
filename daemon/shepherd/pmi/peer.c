#include "peer.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

int peer_open_diag(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
}

static bool find_socket(int diag_fd, const struct sockaddr_in *from, const struct sockaddr_in *to,
                        struct inet_diag_msg *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = { .nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST },
        .body = { .sdiag_family = AF_INET,
                  .sdiag_protocol = IPPROTO_TCP,
                  .id = { .idiag_sport = from->sin_port,
                          .idiag_dport = to->sin_port,
                          .idiag_src = { from->sin_addr.s_addr },
                          .idiag_dst = { to->sin_addr.s_addr },
                          .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    ssize_t sent;
    while ((sent = send(diag_fd, &request, sizeof request, 0)) < 0 && errno == ENOBUFS)
        continue;
    /* The kernel has answered by the time send() returns. */
    if (sent < 0 || recv(diag_fd, &reply, sizeof reply, 0) != sizeof reply ||
        reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    *found = reply.body;
    /* For want of the connection it gives a listener on the same port. */
    return found->id.idiag_dport == to->sin_port;
}

/* Slow on a node with many sockets, so only for a kernel without tcp_diag. */
static bool find_socket_in_proc(const struct sockaddr_in *from, const struct sockaddr_in *to,
                                struct inet_diag_msg *found)
{
    char ends[32], line[256];
    snprintf(ends, sizeof ends, ": %08X:%04X %08X:%04X ", from->sin_addr.s_addr, ntohs(from->sin_port),
             to->sin_addr.s_addr, ntohs(to->sin_port));
    FILE *table = fopen("/proc/self/net/tcp", "re");
    char *row = nullptr;
    while (table && !row && fgets(line, sizeof line, table))
        row = strstr(line, ends);
    if (table)
        fclose(table);
    if (!row)
        return false;
    enum { UID = 4, INODE = 6 }; /* the columns after the two ends */
    char *rest = row + strlen(ends);
    const char *columns[INODE + 1];
    for (size_t i = 0; i <= INODE; i++)
        columns[i] = strtok_r(rest, " ", &rest) ?: "0";
    found->idiag_uid = strtoul(columns[UID], nullptr, 10);
    found->idiag_inode = strtoul(columns[INODE], nullptr, 10);
    return true;
}

int peer_identify(int diag_fd, int connection_fd, uid_t *uid, ino_t *inode)
{
    struct sockaddr_in ours = {}, theirs = {};
    if (getsockname(connection_fd, &ours, &(socklen_t){ sizeof ours }) < 0 ||
        getpeername(connection_fd, &theirs, &(socklen_t){ sizeof theirs }) < 0)
        return -ENOTCONN;

    struct inet_diag_msg found;
    if (!find_socket(diag_fd, &theirs, &ours, &found)) {
        /* A kernel without tcp_diag gives the same error, but for our own end too. */
        bool told = find_socket(diag_fd, &ours, &theirs, &found);
        bool reset = getpeername(connection_fd, &theirs, &(socklen_t){ sizeof theirs }) < 0;
        if (told || reset)
            return -ENOTCONN;
        if (!find_socket_in_proc(&theirs, &ours, &found))
            return -EOPNOTSUPP;
    }
    /* A socket that has been closed has no inode, and may read as root's. */
    if (!found.idiag_inode)
        return -ENOTCONN;
    *uid = found.idiag_uid;
    *inode = found.idiag_inode;
    return 0;
}
