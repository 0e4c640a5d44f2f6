/* The event loop, on libevent. Whatever cannot fail but for want of memory or descriptors exits with EXIT_STARVED. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

struct loop;

/* For calls that can fail only for want of memory or descriptors, or through a bug of ours. */
void must(int result);

struct loop *loop_new(void);
void loop_free(struct loop *loop);
/* Returns after loop_exit(), which may also come first. No callback follows the one that calls it. */
void loop_run(struct loop *loop);
void loop_exit(struct loop *loop);
/* Waits no longer than this for one turn, and returns whether there was one. */
bool loop_run_once(struct loop *loop, uint64_t timeout_us);

/* Each callback is a turn. */
struct turn_of_loop {
    uint64_t number, began_us;
};

struct turn_of_loop loop_turn(const struct loop *loop);

/* Calls back for as long as a descriptor is ready, or has failed. */
struct source;
typedef void source_ready(void *context, int fd);

/* Returns -errno, such as -EPERM for a file that cannot be polled. `result` may be NULL. */
int source_read(struct loop *loop, struct source **result, int fd, source_ready *ready, void *context);
struct source *source_write(struct loop *loop, int fd, source_ready *ready, void *context);
void source_enable(struct source *source, bool enabled);
/* From 0, the default, to PRIORITY_IDLE. A source waits for as long as any with a lower number is ready. */
#define PRIORITY_IDLE 23
void source_set_priority(struct source *source, int priority);
/* Frees a source, which may be NULL, and clears the pointer. Safe from any callback. */
void source_drop(struct source **source);
/* Also closes its descriptor. */
void source_close(struct source **source);

/* Fires once. Zeroed is stopped. */
struct timer {
    struct source *source;
    uint64_t remaining_us, step_us, step_start_us;
    void (*fire)(void *context);
    void *context;
};

/* Time during which this process was stopped or frozen does not count. */
void timer_start(struct timer *timer, struct loop *loop, uint64_t us, void (*fire)(void *context), void *context);
/* All time counts, and so the process need not wake meanwhile. */
void timer_start_plain(struct timer *timer, struct loop *loop, uint64_t us, void (*fire)(void *context), void *context);
void timer_stop(struct timer *timer);

static inline bool timer_running(const struct timer *timer)
{
    return timer->source;
}

/* Receives signals that the caller has blocked. */
struct signal_reader {
    void (*received)(void *context, const struct signalfd_siginfo *signal);
    void *context;
};

void signal_reader_start(struct signal_reader *reader, struct loop *loop, const sigset_t *signals);
void signal_reader_add(struct signal_reader *reader, struct loop *loop, int signal);

/* A thread that takes no signals. Returns -errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Runs `work` on a thread of its own, then `done` on the loop: for calls that may block, such as MUNGE and name
 * services. It cannot be cancelled, so `context` must live until `done`. Returns -errno if it could not be started. */
int task_start(struct loop *loop, void (*work)(void *context), void (*done)(void *context), void *context);

/* Many descriptors as one source, which can be paused at once and takes any of epoll's events. */
struct poller;

struct polled {
    int fd;
    void (*ready)(struct polled *polled, uint32_t events);
};

int poller_new(struct loop *loop, struct poller **result);
void poller_free(struct poller *poller);
int poller_add(struct poller *poller, struct polled *polled, uint32_t events);
int poller_change(struct poller *poller, struct polled *polled, uint32_t events);
/* Closes the descriptor and sets it to -1. Safe from any callback, after which `polled` may be freed. */
void poller_close(struct poller *poller, struct polled *polled);
void poller_pause(struct poller *poller, bool paused);
