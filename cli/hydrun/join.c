/* A scheduler's plugin may have a program, SCHEDULER-join, that makes a place in the job on each of the other hosts. */
#include "run.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

/* It ends by itself after the run. Should it fail, the hosts refuse the launch. */
void join_start(const struct plan *plan)
{
    const Launch *launch = &plan->launch;
    if (!launch->job || launch->n_nodes < 2 || plan->launcher != LAUNCHER_DAEMON)
        return;
    AUTO_FREE char *program = xasprintf(PKGLIBEXECDIR "/%s-join", launch->job->scheduler);
    if (access(program, X_OK) < 0)
        return;
    AUTO_FREE char **words = xcalloc(launch->n_nodes + 1, sizeof *words);
    words[0] = program;
    for (size_t i = 1; i < launch->n_nodes; i++)
        words[i] = launch->nodes[i]->host;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn(&(pid_t){}, program, &actions, nullptr, words, environ);
    posix_spawn_file_actions_destroy(&actions);
}
