/* Follows the proxy, and any shell above it, with ptrace. Nothing else lets a user see at once which processes it
 * starts and how they end, or keep its sockets open past its death. The ranks are let go at birth, for debuggers to
 * have. Where ptrace is forbidden the proxy runs all the same, and less is known. */
#include "daemon/shepherd/enrolment.h"
#include "incident.h"
#include "offspring.h"
#include "shepherd.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMMAND_LENGTH 15
#define MAX_LOOKS 1000
#define THREADS_AND_EXIT (PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT)

bool is_proxy_name(const char *name)
{
    static const char *const names[] = { "hydra_pmi_proxy", "hydra_bstrap_proxy", "orted", "prted" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(name, names[i], COMMAND_LENGTH) == 0)
            return true;
    return false;
}

static bool is_hydra(const char *name)
{
    return strncmp(name, "hydra_", strlen("hydra_")) == 0;
}

/* 0 if it is gone. */
static uint64_t status_field(pid_t pid, const char *name)
{
    char status[8192];
    uint64_t number;
    return read_text(status, sizeof status, "/proc/%d/status", pid) > 0 && find_number(status, name, &number) ? number
                                                                                                              : 0;
}

/* False for its other threads. */
static bool is_proxy(pid_t pid, struct process_stat *stat)
{
    return process_stat(pid, stat) == 0 && is_proxy_name(stat->command) && status_field(pid, "Tgid:") == (uint64_t)pid;
}

/* Open MPI's proxies fork to put themselves in the background, before they have any thread; ranks come after. */
static bool starts_offspring(struct proxy *proxy, pid_t pid)
{
    struct process_stat stat;
    if (pid == proxy->hydra_pid)
        return true;
    if (!is_proxy(pid, &stat))
        return false;
    if (is_hydra(stat.command))
        proxy->hydra_pid = pid;
    return pid == proxy->hydra_pid || status_field(pid, "Threads:") > 1;
}

/* The proxy that started it as a rank or a remote shell, or 0. */
static pid_t parent_of_offspring(struct proxy *proxy, pid_t pid)
{
    struct process_stat stat;
    if (pid == proxy->shepherd->ranks[0].pid || process_stat(pid, &stat) < 0)
        return 0;
    return stat.parent && starts_offspring(proxy, stat.parent) ? stat.parent : 0;
}

/* A fork that is under way escapes the tracer, so the thread is stopped once, and its children are looked for then. */
static void seize(void *, int thread)
{
    if (ptrace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | THREADS_AND_EXIT) == 0)
        ptrace(PTRACE_INTERRUPT, thread, 0, 0);
}

static void follow(struct proxy *proxy, pid_t pid)
{
    if (parent_of_offspring(proxy, pid))
        offspring_watch(proxy, pid, false);
    else
        process_list(pid, "task", seize, nullptr);
}

static void follow_children(struct proxy *proxy, pid_t pid)
{
    size_t count;
    AUTO_FREE pid_t *children = process_children(pid, &count);
    for (size_t i = 0; i < count; i++)
        follow(proxy, children[i]);
}

void proxy_start(struct shepherd *shepherd)
{
    if (!shepherd->launch->proxy || !shepherd->unsettled)
        return;
    shepherd->proxy = xcalloc(1, sizeof *shepherd->proxy);
    shepherd->proxy->shepherd = shepherd;
    follow(shepherd->proxy, shepherd->ranks[0].pid);
}

struct dying {
    struct proxy *proxy;
    struct process process;
};

static void hold_descriptor(void *context, int number)
{
    struct dying *dying = context;
    int fd = process_copy_descriptor(&dying->process, number);
    if (fd >= 0)
        APPEND(dying->proxy->held_fds, dying->proxy->held_fd_count, fd);
}

/* It is let go at once, since hydrad's witness speaks only of the dead. Before Linux 5.6 nothing can be held. */
static void on_exit_stop(struct proxy *proxy, pid_t pid)
{
    unsigned long wait_status = 0;
    struct process_stat stat;
    struct dying dying = { .proxy = proxy };
    if (ptrace(PTRACE_GETEVENTMSG, pid, 0, &wait_status) < 0 || !WIFSIGNALED(wait_status) || proxy->own_death ||
        !is_proxy(pid, &stat) || process_open(&dying.process, pid, 0) < 0)
        return;
    process_list(pid, "fd", hold_descriptor, &dying);
    process_close(&dying.process);
}

/* A proxy catches these, and then ends its ranks as if of its own accord. */
static void tell_of_signal(struct shepherd *shepherd, pid_t pid, const siginfo_t *info)
{
    struct process_stat stat, sender = {};
    if (info->si_code != SI_USER || info->si_pid == getpid() || shepherd->ending_signal || !is_proxy(pid, &stat) ||
        !(stat.caught_signals >> (info->si_signo - 1) & 1))
        return;
    process_stat(info->si_pid, &sender);
    AUTO_FREE char *signal = format_signal(info->si_signo);
    if (!is_proxy_name(sender.command))
        send_notice(shepherd, "the launcher's %s (pid %d) on %s was sent %s by pid %d (%s%suid %u)", stat.command, pid,
                    shepherd->node->host, signal, info->si_pid, sender.command, *sender.command ? ", " : "",
                    info->si_uid);
}

static void on_signal_stop(struct proxy *proxy, pid_t thread, int signal)
{
    siginfo_t info = {};
    ptrace(PTRACE_GETSIGINFO, thread, 0, &info);
    if (signal == SIGCHLD)
        offspring_note_signal(proxy, thread, &info);
    else if (signal_asks_to_end(signal))
        tell_of_signal(proxy->shepherd, thread, &info);
    if (signal == SIGCHLD && proxy->explaining && !proxy->own_death)
        APPEND(proxy->held_threads, proxy->held_thread_count, ((struct held_thread){ thread, signal }));
    else
        ptrace(PTRACE_CONT, thread, 0, signal);
}

struct newborn {
    struct loop *loop;
    pid_t pid, parent;
    bool parent_is_busy;
    unsigned looks;
    struct timer look;
};

static void look_at_thread(void *context, int thread)
{
    struct newborn *child = context;
    size_t count;
    AUTO_FREE pid_t *children = thread_children(child->parent, thread, &count);
    struct process_stat stat;
    for (size_t i = 0; i < count && thread != child->parent; i++)
        if (children[i] == child->pid && process_stat(thread, &stat) == 0)
            child->parent_is_busy = stat.state == 'R' || stat.state == 't';
}

/* Open MPI 5 hangs if its main thread reaps a rank before the thread that forked it has noted the pid. Tracing holds
 * that thread up, so the rank waits for it. */
static void let_go(void *context)
{
    struct newborn *child = context;
    child->parent_is_busy = false;
    process_list(child->parent, "task", look_at_thread, child);
    if (child->parent_is_busy && child->looks++ < MAX_LOOKS) {
        timer_start(&child->look, child->loop, MILLISECOND, let_go, child);
        return;
    }
    ptrace(PTRACE_DETACH, child->pid, 0, 0);
    free(child);
}

static void on_birth(struct proxy *proxy, pid_t pid, pid_t parent)
{
    offspring_watch(proxy, pid, true);
    if (parent == proxy->hydra_pid) {
        ptrace(PTRACE_DETACH, pid, 0, 0);
        return;
    }
    struct newborn *child = xcalloc(1, sizeof *child);
    *child = (struct newborn){ .loop = proxy->shepherd->loop, .pid = pid, .parent = parent };
    let_go(child);
}

/* Hydra starts its ranks in one burst, so after the first it is cheaper to look for them than to stop it for each. */
static void let_hydra_fork_freely(struct proxy *proxy, pid_t pid)
{
    struct process_stat stat;
    if (!proxy->search.parent && is_proxy(pid, &stat) && strcmp(stat.command, "hydra_pmi_proxy") == 0 &&
        ptrace(PTRACE_SETOPTIONS, pid, 0, THREADS_AND_EXIT) == 0) {
        proxy->hydra_pid = pid;
        offspring_search(proxy, pid);
    }
}

static void on_stop(struct proxy *proxy, pid_t thread)
{
    /* It may have been killed, and have stopped anew, since it was found. */
    siginfo_t info = {};
    if (waitid(P_PID, thread, &info, WSTOPPED | WNOHANG) < 0 || !info.si_pid)
        return;
    int signal = info.si_status & 0xff, event = info.si_status >> 8;
    pid_t parent = event == PTRACE_EVENT_STOP ? parent_of_offspring(proxy, thread) : 0;
    if (!event) {
        on_signal_stop(proxy, thread, signal);
    } else if (parent) {
        on_birth(proxy, thread, parent);
    } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
        ptrace(PTRACE_LISTEN, thread, 0, 0); /* suspended, until SIGCONT */
    } else {
        if (event == PTRACE_EVENT_EXIT)
            on_exit_stop(proxy, thread);
        if (event == PTRACE_EVENT_FORK)
            let_hydra_fork_freely(proxy, thread);
        if (event == PTRACE_EVENT_STOP)
            follow_children(proxy, thread);
        ptrace(PTRACE_CONT, thread, 0, 0);
    }
}

/* A proxy that has put itself in the background takes the place of the process that started it.
 */
static bool adopt_daemon(struct proxy *proxy)
{
    struct rank *rank = proxy->shepherd->ranks;
    size_t count;
    AUTO_FREE pid_t *children = process_children(getpid(), &count);
    struct process_stat stat;
    for (size_t i = 0; i < count; i++) {
        if (children[i] != rank->pid && is_proxy(children[i], &stat)) {
            waitpid(rank->pid, nullptr, 0);
            rank->pid = children[i];
            enrolment_started(proxy->shepherd->enrolment);
            follow(proxy, rank->pid);
            return true;
        }
    }
    return false;
}

bool proxy_take_event(struct shepherd *shepherd, const siginfo_t *info)
{
    struct proxy *proxy = shepherd->proxy;
    if (!proxy)
        return false;
    if (info->si_code == CLD_TRAPPED) {
        on_stop(proxy, info->si_pid);
        return true;
    }
    int wait_status = wait_status_of(info);
    struct process_stat stat;
    if (wait_status > 0 && is_proxy(info->si_pid, &stat) && !parent_of_offspring(proxy, info->si_pid))
        incident_note_proxy(proxy, info->si_pid, stat.command, wait_status);
    if (wait_status || info->si_pid != shepherd->ranks[0].pid || shepherd->stopping)
        return false;
    if (!proxy->hydra_pid && adopt_daemon(proxy))
        return true;
    if (proxy->offspring_count == 0 && is_proxy(info->si_pid, &stat) && !is_hydra(stat.command))
        offspring_tell_if_idle(proxy);
    return false;
}
