/* MPI libraries remove their shared-memory files as they finish, so a run that is killed leaves them to fill /dev/shm.
 */
#include "shared_memory.h"

#include "process.h"
#include "shepherd.h"
#include "text.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file's times come from a clock that lags by up to a tick. */
#define CLOCK_SLACK (20 * MILLISECOND)

#define DIGITS "+([0-9])"
#define HEX "+([0-9a-f])"
#define MKSTEMP "[[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]]"

static const char *const library_names[] = {
    "@(mpich|mvp)_?(vci_)shm_" HEX "_" DIGITS, /* MPICH from 4.3, MVAPICH */
    "mpich_shar_tmp" MKSTEMP,                  /* older ones */
    "Intel_MPI_" MKSTEMP,
    DIGITS ":" DIGITS ":" DIGITS, /* libfabric */
    "ucx_shm_posix_" HEX,
    "psm[23]_shm.+([0-9a-f._])",
    "@(sm|vader)_segment.*." HEX "." DIGITS, /* Open MPI */
};

static bool has_library_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(library_names); i++)
        if (fnmatch(library_names[i], name, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

/* The kernel grants a write lease only if no other process has the file open or mapped. */
static void remove_if_unused(int directory_fd, const char *name, uint64_t since_us)
{
    struct stat status;
    if (fstatat(directory_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != geteuid() || status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec / 1000 < since_us)
        return;
    AUTO_CLOSE int fd = openat(directory_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* Whoever opens it meanwhile has us sent a signal, and SIGIO would be fatal. */
    if (fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0)
        unlinkat(directory_fd, name, 0);
}

void remove_abandoned_shared_memory(uint64_t started_us)
{
    DIR *directory = opendir("/dev/shm");
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (has_library_name(entry->d_name))
            remove_if_unused(dirfd(directory), entry->d_name, started_us - CLOCK_SLACK);
    closedir(directory);
}

/* It runs outside any job, so the user must not be able to trace it. */
int tidy_for_user(const char *user, const char *started)
{
    uint64_t uid, started_us;
    if (!parse_number(user, 0, UINT32_MAX - 1, &uid) || !parse_number(started, 0, INT64_MAX, &started_us))
        return 2;
    close_descriptors_from(0);
    if (geteuid() != uid && (setgroups(0, nullptr) < 0 || setresgid(NOBODYS_GROUP, NOBODYS_GROUP, NOBODYS_GROUP) < 0 ||
                             setresuid(uid, uid, uid) < 0))
        return 1;
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* its user can stop it, and only hydrad ends it then */
    remove_abandoned_shared_memory(started_us);
    return 0;
}
