#include "activity.h"

#include "probe/answer.h"
#include "util.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

bool probe_run(char **arguments, struct buffer *answer)
{
    int ends[2];
    *buffer_reserve(answer, 1) = '\0';
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    AUTO_CLOSE int from_probe = ends[0];
    AUTO_CLOSE int to_us = ends[1];

    /* The variable is for a tree that is not installed. */
    char *path = arguments[0] = secure_getenv("HYDRAD_PROBE") ?: PKGLIBEXECDIR "/hydrad-probe";
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t probe;
    int error = posix_spawn_file_actions_adddup2(&actions, to_us, STDOUT_FILENO)
                    ?: posix_spawn(&probe, path, &actions, nullptr, arguments, (char *[]){ nullptr });
    posix_spawn_file_actions_destroy(&actions);
    close_fd(&to_us);
    if (error)
        return false;

    /* The answer is not its exit status, as another thread may collect that. */
    for (ssize_t size; (size = read(from_probe, buffer_reserve(answer, BUFSIZ), BUFSIZ)) > 0;)
        answer->size += size;
    *buffer_reserve(answer, 1) = '\0';
    waitpid(probe, nullptr, 0);
    return true;
}

bool waits_in_mpi(pid_t pid)
{
    AUTO_FREE char *target = xasprintf("%d", pid);
    struct buffer answer = {};
    bool waits =
        probe_run((char *[]){ nullptr, target, nullptr }, &answer) && strcmp((char *)answer.data, PROBE_WAITING) == 0;
    buffer_free(&answer);
    return waits;
}
