#include "process.h"

#include "text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Task flags, from the kernel's sched.h. */
enum { PF_EXITING = 0x4, PF_DUMPCORE = 0x200, PF_SIGNALED = 0x400 };

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_RESIDENT = 24,
    STAT_INSTRUCTION = 30,
    STAT_PENDING = 31,
    STAT_CAUGHT = 34,
    STAT_EXIT_CODE = 52,
};

/* As its thread `pid` sees it. `has_left` is set for one that has exited with 0 while there are others. */
static int thread_stat(pid_t pid, struct process_stat *stat, bool *has_left)
{
    char text[1024];
    ssize_t length = read_text(text, sizeof text, "/proc/%d/stat", pid);
    char *name = strchr(text, '('), *at = strrchr(text, ')');
    if (length <= 0 || !name || !at || strlen(at) < 3)
        return length < 0 && length != -ENOENT ? (int)length : -ESRCH;

    *stat = (struct process_stat){ .state = at[2] };
    memcpy(stat->command, name + 1, MIN((size_t)(at - name - 1), sizeof stat->command - 1));
    uint64_t field[STAT_EXIT_CODE + 1] = {};
    at += 3;
    for (size_t i = STAT_PARENT; i < COUNT_OF(field); i++)
        field[i] = strtoull(at, &at, 10);

    stat->parent = (pid_t)field[STAT_PARENT];
    stat->group = (pid_t)field[STAT_GROUP];
    stat->caught_signals = field[STAT_CAUGHT];
    stat->last_instruction = field[STAT_INSTRUCTION];
    stat->start_time = field[STAT_START_TIME];
    stat->cpu_us = (field[STAT_USER_TIME] + field[STAT_SYSTEM_TIME]) * SECOND / sysconf(_SC_CLK_TCK);
    stat->resident_bytes = field[STAT_RESIDENT] * sysconf(_SC_PAGESIZE);
    bool killed = field[STAT_FLAGS] & (PF_DUMPCORE | PF_SIGNALED) || field[STAT_PENDING] >> (SIGKILL - 1) & 1;
    stat->dying = killed || field[STAT_FLAGS] & PF_EXITING;
    *has_left = stat->dying && !killed && field[STAT_THREADS] > 1 && !field[STAT_EXIT_CODE];
    stat->wait_status = stat->dying ? (int)field[STAT_EXIT_CODE] : 0;
    return 0;
}

void process_list(pid_t pid, const char *directory, void (*take)(void *context, int number), void *context)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, directory);
    DIR *listing = opendir(path);
    if (!listing)
        return;
    uint64_t number;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (parse_number(entry->d_name, 0, INT32_MAX, &number))
            take(context, (int)number);
    closedir(listing);
}

static void note_if_live(void *found, int thread)
{
    struct process_stat stat;
    bool has_left;
    *(bool *)found = *(bool *)found || (thread_stat(thread, &stat, &has_left) == 0 && !stat.dying);
}

int process_stat(pid_t pid, struct process_stat *stat)
{
    bool has_left = false, has_live_thread = false;
    int result = thread_stat(pid, stat, &has_left);
    /* The main thread looks the same after exit(0) as after pthread_exit(). */
    if (has_left) {
        process_list(pid, "task", note_if_live, &has_live_thread);
        stat->dying = !has_live_thread;
    }
    return result;
}

static void append_children(pid_t pid, pid_t **list, size_t *count)
{
    char path[NAME_MAX + 32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        snprintf(path, sizeof path, "%s/children", thread->d_name);
        if (thread->d_name[0] != '.')
            read_pids(dirfd(threads), path, list, count);
    }
    closedir(threads);
}

void read_pids(int directory_fd, const char *path, pid_t **list, size_t *count)
{
    struct buffer text = {};
    if (read_file(directory_fd, path, SIZE_MAX / 2, &text) == 0) {
        char *at = (char *)text.data;
        for (char *start = at;; start = at) {
            pid_t pid = (pid_t)strtol(start, &at, 10);
            if (at == start)
                break;
            if (pid > 0) /* a process of another PID namespace shows as 0 */
                APPEND(*list, *count, pid);
        }
    }
    buffer_free(&text);
}

pid_t *thread_children(pid_t pid, pid_t thread, size_t *count)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/children", pid, thread);
    pid_t *list = nullptr;
    *count = 0;
    read_pids(AT_FDCWD, path, &list, count);
    return list;
}

pid_t *process_children(pid_t pid, size_t *count)
{
    pid_t *list = nullptr;
    *count = 0;
    append_children(pid, &list, count);
    return list;
}

pid_t *process_descendants(pid_t pid, size_t *count)
{
    pid_t *list = process_children(pid, count);
    for (size_t i = 0; i < *count; i++)
        append_children(list[i], &list, count);
    return list;
}

void process_kill_children(bool (*spared)(void *context, pid_t pid), void *context)
{
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    /* Each that dies hands its children to us. One that is stuck in the kernel is not waited for long. */
    for (uint64_t end = monotonic_us() + 10 * SECOND; monotonic_us() < end;) {
        size_t count, killed = 0;
        AUTO_FREE pid_t *children = process_children(getpid(), &count);
        for (size_t i = 0; i < count; i++) {
            if (spared && spared(context, children[i]))
                continue;
            killed++;
            kill(children[i], SIGKILL);
            waitpid(children[i], nullptr, WNOHANG);
        }
        if (!killed)
            return;
        sigtimedwait(&child_ended, nullptr, &(struct timespec){ .tv_nsec = 2000000 });
    }
}

int shell_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int process_open(struct process *process, pid_t pid, uint64_t start_time)
{
    *process = (struct process){ .pidfd = -1 };
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0 && errno != ENOSYS && errno != EPERM)
        return errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
    struct process_stat stat;
    int result = process_stat(pid, &stat);
    if (result < 0)
        return result;
    if (start_time && stat.start_time != start_time)
        return -ESRCH;
    *process = (struct process){ .pid = pid, .pidfd = take_fd(&pidfd), .start_time = stat.start_time };
    return 0;
}

int process_hold(struct process *process, pid_t pid)
{
    *process = (struct process){ .pid = pid, .pidfd = (int)syscall(SYS_pidfd_open, pid, 0) };
    return process->pidfd >= 0 ? 0 : process_open(process, pid, 0);
}

static void stop_watching(struct process *process)
{
    source_drop(&process->source);
    timer_stop(&process->poll);
}

void process_close(struct process *process)
{
    stop_watching(process);
    if (process->pid)
        close_fd(&process->pidfd);
    process->pid = 0;
}

static bool own_stat(const struct process *process, struct process_stat *stat)
{
    return process_stat(process->pid, stat) == 0 && stat->start_time == process->start_time;
}

bool process_alive(const struct process *process)
{
    if (!process->pid)
        return false;
    if (process->pidfd >= 0)
        return poll(&(struct pollfd){ .fd = process->pidfd, .events = POLLIN }, 1, 0) == 0;
    struct process_stat stat;
    return own_stat(process, &stat) && !(stat.state == 'Z' && stat.dying);
}

int process_signal(const struct process *process, int signal)
{
    if (process->pid && process->pidfd >= 0)
        return syscall(SYS_pidfd_send_signal, process->pidfd, signal, nullptr, 0) < 0 ? -errno : 0;
    if (!process_alive(process))
        return -ESRCH;
    return kill(process->pid, signal) < 0 ? -errno : 0;
}

int process_copy_descriptor(const struct process *process, int number)
{
    int fd = (int)syscall(SYS_pidfd_getfd, process->pidfd, number, 0);
    return fd < 0 ? -errno : fd;
}

static void on_ended(void *context, int)
{
    struct process *process = context;
    stop_watching(process);
    process->ended(process->context);
}

static void poll_for_end(void *context)
{
    struct process *process = context;
    if (process_alive(process))
        timer_start(&process->poll, process->loop, 250 * MILLISECOND, poll_for_end, process);
    else
        process->ended(process->context);
}

void process_watch(struct process *process, struct loop *loop, void (*ended)(void *context), void *context)
{
    stop_watching(process);
    process->loop = loop;
    process->ended = ended;
    process->context = context;
    if (process->pidfd >= 0)
        must(source_read(loop, &process->source, process->pidfd, on_ended, process));
    else
        timer_start(&process->poll, loop, 0, poll_for_end, process);
}

bool process_exit_status(const struct process *process, int *wait_status)
{
    /* To those who may not trace the process /proc shows 0, so only a failure proves anything there. */
    struct process_stat stat;
    bool unreaped = process->pidfd < 0 ? own_stat(process, &stat)
                                       : process_stat(process->pid, &stat) == 0 && process_signal(process, 0) != -ESRCH;
    if (unreaped && stat.wait_status) {
        *wait_status = stat.wait_status;
        return true;
    }

    /* The first version of struct pidfd_info. */
    constexpr int INFO_EXIT = 1 << 3;
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t exit_code;
    } info = { .mask = INFO_EXIT };
    if (ioctl(process->pidfd, _IOWR(0xff, 11, info), &info) < 0 || !(info.mask & INFO_EXIT))
        return false;
    *wait_status = info.exit_code;
    return true;
}

void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
