/* The shepherds that hydrun forks. It is their subreaper, so that nothing outlives one that is killed. */
#include "call.h"
#include "process.h"
#include "run.h"
#include "shepherd.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Children that we had before exec, such as the reader in `hydrun > >(tee log)`. */
static pid_t *inherited;
static size_t inherited_count;
static sigset_t rank_signal_mask;

/* Once its loop runs, hydrun holds more descriptors than it could name. */
static int keep_only(int fd)
{
    int kept = STDERR_FILENO + 1;
    if (fd != kept && dup3(fd, kept, O_CLOEXEC) < 0)
        _exit(126);
    close_descriptors_from(kept + 1);
    return kept;
}

static void run_shepherd(struct node *node, Launch launch, int fd)
{
    struct run *run = node->run;
    for (struct node *earlier = run->nodes; earlier <= node && !run->loop; earlier++)
        close_fd(&earlier->forked_fd);
    close_fd(&run->report_fd);
    if (run->loop)
        fd = keep_only(fd);
    if (node->group)
        run->oom = oom_baseline_new(0);
    launch.nodes = &node->plan;
    launch.n_nodes = 1;
    _exit(shepherd_run_local(&(struct local_start){ .launch = &launch,
                                                    .link_fd = fd,
                                                    .embedded = run->plan.launcher == LAUNCHER_FORK,
                                                    .rank_signal_mask = &rank_signal_mask,
                                                    .oom = run->oom }));
}

/* One that cannot be forked shows as a link that closes at once. */
void forks_add(struct node *node, const Launch *launch)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        errx(126, "cannot make a socket: %s; " RAISE_THE_LIMITS, strerror(errno));
    node->run->oom = node->run->oom ?: oom_baseline_new(0);
    node->forked = true;
    node->forked_fd = ends[0];
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){ OUTPUT_WINDOW }, sizeof(int));
    pid_t pid = fork();
    if (pid == 0)
        run_shepherd(node, *launch, ends[1]);
    if (pid < 0)
        node->fork_error = errno;
    else
        node->forked_pid = pid;
    close(ends[1]);
}

void forks_start(struct run *run, const sigset_t *signal_mask)
{
    rank_signal_mask = *signal_mask;
    if (waitid(P_ALL, 0, &(siginfo_t){}, WEXITED | WNOHANG | WNOWAIT) == 0)
        inherited = process_children(getpid(), &inherited_count);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    raise_descriptor_limit();
    run->started_us = realtime_us();

    size_t count = run->plan.launcher == LAUNCHER_FORK ? run->node_count : !first_node_is_postponed(run);
    for (size_t i = 0; i < count; i++)
        forks_add(&run->nodes[i], &run->plan.launch);
}

static bool is_accounted_for(void *context, pid_t pid)
{
    const struct run *run = context;
    for (size_t i = 0; i < inherited_count; i++)
        if (inherited[i] == pid)
            return true;
    for (size_t i = 0; i < run->node_count; i++)
        if (run->nodes[i].forked_pid == pid || remote_shell_pid(run->nodes[i].shell) == pid)
            return true;
    return false;
}

Death *forks_sweep(struct node *node)
{
    Death *death = message_new(&death__descriptor);
    death->pid = node->forked_pid;
    /* This changes nothing for one that is already exiting. */
    kill(node->forked_pid, SIGKILL);
    death->status_known = waitpid(node->forked_pid, &death->wait_status, 0) > 0;
    node->forked_pid = 0;
    process_kill_children(is_accounted_for, node->run);
    remove_abandoned_shared_memory(node->run->started_us);
    return death;
}

void forks_wait(struct run *run)
{
    for (const struct node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        if (node->forked_pid)
            waitpid(node->forked_pid, nullptr, WUNTRACED);
        /* It has nothing more to say, and may be stuck. */
        if (remote_shell_pid(node->shell))
            kill(remote_shell_pid(node->shell), SIGKILL);
    }
}
