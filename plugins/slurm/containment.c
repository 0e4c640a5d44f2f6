/* Where Slurm keeps a step's processes. It neither signals nor removes what is nested in its cgroups, so we do. */
#include "cgroup.h"
#include "plugin.h"
#include "process.h"

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <mntent.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define SWEEP_TIMEOUT (5 * SECOND)
#define SWEEP_INTERVAL_MS 5

/* The v2 cgroup above the step's tasks; NULL unless Slurm manages that hierarchy. */
static char *tasks_cgroup;
/* Ours, in the extern step: other nodes' launches go below it. */
static char *job_cgroup;

char *find_mount_namespace(const struct step *step)
{
    /* job_container/tmpfs holds it in the first, and namespace/linux in the second. */
    AUTO_FREE char *holder = xasprintf("*/%s/.ns", step->job.id), *one_of_several = xasprintf("%s/mnt", holder);
    char *found = nullptr, line[2 * PATH_MAX];
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (struct mntent mount; mounts && !found && getmntent_r(mounts, &mount, line, sizeof line);)
        if (strcmp(mount.mnt_type, "nsfs") == 0 &&
            (fnmatch(holder, mount.mnt_dir, 0) == 0 || fnmatch(one_of_several, mount.mnt_dir, 0) == 0))
            found = xstrdup(mount.mnt_dir);
    if (mounts)
        endmntent(mounts);
    return found ?: "";
}

/* The path above a step differs between releases and builds. Within it, slurmstepd is in slurm/, beside user/. */
void containment_note(const struct step *step)
{
    AUTO_FREE char *own = tasks_cgroup ? nullptr : cgroup_of(step->daemon_pid, nullptr, nullptr);
    if (own && fnmatch("*/step_*/slurm", own, 0) == 0)
        tasks_cgroup = xasprintf("%.*s/user", (int)(strrchr(own, '/') - own), own);
}

static void find_below_tasks(const char *pattern, glob_t *found)
{
    AUTO_FREE char *path = tasks_cgroup ? xasprintf("%s/%s", tasks_cgroup, pattern) : nullptr;
    *found = (glob_t){};
    if (path)
        glob(path, GLOB_ONLYDIR, nullptr, found);
}

/* sstat counts only what is below a task's leaf. A numbered one sorts before task_special. */
static char *find_accounted_cgroup(const struct step *step)
{
    if (!tasks_cgroup)
        return cgroup_of(step->daemon_pid, nullptr, nullptr);
    glob_t leaves;
    find_below_tasks("task_*", &leaves);
    char *cgroup = xstrdup(leaves.gl_pathc ? leaves.gl_pathv[0] : tasks_cgroup);
    globfree(&leaves);
    return cgroup;
}

static void add_v1_cgroups(const struct step *step, JobEntry *entry)
{
    static const char *const controllers[] = { "cpuset", "memory", "devices", "freezer", "cpuacct" };
    size_t count;
    AUTO_FREE pid_t *children = process_children(step->daemon_pid, &count);
    AUTO_FREE char *job_part = xasprintf("/job_%s/", step->job.id);
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        AUTO_FREE char *cgroup = cgroup_of(count ? children[count - 1] : step->daemon_pid, controllers[i], nullptr);
        if (cgroup && strstr(cgroup, job_part))
            APPEND(entry->v1_cgroups, entry->n_v1_cgroups, xstrdup(cgroup));
    }
}

/* Slurm's own tasks start from these too. */
static void add_limits(JobEntry *entry)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit own;
        if (getrlimit(resource, &own) < 0)
            continue;
        ResourceLimit *limit = message_new(&resource_limit__descriptor);
        *limit = (ResourceLimit){ limit->base, .resource = resource, .soft = own.rlim_cur, .hard = own.rlim_max };
        APPEND(entry->limits, entry->n_limits, limit);
    }
}

bool containment_open(const struct step *step, JobEntry *entry)
{
    add_v1_cgroups(step, entry);
    add_limits(entry);
    AUTO_FREE char *parent = find_accounted_cgroup(step);
    if (!parent)
        return true;
    entry->cgroup = job_cgroup = xasprintf("%s/hydrad-job-%s", parent, step->job.id);
    if (mkdir(job_cgroup, 0755) == 0 || errno == EEXIST)
        return true;
    slurm_error("hydrad: cannot make %s, so hydrun cannot start ranks here: %m", job_cgroup);
    return false;
}

static void sweep(const char *cgroup, uint64_t deadline)
{
    while (cgroup_remove(cgroup) == -EBUSY && monotonic_us() < deadline) {
        cgroup_kill(cgroup);
        poll(nullptr, 0, SWEEP_INTERVAL_MS);
    }
}

void containment_sweep(void)
{
    uint64_t deadline = monotonic_us() + SWEEP_TIMEOUT;
    if (job_cgroup)
        sweep(job_cgroup, deadline);
    glob_t runs;
    find_below_tasks("*/hydrad-*", &runs);
    /* One that will not die must not use up the others' time. */
    for (size_t i = 0; i < runs.gl_pathc; i++)
        cgroup_kill(runs.gl_pathv[i]);
    for (size_t i = 0; i < runs.gl_pathc; i++)
        sweep(runs.gl_pathv[i], deadline);
    globfree(&runs);
}
