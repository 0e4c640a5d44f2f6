#include "process.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

constexpr int CHILD_STACK_SIZE = 64 << 10;

/* Older systems' headers lack these. */
#define INTO_CGROUP UINT64_C(0x200000000)
#define UNSHARE_THE_REST 2
struct clone_arguments {
    uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid, set_tid_size, cgroup;
};

struct start {
    int (*child)(void *context);
    void *context;
    int cgroup_fd; /* one that the child has still to join */
    int last_fd;
    int error;
};

static int run_child(void *argument)
{
    struct start *start = argument;
    if (start->cgroup_fd >= 0)
        start->error = write_text(start->cgroup_fd, "cgroup.procs", "0");
    /* Only now: frozen with its cgroup, a child with copies of our descriptors would keep every connection open. */
    if (!start->error && syscall(SYS_close_range, start->last_fd + 1U, ~0U, UNSHARE_THE_REST) < 0 &&
        unshare(CLONE_FILES) < 0)
        start->error = -errno;
    _exit(start->error ? 126 : start->child(start->context));
}

/* glibc has no wrapper for clone3, and syscall() cannot return on another stack. */
static long clone_into_cgroup([[maybe_unused]] int cgroup_fd, [[maybe_unused]] char *stack,
                              [[maybe_unused]] struct start *start)
{
#ifdef __x86_64__
    struct clone_arguments arguments = { .flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | INTO_CGROUP,
                                         .exit_signal = SIGCHLD,
                                         .stack = (uintptr_t)stack,
                                         .stack_size = CHILD_STACK_SIZE,
                                         .cgroup = cgroup_fd };
    long result = SYS_clone3;
    __asm__ volatile("syscall\n\t"
                     "test %%rax, %%rax\n\t"
                     "jnz 1f\n\t"
                     "xor %%ebp, %%ebp\n\t"
                     "mov %%rbx, %%rdi\n\t"
                     "call *%%rdx\n"
                     "1:"
                     : "+a"(result)
                     : "D"(&arguments), "S"(sizeof arguments), "d"(run_child), "b"(start)
                     : "rcx", "r11", "memory", "cc");
    return result;
#else
    return -ENOSYS;
#endif
}

/* Before Linux 5.7. */
static bool cannot_clone_into_cgroup(long result)
{
    return result == -ENOSYS || result == -E2BIG || result == -EINVAL;
}

pid_t process_fork_sibling(int cgroup_fd, bool *in_cgroup)
{
    struct clone_arguments arguments = { .flags = CLONE_PARENT | INTO_CGROUP, .cgroup = cgroup_fd };
    long pid = cgroup_fd < 0 ? 0 : syscall(SYS_clone3, &arguments, sizeof arguments);
    *in_cgroup = cgroup_fd >= 0 && !(pid < 0 && cannot_clone_into_cgroup(-errno));
    if (!*in_cgroup)
        pid = syscall(SYS_clone, CLONE_PARENT, nullptr, nullptr, nullptr, nullptr);
    return pid < 0 ? -errno : (pid_t)pid;
}

pid_t process_spawn_up_to(int last_fd, int cgroup_fd, int (*child)(void *context), void *context)
{
    alignas(16) char stack[CHILD_STACK_SIZE];
    struct start start = { .child = child, .context = context, .cgroup_fd = -1, .last_fd = last_fd };
    long pid = cgroup_fd < 0 ? -ENOSYS : clone_into_cgroup(cgroup_fd, stack, &start);
    if (cannot_clone_into_cgroup(pid)) {
        start.cgroup_fd = cgroup_fd;
        pid = clone(run_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, &start);
        pid = pid < 0 ? -errno : pid;
    }
    /* The child's frames never returned, so their red zones are still marked. */
    ASAN_UNPOISON_MEMORY_REGION(stack, sizeof stack);
    if (start.error)
        waitpid((pid_t)pid, nullptr, 0);
    return start.error ?: (pid_t)pid;
}

pid_t process_spawn(int cgroup_fd, int (*child)(void *context), void *context)
{
    return process_spawn_up_to(INT_MAX, cgroup_fd, child, context);
}

void close_descriptors_from(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) < 0)
        for (long fd = first, limit = sysconf(_SC_OPEN_MAX); fd < limit; fd++)
            close((int)fd);
}
