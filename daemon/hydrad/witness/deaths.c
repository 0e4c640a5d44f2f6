/* A run may lose thousands of processes harmlessly before the one that matters, and hundreds of ranks just after it.
 * So each rank keeps its latest few deaths of each weight, and a testimony takes the gravest. */
#include "deaths.h"
#include "cgroup.h"
#include "text.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#define KEPT_PER_RANK_AND_WEIGHT 8
#define KEPT_PER_RUN 2048

enum weight {
    STOPPED_BY_US,
    ROUTINE, /* a non-zero exit, or SIGPIPE */
    SIGNALLED,
    CRASHED,
    OUT_OF_MEMORY,
    SUPERVISOR, /* the shepherd or the launcher */
};

struct death {
    struct death_event event;
    enum weight weight;
    int32_t cgroup_rank;
    uint32_t family;    /* with no cgroup: its ancestor that is a child of the shepherd */
    unsigned followers; /* later deaths of the same rank and weight */
};

static enum weight weigh(const struct deaths *deaths, const struct death_event *event)
{
    int signal = WTERMSIG(event->wait_status);
    if (event->pid == deaths->shepherd_pid || event->pid == deaths->launcher_pid)
        return SUPERVISOR;
    if (event->oom_victim)
        return OUT_OF_MEMORY;
    if (!signal || signal == SIGPIPE)
        return ROUTINE;
    if (event->origin.fault_code || signal == SIGABRT)
        return CRASHED;
    return event->origin.sender_pid && event->origin.sender_pid == deaths->shepherd_pid ? STOPPED_BY_US : SIGNALLED;
}

static int32_t rank_of_cgroup(const char *name)
{
    size_t prefix = strlen(RANK_CGROUP_PREFIX);
    uint64_t rank;
    bool named = strncmp(name, RANK_CGROUP_PREFIX, prefix) == 0 && parse_number(name + prefix, 0, INT32_MAX, &rank);
    return named ? (int32_t)rank : -1;
}

void deaths_add(struct deaths *deaths, const struct death_event *event, size_t user_count)
{
    struct death death = {
        .event = *event,
        .weight = weigh(deaths, event),
        .cgroup_rank = rank_of_cgroup(event->cgroup),
        .family = event->ancestors[event->ancestors[0] == deaths->shepherd_pid],
    };
    for (size_t i = deaths->count; i > 0 && i + KEPT_PER_RANK_AND_WEIGHT > deaths->count; i--)
        if (deaths->list[i - 1].event.pid == event->pid && deaths->list[i - 1].event.wait_status == event->wait_status)
            return; /* reported by two threads, or found in two ways */

    size_t spent = deaths->count, lightest = 0;
    for (size_t i = 0; i < deaths->count; i++) {
        struct death *old = &deaths->list[i];
        if (old->weight == death.weight && old->cgroup_rank == death.cgroup_rank && old->family == death.family &&
            ++old->followers == KEPT_PER_RANK_AND_WEIGHT)
            spent = i;
        if (old->weight < deaths->list[lightest].weight)
            lightest = i;
    }
    if (spent == deaths->count && spent >= (user_count < MAX_USER_DEATHS ? KEPT_PER_RUN : MAX_SIGHTINGS))
        spent = lightest;
    if (spent < deaths->count) {
        deaths->count--;
        memmove(&deaths->list[spent], &deaths->list[spent + 1], (deaths->count - spent) * sizeof death);
    }
    APPEND(deaths->list, deaths->count, death);
}

void deaths_free(struct deaths *deaths)
{
    free(deaths->list);
}

static int32_t rank_of_pid(const RunRecord *record, uint32_t pid)
{
    for (size_t i = 0; pid && record->report && i < MIN(record->n_pids, record->report->n_ranks); i++)
        if (record->pids[i] == pid)
            return (int32_t)record->report->ranks[i];
    return -1;
}

static int32_t rank_of(const struct death *death, const RunRecord *record)
{
    if (death->cgroup_rank >= 0)
        return death->cgroup_rank;
    return rank_of_pid(record, death->family ?: death->event.pid);
}

bool deaths_identify(const struct deaths *deaths, const RunRecord *record, uint32_t pid, int32_t *rank)
{
    for (size_t i = deaths->count; i-- > 0;) {
        if (deaths->list[i].event.pid == pid && deaths->list[i].event.wait_status == SIGKILL) {
            *rank = rank_of(&deaths->list[i], record);
            return true;
        }
    }
    *rank = rank_of_pid(record, pid);
    return *rank >= 0 || pid == deaths->shepherd_pid || pid == deaths->launcher_pid;
}

static Sighting *sighting_new(const struct death *death, const RunRecord *record)
{
    const struct death_event *event = &death->event;
    Sighting *sighting = message_new(&sighting__descriptor);
    sighting->process = message_new(&rank_process__descriptor);
    sighting->process->rank = rank_of(death, record);
    sighting->process->pid = event->pid;
    sighting->process->command = xstrdup(event->command);
    sighting->wait_status = event->wait_status;
    sighting->faulted = event->origin.fault_code != 0;
    sighting->fault_code = event->origin.fault_code;
    sighting->fault_address = event->origin.fault_address;
    sighting->oom_victim = event->oom_victim != 0;
    if (event->origin.sender_pid) {
        sighting->sender = message_new(&sender__descriptor);
        sighting->sender->pid = event->origin.sender_pid;
        sighting->sender->uid = event->origin.sender_uid;
        sighting->sender->command = xstrdup(event->origin.sender_command);
    }
    return sighting;
}

/* Too many: the earliest may have set off the rest, or may be long past and harmless, so both ends are kept. */
static size_t choose(const struct deaths *deaths, enum weight weight, unsigned followers, size_t room, bool *chosen)
{
    AUTO_FREE size_t *matches = nullptr;
    size_t count = 0;
    for (size_t i = 0; i < deaths->count; i++)
        if (deaths->list[i].weight == weight && deaths->list[i].followers == followers)
            APPEND(matches, count, i);
    size_t taken = MIN(count, MIN(room, MAX_SIGHTINGS / 2));
    for (size_t i = 0; i < taken; i++)
        chosen[matches[i < taken / 2 ? i : count - taken + i]] = true;
    return taken;
}

void deaths_testify(const struct deaths *deaths, const RunRecord *record, Testimony *testimony)
{
    AUTO_FREE bool *chosen = xcalloc(deaths->count, sizeof *chosen);
    size_t room = MAX_SIGHTINGS;
    /* Every rank's last death of a weight goes before any rank's last but one. */
    for (unsigned followers = 0; followers < KEPT_PER_RANK_AND_WEIGHT; followers++)
        for (int weight = SUPERVISOR; weight >= 0; weight--)
            room -= choose(deaths, weight, followers, room, chosen);
    for (size_t i = 0; i < deaths->count; i++)
        if (chosen[i])
            APPEND(testimony->sightings, testimony->n_sightings, sighting_new(&deaths->list[i], record));
}
