/* fail-calls RULE COMMAND...: as root, runs the command, and fails the system calls of it and its descendants that
 * the file RULE picks; the caller may rewrite that at any time. Unlike a preloaded library, seccomp also sees the calls
 * that libc makes for itself, and follows an exec with no environment. It takes Linux 5.8. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

constexpr int OWN_FAILURE = 99;

struct rule {
    char program[16], sort[16];
    int first, last; /* which of that program's calls of that sort fail, counted from 1 */
    int seen;
    char failed[64]; /* the first that did */
};

#define CALL(name, sort, error) { SYS_##name, #name, sort, error }
#define MAKES_DESCRIPTOR(name) CALL(name, "descriptors", EMFILE)

static const struct call {
    int number;
    const char *name, *sort;
    int error;
} calls[] = {
    CALL(clone, "forks", EAGAIN),
    CALL(clone3, "forks", EAGAIN),
    MAKES_DESCRIPTOR(openat),
    MAKES_DESCRIPTOR(socket),
    MAKES_DESCRIPTOR(socketpair),
    MAKES_DESCRIPTOR(accept4),
    MAKES_DESCRIPTOR(pipe2),
    MAKES_DESCRIPTOR(dup),
    MAKES_DESCRIPTOR(eventfd2),
    MAKES_DESCRIPTOR(epoll_create1),
    MAKES_DESCRIPTOR(signalfd4),
    MAKES_DESCRIPTOR(timerfd_create),
    MAKES_DESCRIPTOR(memfd_create),
    MAKES_DESCRIPTOR(pidfd_open),
    MAKES_DESCRIPTOR(inotify_init1),
    CALL(write, "writes", ENOSPC),
    CALL(pwrite64, "writes", ENOSPC),
    CALL(writev, "writes", ENOSPC),
    CALL(fsync, "writes", ENOSPC),
    CALL(fdatasync, "writes", ENOSPC),
    CALL(mkdirat, "writes", ENOSPC),
    CALL(renameat2, "writes", ENOSPC),
    CALL(epoll_ctl, "watches", ENOMEM),
    CALL(sendmsg, "sends", ENOBUFS),
    CALL(sendto, "sends", ENOBUFS),
#ifdef SYS_vfork
    CALL(vfork, "forks", EAGAIN),
    CALL(mkdir, "writes", ENOSPC),
    CALL(rename, "writes", ENOSPC),
    CALL(renameat, "writes", ENOSPC),
#endif
};

static int listener, exit_status;
static sem_t listening;

/* A filter binds only the thread that installs it, and what that starts. */
static void *run_command(void *argument)
{
    char **words = argument;
    struct sock_filter filter[COUNT_OF(calls) + 3] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                                                                offsetof(struct seccomp_data, nr)) };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        filter[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[i].number, COUNT_OF(calls) - i, 0);
    filter[COUNT_OF(calls) + 1] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    filter[COUNT_OF(calls) + 2] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF);
    listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){ COUNT_OF(filter), filter });
    if (listener < 0)
        err(OWN_FAILURE, "seccomp");
    sem_post(&listening);

    pid_t pid;
    int status;
    if ((errno = posix_spawnp(&pid, words[0], nullptr, nullptr, words, environ)) || waitpid(pid, &status, 0) < 0)
        err(OWN_FAILURE, "%s", words[0]);
    exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return nullptr;
}

static bool is_named(pid_t pid, const char *program)
{
    char path[32], name[32] = "";
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool known = read(fd, name, sizeof name - 1) > 0;
    close(fd);
    name[strcspn(name, "\n")] = '\0';
    return known && strcmp(name, program) == 0;
}

/* Only files fill up. Stderr is spared, since the cause has to be told somewhere. */
static bool can_fail(const struct seccomp_notif *request, const struct call *call)
{
    if (call->number == SYS_epoll_ctl)
        return request->data.args[1] == EPOLL_CTL_ADD;
    if (!strstr(call->name, "write"))
        return true;
    char path[64], target[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", request->pid, (int)request->data.args[0]);
    return request->data.args[0] != STDERR_FILENO && readlink(path, target, sizeof target - 1) > 0 && *target == '/';
}

static int error_for(struct rule *rule, const struct seccomp_notif *request)
{
    const struct call *call = calls;
    while (call->number != request->data.nr)
        call++;
    if (strcmp(call->sort, rule->sort) != 0 || !is_named((pid_t)request->pid, rule->program) ||
        !can_fail(request, call))
        return 0;
    rule->seen++;
    if (rule->seen < rule->first || rule->seen > rule->last)
        return 0;
    if (rule->seen == rule->first)
        snprintf(rule->failed, sizeof rule->failed, "%s", call->name);
    return call->error;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(OWN_FAILURE, "usage: fail-calls RULE COMMAND...");
    struct rule *rule =
        mmap(nullptr, sizeof *rule, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR | O_CLOEXEC), 0);
    pthread_t thread;
    if (rule == MAP_FAILED || sem_init(&listening, 0, 0) < 0 ||
        (errno = pthread_create(&thread, nullptr, run_command, argv + 2)))
        err(OWN_FAILURE, "%s", argv[1]);
    sem_wait(&listening);

    /* It hangs up when the last process under the filter has gone. */
    for (struct pollfd events = { listener, POLLIN, 0 }; poll(&events, 1, -1) < 0 || !(events.revents & POLLHUP);) {
        struct seccomp_notif request = {};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
            continue;
        struct seccomp_notif_resp response = { .id = request.id, .error = -error_for(rule, &request) };
        response.flags = response.error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
    pthread_join(thread, nullptr);
    return exit_status;
}
