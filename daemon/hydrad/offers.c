/* An offer names nothing: what it gives is read from the process that makes it, so its user gains nothing by it. */
#include "offers.h"

#include "call.h"
#include "cgroup.h"
#include "fields.h"
#include "jobs.h"

#include <string.h>
#include <sys/resource.h>

static void answer_with_shepherd(void *context)
{
    struct client *client = context;
    struct run *run = client->taken_by;
    if (run && run->state == RUN_STARTING) {
        wait_on(&client->wait, &run->changes, answer_with_shepherd, client);
        return;
    }
    Taken taken = TAKEN__INIT;
    if (run) {
        taken.shepherd_pid = run->shepherd.pid;
        taken.shepherd_start_time = run->shepherd.start_time;
    }
    client->taken_by = nullptr;
    CLIENT_ANSWER(client, TAKEN, taken, &taken);
}

void answer_offer(struct client *client)
{
    struct daemon *daemon = client->daemon;
    const Job *job = jobs_named(daemon->jobs, client->request->offer);
    if (!job_belongs_to(job, client->uid) || !job->joined_by_offer || job->state >= JOB__STATE__ENDING) {
        answer_with_shepherd(client); /* none; if the launch is refused, it is hydrun that says so */
        return;
    }
    wait_on(&client->wait, &daemon->offers, answer_with_shepherd, client);
    wait_at_most(&client->wait, daemon->loop, OFFER_LIFETIME);
    wake_all(&daemon->awaiting_job);
}

struct client *offer_find(struct daemon *daemon, const Job *job)
{
    struct wait *wait;
    TAILQ_FOREACH (wait, &daemon->offers, entry) {
        struct client *client = wait->context;
        if (client->uid == job->uid && same_job_id(client->request->offer, job->key))
            return client;
    }
    return nullptr;
}

static void add_v1_cgroups(JobEntry *entry, pid_t pid)
{
    static const char *const controllers[] = { "cpuset", "cpu", "cpuacct", "memory", "devices", "freezer", "pids" };
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        AUTO_FREE char *theirs = cgroup_of(pid, controllers[i], nullptr), *ours = cgroup_of(0, controllers[i], nullptr);
        if (theirs && ours && strcmp(theirs, ours) != 0)
            APPEND(entry->v1_cgroups, entry->n_v1_cgroups, xstrdup(theirs));
    }
}

static void add_limits(JobEntry *entry, pid_t pid)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit theirs;
        if (prlimit(pid, resource, nullptr, &theirs) < 0)
            continue;
        ResourceLimit *limit = message_new(&resource_limit__descriptor);
        limit->resource = resource;
        limit->soft = theirs.rlim_cur;
        limit->hard = theirs.rlim_max;
        APPEND(entry->limits, entry->n_limits, limit);
    }
}

/* A set-uid program keeps the pid and the socket, and may be given cgroups and limits that its user could not have. */
static bool is_wholly_user(pid_t pid, uid_t uid)
{
    char status[1024];
    AUTO_FREE char *line = xasprintf("\nUid:\t%u\t%u\t%u\t%u\n", uid, uid, uid, uid);
    return read_text(status, sizeof status, "/proc/%d/status", pid) > 0 && strstr(status, line);
}

JobEntry *offer_entry(const struct client *offer)
{
    struct process process;
    if (!is_wholly_user(offer->pid, offer->uid) || process_hold(&process, offer->pid) < 0)
        return nullptr;
    JobEntry *entry = message_new(&job_entry__descriptor);
    AUTO_FREE char *cgroup = cgroup_of(offer->pid, nullptr, nullptr);
    set_text(&entry->cgroup, cgroup ?: "");
    add_v1_cgroups(entry, offer->pid);
    add_limits(entry, offer->pid);
    /* Whoever connected may have passed the socket on and exited, and the pid gone to another's process. */
    if (!is_wholly_user(offer->pid, offer->uid) || !process_alive(&process)) {
        message_free(entry);
        entry = nullptr;
    }
    process_close(&process);
    return entry;
}

void offer_take(struct client *offer, struct run *run)
{
    wait_cancel(&offer->wait);
    offer->taken_by = run;
    answer_with_shepherd(offer);
}
