/* What the ranks are doing, for hydrun and hydractl, and the orders that come through this node's hydrad. */
#include "call.h"
#include "diagnosis/places.h"
#include "enrolment.h"
#include "sight.h"
#include "state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* /proc can block, so a thread looks, at a copy of what the loop knows. */
struct inspection {
    struct shepherd *shepherd;
    Look__Depth depth;
    uint64_t ticket; /* of a local order; 0 if hydrun asked */
    struct subject {
        RankSight *sight;
        pid_t first, program; /* 0 once it has ended; 0 unless a wrapper has started it */
    } *subjects;
    size_t count;
    Sight *sight;
};

static const char *state_name(char state)
{
    return state == 'R'                   ? "running"
           : state == 'D'                 ? "disk-wait"
           : state == 'T' || state == 't' ? "stopped"
           : state == 'Z' || state == 'X' ? "ended"
                                          : "sleeping";
}

/* hydrun sees none of the output that goes straight to a file. */
static uint64_t file_marks(pid_t pid)
{
    uint64_t marks = 0;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", pid, fd);
        struct stat file;
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode))
            marks += file.st_size + file.st_mtim.tv_sec + file.st_mtim.tv_nsec;
    }
    return marks;
}

static char *allowed_cpus(pid_t pid)
{
    static const char name[] = "Cpus_allowed_list:\t";
    char status[16384];
    const char *list = read_text(status, sizeof status, "/proc/%d/status", pid) > 0 ? strstr(status, name) : nullptr;
    list = list ? list + strlen(name) : "";
    return xasprintf("%.*s", (int)strcspn(list, "\n"), list);
}

static void examine(Sight *whole, const struct subject *subject)
{
    RankSight *rank = subject->sight;
    size_t count;
    AUTO_FREE pid_t *family = process_descendants(subject->first, &count);
    /* Until it speaks PMI, the program beneath a wrapper is known only as the one that is waited for. */
    bool guess = count && rank->phase == ENDING__PHASE__BEFORE_INIT;
    pid_t pid = subject->program ?: guess ? family[count - 1] : subject->first;
    APPEND(family, count, subject->first);
    char state = 'X';
    for (size_t i = 0; i < count; i++) {
        struct process_stat stat;
        if (process_stat(family[i], &stat) < 0)
            continue;
        rank->cpu_us += stat.cpu_us;
        rank->memory_bytes += stat.resident_bytes;
        whole->progress += file_marks(family[i]);
        if (family[i] == pid)
            state = stat.state;
    }
    rank->pid = pid;
    rank->state = xstrdup(state_name(state));
    rank->cpus = allowed_cpus(pid);
    whole->unsuspended += state != 'T' && state != 't';
}

static void find_places(const struct inspection *inspection)
{
    AUTO_FREE const RankSight **ranks = nullptr;
    AUTO_FREE pid_t *pids = xcalloc(inspection->count + 1, sizeof *pids);
    size_t count = 0;
    for (size_t i = 0; i < inspection->count; i++) {
        RankSight *rank = inspection->subjects[i].sight;
        if (inspection->depth == LOOK__DEPTH__LATECOMERS && rank->in_barrier)
            continue;
        pids[count] = inspection->subjects[i].first ? (pid_t)rank->pid : 0;
        APPEND(ranks, count, rank);
    }
    AUTO_FREE Place **places = places_of(pids, count);
    for (size_t i = 0; i < count; i++) {
        APPEND(places[i]->ranks, places[i]->n_ranks, ranks[i]->rank);
        APPEND(places[i]->hosts, places[i]->n_hosts, xstrdup(ranks[i]->host));
        sight_add_place(inspection->sight, places[i]);
        message_free(places[i]);
    }
}

static void inspect(void *context)
{
    struct inspection *inspection = context;
    for (const struct subject *each = inspection->subjects; each < inspection->subjects + inspection->count; each++)
        if (each->first)
            examine(inspection->sight, each);
    if (inspection->depth >= LOOK__DEPTH__STACKS)
        find_places(inspection);
}

static void answer_daemon(struct shepherd *shepherd, uint64_t ticket, const Sight *sight)
{
    AUTO_MESSAGE Outcome *outcome = outcome_new(ticket, shepherd->node->index, sight);
    enrolment_tell(shepherd->enrolment, REQUEST(OUTCOME, outcome, outcome));
}

static void answer(void *context)
{
    AUTO_FREE struct inspection *inspection = context;
    AUTO_MESSAGE Sight *sight = inspection->sight;
    for (size_t i = 0; i < inspection->count; i++) {
        if (inspection->depth == LOOK__DEPTH__RANKS)
            APPEND(sight->ranks, sight->n_ranks, inspection->subjects[i].sight);
        else
            message_free(inspection->subjects[i].sight);
    }
    free(inspection->subjects);
    if (inspection->ticket)
        answer_daemon(inspection->shepherd, inspection->ticket, sight);
    else
        send_up(inspection->shepherd, UP(SIGHT, sight, sight));
}

static void add_subject(struct inspection *inspection, const struct rank *rank)
{
    const struct shepherd *shepherd = rank->shepherd;
    RankSight *sight = message_new(&rank_sight__descriptor);
    sight->rank = rank->number;
    sight->host = xstrdup(shepherd->node->host);
    sight->phase = rank->phase;
    sight->in_barrier = rank->running && rank->barriers > shepherd->barriers_passed;
    if (!rank->running) {
        sight->pid = rank->pid;
        sight->cpu_us = rank->cpu_us;
        sight->state = xstrdup(rank->pid ? "ended" : "starting");
    }
    inspection->sight->in_barrier += sight->in_barrier;
    inspection->sight->progress += !rank->running + rank->phase + rank->barriers;
    pid_t program = rank->program.pid && process_alive(&rank->program) ? rank->program.pid : 0;
    APPEND(inspection->subjects, inspection->count,
           ((struct subject){ sight, rank->running ? rank->pid : 0, program }));
}

void inspection_start(struct shepherd *shepherd, const Look *look, uint64_t ticket)
{
    struct inspection *inspection = xcalloc(1, sizeof *inspection);
    *inspection = (struct inspection){ shepherd, look->depth, ticket, .sight = message_new(&sight__descriptor) };
    inspection->sight->id = look->id;
    bool concerned = look->depth != LOOK__DEPTH__LATECOMERS || !shepherd->launch->group;
    for (size_t i = 0; concerned && i < shepherd->rank_count; i++)
        add_subject(inspection, &shepherd->ranks[i]);
    if (task_start(shepherd->loop, inspect, answer, inspection) < 0) {
        inspect(inspection);
        answer(inspection);
    }
}

void order_obey(struct shepherd *shepherd, Order *order)
{
    if (order->what_case == ORDER__WHAT_LOOK && order->local) {
        inspection_start(shepherd, order->look, order->ticket);
        return;
    }
    send_up(shepherd, UP(ORDER, order, order));
    if (order->what_case != ORDER__WHAT_KILL)
        return;
    /* A kill does not depend on hydrun, which may be stopped. */
    answer_daemon(shepherd, order->ticket, nullptr);
    if (!shepherd->remote && (uint32_t)getppid() == shepherd->launch->launcher_pid)
        kill(getppid(), SIGCONT);
    ranks_stop(shepherd, shepherd->launch->grace_us);
}
