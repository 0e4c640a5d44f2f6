/* What the parts of hydrad share. All of it belongs to the loop's thread, except `settings`, which tasks read too. */
#pragma once

#include "message.h"
#include "probe.h"
#include "settings.h"

#include <string.h>
#include <unistd.h>

struct daemon {
    struct loop *loop;
    struct settings settings;
    uint64_t started_us;
    struct witness *witness;
    struct boots *boots;
    struct records *records;
    struct jobs *jobs;
    struct wait_queue awaiting_job; /* launches that have come before their job's record */
    struct wait_queue offers;       /* clients that offer their place in a job */
    struct probe munge, shutdown;
    const char *cgroup_health;
    TAILQ_HEAD(, run) runs;
    bool under_systemd; /* the node is, however hydrad was started */
    bool draining;      /* the node is shutting down: the loop ends with the last run */
};

/* Root, or the user whose own daemon this is. */
static inline bool is_administrator(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

static inline bool may_see(uid_t asker, uid_t owner)
{
    return asker == owner || asker == 0;
}

static inline Refusal *overloaded(int error)
{
    return refusal_new(REFUSAL__REASON__RESOURCES, "try again when the node is less busy",
                       "hydrad is short of resources: %s", strerror(error));
}

static inline Refusal *not_our_user(void)
{
    return refusal_new(REFUSAL__REASON__NOT_ALLOWED, "start a hydrad of your own, or ask for one that runs as root",
                       "this hydrad was started by uid %u and serves only that user", geteuid());
}
