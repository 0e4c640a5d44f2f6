/* Runs in the kernel. It notes where each signal to a followed process came from, and reports the process's death with
 * the note of the signal that caused it. Both happen before the parent can learn of the death. */
#include "death_event.h"

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include <asm/signal.h>

#include <asm/siginfo.h>

/* The kernel lends its tracing helpers only to programs that the GPL could cover. */
char licence[] SEC("license") = "Dual MIT/GPL";

#define MAX_CGROUP_DEPTH 24
#define MAX_GENERATIONS 12
#define RING_BYTES (512 * 1024)
/* A handler that prints a backtrace raises its signal again within this time. */
#define RERAISE_NS (60 * 1000000000ULL)

/* The kernel's own constants. */
#define PF_EXITING 0x4
#define SIGNAL_GROUP_EXIT 0x4
#define SEND_SIG_NOINFO 0
#define LAST_SPECIAL_SIGINFO 2
#define TRACE_SIGNAL_DELIVERED 0
#define TRACE_SIGNAL_LOSE_INFO 4

#define BIT(signal) (1ULL << ((signal) - 1))
#define NEVER_FATAL                                                                                                    \
    (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGSTOP) | BIT(SIGTSTP) | BIT(SIGTTIN) | BIT(SIGTTOU) | BIT(SIGURG) |           \
     BIT(SIGWINCH))
#define FAULTS (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGTRAP))

/* The fields that we read. libbpf finds their true offsets when it loads the program. */
#define RELOCATED __attribute__((preserve_access_index))

struct kernfs_node {
    const char *name;
    __u64 id;
} RELOCATED;

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
} RELOCATED;

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
} RELOCATED;

struct css_set {
    struct cgroup *dfl_cgrp;
} RELOCATED;

typedef struct {
    int counter;
} RELOCATED atomic_t;

struct signal_struct {
    atomic_t live;
    int group_exit_code;
    unsigned int flags;
    struct mm_struct *oom_mm;
} RELOCATED;

struct task_struct {
    unsigned int flags;
    int exit_code;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    __u64 start_time;
    char comm[COMMAND_SIZE];
    struct signal_struct *signal;
    struct css_set *cgroups;
} RELOCATED;

/* The start of a siginfo, which is the same in the kernel as in its interface. */
struct siginfo_head {
    int number, error, code;
    __u64 address;
};

struct signal_key {
    __u64 start_time;
    __u32 pid;
    __u32 signal;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, FOLLOWED_KINDS);
    __type(key, __u32);
    __type(value, __u32);
} counts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 8192);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u64);
    __type(value, __u32);
} cgroups SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 32768);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u32);
    __type(value, struct followed_process);
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1); /* the daemon sizes it */
    __type(key, struct signal_key);
    __type(value, struct signal_origin);
} origins SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RING_BYTES);
} deaths SEC(".maps");

static __always_inline bool follows_any(__u32 kind)
{
    __u32 *count = bpf_map_lookup_elem(&counts, &kind);
    return count && *count;
}

static __always_inline void report(struct death_event *event, __u32 watch)
{
    event->watch = watch;
    bpf_ringbuf_output(&deaths, event, sizeof *event, 0);
}

/* The two searches report `event` to each watch that they find, since runs can nest. With none they only answer. */
static __always_inline bool search_cgroups(struct task_struct *task, struct death_event *event)
{
    if (!follows_any(FOLLOWED_CGROUPS))
        return false;
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    struct kernfs_node *below = 0;
    for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
        struct kernfs_node *node = BPF_CORE_READ(cgroup, kn);
        __u64 id = BPF_CORE_READ(node, id);
        __u32 *watch = bpf_map_lookup_elem(&cgroups, &id);
        if (watch && !event)
            return true;
        if (watch) {
            bpf_probe_read_kernel_str(event->cgroup, sizeof event->cgroup, BPF_CORE_READ(below, name));
            report(event, *watch);
        }
        below = node;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

static __always_inline bool search_ancestors(struct task_struct *task, struct death_event *event)
{
    int generations = follows_any(FOLLOWED_FAMILIES) ? MAX_GENERATIONS : 1;
    __u32 below = 0;
    for (int generation = 0; generation < generations; generation++) {
        __u32 pid = BPF_CORE_READ(task, tgid);
        if (pid <= 1)
            break;
        struct followed_process *followed = bpf_map_lookup_elem(&processes, &pid);
        /* A user may name a thread or a zombie, whose entry no exit removes, and wait for a stranger to get its pid. */
        if (followed && (generation == 0 || followed->family) &&
            BPF_CORE_READ(task, group_leader, start_time) <= followed->since_us * 1000) {
            if (!event)
                return true;
            event->ancestors[0] = pid;
            event->ancestors[1] = below;
            report(event, followed->watch);
        }
        below = pid;
        task = BPF_CORE_READ(task, real_parent);
    }
    return false;
}

static __always_inline struct signal_key key_of(struct task_struct *task, int signal)
{
    return (struct signal_key){ BPF_CORE_READ(task, group_leader, start_time), BPF_CORE_READ(task, tgid), signal };
}

static __always_inline void find_origin(int signal, __u64 info, struct signal_origin *origin)
{
    struct task_struct *current = (struct task_struct *)bpf_get_current_task();
    bool sent = false;
    if (info > LAST_SPECIAL_SIGINFO) {
        struct siginfo_head head;
        bpf_probe_read_kernel(&head, sizeof head, (void *)info);
        sent = head.code == SI_USER || head.code == SI_QUEUE || head.code == SI_TKILL;
        if (head.code > 0 && (BIT(signal) & FAULTS)) {
            origin->fault_code = head.code;
            origin->fault_address = head.address;
        }
    } else if (info == SEND_SIG_NOINFO) {
        /* A write to cgroup.kill. SIGPIPE, SIGXFSZ and a parent's death signal come this way too, from nobody. */
        sent = signal == SIGKILL && !(BPF_CORE_READ(current, flags) & PF_EXITING);
    }
    if (sent) {
        origin->sender_pid = BPF_CORE_READ(current, tgid);
        origin->sender_uid = (__u32)bpf_get_current_uid_gid();
        BPF_CORE_READ_STR_INTO(&origin->sender_command, current, group_leader, comm);
    }
}

/* Its arguments are the signal, its siginfo, the target, whether it is for the whole process, and the outcome. */
SEC("raw_tracepoint/signal_generate")
int on_signal(struct bpf_raw_tracepoint_args *context)
{
    int signal = (int)context->args[0], outcome = (int)context->args[4];
    struct task_struct *target = (struct task_struct *)context->args[2];
    if ((BIT(signal) & NEVER_FATAL) || (outcome != TRACE_SIGNAL_DELIVERED && outcome != TRACE_SIGNAL_LOSE_INFO))
        return 0;
    if (!search_cgroups(target, 0) && !search_ancestors(target, 0))
        return 0;

    struct signal_key key = key_of(target, signal);
    struct signal_origin origin;
    __builtin_memset(&origin, 0, sizeof origin);
    origin.time_ns = bpf_ktime_get_ns();
    find_origin(signal, context->args[1], &origin);

    /* The first SIGKILL is the one that kills, and a signal that a handler raises again keeps its first origin. */
    struct signal_origin *earlier = bpf_map_lookup_elem(&origins, &key);
    if (earlier &&
        (signal == SIGKILL || (origin.sender_pid == key.pid && origin.time_ns - earlier->time_ns < RERAISE_NS)))
        return 0;
    bpf_map_update_elem(&origins, &key, &origin, BPF_ANY);
    return 0;
}

static __always_inline void report_death(struct task_struct *task, int wait_status)
{
    int signal = wait_status & 0x7f;
    /* Scripts exit non-zero by the thousand, and must leave room for a crash. */
    if ((!signal || signal == SIGPIPE) && bpf_ringbuf_query(&deaths, BPF_RB_AVAIL_DATA) > RING_BYTES / 2)
        return;

    struct death_event event;
    __builtin_memset(&event, 0, sizeof event);
    struct signal_key key = key_of(task, signal);
    struct signal_origin *origin = bpf_map_lookup_elem(&origins, &key);
    if (origin)
        event.origin = *origin;
    event.pid = key.pid;
    event.wait_status = wait_status;
    /* The OOM killer also marks a process that somebody else has just killed. */
    event.oom_victim = signal == SIGKILL && !event.origin.sender_pid && BPF_CORE_READ(task, signal, oom_mm);
    BPF_CORE_READ_STR_INTO(&event.command, task, group_leader, comm);

    search_cgroups(task, &event);
    event.cgroup[0] = '\0';
    search_ancestors(task, &event);
}

/* Fires for each thread. Two that end together may both find themselves the last, so the daemon drops repeats. */
SEC("raw_tracepoint/sched_process_exit")
int on_exit(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (struct task_struct *)context->args[0];
    struct signal_struct *shared = BPF_CORE_READ(task, signal);
    if (BPF_CORE_READ(shared, live.counter))
        return 0;

    int wait_status = BPF_CORE_READ(shared, flags) & SIGNAL_GROUP_EXIT ? BPF_CORE_READ(shared, group_exit_code)
                                                                       : BPF_CORE_READ(task, exit_code);
    if (wait_status)
        report_death(task, wait_status);
    /* The next process with this pid is a stranger. */
    __u32 pid = BPF_CORE_READ(task, tgid);
    if (bpf_map_lookup_elem(&processes, &pid))
        bpf_map_delete_elem(&processes, &pid);
    return 0;
}
