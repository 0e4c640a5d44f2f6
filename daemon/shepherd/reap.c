/* Collecting the shepherd's children. */
#include "input.h"
#include "proxy/proxy.h"
#include "state.h"

#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

static int reap(pid_t pid, struct rank *rank)
{
    int status = 0;
    struct rusage usage = {};
    wait4(pid, &status, 0, &usage);
    if (rank) {
        rank->held_bytes = MAX(rank->held_bytes, (uint64_t)usage.ru_maxrss << 10);
        rank->cpu_us +=
            (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    }
    return status;
}

/* Returns where the end of its first process is to be noted, or NULL if that says nothing. */
static Death *catch_up(struct rank *rank)
{
    if (!rank->casualty)
        pmi_server_catch_up(rank->shepherd->pmi, rank_index(rank));
    if (!process_alive(&rank->program))
        rank_note_program_end(rank, nullptr);
    return rank->signalled ? nullptr : rank_ending(rank)->process;
}

static void set_first_status(struct rank *rank, Death *death, int wait_status)
{
    rank->wait_status = wait_status;
    rank->running = rank->stopped = false;
    input_drop_reader(rank->shepherd->input, rank_index(rank));
    if (death) {
        death->status_known = true;
        death->wait_status = wait_status;
    }
}

void rank_note_exit(struct rank *rank, int wait_status)
{
    set_first_status(rank, catch_up(rank), wait_status);
    rank_settle_if_ended(rank);
    ranks_reap(rank->shepherd);
}

static void reap_first_process(struct rank *rank, const siginfo_t *info)
{
    Death *death = catch_up(rank);
    struct fatal_limits limits = {};
    struct process_stat stat;
    if (death && (info->si_code != CLD_EXITED || info->si_status)) {
        read_fatal_limits(rank->pid, &limits);
        death->cpu_us = charged_cpu_us(rank->pid);
        if (process_stat(rank->pid, &stat) == 0)
            death->command = xstrdup(stat.command);
    }
    set_first_status(rank, death, reap(rank->pid, rank));
    death_explain_signal(rank, death, &limits, 0);
}

static struct rank *find_rank(struct shepherd *shepherd, pid_t pid)
{
    for (struct rank *rank = shepherd->ranks; rank < shepherd->ranks + shepherd->rank_count; rank++)
        if ((rank->running && rank->pid == pid) || rank->program.pid == pid)
            return rank;
    return nullptr;
}

static void handle_child(struct shepherd *shepherd, const siginfo_t *info)
{
    pid_t pid = info->si_pid;
    struct rank *rank = find_rank(shepherd, pid);
    if (info->si_code == CLD_STOPPED || info->si_code == CLD_TRAPPED) {
        waitid(P_PID, pid, &(siginfo_t){}, WSTOPPED | WNOHANG);
        if (rank && rank->pid == pid)
            stopped_note_rank(rank);
    } else if (!rank) {
        /* What outlives a wrapper has often done all of the rank's work. */
        struct rank *origin = rank_of_group(shepherd, getpgid(pid));
        wireup_note_reaped(shepherd, pid, reap(pid, origin && !origin->running ? origin : nullptr));
    } else if (rank->pid == pid) {
        reap_first_process(rank, info);
        rank_settle_if_ended(rank);
    } else {
        pmi_server_catch_up(shepherd->pmi, rank_index(rank));
        int status = reap(pid, rank);
        rank_note_program_end(rank, &status);
        rank_settle_if_ended(rank);
    }
}

void ranks_reap(void *context)
{
    struct shepherd *shepherd = context;
    for (;;) {
        /* A zombie still shows its name, limits and CPU time, so it is looked at before it is reaped. */
        siginfo_t info = {};
        int result = waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
        if (result < 0 || !info.si_pid) {
            ranks_check_gone(shepherd, result == 0);
            return;
        }
        if (!proxy_take_event(shepherd, &info))
            handle_child(shepherd, &info);
    }
}
