#include "birth.h"

#include "call.h"
#include "descriptors.h"
#include "nursery.h"
#include "process.h"

#include <err.h>
#include <errno.h>
#include <sodium.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Leaves quietly if hydrad has thought better of it, or is gone. */
static Handover *read_handover(int channel)
{
    uint32_t size;
    if (recv(channel, &size, sizeof size, MSG_WAITALL) != sizeof size)
        _exit(1);
    AUTO_FREE uint8_t *packed = xrealloc(nullptr, size, 1);
    Handover *handover =
        recv(channel, packed, size, MSG_WAITALL) == size ? handover__unpack(nullptr, size, packed) : nullptr;
    if (!handover || (handover->key.len && handover->key.len != LINK_KEY_SIZE))
        _exit(1);
    return handover;
}

static Handover *be_born(int *fds, int *link_fd)
{
    prctl(PR_SET_NAME, "hydrad-shepherd");
    close(NURSERY_FD);
    close_fd(&fds[NURSERY_CGROUP]);
    AUTO_CLOSE int channel = fds[NURSERY_CHANNEL];
    Handover *handover = read_handover(channel);
    /* Only now: hydrad spares its own session when it sweeps, until it knows who we are. */
    setsid();
    *link_fd = fds[NURSERY_LINK];
    return handover;
}

Handover *nursery_serve(int *link_fd)
{
    int type = 0;
    getsockopt(NURSERY_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type });
    if (type != SOCK_SEQPACKET || sodium_init() < 0)
        errx(2, "only hydrad starts this program; to run one of your own, use hydrun");
    prctl(PR_SET_NAME, "hydrad-nursery");
    for (;;) {
        int fds[NURSERY_DESCRIPTORS] = { -1, -1, -1 };
        int count = descriptors_receive(NURSERY_FD, fds, NURSERY_DESCRIPTORS);
        if (count == -EMFILE || count == -EINTR)
            continue;
        if (count <= 0)
            _exit(0);
        bool in_cgroup;
        pid_t pid = process_fork_sibling(fds[NURSERY_CGROUP], &in_cgroup);
        /* Both say it, since either may be killed first and hydrad waits while the other has the channel. */
        send(fds[NURSERY_CHANNEL], &(struct birth){ pid ?: getpid(), in_cgroup }, sizeof(struct birth), MSG_NOSIGNAL);
        if (pid == 0)
            return be_born(fds, link_fd);
        while (count)
            close(fds[--count]);
    }
}
