#include "traffic.h"

#include "daemon/shepherd/pmi/peer.h"
#include "util.h"

#include <glob.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

struct inodes {
    ino_t *list;
    size_t count;
};

static struct inodes sockets_of(pid_t pid)
{
    struct inodes sockets = {};
    AUTO_FREE char *pattern = xasprintf("/proc/%d/fd/*", pid);
    glob_t descriptors = {};
    glob(pattern, GLOB_NOSORT, nullptr, &descriptors);
    for (size_t i = 0; i < descriptors.gl_pathc; i++) {
        struct stat status;
        if (stat(descriptors.gl_pathv[i], &status) == 0 && S_ISSOCK(status.st_mode))
            APPEND(sockets.list, sockets.count, status.st_ino);
    }
    globfree(&descriptors);
    return sockets;
}

static bool shows_traffic(const struct nlmsghdr *header, const struct inodes *sockets, uint64_t within_us)
{
    struct inet_diag_msg *found = NLMSG_DATA(header);
    size_t i = 0;
    while (i < sockets->count && sockets->list[i] != found->idiag_inode)
        i++;
    int left = (int)(header->nlmsg_len - NLMSG_LENGTH(sizeof *found));
    for (struct rtattr *at = (struct rtattr *)(found + 1); i < sockets->count && RTA_OK(at, left);
         at = RTA_NEXT(at, left)) {
        if (at->rta_type == INET_DIAG_INFO) {
            struct tcp_info info = {};
            memcpy(&info, RTA_DATA(at), MIN(sizeof info, RTA_PAYLOAD(at)));
            return MIN(info.tcpi_last_data_sent, info.tcpi_last_data_recv) * MILLISECOND < within_us;
        }
    }
    return false;
}

static bool family_had_traffic(int family, const struct inodes *sockets, uint64_t within_us)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        { .nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
        { .sdiag_family = family,
          .sdiag_protocol = IPPROTO_TCP,
          .idiag_ext = 1 << (INET_DIAG_INFO - 1),
          .idiag_states = 1 << TCP_ESTABLISHED },
    };
    AUTO_CLOSE int fd = peer_open_diag();
    if (send(fd, &request, sizeof request, 0) < 0)
        return false;
    struct nlmsghdr replies[2048];
    for (ssize_t left; (left = recv(fd, replies, sizeof replies, 0)) > 0;)
        for (struct nlmsghdr *reply = replies; NLMSG_OK(reply, left); reply = NLMSG_NEXT(reply, left))
            if (reply->nlmsg_type == SOCK_DIAG_BY_FAMILY && shows_traffic(reply, sockets, within_us))
                return true;
    return false;
}

bool had_tcp_traffic(pid_t pid, uint64_t within_us)
{
    struct inodes sockets = sockets_of(pid);
    bool had = family_had_traffic(AF_INET, &sockets, within_us) || family_had_traffic(AF_INET6, &sockets, within_us);
    free(sockets.list);
    return had;
}
