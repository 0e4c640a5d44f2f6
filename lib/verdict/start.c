/* A run that could not start: refusals and launch failures, each told once however many nodes had it. */
#include "hostlist.h"
#include "trial.h"

#include <stdlib.h>
#include <string.h>

#define MAX_OBSTACLES_TOLD 4

struct obstacle {
    const NodeReport *node;
    const struct fate *fate; /* NULL for a refusal */
    Cause__Kind kind;
    const char *reason, *message, *remedy;
    bool told;
};

static struct obstacle from_refusal(const NodeReport *node)
{
    static const char *const reasons[] = {
        [REFUSAL__REASON__NOT_ALLOWED] = "not-allowed",   [REFUSAL__REASON__UNKNOWN_HOST] = "unknown-host",
        [REFUSAL__REASON__UNREACHABLE] = "unreachable",   [REFUSAL__REASON__DAEMON_DOWN] = "daemon-down",
        [REFUSAL__REASON__NO_MUNGE] = "no-munge",         [REFUSAL__REASON__BAD_CREDENTIAL] = "bad-credential",
        [REFUSAL__REASON__PROTOCOL] = "protocol",         [REFUSAL__REASON__JOB] = "job",
        [REFUSAL__REASON__NO_USER] = "no-user",           [REFUSAL__REASON__RESOURCES] = "resources",
        [REFUSAL__REASON__NOT_FOUND] = "not-found",       [REFUSAL__REASON__BAD_REQUEST] = "bad-request",
        [REFUSAL__REASON__REMOTE_SHELL] = "remote-shell", [REFUSAL__REASON__DRAINED] = "drained",
    };
    const Refusal *refusal = node->refusal;
    Cause__Kind kind = CAUSE__KIND__REFUSED;
    if (refusal->reason == REFUSAL__REASON__UNREACHABLE)
        kind = CAUSE__KIND__NODE_UNREACHABLE;
    else if (refusal->reason == REFUSAL__REASON__NO_USER || refusal->reason == REFUSAL__REASON__RESOURCES)
        kind = CAUSE__KIND__LAUNCH;
    const char *reason = (size_t)refusal->reason < COUNT_OF(reasons) ? reasons[refusal->reason] : nullptr;
    return (struct obstacle){ node, nullptr, kind, reason ?: "", refusal->message, refusal->remedy, false };
}

static struct obstacle from_launch_failure(const struct fate *fate)
{
    static const char *const reasons[] = {
        [LAUNCH_FAILURE__REASON__RESOURCES] = "resources",
        [LAUNCH_FAILURE__REASON__NOT_FOUND] = "not-found",
        [LAUNCH_FAILURE__REASON__NOT_EXECUTABLE] = "not-executable",
        [LAUNCH_FAILURE__REASON__BAD_INTERPRETER] = "bad-interpreter",
        [LAUNCH_FAILURE__REASON__BAD_FORMAT] = "bad-format",
        [LAUNCH_FAILURE__REASON__MISSING_LIBRARY] = "missing-library",
        [LAUNCH_FAILURE__REASON__NO_DIRECTORY] = "no-directory",
        [LAUNCH_FAILURE__REASON__NO_USER] = "no-user",
        [LAUNCH_FAILURE__REASON__BINDING] = "binding",
    };
    const LaunchFailure *failure = fate->ending->launch_failure;
    const char *reason = (size_t)failure->reason < COUNT_OF(reasons) ? reasons[failure->reason] : "";
    /* Like a refusal, this is no one rank's failure. */
    const struct fate *blamed = failure->reason == LAUNCH_FAILURE__REASON__BINDING ? nullptr : fate;
    return (
        struct obstacle){ fate->node, blamed, CAUSE__KIND__LAUNCH, reason, failure->message, failure->remedy, false };
}

/* Marks the obstacles that equal the first as told, and lists their hosts. Those of one node are adjacent. */
static size_t gather_equals(struct obstacle *first, const struct obstacle *end, const char **hosts)
{
    size_t count = 0;
    const NodeReport *last = nullptr;
    for (struct obstacle *other = first; other < end; other++) {
        if (other->told || other->kind != first->kind || strcmp(other->reason, first->reason) != 0 ||
            strcmp(other->message, first->message) != 0)
            continue;
        other->told = true;
        if (other->node != last)
            hosts[count++] = other->node->host;
        last = other->node;
    }
    return count;
}

static const char *describe(struct trial *trial, const struct obstacle *obstacle, const char *hosts, size_t host_count)
{
    /* "Seen", because the other nodes may have been stopped before they got as far. */
    const char *share = host_count < trial->node_count && !trial->findings->rsh
                            ? phrase(trial, " (seen on %zu of %zu nodes)", host_count, trial->node_count)
                            : "";
    const char *message = clipped(trial, obstacle->message);
    if (obstacle->fate)
        return phrase(trial, "cannot start on %s: %s%s", clipped(trial, hosts), message, share);
    return phrase(trial, "%s: %s%s%s%s", clipped(trial, hosts), message, share, *obstacle->remedy ? "; " : "",
                  clipped(trial, obstacle->remedy));
}

static void conclude_obstacle(struct trial *trial, const struct obstacle *obstacle, const char *const *hosts,
                              size_t host_count, bool alone)
{
    const char *folded = keep(trial, hostlist_fold(hosts, host_count));
    conclude(trial, obstacle->kind, CAUSE__CERTAINTY__OBSERVED, "%s", describe(trial, obstacle, folded, host_count));
    if (obstacle->fate && alone)
        blame(trial, obstacle->fate);
    set_text(&trial->cause->host, folded);
    set_text(&trial->cause->reason, obstacle->reason);
    if (obstacle->fate)
        advise(trial, clipped(trial, obstacle->remedy));
    trial->one_line = !obstacle->fate;

    if (obstacle->kind == CAUSE__KIND__LAUNCH &&
        (strcmp(obstacle->reason, "not-found") == 0 || strcmp(obstacle->reason, "missing-library") == 0))
        trial->verdict->exit_status = 127;
    bool drained = strcmp(obstacle->reason, "drained") == 0;
    if (drained)
        trial->verdict->retry = VERDICT__RETRY__ELSEWHERE;
    for (size_t i = 0; (drained || obstacle->kind == CAUSE__KIND__NODE_UNREACHABLE) && i < host_count; i++)
        exclude_host(trial, hosts[i]);
}

bool judge_start(struct trial *trial)
{
    AUTO_FREE struct obstacle *obstacles = nullptr;
    size_t count = 0;
    FOR_EACH_NODE (trial, node) {
        if (node->report->refusal)
            APPEND(obstacles, count, from_refusal(node->report));
    }
    FOR_EACH_NODE (trial, node) {
        for (size_t i = 0; i < node->fate_count; i++)
            if (node->fates[i].kind == CAUSE__KIND__LAUNCH)
                APPEND(obstacles, count, from_launch_failure(&node->fates[i]));
    }
    if (!count)
        return false;

    AUTO_FREE const char **hosts = xcalloc(count, sizeof *hosts);
    size_t host_count = gather_equals(obstacles, obstacles + count, hosts);
    conclude_obstacle(trial, obstacles, hosts, host_count, count == 1);
    for (size_t i = 1, told = 1; i < count; i++) {
        if (obstacles[i].told)
            continue;
        if (told++ == MAX_OBSTACLES_TOLD) {
            add_detail(trial, "there were further failures to start");
            break;
        }
        host_count = gather_equals(&obstacles[i], obstacles + count, hosts);
        add_detail(trial, "%s",
                   describe(trial, &obstacles[i], keep(trial, hostlist_fold(hosts, host_count)), host_count));
    }
    return true;
}
