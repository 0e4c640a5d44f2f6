#include "launch.h"

#include "admission.h"
#include "births.h"
#include "call.h"
#include "fields.h"
#include "offers.h"
#include "operate.h"
#include "run_cgroup.h"
#include "strays.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

struct launch {
    struct run *run;
    struct admission admission;
    JobKey *named;
    Handover *handover;
    int connection;
    bool cannot_exec;
    void (*done)(void *context, const Refusal *refusal);
    void *context;
};

static int spawn(struct launch *launch)
{
    return birth_of_shepherd(launch->run, launch->connection, launch->handover, &launch->cannot_exec);
}

static int spawn_in_cgroup(struct launch *launch, const char *job_cgroup)
{
    const struct run *run = launch->run;
    AUTO_FREE char *cgroup = run_cgroup_make(&run->daemon->settings, job_cgroup, record_name(run->record));
    if (!cgroup)
        return -errno;
    set_text(&launch->handover->cgroup, cgroup);
    int result = spawn(launch);
    if (result < 0) {
        run_cgroup_sweep(cgroup, false);
        set_text(&launch->handover->cgroup, "");
    }
    return result;
}

static Refusal *start_shepherd(void *context)
{
    struct launch *launch = context;
    const JobEntry *entry = launch->handover->entry;
    const char *job_cgroup = entry && *entry->cgroup ? entry->cgroup : nullptr;
    int result = spawn_in_cgroup(launch, job_cgroup);
    /* Outside a job a cgroup is a help, not a condition; but a limit that it imposes is not to be dodged. */
    if (result < 0 && !is_shortage(-result) && !job_cgroup && !launch->cannot_exec)
        result = spawn(launch);
    if (result == 0)
        return nullptr;
    if (launch->cannot_exec)
        return refusal_new(REFUSAL__REASON__DAEMON_DOWN, "have its administrator check hydrad's installation",
                           "hydrad cannot run " SHEPHERD_PROGRAM ": %s", strerror(-result));
    if (job_cgroup && !is_shortage(-result))
        return refusal_new(REFUSAL__REASON__JOB, "check that the job is still running",
                           "job %s cannot be joined through %s: %s", launch->named->id, job_cgroup, strerror(-result));
    return refusal_new(REFUSAL__REASON__RESOURCES, "check the limits on processes and memory there",
                       "hydrad cannot start a shepherd: %s", strerror(-result));
}

static void launched(void *context, Refusal *refusal)
{
    AUTO_FREE struct launch *launch = context;
    if (refusal) {
        run_free(launch->run);
    } else {
        if (!*launch->handover->cgroup)
            strays_adopt(launch->run->daemon);
        run_begin(launch->run, launch->handover->cgroup);
    }
    launch->done(launch->context, refusal);
    sodium_memzero(launch->handover->key.data, launch->handover->key.len);
    message_free(launch->handover);
    message_free(launch->named);
    message_free(refusal);
}

void launch_start(struct daemon *daemon, const Ticket *ticket, uid_t uid, gid_t gid, int connection,
                  void (*done)(void *context, const Refusal *refusal), void *context)
{
    const Enter *enter = ticket->enter;
    const struct run_name name = { .uid = uid, .run = enter->key->run, .node = enter->key->node };
    const Job *job = nullptr;
    AUTO_MESSAGE Refusal *refusal = runs_refuse(daemon, name) ?: drain_refuse(uid) ?: admit_job(daemon, uid, enter->job, &job);
    bool needs_offer = !refusal && job && job->joined_by_offer;
    struct client *offer = needs_offer ? offer_find(daemon, job) : nullptr;
    AUTO_MESSAGE JobEntry *offered = offer ? offer_entry(offer) : nullptr;
    if (needs_offer && !offered)
        refusal = refusal_new(REFUSAL__REASON__JOB,
                              "check that the scheduler can start tasks there; if it is slow to, have job_wait raised",
                              "%s job %s cannot be joined: no process of it has come to offer its place",
                              job->key->scheduler, job->key->id);
    if (refusal) {
        done(context, refusal);
        return;
    }

    Handover handover = HANDOVER__INIT;
    handover.key = ticket->key;
    handover.uid = uid;
    handover.gid = gid;
    handover.entry = offered ?: job ? job->entry : nullptr;
    handover.socket = daemon->settings.socket;
    handover.port = daemon->settings.port;
    handover.node_timeout_us = enter->node_timeout_us;
    struct launch *launch = xcalloc(1, sizeof *launch);
    *launch = (struct launch){ .run = run_new(daemon, name, job ? job->key : enter->job),
                               .named = message_copy(enter->job),
                               .handover = message_copy(&handover),
                               .connection = connection,
                               .done = done,
                               .context = context };
    if (offer)
        offer_take(offer, launch->run);
    launch->admission = (struct admission){ .daemon = daemon,
                                            .named = launch->named,
                                            .has_job = job,
                                            .handover = launch->handover,
                                            .connection = connection,
                                            .start = start_shepherd,
                                            .done = launched,
                                            .context = launch };
    admit_user(&launch->admission);
}
