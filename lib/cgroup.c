#include "cgroup.h"

#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define CGROUP_MOUNTS "/sys/fs/cgroup"
/* Deeper cgroups are neither listed nor removed; the walk holds a descriptor for each level. */
#define MAX_DEPTH 64

static const char *v2_mount(void)
{
    static const char *const mounts[] = { CGROUP_MOUNTS, CGROUP_MOUNTS "/unified" };
    struct statfs filesystem;
    for (size_t i = 0; i < COUNT_OF(mounts); i++)
        if (statfs(mounts[i], &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC)
            return mounts[i];
    return nullptr;
}

static bool lists_controller(char *controllers, const char *wanted)
{
    for (const char *controller; (controller = strsep(&controllers, ","));)
        if (strcmp(controller, wanted) == 0)
            return true;
    return false;
}

char *cgroup_of(pid_t pid, const char *controller, size_t *mount_length)
{
    char text[8192];
    if (read_text(text, sizeof text, "/proc/%d/cgroup", pid ?: getpid()) <= 0)
        return nullptr;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        /* A cgroup outside our cgroup namespace starts with "/..". */
        if (!line || !lists_controller(controllers, controller ?: "") || strcmp(line, "/..") == 0 ||
            strncmp(line, "/../", 4) == 0)
            continue;
        const char *path = strcmp(line, "/") == 0 ? "" : line;
        const char *mount = controller ? CGROUP_MOUNTS "/" : v2_mount();
        if (!mount)
            return nullptr;
        char *directory = xasprintf("%s%s%s", mount, controller ?: "", path);
        if (mount_length)
            *mount_length = strlen(directory) - strlen(path);
        return directory;
    }
    return nullptr;
}

struct members {
    pid_t *pids;
    size_t count;
};

/* Lists the processes of a cgroup and those below it; or, without `members`, removes those cgroups. */
static int walk(int parent_fd, const char *name, int depth, struct members *members) // NOLINT(misc-no-recursion)
{
    /* Nearly all are empty leaves, which one call removes. */
    if (!members && unlinkat(parent_fd, name, AT_REMOVEDIR) == 0)
        return 0;
    AUTO_CLOSE int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? nullptr : fdopendir(fd);
    if (!directory)
        return errno == ENOENT ? 0 : -errno;
    take_fd(&fd);
    if (members)
        read_pids(dirfd(directory), "cgroup.procs", &members->pids, &members->count);
    for (const struct dirent *entry; depth < MAX_DEPTH && (entry = readdir(directory));)
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            walk(dirfd(directory), entry->d_name, depth + 1, members);
    closedir(directory);
    return members || unlinkat(parent_fd, name, AT_REMOVEDIR) == 0 ? 0 : -errno;
}

pid_t *cgroup_processes(const char *directory, size_t *count)
{
    struct members members = {};
    walk(AT_FDCWD, directory, 0, &members);
    *count = members.count;
    return members.pids;
}

void cgroup_kill(const char *directory)
{
    AUTO_FREE char *control = xasprintf("%s/cgroup.kill", directory);
    if (write_text(AT_FDCWD, control, "1") == 0)
        return;
    /* Before Linux 5.14. A process may fork meanwhile, so callers repeat this until the cgroup is empty. */
    size_t count;
    AUTO_FREE pid_t *pids = cgroup_processes(directory, &count);
    for (size_t i = 0; i < count; i++)
        kill(pids[i], SIGKILL);
}

int cgroup_remove(const char *directory)
{
    return walk(AT_FDCWD, directory, 0, nullptr);
}
