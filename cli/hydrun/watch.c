/* Watches for a run that does not move: a slow launch, a barrier that some ranks do not reach, a hang, a time limit. */
#include "console.h"
#include "sight.h"
#include "survey.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define LAUNCH_ROUND SECOND
#define BARRIER_NOTICE (60 * SECOND)
#define MAX_PLACES_TOLD 6
#define MAX_RANGES 6
/* How long the end of a run waits for its stacks. */
#define LAST_LOOK (5 * SECOND)
#define CHECKS_IN_A_HANG 10
#define LONGEST_CHECK_INTERVAL (30 * SECOND)

static struct {
    struct timer launch, barrier, hang;
    char *awaited_hosts; /* as last told */
    uint64_t barriers_passed;
    bool told_barrier;
    bool moved;
    uint64_t progress, quiet_us;
} watch;

static bool is_ending(const struct run *run)
{
    return run->failed || run->ending_signal || !run->awaited;
}

static void tell(struct run *run, char *notice)
{
    console_notice(run->console, notice);
    free(notice);
}

static void check_launch(void *context);

static void on_launch_seen(void *context, Sight *sight)
{
    struct run *run = context;
    char *hosts = silent_hosts(sight);
    bool launching = !run->ready && !is_ending(run);
    if (launching && *hosts && (!watch.awaited_hosts || strcmp(hosts, watch.awaited_hosts) != 0))
        tell(run, xasprintf("the launch is waiting for %s (%zu of %zu nodes)", hosts, sight->n_silent_hosts,
                            run->node_count - !run->nodes[0].plan->n_ranks));
    free(watch.awaited_hosts);
    watch.awaited_hosts = hosts;
    message_free(sight);
    if (launching)
        timer_start(&watch.launch, run->loop, LAUNCH_ROUND, check_launch, run);
}

static void check_launch(void *context)
{
    struct run *run = context;
    if (!run->ready && !is_ending(run))
        survey_start(run, LOOK__DEPTH__PROGRESS, LAUNCH_ROUND, on_launch_seen, run);
}

static uint64_t barrier_notice_us(const struct run *run)
{
    return MIN(BARRIER_NOTICE, run->plan.hang_timeout_us / 2 ?: BARRIER_NOTICE);
}

static void add_line(struct buffer *text, char *line)
{
    AUTO_FREE char *safe = printable(line);
    buffer_append(text, safe, strlen(safe));
    buffer_append(text, "\n", 1);
    free(line);
}

static void tell_latecomers(struct run *run, const Sight *sight)
{
    struct buffer text = {};
    AUTO_FREE char *waited = format_duration(barrier_notice_us(run)), *silent = silent_hosts(sight);
    add_line(&text, xasprintf("hydrun: %u %s in a PMI barrier, for up to %s now; these have not arrived:",
                              sight->in_barrier, sight->in_barrier == 1 ? "rank waits" : "ranks wait", waited));
    for (size_t i = 0; i < MIN(sight->n_places, MAX_PLACES_TOLD); i++) {
        AUTO_FREE char *place = place_text(sight->places[i], MAX_RANGES);
        add_line(&text, xasprintf("  %s", place));
    }
    if (sight->n_places > MAX_PLACES_TOLD)
        add_line(&text, xstrdup("  and more, which hydractl stacks shows"));
    if (*silent)
        add_line(&text, xasprintf("  perhaps the ranks on %s, which did not answer", silent));
    buffer_append(&text, "", 1);
    console_say(run->console, (char *)text.data);
    buffer_free(&text);
}

static void on_latecomers_seen(void *context, Sight *sight)
{
    struct run *run = context;
    if (!is_ending(run) && !watch.told_barrier && sight->in_barrier && (sight->n_places || sight->n_silent_hosts)) {
        watch.told_barrier = true;
        tell_latecomers(run, sight);
    }
    message_free(sight);
}

static void check_barrier(void *context)
{
    if (!is_ending(context) && !watch.told_barrier)
        survey_start(context, LOOK__DEPTH__LATECOMERS, SURVEY_PATIENCE, on_latecomers_seen, context);
}

/* The findings keep the sight. */
static void on_last_look(void *context, Sight *sight)
{
    struct run *run = context;
    run->findings.places = sight->places;
    run->findings.n_places = sight->n_places;
    run_fail(run);
}

void watch_end_with_stacks(struct run *run)
{
    run->failed = true;
    if (run->ready)
        survey_start(run, LOOK__DEPTH__STACKS, LAST_LOOK, on_last_look, run);
    else
        run_fail(run);
}

static uint64_t check_interval_us(const struct run *run)
{
    return MIN(MAX(run->plan.hang_timeout_us / CHECKS_IN_A_HANG, 100 * MILLISECOND), LONGEST_CHECK_INTERVAL);
}

static void check_hang(void *context);

/* A run that is suspended, wholly or on some node, or that waits for the reader of its output, does not hang. */
static void on_progress_seen(void *context, Sight *sight)
{
    struct run *run = context;
    bool quiet = !watch.moved && sight->progress == watch.progress && !sight->n_silent_hosts && sight->unsuspended &&
                 console_is_written(run->console);
    watch.quiet_us = quiet ? watch.quiet_us + check_interval_us(run) : 0;
    watch.progress = sight->progress;
    message_free(sight);
    if (is_ending(run))
        return;
    if (watch.quiet_us < run->plan.hang_timeout_us) {
        timer_start(&watch.hang, run->loop, check_interval_us(run), check_hang, run);
        return;
    }
    run->findings.hang_us = run->plan.hang_timeout_us;
    watch_end_with_stacks(run);
}

static void check_hang(void *context)
{
    struct run *run = context;
    if (watch.moved || !run->ready) {
        watch.moved = false;
        watch.quiet_us = 0;
        timer_start(&watch.hang, run->loop, check_interval_us(run), check_hang, run);
    } else {
        survey_start(run, LOOK__DEPTH__PROGRESS, SURVEY_PATIENCE, on_progress_seen, run);
    }
}

void watch_start(struct run *run)
{
    if (run->node_count > 1 && isatty(STDERR_FILENO))
        timer_start(&watch.launch, run->loop, LAUNCH_ROUND, check_launch, run);
    if (run->plan.hang_timeout_us)
        timer_start(&watch.hang, run->loop, check_interval_us(run), check_hang, run);
}

void watch_note_output(void)
{
    watch.moved = true;
}

void watch_hear(const struct node *node, const Up *up)
{
    struct run *run = node->run;
    surveys_hear(node, up);
    if (up->body_case == UP__BODY_ORDER) {
        orders_obey(node, up->order);
    } else if (up->body_case == UP__BODY_BARRIER) {
        watch.barriers_passed++;
        timer_stop(&watch.barrier);
    } else if (up->body_case == UP__BODY_WAITING && up->waiting->value > watch.barriers_passed &&
               !timer_running(&watch.barrier)) {
        timer_start(&watch.barrier, run->loop, barrier_notice_us(run), check_barrier, run);
    }
    watch.moved |=
        up->body_case == UP__BODY_BARRIER || up->body_case == UP__BODY_ASK || up->body_case == UP__BODY_REPORT;
}
