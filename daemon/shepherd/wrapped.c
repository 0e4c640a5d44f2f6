/* The MPI program beneath a wrapper, whose end the wrapper may hide. */
#include "enrolment.h"
#include "state.h"

#include <string.h>

/* How long a wrapper may go on after its program has failed: enough to say so itself. */
#define WRAPPER_PATIENCE SECOND

static void on_wrapper_lingers(void *context)
{
    struct rank *rank = context;
    if (!rank->settled && rank->ending && rank_ends_run(rank))
        rank_tell_end(rank, true);
}

static void set_program_status(struct rank *rank, int wait_status)
{
    struct shepherd *shepherd = rank->shepherd;
    rank->ending->program->status_known = true;
    rank->ending->program->wait_status = wait_status;
    /* A lone rank leaves nobody waiting. */
    if (rank->running && wait_status && shepherd->launch->size > 1)
        timer_start(&rank->wrapper_wait, shepherd->loop, WRAPPER_PATIENCE, on_wrapper_lingers, rank);
}

static void on_testimony(void *context, const Testimony *testimony)
{
    struct rank *rank = context;
    const Death *program = rank->ending ? rank->ending->program : nullptr;
    rank->awaits_testimony = false;
    for (size_t i = 0; program && testimony && i < testimony->n_sightings; i++) {
        const Sighting *sighting = testimony->sightings[i];
        if (sighting->process && sighting->process->pid == program->pid)
            set_program_status(rank, sighting->wait_status);
    }
    rank_settle_if_ended(rank);
    timer_start(&rank->shepherd->recheck, rank->shepherd->loop, 0, ranks_reap, rank->shepherd);
}

/* `reaped_status` is given if the program had become our own child. */
void rank_note_program_end(struct rank *rank, const int *reaped_status)
{
    if (!rank->program.pid || rank->casualty || rank->settled)
        return;
    int status = reaped_status ? *reaped_status : 0;
    bool known = reaped_status || process_exit_status(&rank->program, &status);
    pid_t pid = rank->program.pid;
    uint64_t cpu_us = charged_cpu_us(pid);
    process_close(&rank->program);
    if (rank->phase == ENDING__PHASE__FINALIZED && !status)
        return;

    Ending *ending = rank_ending(rank);
    if (death_failed(ending->program))
        return;
    message_free(ending->program);
    ending->program = message_new(&death__descriptor);
    ending->program->pid = pid;
    ending->program->command = xstrdup(rank->program_command);
    ending->program->cpu_us = cpu_us;
    if (known) {
        set_program_status(rank, status);
    } else if (rank->shepherd->enrolment) {
        rank->awaits_testimony = true;
        enrolment_testify(rank->shepherd->enrolment, on_testimony, rank);
    }
}

static void on_program_ended(void *context)
{
    struct rank *rank = context;
    pmi_server_catch_up(rank->shepherd->pmi, rank_index(rank));
    if (!process_alive(&rank->program))
        rank_note_program_end(rank, nullptr);
    rank_settle_if_ended(rank);
    ranks_reap(rank->shepherd);
}

void rank_follow_program(struct rank *rank, pid_t pid)
{
    if (rank->settled || (pid == rank->program.pid && process_alive(&rank->program)))
        return;
    if (!process_alive(&rank->program))
        rank_note_program_end(rank, nullptr);
    process_close(&rank->program);
    /* A script may run one program after another; an earlier one matters only if it left others waiting. */
    if (rank->ending && !rank->slow_death && (rank->shepherd->launch->size == 1 || !rank_ends_run(rank)) &&
        !rank->ending->aborted) {
        message_free(rank->ending);
        rank->ending = nullptr;
    }
    struct process_stat stat;
    if (!pid || process_stat(pid, &stat) < 0 || process_open(&rank->program, pid, stat.start_time) < 0)
        return;
    memcpy(rank->program_command, stat.command, sizeof stat.command);
    read_fatal_limits(pid, &rank->program_limits);
    process_watch(&rank->program, rank->shepherd->loop, on_program_ended, rank);
    stopped_watch_programs(rank->shepherd);
}
