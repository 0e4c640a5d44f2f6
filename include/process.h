/* Starting, watching and inspecting processes. Calls newer than Linux 4.18 have their one fallback here. */
#pragma once

#include "loop.h"
#include "util.h"

#include <sys/syscall.h>

/* Older headers lack these; their numbers are the same on every architecture. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif

struct process_stat {
    char command[16];
    char state;
    pid_t parent, group;
    bool dying;                /* it is exiting, dumping core or has been killed */
    int wait_status;           /* once it is dying, and only for those who may trace it; else 0 */
    uint64_t caught_signals;   /* bit N-1 is set if it has a handler for signal N */
    uint64_t last_instruction; /* its address, while the process dumps core; else 0 */
    uint64_t start_time, cpu_us, resident_bytes;
};

/* It blocks for as long as the process is within exec, which its user can prolong at will. */
int process_stat(pid_t pid, struct process_stat *stat);
/* Calls `take` with each number in /proc/PID/DIRECTORY. */
void process_list(pid_t pid, const char *directory, void (*take)(void *context, int number), void *context);
/* The descendants of a process, parents first. The caller frees the list. */
pid_t *process_descendants(pid_t pid, size_t *count);
pid_t *process_children(pid_t pid, size_t *count);
pid_t *thread_children(pid_t pid, pid_t thread, size_t *count);
/* APPENDs the pids that a file lists. */
void read_pids(int directory_fd, const char *path, pid_t **list, size_t *count);

/* For a subreaper that has SIGCHLD blocked: kills and reaps its children, and theirs, but for those that are spared. */
void process_kill_children(bool (*spared)(void *context, pid_t pid), void *context);

/* As a shell reports it: the exit code, or 128 + the signal. */
int shell_status(int wait_status);

/* A hold on one process that a later one with the same pid cannot usurp. */
struct process {
    pid_t pid;
    int pidfd; /* -1 on kernels without */
    uint64_t start_time;
    struct loop *loop;
    struct source *source;
    struct timer poll;
    void (*ended)(void *context);
    void *context;
};

/* -ESRCH if it is gone, or did not start at `start_time` (0 for any). */
int process_open(struct process *process, pid_t pid, uint64_t start_time);
/* The same without process_stat(), so `start_time` may be left 0. */
int process_hold(struct process *process, pid_t pid);
void process_close(struct process *process); /* also for a zeroed one */
bool process_alive(const struct process *process);
int process_signal(const struct process *process, int signal);
/* One of its descriptors, or -errno. It takes Linux 5.6, and the right to trace the process. */
int process_copy_descriptor(const struct process *process, int number);
/* Calls `ended` once, from the loop. It does not reap. */
void process_watch(struct process *process, struct loop *loop, void (*ended)(void *context), void *context);
/* The status of another's child that has ended: known until it is reaped, and after that from Linux 6.15. */
bool process_exit_status(const struct process *process, int *wait_status);

/* Starts a process in the cgroup (-1 for the caller's), without copying page tables, and returns its pid or -errno.
 * `child` shares the caller's memory, which waits until it has called exec or returned: it may make only system calls.
 */
pid_t process_spawn(int cgroup_fd, int (*child)(void *context), void *context);
/* The same, and quicker for a caller with many descriptors: the child may not get those above `last_fd`. */
pid_t process_spawn_up_to(int last_fd, int cgroup_fd, int (*child)(void *context), void *context);
/* Like fork() for a caller with one thread, but the child is its parent's, and born in the cgroup (-1 for the caller's)
 * if the kernel can do that. Returns -errno. */
pid_t process_fork_sibling(int cgroup_fd, bool *in_cgroup);
/* Safe in the child of process_spawn(). */
void close_descriptors_from(int first);
/* Raises the soft limit on descriptors to the hard one. */
void raise_descriptor_limit(void);
