#include "thread.h"

#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

static bool is_pause(long call, const char *arguments)
{
#ifdef SYS_select
    if (call == SYS_select)
        return strtoul(arguments, nullptr, 16) == 0;
#endif
    /* With no descriptors, select() is how some languages sleep. */
    if (call == SYS_pselect6)
        return strtoul(arguments, nullptr, 16) == 0;
    return call == SYS_nanosleep || call == SYS_clock_nanosleep || call == SYS_sched_yield ||
           call == SYS_restart_syscall;
}

struct thread_place thread_look(pid_t pid)
{
    /* "running", or the call's number (-1 for none), its arguments, sp and pc. */
    char text[256], *arguments;
    if (read_text(text, sizeof text, "/proc/%d/syscall", pid) <= 0)
        return (struct thread_place){ .state = THREAD_UNKNOWN };
    long call = strtol(text, &arguments, 10);
    char *pc = strrchr(text, ' '), *sp = pc ? memrchr(text, ' ', pc - text) : nullptr;
    if (!sp)
        return (struct thread_place){ .state = THREAD_RUNNING };
    return (struct thread_place){
        .state = call < 0                    ? THREAD_RUNNING
                 : is_pause(call, arguments) ? THREAD_PAUSING
                                             : THREAD_BLOCKED,
        .sp = strtoul(sp, nullptr, 16),
        .pc = strtoul(pc, nullptr, 16),
    };
}

uint64_t thread_sleeps(pid_t pid)
{
    static char status[16384];
    uint64_t count = 0;
    read_text(status, sizeof status, "/proc/%d/status", pid);
    find_number(status, "voluntary_ctxt_switches:", &count);
    return count;
}

uint64_t process_cpu_us(pid_t pid)
{
    clockid_t clock;
    struct timespec used = {};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

uint64_t process_io_bytes(pid_t pid)
{
    char counters[512];
    uint64_t in = 0, out = 0;
    read_text(counters, sizeof counters, "/proc/%d/io", pid);
    find_number(counters, "rchar:", &in);
    find_number(counters, "wchar:", &out);
    return in + out;
}

bool other_threads_busy(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return true;
    bool busy = false;
    for (struct dirent *entry; !busy && (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, nullptr, 10);
        struct process_stat stat;
        busy = thread && thread != pid && process_stat(thread, &stat) == 0 && (stat.state == 'R' || stat.state == 'D');
    }
    closedir(threads);
    return busy;
}

/* A few calls, such as epoll_wait(), fail with EINTR after a mere stop. Should the thread have entered one in the
 * instant before, have the kernel treat it like the rest: begin it again, unless a signal's handler runs. */
static void undo_interruption([[maybe_unused]] pid_t pid)
{
#ifdef __x86_64__
    constexpr int KERNEL_ERESTARTNOHAND = 514;
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, pid, 0, &registers) == 0 && (long)registers.orig_rax >= 0 &&
        registers.orig_rax != SYS_close && (long)registers.rax == -EINTR) {
        registers.rax = -KERNEL_ERESTARTNOHAND;
        ptrace(PTRACE_SETREGS, pid, 0, &registers);
    }
#endif
}

/* Unlike PTRACE_ATTACH this sends no signal, so the thread goes on as it was even if we are killed. */
bool thread_hold(pid_t pid)
{
    int status;
    if (ptrace(PTRACE_SEIZE, pid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, pid, 0, 0) < 0 ||
        waitpid(pid, &status, __WALL) < 0 || !WIFSTOPPED(status))
        return false;
    bool for_signal = status >> 16 != PTRACE_EVENT_STOP;
    if (for_signal || WSTOPSIG(status) == SIGTRAP)
        undo_interruption(pid);
    if (!for_signal && WSTOPSIG(status) == SIGTRAP)
        return true;
    /* It stopped for a signal of its own, which it must still get, or for job control. */
    ptrace(PTRACE_DETACH, pid, 0, for_signal ? (long)WSTOPSIG(status) : 0L);
    return false;
}

void thread_let_go(pid_t pid)
{
    ptrace(PTRACE_DETACH, pid, 0, 0);
}

bool remote_read(pid_t pid, uintptr_t address, void *data, size_t size)
{
    struct iovec here = { data, size }, there = { (void *)address, size };
    return process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

bool remote_write(pid_t pid, uintptr_t address, const void *data, size_t size)
{
    struct iovec here = { (void *)data, size }, there = { (void *)address, size };
    return process_vm_writev(pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}
