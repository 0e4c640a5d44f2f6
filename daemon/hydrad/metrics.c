/* The node's counters. They name no user and no run, so anyone may read them. */
#include "clients.h"
#include "operate.h"
#include "verdict.h"

#define MAX_ENUM_VALUE 127

static uint64_t latency_bounds_us[] = { 1000,   2500,   5000,   10000,   25000,   50000,
                                        100000, 250000, 500000, 1000000, 2500000, 10000000 };
static uint64_t latency_counts[COUNT_OF(latency_bounds_us) + 1];
static uint64_t causes[MAX_ENUM_VALUE + 1], refusals[MAX_ENUM_VALUE + 1];
static Metrics metrics = METRICS__INIT;

void note_enrolled(const RunRecord *record)
{
    metrics.runs++;
    events_note("started", record->uid, record->key->run, "%s, with %zu of its %u ranks here", record->program,
                record->report->n_ranks, record->size);
}

void note_ranks_started(const RunRecord *record)
{
    uint64_t now = realtime_us(), latency = now > record->started_us ? now - record->started_us : 0;
    metrics.latency_sum_us += latency;
    for (size_t i = 0; i < COUNT_OF(latency_counts); i++)
        latency_counts[i] += i == COUNT_OF(latency_bounds_us) || latency <= latency_bounds_us[i];
}

void note_verdict(const RunRecord *record)
{
    const Cause *cause = record->verdict->cause;
    causes[(size_t)cause->kind < COUNT_OF(causes) ? cause->kind : CAUSE__KIND__UNKNOWN]++;
    metrics.hardware_failures += record->node_fault == CAUSE__KIND__HARDWARE;
    events_note("ended", record->uid, record->key->run, "%s: %s", cause_kind_name(cause->kind), cause->message);
}

void note_no_verdict(const RunRecord *record)
{
    metrics.unjudged++;
    events_note("lost", record->uid, record->key->run, "it ended here before hydrun gave a verdict");
}

void note_refusal(uid_t uid, const Refusal *refusal)
{
    refusals[refusal->reason % COUNT_OF(refusals)]++;
    events_note("refused", uid, 0, "%s", refusal->message);
}

void answer_metrics(struct client *client)
{
    Metrics now = metrics;
    now.started_us = client->daemon->started_us;
    now.drained = drain_state() != nullptr;
    const struct run *run;
    TAILQ_FOREACH (run, &client->daemon->runs, entry) {
        now.live_runs += run->state == RUN_LIVE;
        now.live_ranks += run->state == RUN_LIVE && !run->record->finished ? run->record->n_pids : 0;
    }
    now.causes = causes;
    now.n_causes = COUNT_OF(causes);
    now.refusals = refusals;
    now.n_refusals = COUNT_OF(refusals);
    now.latency_bounds_us = latency_bounds_us;
    now.n_latency_bounds_us = COUNT_OF(latency_bounds_us);
    now.latency_counts = latency_counts;
    now.n_latency_counts = COUNT_OF(latency_counts);
    CLIENT_ANSWER(client, METRICS, metrics, &now);
}
