/* The cached topology. Each user has a file of their own, so nobody parses XML that another has written. It ends with a
 * comment that names the boot, which also shows that it is whole. */
#include "binding.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OTHERS_WRITE (S_IWGRP | S_IWOTH)

/* No other user may be able to swap the file once it has been checked, and PMI has no way to quote a name. */
static bool is_fit(const char *directory)
{
    struct stat status;
    return directory && *directory == '/' && strlen(directory) < 512 && !strpbrk(directory, " \t\n;=") &&
           stat(directory, &status) == 0 && S_ISDIR(status.st_mode) &&
           (status.st_uid == 0 || status.st_uid == geteuid()) &&
           (!(status.st_mode & OTHERS_WRITE) || (status.st_mode & S_ISVTX));
}

static bool is_current(const char *path, const char *trailer)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = strlen(trailer);
    AUTO_FREE char *end = xcalloc(length + 1, 1);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & OTHERS_WRITE) && status.st_size > length &&
           pread(fd, end, length, status.st_size - length) == length && strcmp(end, trailer) == 0;
}

static bool make(const char *path, const char *trailer, bool (*write)(int fd))
{
    struct stat status;
    if (lstat(path, &status) == 0 && status.st_uid != geteuid())
        return false;
    AUTO_FREE char *draft = xasprintf("%s.XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;
    if (write(fd) && write_all(fd, trailer, strlen(trailer)) == strlen(trailer) && rename(draft, path) == 0)
        return true;
    unlink(draft);
    return false;
}

char *topology_cache(bool (*write)(int fd))
{
    const char *directory = is_fit(getenv("TMPDIR")) ? getenv("TMPDIR") : is_fit("/tmp") ? "/tmp" : nullptr;
    char boot[64];
    if (!directory || read_text(boot, sizeof boot, "/proc/sys/kernel/random/boot_id") <= 0)
        return nullptr;
    AUTO_FREE char *trailer = xasprintf("<!-- boot %.*s -->\n", (int)strcspn(boot, "\n"), boot);
    AUTO_FREE char *path = xasprintf("%s/hydrad-topology-%u-%s.xml", directory, geteuid(), own_host());
    return is_current(path, trailer) || make(path, trailer, write) ? xstrdup(path) : nullptr;
}

bool topology_is_imposed(void)
{
    /* Nearly all of hwloc's variables change what it finds, which the file would keep for runs without them. */
    for (char **variable = environ; *variable; variable++)
        if (fnmatch("HWLOC_!(HIDE_ERRORS|PLUGINS_*|*_VERBOSE)=*", *variable, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

const char *topology_file(void)
{
    static char *path;
    static bool tried;
    if (!tried && !topology_is_imposed())
        path = topology_cache(topology_write);
    tried = true;
    return path;
}
