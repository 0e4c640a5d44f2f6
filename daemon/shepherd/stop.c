/* Signalling the ranks, stopping them, and ending what they leave. */
#include "cgroup.h"
#include "diagnosis/crash.h"
#include "proxy/proxy.h"
#include "shepherd.h"
#include "state.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define KILL_INTERVAL (100 * MILLISECOND)
/* What has outlived the grace gets this long between SIGTERM and SIGKILL. */
#define LEFTOVER_PATIENCE SECOND
/* After this much SIGKILL, a process is named and left: it is stuck in the kernel. */
#define KILL_PATIENCE (30 * SECOND)
#define MAX_NAMED 8

static void signal_running(const struct shepherd *shepherd, int signal)
{
    pid_t signalled = 0;
    for (const struct rank *rank = shepherd->ranks; rank < shepherd->ranks + shepherd->rank_count; rank++) {
        /* A scheduler's children may share a group. */
        pid_t group = !rank->running ? 0 : shepherd->launch->custody ? getpgid(rank->pid) : rank->pid;
        if (group <= 1 || group == signalled)
            continue;
        signalled = group;
        if (kill(-group, signal) < 0)
            kill(rank->pid, signal); /* it has left its group */
    }
}

struct rank *rank_of_group(const struct shepherd *shepherd, pid_t group)
{
    for (size_t i = 0; i < shepherd->rank_count; i++)
        if (shepherd->ranks[i].pid == group)
            return &shepherd->ranks[i];
    return nullptr;
}

/* The rank in whose group the process is, if the process handles the signal. */
static const struct rank *rank_of_handler(const struct shepherd *shepherd, pid_t pid, int signal)
{
    struct process_stat stat;
    bool handles = process_stat(pid, &stat) == 0 && stat.caught_signals >> (signal - 1) & 1;
    return handles ? rank_of_group(shepherd, stat.group) : nullptr;
}

/* What an ended rank has left is waited for if it handles the signal, so it must get it. */
static void signal_survivors(const struct shepherd *shepherd, int signal)
{
    if (shepherd->stage > STAGE_SWEEPING)
        return;
    size_t count;
    AUTO_FREE pid_t *pids = wireup_rank_processes(shepherd, &count);
    for (size_t i = 0; i < count; i++) {
        const struct rank *rank = rank_of_handler(shepherd, pids[i], signal);
        if (rank && !rank->running) {
            kill(pids[i], signal);
            kill(pids[i], SIGCONT);
        }
    }
}

/* Their library waits to be killed, so they cannot be left alone even while the others write a checkpoint. */
void ranks_end_aborted(struct shepherd *shepherd)
{
    for (struct rank *rank = shepherd->ranks; rank < shepherd->ranks + shepherd->rank_count; rank++) {
        if (!rank->running || rank->signalled || !rank->ending || !rank->ending->aborted)
            continue;
        rank->signalled = true;
        process_signal(&rank->program, SIGKILL);
        if (kill(-rank->pid, SIGKILL) < 0)
            kill(rank->pid, SIGKILL);
    }
}

void ranks_forward_signal(struct shepherd *shepherd, int signal)
{
    if (signal == shepherd->awaited_echo) {
        shepherd->awaited_echo = 0;
        return;
    }
    if (signal == SIGKILL || (shepherd->stage == STAGE_PREPARING && signal_asks_to_end(signal))) {
        ranks_stop(shepherd, 0);
        return;
    }
    if (signal == SIGTSTP || signal == SIGCONT) {
        shepherd->suspended = signal == SIGTSTP;
    } else {
        ranks_reap(shepherd); /* those that have already ended did not end of this */
        shepherd->forwarded_signal = signal;
    }
    signal_running(shepherd, signal);
    if (signal_asks_to_end(signal)) {
        shepherd->ending_signal = signal;
        signal_running(shepherd, SIGCONT);
        signal_survivors(shepherd, signal);
        ranks_end_aborted(shepherd);
    }
}

static void name_processes(const struct shepherd *shepherd, const pid_t *pids, size_t count, RankProcess ***list,
                           size_t *list_count)
{
    struct process_stat stat;
    for (size_t i = 0; i < count && *list_count < MAX_NAMED; i++)
        if (process_stat(pids[i], &stat) == 0)
            APPEND(*list, *list_count, rank_process_new(rank_of_group(shepherd, stat.group), pids[i], stat.command));
}

static bool dumps_core(pid_t pid)
{
    char status[4096];
    uint64_t dumping = 0;
    read_text(status, sizeof status, "/proc/%d/status", pid);
    return find_number(status, "CoreDumping:", &dumping) && dumping;
}

static void kill_rank_cgroups(const struct shepherd *shepherd)
{
    for (size_t i = 0; shepherd->cgroup && i < shepherd->rank_count; i++) {
        AUTO_FREE char *cgroup = xasprintf("%s/" RANK_CGROUP_PREFIX "%u", shepherd->cgroup, shepherd->ranks[i].number);
        cgroup_kill(cgroup);
    }
}

static void abandon(struct shepherd *shepherd, const pid_t *pids, size_t count)
{
    name_processes(shepherd, pids, count, &shepherd->report->unkillable, &shepherd->report->n_unkillable);
    for (size_t i = 0; i < shepherd->rank_count; i++)
        shepherd->ranks[i].casualty |= shepherd->ranks[i].pid && !shepherd->ranks[i].settled;
    shepherd_finish(shepherd);
}

/* Repeats until nothing is left. SIGKILL would cut a core short, so a process that is writing one is spared. */
static void kill_everything(void *context)
{
    struct shepherd *shepherd = context;
    size_t count;
    AUTO_FREE pid_t *pids = wireup_rank_processes(shepherd, &count);
    /* The scheduler ends what its children leave. And with no descriptor to spare, nothing can be listed. */
    bool unlisted = shepherd->launch->custody || !count;
    for (size_t i = 0; unlisted && i < shepherd->rank_count; i++)
        if (shepherd->ranks[i].running)
            APPEND(pids, count, shepherd->ranks[i].pid);
    pid_t dumping = 0;
    for (size_t i = 0; i < count; i++) {
        if (dumps_core(pids[i]))
            dumping = pids[i];
        else
            kill(pids[i], SIGKILL);
    }
    if (!dumping)
        kill_rank_cgroups(shepherd);
    else if (!shepherd->told_dumping)
        send_notice(shepherd, "waiting for pid %d on %s to finish writing its core", dumping, shepherd->node->host);
    shepherd->told_dumping |= dumping != 0;

    shepherd->kill_rounds++;
    shepherd->killing_us = dumping ? 0 : shepherd->killing_us + KILL_INTERVAL;
    if (shepherd->kill_rounds % (SECOND / KILL_INTERVAL) == 0)
        send_up(shepherd, UP(STOPPING, stopping, &nothing));
    if (shepherd->killing_us > KILL_PATIENCE)
        abandon(shepherd, pids, count);
    else
        timer_start(&shepherd->grace, shepherd->loop, KILL_INTERVAL, kill_everything, shepherd);
}

/* The first to die is often not the first to be gone, so those already dying are told from those that we stop. */
static void examine(struct rank *rank)
{
    NodeReport *report = rank->shepherd->report;
    pmi_server_catch_up(rank->shepherd->pmi, rank_index(rank));
    size_t count;
    AUTO_FREE pid_t *family = process_descendants(rank->pid, &count);
    APPEND(family, count, rank->pid);

    bool first_is_dying = false;
    uint64_t held_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        pid_t pid = family[i];
        struct process_stat stat;
        if (process_stat(pid, &stat) < 0)
            continue;
        held_bytes += stat.resident_bytes;
        if (stat.state == 'T' && !rank->shepherd->suspended && report->n_stopped < MAX_NAMED)
            APPEND(report->stopped, report->n_stopped, rank_process_new(rank, pid, stat.command));
        if (!stat.dying)
            continue;
        first_is_dying |= pid == rank->pid;
        if ((pid == rank->pid || pid == rank->program.pid) && crashed_in_mpi(pid))
            rank_ending(rank)->crashed_in_mpi = true;
        rank->slow_death |= pid == rank->pid || pid == rank->program.pid;
        /* A wrapper's other children come and go, but one that dumps core has crashed. */
        if (!rank->slow_death && rank->phase == ENDING__PHASE__BEFORE_INIT && dumps_core(pid)) {
            rank->slow_death = true;
            rank_follow_program(rank, pid);
        }
    }
    rank->held_bytes = MAX(rank->held_bytes, held_bytes);
    rank->slow_death |= rank->program.pid && !process_alive(&rank->program) && rank->phase != ENDING__PHASE__FINALIZED;
    if (rank->slow_death)
        rank_ending(rank);
    rank->signalled |= !first_is_dying;
    rank->casualty = !rank->slow_death && !rank_has_failed(rank);
}

/* Once the ranks are gone, for those that the signal to their groups has not reached. */
static void terminate_leftovers(const struct shepherd *shepherd, const pid_t *pids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct rank *rank = rank_of_group(shepherd, getpgid(pids[i]));
        if (!rank || !rank->signalled) {
            kill(pids[i], SIGTERM);
            kill(pids[i], SIGCONT);
        }
    }
}

void ranks_stop(struct shepherd *shepherd, uint64_t grace_us)
{
    if (shepherd->stage == STAGE_PREPARING)
        shepherd->stage = STAGE_RUNNING;
    ranks_reap(shepherd);
    if (shepherd->stage > STAGE_SWEEPING || (shepherd->stopping && grace_us))
        return;
    if (!shepherd->stopping) {
        for (size_t i = 0; i < shepherd->rank_count; i++)
            if (shepherd->ranks[i].running)
                examine(&shepherd->ranks[i]);
        shepherd->stopping = true;
        signal_running(shepherd, SIGTERM);
        signal_running(shepherd, SIGCONT);
    }
    /* Leftovers that are already in their grace keep it. */
    if (shepherd->stage == STAGE_RUNNING || !grace_us)
        timer_start(&shepherd->grace, shepherd->loop, grace_us, kill_everything, shepherd);
}

/* A wrapper dies of a forwarded signal at once, while the program beneath it may be writing a checkpoint. */
static bool any_handles_signal(const struct shepherd *shepherd, const pid_t *pids, size_t count)
{
    int signal = shepherd->ending_signal ?: shepherd->forwarded_signal;
    for (size_t i = 0; signal && !shepherd->stopping && i < count; i++) {
        /* A rank that has finished after a mere warning leaves ordinary leftovers. */
        const struct rank *rank = rank_of_handler(shepherd, pids[i], signal);
        if (rank && (shepherd->ending_signal || rank->phase == ENDING__PHASE__INITIALISED ||
                     status_tells_of_signal(rank->wait_status, signal)))
            return true;
    }
    return false;
}

static void on_leftovers_overdue(void *context)
{
    struct shepherd *shepherd = context;
    size_t count;
    AUTO_FREE pid_t *pids = wireup_rank_processes(shepherd, &count);
    if (any_handles_signal(shepherd, pids, count)) {
        timer_start(&shepherd->grace, shepherd->loop, LEFTOVER_PATIENCE, on_leftovers_overdue, shepherd);
        return;
    }
    shepherd->report->leftover_count = count;
    name_processes(shepherd, pids, count, &shepherd->report->leftovers, &shepherd->report->n_leftovers);
    terminate_leftovers(shepherd, pids, count);
    timer_start(&shepherd->grace, shepherd->loop, LEFTOVER_PATIENCE, kill_everything, shepherd);
}

/* Leftovers have until the node's last rank has ended, and then the grace: they may serve the other ranks. */
void ranks_check_gone(struct shepherd *shepherd, bool has_children)
{
    if (proxy_is_explaining(shepherd))
        return;
    if (shepherd->unsettled || shepherd->stage == STAGE_PREPARING || shepherd->stage > STAGE_SWEEPING)
        return;
    if (wireup_dismiss_server(shepherd))
        return;
    if (!has_children || (shepherd->launch->keep_leftovers && !shepherd->stopping)) {
        shepherd_finish(shepherd);
        return;
    }
    if (shepherd->stage == STAGE_SWEEPING)
        return;
    shepherd->stage = STAGE_SWEEPING;
    /* A dead proxy's ranks hold its socket, and its launcher waits for them. */
    if (proxy_has_failed(shepherd) && !shepherd->stopping && !shepherd->ending_signal) {
        shepherd->stopping = true;
        timer_start(&shepherd->grace, shepherd->loop, shepherd->launch->grace_us, kill_everything, shepherd);
    }
    if (!shepherd->stopping) {
        timer_start(&shepherd->grace, shepherd->loop, shepherd->launch->grace_us, on_leftovers_overdue, shepherd);
        return;
    }
    size_t count;
    AUTO_FREE pid_t *pids = wireup_rank_processes(shepherd, &count);
    terminate_leftovers(shepherd, pids, count);
}
