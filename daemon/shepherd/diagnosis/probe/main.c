/* hydrad-probe PID: says whether a process is stuck in MPI. A wrong yes would end a healthy run, so doubt means no.
 *
 * Being inside the library is not enough. Over some fabrics MPI_Finalize does not wait for other ranks, so those that
 * remain may go on exchanging messages. A stuck rank's memory and sockets are still as well. That, and all else that
 * can be seen from outside, is checked first: a rank that is blocked, or changes its memory, is never stopped. */
#include "answer.h"
#include "calls.h"
#include "memory.h"
#include "process.h"
#include "snapshot.h"
#include "text.h"
#include "traffic.h"

#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEADLINE_S 30
#define SNAPSHOT_DEADLINE_S 4
#define SAMPLES 24
#define SAMPLE_GAP MILLISECOND
/* A rank that sleeps for longer between polls is not seen to poll. */
#define LONGEST_PAUSE (300 * MILLISECOND)
#define LONGEST_STARVATION (5 * SECOND)
/* About the time since a caller last asked. */
#define QUIET_TIME SECOND
/* Below sp, the first bytes may be in use; then comes what finished calls have left. */
#ifdef __x86_64__
#define RED_ZONE 128
#else
#define RED_ZONE 288
#endif
#define REMAINS_WORDS 1024

#define CHANGING "it computes or exchanges messages"

struct target {
    pid_t pid;
    char program[PATH_MAX];
    uint64_t io_bytes;
    struct memory memory;
    struct unwinder *unwinder;
};

/* The functions below return NULL if all that they saw fits a stuck rank, or else what did not. */

static const char *watch_from_outside(const struct target *target, bool *blocked)
{
    size_t seen[THREAD_BLOCKED + 1] = {}, others_busy = 0;
    for (int i = 0; i < SAMPLES; i++) {
        struct process_stat stat;
        if (process_stat(target->pid, &stat) < 0 || (stat.state != 'R' && stat.state != 'S'))
            return "it is stopped, gone or waiting for a disk";
        seen[thread_look(target->pid).state]++;
        others_busy += i % 4 == 0 && other_threads_busy(target->pid);
        usleep(SAMPLE_GAP);
    }
    if (seen[THREAD_UNKNOWN])
        return "it may not be traced";
    *blocked = seen[THREAD_BLOCKED] > 0;
    if (*blocked && seen[THREAD_BLOCKED] < SAMPLES * 3 / 4)
        return "it makes system calls that block";
    return others_busy > SAMPLES / 4 / 2 ? "another of its threads is busy" : nullptr;
}

static const char *sample_blocked(const struct target *target)
{
    size_t waiting = 0;
    for (int i = 0; i < SAMPLES; i++) {
        struct thread_place place = thread_look(target->pid);
        struct stack stack;
        if (place.state == THREAD_BLOCKED) {
            unwind(target->unwinder, place, &stack);
            waiting += stack_doing(target->unwinder, &stack, target->program) == DOING_WAIT;
        }
        usleep(SAMPLE_GAP);
    }
    return waiting >= SAMPLES * 3 / 4 ? nullptr : "it is blocked outside MPI";
}

static bool hold(pid_t pid)
{
    enum thread_state state = thread_look(pid).state;
    return (state == THREAD_RUNNING || state == THREAD_PAUSING) && thread_hold(pid);
}

static enum doing sample_running(const struct target *target)
{
    if (thread_look(target->pid).state == THREAD_PAUSING)
        return DOING_NOTHING;
    if (!hold(target->pid))
        return DOING_WORK;
    struct stack stack;
    unwind(target->unwinder, thread_look(target->pid), &stack);
    thread_let_go(target->pid);
    return stack_doing(target->unwinder, &stack, target->program);
}

static bool leaves_its_pause(pid_t pid)
{
    uint64_t sleeps = thread_sleeps(pid), deadline = monotonic_us() + LONGEST_PAUSE;
    while (thread_look(pid).state == THREAD_PAUSING && thread_sleeps(pid) == sleeps) {
        if (monotonic_us() > deadline)
            return false;
        usleep(SAMPLE_GAP);
    }
    return true;
}

/* Counts the traces of polls among a stack's remains, and clears them if asked to. */
static size_t find_traces(const struct target *target, uintptr_t start, bool clear)
{
    uintptr_t words[REMAINS_WORDS];
    if (!remote_read(target->pid, start, words, sizeof words))
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (words[i] && is_waiting_function(function_at(target->unwinder, words[i] - 1))) {
            count++;
            if (clear && !remote_write(target->pid, start + i * sizeof *words, &(uintptr_t){}, sizeof *words))
                return 0;
        }
    }
    return count;
}

/* A poll between two sleeps is too brief to be sampled, but it leaves traces below the stack pointer. So did a call of
 * long ago: clear them, as any signal's frame might, and see whether they come back. */
static const char *see_it_poll(const struct target *target)
{
    const char *no_polls = "it idles without polling MPI";
    if (!leaves_its_pause(target->pid) || !hold(target->pid))
        return no_polls;
    uintptr_t sp = thread_look(target->pid).sp & ~(sizeof sp - 1), start = sp - RED_ZONE - REMAINS_WORDS * sizeof sp;
    bool cleared = sp < target->memory.stack_end && sp > start && start >= target->memory.stack_start &&
                   find_traces(target, start, true) > 0;
    thread_let_go(target->pid);

    for (uint64_t deadline = monotonic_us() + LONGEST_PAUSE; cleared && monotonic_us() < deadline; usleep(SAMPLE_GAP))
        if (find_traces(target, start, false))
            return nullptr;
    return no_polls;
}

static const char *sample_unblocked(const struct target *target)
{
    size_t seen[DOINGS] = {};
    uint64_t cpu_us = process_cpu_us(target->pid);
    for (int i = 0; i < SAMPLES; i++) {
        seen[sample_running(target)]++;
        if (seen[DOING_WORK] > SAMPLES / 4)
            return "it runs code of its own";
        usleep(SAMPLE_GAP);
    }
    if (seen[DOING_WAIT] < SAMPLES / 2)
        return see_it_poll(target);
    /* A rank that is starved of the processor is as still as one that is stuck, so it is watched until it has run. */
    for (uint64_t deadline = monotonic_us() + LONGEST_STARVATION; monotonic_us() < deadline; usleep(SAMPLE_GAP))
        if (process_cpu_us(target->pid) >= cpu_us + SAMPLE_GAP)
            return nullptr;
    return "it has hardly run";
}

static const char *see_it_still(struct target *target)
{
    if (process_io_bytes(target->pid) != target->io_bytes)
        return "it reads or writes";
    return !had_tcp_traffic(target->pid, QUIET_TIME) && memory_still(&target->memory) ? nullptr : CHANGING;
}

static const char *examine(struct target *target)
{
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", target->pid);
    target->io_bytes = process_io_bytes(target->pid);
    if (readlink(link, target->program, sizeof target->program - 1) < 0 || !memory_watch(&target->memory, target->pid))
        return "it is gone, or may not be looked at";
    bool blocked = false;
    const char *objection = watch_from_outside(target, &blocked);
    if (objection)
        return objection;
    if ((objection = see_it_still(target)))
        return objection;
    /* A queue entry that is used over and over differs only now and then. */
    for (int i = 0; i < SAMPLES; i++, usleep(SAMPLE_GAP))
        if (!memory_glance(&target->memory))
            return CHANGING;

    target->unwinder = unwinder_new(target->pid, blocked ? UNWIND_BLOCKED : UNWIND_HELD);
    if (!target->unwinder)
        return "its stack cannot be read";
    objection = blocked ? sample_blocked(target) : sample_unblocked(target);
    unwinder_free(target->unwinder);
    return objection ?: see_it_still(target);
}

int main(int argc, char **argv)
{
    uint64_t pid;
    bool stacks = argc > 1 && strcmp(argv[1], PROBE_STACKS) == 0;
    if (!stacks && (argc != 2 || !parse_number(argv[1], 1, INT32_MAX, &pid)))
        errx(2, "usage: hydrad-probe PID | " PROBE_STACKS " PID...");

    /* The shepherd's threads block every signal. Our death, however it comes, lets a held thread go. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    signal(SIGALRM, SIG_DFL);
    for (int i = 2; stacks && i < argc && parse_number(argv[i], 0, INT32_MAX, &pid); i++) {
        alarm(SNAPSHOT_DEADLINE_S);
        print_snapshot((pid_t)pid);
    }
    if (stacks)
        return 0;
    alarm(DEADLINE_S);

    static struct target target;
    target.pid = (pid_t)pid;
    const char *objection = examine(&target);
    if (objection)
        puts(objection);
    else
        fputs(PROBE_WAITING, stdout);
    return objection != nullptr;
}
