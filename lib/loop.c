#include "loop.h"

#include "util.h"

#include <err.h>
#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A timer advances in short steps; one that takes far too long was spent suspended, and does not count. */
#define TIMER_STEP SECOND
#define SUSPENSION (500 * MILLISECOND)

struct loop {
    struct event_base *base;
    struct turn_of_loop turn;
    bool exiting; /* after this turn */
};

struct source {
    struct loop *loop;
    struct event *event;
    source_ready *ready;
    void *context;
};

void must(int result)
{
    if (result >= 0)
        return;
    if (is_shortage(-result) || result == -ENOSPC) {
        warnx("cannot wait for events: %s; raise the limits on open files and memory (ulimit -Hn, -v)",
              strerror(-result));
        _exit(EXIT_STARVED);
    }
    warnx("the event loop failed: %s", strerror(-result));
    abort();
}

static void check(bool succeeded)
{
    must(succeeded ? 0 : -(errno ?: ENOMEM));
}

static void say_nothing(int, const char *)
{
}

static void on_fatal_error(int)
{
    check(false);
}

struct loop *loop_new(void)
{
    event_set_log_callback(say_nothing);
    event_set_fatal_callback(on_fatal_error);
    struct event_config *config = event_config_new();
    check(config);
    event_config_require_features(config, EV_FEATURE_O1);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NO_CACHE_TIME);
    /* What is less urgent is served one at a time, with a look for anything more so in between. */
    event_config_set_max_dispatch_interval(config, nullptr, 1, 1);
    struct loop *loop = xcalloc(1, sizeof *loop);
    loop->base = event_base_new_with_config(config);
    check(loop->base && event_base_priority_init(loop->base, PRIORITY_IDLE + 1) == 0);
    event_config_free(config);
    return loop;
}

void loop_free(struct loop *loop)
{
    event_base_free(loop->base);
    free(loop);
}

void loop_run(struct loop *loop)
{
    check(loop->exiting || event_base_loop(loop->base, EVLOOP_NO_EXIT_ON_EMPTY) == 0);
}

void loop_exit(struct loop *loop)
{
    loop->exiting = true;
}

static void note_expiry(void *expired)
{
    *(bool *)expired = true;
}

bool loop_run_once(struct loop *loop, uint64_t timeout_us)
{
    struct timer deadline = {};
    bool expired = false;
    timer_start_plain(&deadline, loop, timeout_us, note_expiry, &expired);
    source_set_priority(deadline.source, PRIORITY_IDLE);
    loop->exiting = true;
    check(event_base_loop(loop->base, 0) == 0);
    loop->exiting = false;
    timer_stop(&deadline);
    return !expired;
}

struct turn_of_loop loop_turn(const struct loop *loop)
{
    return loop->turn;
}

static void take_turn(int fd, short, void *context)
{
    struct source *source = context;
    struct loop *loop = source->loop;
    loop->turn.number++;
    loop->turn.began_us = monotonic_us();
    source->ready(source->context, fd);
    if (loop->exiting)
        event_base_loopbreak(loop->base);
}

static struct source *source_new(struct loop *loop, int fd, short events, source_ready *ready, void *context)
{
    struct source *source = xcalloc(1, sizeof *source);
    *source = (struct source){ loop, event_new(loop->base, fd, events, take_turn, source), ready, context };
    check(source->event);
    event_priority_set(source->event, 0);
    return source;
}

int source_read(struct loop *loop, struct source **result, int fd, source_ready *ready, void *context)
{
    struct source *source = source_new(loop, fd, EV_READ | EV_PERSIST, ready, context);
    int error = event_add(source->event, nullptr) < 0 ? -errno : 0;
    if (error)
        source_drop(&source);
    if (result)
        *result = source;
    return error;
}

struct source *source_write(struct loop *loop, int fd, source_ready *ready, void *context)
{
    struct source *source = source_new(loop, fd, EV_WRITE | EV_PERSIST, ready, context);
    source_enable(source, true);
    return source;
}

void source_enable(struct source *source, bool enabled)
{
    check((enabled ? event_add(source->event, nullptr) : event_del(source->event)) == 0);
}

void source_set_priority(struct source *source, int priority)
{
    if (event_get_priority(source->event) == priority || event_priority_set(source->event, priority) == 0)
        return;
    /* Its callback is due, and has to change queues. */
    event_del(source->event);
    event_priority_set(source->event, priority);
    if (event_get_fd(source->event) >= 0)
        source_enable(source, true);
    event_active(source->event, EV_TIMEOUT, 0);
}

void source_drop(struct source **source)
{
    if (*source) {
        event_free((*source)->event);
        free(*source);
        *source = nullptr;
    }
}

void source_close(struct source **source)
{
    [[maybe_unused]] AUTO_CLOSE int fd = *source ? event_get_fd((*source)->event) : -1;
    source_drop(source);
}

static void begin_step(struct timer *timer, uint64_t us)
{
    timer->step_us = us;
    timer->step_start_us = monotonic_us();
    check(event_add(timer->source->event, &(struct timeval){ (time_t)(us / SECOND), (long)(us % SECOND) }) == 0);
}

static void on_step(void *context, int)
{
    struct timer *timer = context;
    uint64_t elapsed = monotonic_us() - timer->step_start_us;
    if (elapsed <= timer->step_us + SUSPENSION)
        timer->remaining_us -= MIN(elapsed, timer->remaining_us);
    if (timer->remaining_us) {
        begin_step(timer, MIN(timer->remaining_us, TIMER_STEP));
    } else {
        timer_stop(timer);
        timer->fire(timer->context);
    }
}

void timer_start_plain(struct timer *timer, struct loop *loop, uint64_t us, void (*fire)(void *context), void *context)
{
    timer_stop(timer);
    *timer = (struct timer){ .source = source_new(loop, -1, 0, on_step, timer), .fire = fire, .context = context };
    begin_step(timer, us);
}

void timer_start(struct timer *timer, struct loop *loop, uint64_t us, void (*fire)(void *context), void *context)
{
    timer_start_plain(timer, loop, MIN(us, TIMER_STEP), fire, context);
    timer->remaining_us = us;
}

void timer_stop(struct timer *timer)
{
    source_drop(&timer->source);
}

static void on_signal(void *context, int fd)
{
    struct signal_reader *reader = context;
    struct signalfd_siginfo signal;
    if (read(fd, &signal, sizeof signal) == sizeof signal)
        reader->received(reader->context, &signal);
}

void signal_reader_start(struct signal_reader *reader, struct loop *loop, const sigset_t *signals)
{
    int fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
    must(fd < 0 ? -errno : source_read(loop, nullptr, fd, on_signal, reader));
}

void signal_reader_add(struct signal_reader *reader, struct loop *loop, int signal)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal);
    signal_reader_start(reader, loop, &signals);
}
