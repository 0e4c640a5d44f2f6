/* The death of a proxy, or of a process that it started. It is reported at once, and what the launcher would notice is
 * held back until the user has been told: a launcher that has noticed no longer listens. */
#pragma once

#include "daemon/shepherd/state.h"
#include "proxy.h"

struct held_thread {
    pid_t id;
    int signal;
};

struct proxy {
    struct shepherd *shepherd;
    pid_t hydra_pid; /* the latest process found to be a proxy of Hydra's */
    struct offspring **offspring;
    size_t offspring_count, live_ranks;
    struct {
        pid_t parent; /* whose forks are no longer traced, or 0 */
        struct timer timer;
        uint64_t interval_us;
    } search;
    bool idle, has_lost_rank;

    Ending **deaths; /* of its offspring, and not yet weighed */
    size_t death_count;
    Ending *own_death;
    bool explaining, own_death_sent;
    struct timer answer_wait;

    int *held_fds; /* copies of a dead proxy's */
    size_t held_fd_count;
    struct held_thread *held_threads;
    size_t held_thread_count;
};

/* -1 unless it tells of an end. */
int wait_status_of(const siginfo_t *info);

void incident_note_child(struct proxy *proxy, pid_t pid, const char *command, int wait_status);
void incident_note_proxy(struct proxy *proxy, pid_t pid, const char *command, int wait_status);
