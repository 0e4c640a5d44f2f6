#include "descriptors.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct packet {
    alignas(struct cmsghdr) char control[CMSG_SPACE(4 * sizeof(int))];
    char byte;
    struct iovec body;
    struct msghdr header;
};

static void packet_init(struct packet *packet, size_t count)
{
    *packet = (struct packet){ .body = { &packet->byte, 1 },
                               .header = { .msg_iov = &packet->body,
                                           .msg_iovlen = 1,
                                           .msg_control = packet->control,
                                           .msg_controllen = CMSG_LEN(count * sizeof(int)) } };
}

int descriptors_send(int socket, const int *fds, size_t count, int flags)
{
    struct packet packet;
    packet_init(&packet, count);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&packet.header);
    *rights =
        (struct cmsghdr){ .cmsg_len = packet.header.msg_controllen, .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS };
    memcpy(CMSG_DATA(rights), fds, count * sizeof *fds);
    return sendmsg(socket, &packet.header, flags | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int descriptors_receive(int socket, int *fds, size_t capacity)
{
    struct packet packet;
    packet_init(&packet, capacity);
    ssize_t got = recvmsg(socket, &packet.header, MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got ? -errno : 0;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&packet.header);
    size_t count = rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof *fds : 0;
    if (count)
        memcpy(fds, CMSG_DATA(rights), count * sizeof *fds);
    if (count && !(packet.header.msg_flags & MSG_CTRUNC))
        return (int)count;
    while (count)
        close(fds[--count]);
    return -EMFILE;
}
