#include "births.h"

#include "descriptors.h"
#include "nursery.h"
#include "run_cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define BIRTH_SECONDS 30

static pthread_mutex_t nursery_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t nursery_pid;
static int nursery_fd = -1;

struct nursery_start {
    int fd, exec_error;
};

/* Shares our memory until exec. main() keeps NURSERY_FD taken, has /dev/null on 0 and 1, and leaves every signal's
 * disposition at its default. */
static int become_nursery(void *context)
{
    struct nursery_start *start = context;
    sigset_t no_signals;
    nursery_pid = getpid();
    sigemptyset(&no_signals);
    if (dup2(start->fd, NURSERY_FD) >= 0) {
        close_descriptors_from(NURSERY_FD + 1);
        sigprocmask(SIG_SETMASK, &no_signals, nullptr);
        execve(SHEPHERD_PROGRAM, (char *[]){ "hydrad-shepherd", nullptr }, (char *[]){ nullptr });
    }
    start->exec_error = errno;
    return 127;
}

static int replace_nursery(bool *cannot_exec)
{
    close_fd(&nursery_fd);
    if (nursery_pid) {
        kill(nursery_pid, SIGKILL);
        waitpid(nursery_pid, nullptr, 0);
        nursery_pid = 0;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    nursery_fd = ends[0];
    struct nursery_start start = { .fd = ends[1] };
    pid_t pid = process_spawn(-1, become_nursery, &start);
    close(ends[1]);
    *cannot_exec = start.exec_error;
    return pid < 0 ? pid : -start.exec_error;
}

bool is_nursery(pid_t pid)
{
    return pid == nursery_pid;
}

static int send_request(const int *fds, bool *cannot_exec)
{
    size_t count = NURSERY_DESCRIPTORS - (fds[NURSERY_CGROUP] < 0);
    pthread_mutex_lock(&nursery_lock);
    int result = nursery_fd < 0 ? -EPIPE : descriptors_send(nursery_fd, fds, count, 0);
    if (result == -EPIPE || result == -ECONNRESET)
        result = replace_nursery(cannot_exec) ?: descriptors_send(nursery_fd, fds, count, 0);
    pthread_mutex_unlock(&nursery_lock);
    return result;
}

/* Returns the channel to the newborn. */
static int request_birth(int connection, const char *cgroup, struct birth *birth, bool *cannot_exec)
{
    int ends[2];
    AUTO_CLOSE int cgroup_fd = *cgroup ? open(cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if ((*cgroup && cgroup_fd < 0) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int channel = ends[0];
    int result = send_request(
        (int[]){ [NURSERY_LINK] = connection, [NURSERY_CHANNEL] = ends[1], [NURSERY_CGROUP] = cgroup_fd }, cannot_exec);
    close(ends[1]);
    if (result < 0)
        return result;
    /* Should neither the nursery nor the newborn be able to speak. */
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = BIRTH_SECONDS }, sizeof(struct timeval));
    if (recv(channel, birth, sizeof *birth, MSG_WAITALL) != sizeof *birth)
        return -ECONNRESET;
    return birth->pid < 0 ? birth->pid : take_fd(&channel);
}

static int send_handover(int channel, const Handover *handover)
{
    uint32_t size = handover__get_packed_size(handover);
    AUTO_FREE uint8_t *packed = xrealloc(nullptr, sizeof size + size, 1);
    handover__pack(handover, mempcpy(packed, &size, sizeof size));
    int result = write_all(channel, packed, sizeof size + size) == sizeof size + size ? 0 : -errno;
    sodium_memzero(packed, sizeof size + size);
    return result;
}

int birth_of_shepherd(struct run *run, int connection, const Handover *handover, bool *cannot_exec)
{
    struct birth birth = {};
    AUTO_CLOSE int channel = request_birth(connection, handover->cgroup, &birth, cannot_exec);
    /* The nursery died with the request in hand. */
    if (channel == -ECONNRESET)
        channel = request_birth(connection, handover->cgroup, &birth, cannot_exec);
    if (channel < 0)
        return channel;

    run->child_pid = birth.pid;
    int result = process_open(&run->shepherd, birth.pid, 0);
    if (result == 0 && *handover->cgroup && !birth.in_cgroup)
        result = run_cgroup_move(handover->cgroup, birth.pid);
    result = result ?: send_handover(channel, handover);
    /* It has been killed already, and that is told as it would be later. */
    if (result == -EPIPE || result == -ECONNRESET)
        return 0;
    if (result < 0 && result != -ESRCH) {
        kill(birth.pid, SIGKILL);
        waitpid(birth.pid, nullptr, 0);
    }
    if (result < 0)
        process_close(&run->shepherd);
    return result;
}
