#include "cgroup_notes.h"

#include "run_cgroup.h"
#include "runs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define FIRST_WAIT (50 * MILLISECOND)
#define LONGEST_WAIT (60 * SECOND)

/* While anything lives there it is left alone: its shepherd may be about to enrol again. */
struct unclaimed {
    struct daemon *daemon;
    struct timer timer;
    uint64_t wait_us;
    bool removed;
    char directory[PATH_MAX];
};

static int notes_fd = -1;

void cgroup_note(const char *directory)
{
    int error = errno;
    [[maybe_unused]] int result = symlinkat(directory, notes_fd, basename(directory));
    errno = error;
}

void cgroup_unnote(const char *directory)
{
    int error = errno;
    unlinkat(notes_fd, basename(directory), 0);
    errno = error;
}

static bool is_claimed(const struct unclaimed *cgroup)
{
    const struct run *run;
    TAILQ_FOREACH (run, &cgroup->daemon->runs, entry)
        if (strcmp(run->record->cgroup, cgroup->directory) == 0)
            return true;
    return false;
}

static void remove_in_task(void *context)
{
    struct unclaimed *cgroup = context;
    cgroup->removed = run_cgroup_sweep(cgroup->directory, false);
}

static void try_removing(void *context);

static void wait_unless_removed(void *context)
{
    struct unclaimed *cgroup = context;
    if (cgroup->removed) {
        free(cgroup);
        return;
    }
    cgroup->wait_us = MIN(MAX(cgroup->wait_us * 3 / 2, FIRST_WAIT), LONGEST_WAIT);
    timer_start(&cgroup->timer, cgroup->daemon->loop, cgroup->wait_us, try_removing, cgroup);
}

static void try_removing(void *context)
{
    struct unclaimed *cgroup = context;
    if (is_claimed(cgroup))
        free(cgroup);
    else if (task_start(cgroup->daemon->loop, remove_in_task, wait_unless_removed, cgroup) < 0)
        wait_unless_removed(cgroup);
}

void cgroup_notes_open(struct daemon *daemon)
{
    AUTO_FREE char *path = xasprintf("%s.cgroups", daemon->settings.socket);
    AUTO_CLOSE int fd = open_private_directory(path, true);
    static DIR *notes;
    if (fd < 0 || !(notes = fdopendir(fd)))
        return;
    notes_fd = take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(notes));) {
        struct unclaimed *cgroup = xcalloc(1, sizeof *cgroup);
        cgroup->daemon = daemon;
        if (readlinkat(notes_fd, entry->d_name, cgroup->directory, sizeof cgroup->directory - 1) > 0)
            wait_unless_removed(cgroup);
        else
            free(cgroup);
    }
}
