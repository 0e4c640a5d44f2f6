/* From a plan to a running event loop, for hydrun and hydrad-rsh. */
#include "run.h"
#include "text.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

void run_prepare(const char *name)
{
    /* Also when it is called through a link such as mpiexec. */
    program_invocation_short_name = (char *)name;
    /* Else a socket of ours would take the number. Opened for reading, a closed stdout still fails when written to. */
    for (int fd = 0; fd <= 2; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            exit(125);
}

static Inheritance *own_inheritance(void)
{
    Inheritance *inheritance = message_new(&inheritance__descriptor);
    inheritance->umask = umask(0);
    umask(inheritance->umask);
    inheritance->nice = getpriority(PRIO_PROCESS, 0);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit own;
        if (getrlimit(resource, &own) < 0)
            continue;
        ResourceLimit *limit = message_new(&resource_limit__descriptor);
        limit->resource = resource;
        limit->soft = own.rlim_cur;
        APPEND(inheritance->limits, inheritance->n_limits, limit);
    }
    return inheritance;
}

static void complete_launch(struct plan *plan)
{
    Launch *launch = &plan->launch;
    if (!launch->run && getrandom(&launch->run, sizeof launch->run, 0) < 0)
        err(125, "cannot make a run id");
    launch->inheritance = own_inheritance();
    launch->parent_host = launch->first_host = launch->nodes[0]->host;
    launch->launcher_pid = getpid();
    launch->raw_output = launch->size == 1 && !plan->label;
    /* With ranks on several nodes none starts until all nodes have agreed. */
    launch->go = launch->n_nodes - !launch->nodes[0]->n_ranks == 1;
    /* The rank then takes only what it reads. A terminal it could not read, being in a process group of its own. */
    launch->stdin_inherited = launch->stdin_mode == LAUNCH__STDIN__ONE_RANK && !isatty(STDIN_FILENO) &&
                              (plan->launcher == LAUNCHER_FORK || node_has_rank(launch->nodes[0], launch->stdin_rank));
    terminal_describe(plan);
}

/* Now, so that a wrong path costs no run. */
static int open_output(const char *path, mode_t mode, int otherwise)
{
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOCTTY | O_CLOEXEC, mode) : otherwise;
    if (path && fd < 0) {
        const char *why = strerror(errno);
        errx(EXIT_USAGE, "cannot write to %s: %s; name another file", printable(path), why);
    }
    return fd;
}

int run_to_end(struct run *run)
{
    run->began_us = monotonic_us();
    complete_launch(&run->plan);
    run->report_fd = open_output(run->plan.report_path, 0600, -1); /* it holds a rank's stderr */
    run->output_fds[0] = open_output(run->plan.output_files[0], 0666, STDOUT_FILENO);
    run->output_fds[1] = open_output(run->plan.output_files[1], 0666, STDERR_FILENO);

    const Launch *launch = &run->plan.launch;
    run->node_count = run->awaited = launch->n_nodes;
    run->nodes = xcalloc(run->node_count + MAX_SPAWNED_NODES, sizeof *run->nodes);
    for (size_t i = 0; i < run->node_count; i++)
        run->nodes[i] = (struct node){ .run = run, .plan = launch->nodes[i] };
    run->findings.run = launch->run;
    run->findings.size = launch->size;
    run->findings.first_host = launch->first_host;

    join_start(&run->plan);
    mallopt(M_ARENA_MAX, 1);
    sigset_t signal_mask;
    signals_block(&signal_mask);
    forks_start(run, &signal_mask);
    run->loop = loop_new();
    signals_start(run);
    run_start(run);
    loop_run(run->loop);
    return 125;
}
