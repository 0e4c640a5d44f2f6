#include "admission.h"

#include "shepherd.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static Refusal *cannot_join(const char *what, const char *name, const char *why)
{
    return refusal_new(REFUSAL__REASON__JOB, "check that the job is still running, then tell an administrator",
                       "the job cannot be joined: %s %s: %s", what, name, why);
}

static Refusal *join_as_root(const JobEntry *entry)
{
    for (size_t i = 0; i < entry->n_v1_cgroups; i++) {
        AUTO_FREE char *members = xasprintf("%s/cgroup.procs", entry->v1_cgroups[i]);
        int result = write_text(AT_FDCWD, members, "0");
        if (result < 0)
            return cannot_join("cgroup", entry->v1_cgroups[i], strerror(-result));
    }
    if (*entry->mount_namespace) {
        AUTO_CLOSE int fd = open(entry->mount_namespace, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || setns(fd, CLONE_NEWNS) < 0)
            return cannot_join("mount namespace", entry->mount_namespace, strerror(errno));
    }
    for (size_t i = 0; i < entry->n_limits; i++)
        setrlimit(entry->limits[i]->resource, &(struct rlimit){ entry->limits[i]->soft, entry->limits[i]->hard });
    return nullptr;
}

/* No process of the user can have it, and so none can trace a process that does. */
static gid_t foreign_group(const Handover *handover)
{
    gid_t gid = NOBODYS_GROUP;
    for (size_t i = 0; i < handover->n_groups;) {
        bool is_theirs = handover->groups[i] == gid || handover->gid == gid;
        gid -= is_theirs;
        i = is_theirs ? 0 : i + 1;
    }
    return gid;
}

/* With `for_now` as the real and effective group; the user's own is kept as the saved one. */
static void become_user(const Handover *handover, gid_t for_now)
{
    uid_t uid = handover->uid;
    gid_t gid = handover->gid;
    /* Root's write also sets the floor below which the user cannot go. */
    write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0");
    /* Else all users' ranks would possess the daemon's session keyring, and each other's keys in it. Root makes the new
     * one because a user's quota is 200 keys. */
    if (geteuid() == 0)
        syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr);
    bool is_other_user = geteuid() != uid;
    if (geteuid() == 0 && (setgroups(handover->n_groups, handover->groups) < 0 ||
                           setresgid(for_now, for_now, gid) < 0 || setresuid(uid, uid, uid) < 0))
        err(1, "cannot become user %u", uid);
    if (geteuid() != uid || (uid != 0 && setuid(0) == 0))
        errx(1, "cannot become user %u for good", uid);
    /* Our descriptors are about to be the user's to take, and this one is root's log or terminal. */
    if (is_other_user && dup2(STDOUT_FILENO, STDERR_FILENO) < 0)
        err(1, "cannot let go of hydrad's log");
}

static Refusal *run_attach_command(ProtobufCBinaryData command)
{
    AUTO_FREE char **words = block_words(command, 0);
    pid_t pid;
    int status, error = posix_spawn(&pid, words[0], nullptr, nullptr, words, environ);
    if (error || waitpid(pid, &status, 0) < 0)
        return cannot_join("command", words[0], strerror(error ?: errno));
    return status ? cannot_join("command", words[0], "it failed") : nullptr;
}

Refusal *enter_job_as_user(const Handover *handover)
{
    const JobEntry *entry = handover->entry;
    Refusal *refusal = entry ? join_as_root(entry) : nullptr;
    bool attaches = !refusal && entry && entry->attach_command.len;
    /* PBS takes the request only from the job's user, who could otherwise make the command succeed without it. */
    become_user(handover, attaches ? foreign_group(handover) : handover->gid);
    if (attaches) {
        refusal = run_attach_command(entry->attach_command);
        if (setresgid(handover->gid, handover->gid, handover->gid) < 0)
            err(1, "cannot take group %u", handover->gid);
    }
    /* Changing ids hid /proc/self from us. It also keeps the user from tracing us while we are outside the job. */
    if (!refusal)
        prctl(PR_SET_DUMPABLE, 1);
    return refusal;
}
