#include "tidying.h"

#include "births.h"

#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

/* Its user can stop it. */
#define PATIENCE (10 * SECOND)
#define MAX_AT_ONCE 256

static size_t under_way;

struct tidying {
    struct process process;
    struct timer deadline;
};

static void on_overdue(void *context)
{
    struct tidying *tidying = context;
    process_signal(&tidying->process, SIGKILL);
}

static void on_ended(void *context)
{
    AUTO_FREE struct tidying *tidying = context;
    waitpid(tidying->process.pid, nullptr, WNOHANG);
    under_way--;
    timer_stop(&tidying->deadline);
    process_close(&tidying->process);
}

void tidying_start(const struct run *run)
{
    AUTO_FREE char *uid = xasprintf("%u", run->record->uid), *since = xasprintf("%" PRIu64, run->record->started_us);
    char *words[] = { "hydrad-shepherd", "--tidy", uid, since, nullptr };
    pid_t pid;
    if (under_way == MAX_AT_ONCE ||
        posix_spawn(&pid, SHEPHERD_PROGRAM, nullptr, nullptr, words, (char *[]){ nullptr }) != 0)
        return;
    struct tidying *tidying = xcalloc(1, sizeof *tidying);
    if (process_open(&tidying->process, pid, 0) < 0) {
        kill(pid, SIGKILL);
        waitpid(pid, nullptr, 0);
        free(tidying);
        return;
    }
    under_way++;
    process_watch(&tidying->process, run->daemon->loop, on_ended, tidying);
    timer_start(&tidying->deadline, run->daemon->loop, PATIENCE, on_overdue, tidying);
}
