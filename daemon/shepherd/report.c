/* This node's report. It stays small when every rank fails: the judge needs a few endings of each sort. */
#include "call.h"
#include "shepherd.h"
#include "state.h"

#include <sys/wait.h>

#define ENDINGS_OF_A_SORT 8
#define MAX_ENDINGS 256

RankProcess *rank_process_new(const struct rank *rank, pid_t pid, const char *command)
{
    RankProcess *process = message_new(&rank_process__descriptor);
    process->rank = rank ? (int32_t)rank->number : -1;
    process->pid = pid;
    process->command = xstrdup(command);
    return process;
}

static int status_of(const Death *death)
{
    return death && death->status_known ? death->wait_status : -1;
}

static bool same_sort(const Ending *a, const Ending *b)
{
    return status_of(a->process) == status_of(b->process) && status_of(a->program) == status_of(b->program) &&
           a->phase == b->phase && a->barriers == b->barriers && a->aborted == b->aborted &&
           a->abort_code == b->abort_code && !a->launch_failure == !b->launch_failure;
}

void report_keep_ending(struct rank *rank)
{
    NodeReport *report = rank->shepherd->report;
    const Ending *ending = rank->ending;
    bool clean = status_of(ending->process) == 0 && !ending->program && !ending->aborted;
    /* One that died slowly comes late, and may be the cause of those before it. */
    size_t room = clean ? 1 : rank->slow_death ? 2 * ENDINGS_OF_A_SORT : ENDINGS_OF_A_SORT;
    for (size_t i = 0; i < report->n_endings && room; i++)
        room -= same_sort(report->endings[i], ending);
    if (room && report->n_endings < MAX_ENDINGS)
        APPEND(report->endings, report->n_endings, rank->ending);
    else
        message_free(rank->ending);
    rank->ending = nullptr;
}

void report_complete(struct shepherd *shepherd)
{
    NodeReport *report = shepherd->report;
    bool any_started = shepherd->rank_count && shepherd->ranks[0].pid;
    for (size_t i = 0; any_started && i < shepherd->rank_count; i++) {
        const struct rank *rank = &shepherd->ranks[i];
        APPEND(report->wait_statuses, report->n_wait_statuses, rank->wait_status);
        APPEND(report->held_bytes, report->n_held_bytes, rank->held_bytes);
        APPEND(report->cpu_us, report->n_cpu_us, rank->cpu_us);
        if (rank->casualty)
            APPEND(report->casualties, report->n_casualties, rank->number);
    }
    if (any_started)
        report->oom = oom_since(shepherd->oom);
}

bool report_all_well(const struct shepherd *shepherd)
{
    for (size_t i = 0; i < shepherd->rank_count; i++)
        if (shepherd->ranks[i].wait_status != 0)
            return false;
    return !shepherd->forwarded_signal && !shepherd->report->orphaning;
}

bool report_signalled(const struct shepherd *shepherd)
{
    const NodeReport *report = shepherd->report;
    bool asks = report->node < ASKING_NODES;
    /* We do not see what a scheduler sends its own children. */
    if (shepherd->launch->custody)
        return asks && !report_all_well(shepherd);
    if (asks && (report->interruption || shepherd->forwarded_signal || report->orphaning))
        return true;
    for (size_t i = 0; i < report->n_endings; i++) {
        int status = status_of(report->endings[i]->process), signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        if (status > 0 && signal != shepherd->forwarded_signal &&
            (signal_asks_to_end(signal) || signal == SIGKILL || signal == SIGXCPU))
            return true;
    }
    return false;
}
