#include "run_cgroup.h"

#include "cgroup.h"
#include "cgroup_notes.h"
#include "journal.h"
#include "systemd.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define KILL_TIMEOUT (5 * SECOND)
#define KILL_AGAIN_MS 100
/* Well within what cgroup_kill() and cgroup_remove() reach. */
#define MAX_NESTING "32"

static pthread_mutex_t tree_lock = PTHREAD_MUTEX_INITIALIZER;
static char *tree;

bool is_cgroup2(const char *directory)
{
    struct statfs filesystem;
    return directory[0] == '/' && statfs(directory, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

const char *run_cgroups_check(const struct settings *settings)
{
    const char *root = settings->cgroup_root;
    if (root) {
        bool made = mkdir(root, 0755) == 0;
        if (is_cgroup2(root) && access(root, W_OK) == 0)
            return "ok";
        if (made)
            rmdir(root);
        fatal("cgroup_root %s is not a cgroup v2 directory that this user may write; name one, or leave the key out",
              root);
    }
    AUTO_FREE char *own = cgroup_of(0, nullptr, nullptr);
    if (!own)
        return "cgroup v2 is not mounted, so process groups contain the ranks";
    if (!started_by_systemd() && access(own, W_OK) < 0)
        return "hydrad may not write in its own cgroup, so process groups contain the ranks; set cgroup_root";
    return "ok";
}

/* Found again if it has gone, as when its unit was stopped. */
static char *own_tree(const struct settings *settings)
{
    if (settings->cgroup_root)
        return xstrdup(settings->cgroup_root);
    pthread_mutex_lock(&tree_lock);
    if (!tree || access(tree, F_OK) < 0) {
        free(tree);
        tree = (started_by_systemd() ? systemd_runs_cgroup() : nullptr) ?: cgroup_of(0, nullptr, nullptr);
    }
    char *copy = tree ? xstrdup(tree) : nullptr;
    pthread_mutex_unlock(&tree_lock);
    return copy;
}

static char *directory_for(const char *parent, struct run_name name)
{
    return xasprintf("%s/hydrad-%u-" RUN_ID_FORMAT "-%u", parent, name.uid, name.run, name.node);
}

/* Enough to make cgroups below it and move processes among them, and no say over its limits. */
static bool delegate(const char *directory, uid_t uid)
{
    if (uid == geteuid())
        return true;
    AUTO_FREE char *processes = xasprintf("%s/cgroup.procs", directory);
    AUTO_FREE char *depth = xasprintf("%s/cgroup.max.depth", directory);
    return write_text(AT_FDCWD, depth, MAX_NESTING) == 0 && chown(processes, uid, -1) == 0 &&
           chown(directory, uid, -1) == 0;
}

static bool make(const char *directory)
{
    cgroup_note(directory);
    bool made = mkdir(directory, 0755) == 0;
    if (!made && errno != EEXIST)
        cgroup_unnote(directory);
    return made;
}

static char *give_up(char *directory)
{
    int error = errno;
    if (rmdir(directory) == 0)
        cgroup_unnote(directory);
    free(directory);
    errno = error;
    return nullptr;
}

char *run_cgroup_make(const struct settings *settings, const char *job_cgroup, struct run_name name)
{
    AUTO_FREE char *parent = job_cgroup ? xstrdup(job_cgroup) : own_tree(settings);
    if (!parent) {
        errno = ENOENT;
        return nullptr;
    }
    char *directory = directory_for(parent, name);
    return make(directory) && delegate(directory, name.uid) ? directory : give_up(directory);
}

static bool owned_by(const char *directory, uid_t uid)
{
    struct stat status;
    return stat(directory, &status) == 0 && status.st_uid == uid;
}

int run_cgroup_move(const char *directory, pid_t pid)
{
    AUTO_FREE char *processes = xasprintf("%s/cgroup.procs", directory), *number = xasprintf("%d", pid);
    return write_text(AT_FDCWD, processes, number);
}

static bool move_into(const char *directory, const struct process *process)
{
    return run_cgroup_move(directory, process->pid) == 0 && process_alive(process);
}

/* The kernel takes a pid here, not a pidfd. So each step is followed by a check that the shepherd still has the pid,
 * and the cgroup becomes the user's, and ours to kill, only after the last. */
char *run_cgroup_enrol(const struct process *shepherd, struct run_name name, bool wants_cgroup, bool wants_move)
{
    AUTO_FREE char *own = cgroup_of(shepherd->pid, nullptr, nullptr), *leaf = directory_for("", name);
    if (!own || !process_alive(shepherd))
        return nullptr;
    if (strcmp(strrchr(own, '/'), leaf) == 0)
        return owned_by(own, name.uid) ? xstrdup(own) : nullptr;

    char *directory = directory_for(own, name);
    bool made = wants_cgroup && make(directory);
    if (!made && !owned_by(directory, name.uid)) {
        free(directory);
        return nullptr;
    }
    if (made && wants_move && !move_into(directory, shepherd))
        return give_up(directory);
    /* With the shepherd inside, it can only be removed with the run. */
    if (made && !delegate(directory, name.uid) && !wants_move)
        return give_up(directory);
    return directory;
}

int run_cgroup_watch(const char *directory)
{
    AUTO_FREE char *path = xasprintf("%s/cgroup.events", directory);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char events[128] = "";
    uint64_t populated;
    if (fd < 0 || read(fd, events, sizeof events - 1) < 0)
        return -errno;
    return find_number(events, "populated", &populated) && populated ? take_fd(&fd) : -ENOENT;
}

bool run_cgroup_sweep(const char *directory, bool kill)
{
    /* While anything lives there, the cgroups of its ranks are left as they are. */
    for (uint64_t deadline = monotonic_us() + KILL_TIMEOUT; monotonic_us() < deadline;) {
        AUTO_CLOSE int events = run_cgroup_watch(directory);
        if (events < 0 && cgroup_remove(directory) == 0) {
            cgroup_unnote(directory);
            return true;
        }
        if (events >= 0 && !kill)
            return false;
        if (kill)
            cgroup_kill(directory);
        poll(&(struct pollfd){ .fd = events, .events = POLLPRI }, 1, events < 0 ? 2 : KILL_AGAIN_MS);
    }
    return false;
}
