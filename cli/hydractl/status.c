/* hydractl status: each node's health, then its live runs and its jobs. */
#include "fold.h"
#include "hydractl.h"
#include "table.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_RANK_RANGES 4

static char *run_id(const LiveRun *run)
{
    return run_name(run->key ? run->key->run : 0);
}

static json_t *run_json(const LiveRun *run)
{
    AUTO_FREE char *id = run_id(run), *ranks = format_ranks(run->ranks, run->n_ranks, 0), *job = job_label(run->job);
    json_t *object = json_pack("{ss so sI so ss sI sI sI}", "run", id, "user", json_text(user_name(run->uid)), "uid",
                               (json_int_t)run->uid, "program", json_text(run->program), "ranks", ranks, "size",
                               (json_int_t)run->size, "shepherd_pid", (json_int_t)run->shepherd_pid, "started",
                               (json_int_t)(run->started_us / SECOND));
    if (!run->unmeasured) {
        json_object_set_new(object, "cpu_seconds", json_real((double)run->cpu_us / SECOND));
        json_object_set_new(object, "memory_bytes", json_integer((json_int_t)run->memory_bytes));
    }
    if (*job)
        json_object_set_new(object, "job", json_text(job));
    return object;
}

static json_t *job_json(const Job *job)
{
    AUTO_FREE char *name = job_label(job->key);
    return json_pack("{so sI sI ss}", "job", json_text(name), "attempt", (json_int_t)(job->key ? job->key->attempt : 0),
                     "uid", (json_int_t)job->uid, "state", job_state_name(job->state));
}

static json_t *status_json(const Status *status)
{
    json_t *runs = json_array(), *jobs = json_array();
    for (size_t i = 0; i < status->n_runs; i++)
        json_array_append_new(runs, run_json(status->runs[i]));
    for (size_t i = 0; i < status->n_jobs; i++)
        json_array_append_new(jobs, job_json(status->jobs[i]));
    json_t *object =
        json_pack("{so so sI so so so so so so}", "host", json_text(status->host), "version",
                  json_text(status->version), "started", (json_int_t)(status->started_us / SECOND), "munge",
                  json_text(status->munge), "cgroups", json_text(status->cgroups), "bpf", json_text(status->bpf),
                  "records", json_text(status->records), "runs", runs, "jobs", jobs);
    if (status->drain)
        json_object_set_new(object, "drained", json_text(status->drain->reason));
    return object;
}

/* What a row of nodes, or of a run's parts, adds up to. */
struct total {
    const void *first; /* a Status, LiveRun or Job */
    uint64_t started_us, runs, cpu_us, memory_bytes;
    bool unmeasured;
    uint32_t *ranks;
    size_t rank_count;
};

static struct total *total_for(struct fold *fold, const char *host, char *key, const void *first)
{
    struct alike *alike = fold_add(fold, host, key);
    free(key);
    return alike->data = alike->data ?: xmemdup(&(struct total){ .first = first }, sizeof(struct total));
}

static void add_health(struct table *table, const Status *status)
{
    const char *const parts[][2] = { { "drained", status->drain ? status->drain->reason : nullptr },
                                     { "MUNGE", status->munge },
                                     { "cgroups", status->cgroups },
                                     { "records", status->records },
                                     { "BPF", status->bpf } };
    bool healthy = true;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i][1] || (i && strcmp(parts[i][1], "ok") == 0))
            continue;
        /* Each further finding has a row of its own. */
        table_skip(table, healthy ? 0 : strlen(table->alignment) - 1);
        table_take(table, xasprintf("%s: %s", parts[i][0], parts[i][1]));
        table_tint(table, DOUBTFUL);
        healthy = false;
    }
    if (healthy) {
        table_add(table, "ok");
        table_tint(table, GOOD);
    }
}

static void print_nodes(const struct fold *nodes)
{
    struct table table = TABLE("llrrl", "HOST", "VERSION", "UP", "RUNS", "HEALTH");
    for (size_t i = 0; i < nodes->count; i++) {
        const struct total *total = nodes->groups[i]->data;
        const Status *status = total->first;
        table_take(&table, alike_hosts(nodes->groups[i]));
        table_add(&table, status->version);
        table_take(&table, format_span(total->started_us, realtime_us()));
        table_take(&table, xasprintf("%" PRIu64, total->runs));
        add_health(&table, status);
    }
    table_print(&table);
}

static void print_runs(const struct fold *runs)
{
    struct table table = TABLE("lllllrrrl", "HOST", "RUN", "USER", "JOB", "RANKS", "TIME", "CPU", "MEMORY", "PROGRAM");
    for (size_t i = 0; i < runs->count; i++) {
        const struct total *total = runs->groups[i]->data;
        const LiveRun *run = total->first;
        AUTO_FREE char *ranks = format_ranks(total->ranks, total->rank_count, MAX_RANK_RANGES);
        table_take(&table, alike_hosts(runs->groups[i]));
        table_take(&table, run_id(run));
        table_add(&table, user_name(run->uid));
        table_take(&table, job_label(run->job));
        table_take(&table, *ranks ? xasprintf("%s of %u", ranks, run->size) : xstrdup(""));
        table_take(&table, format_span(run->started_us, realtime_us()));
        table_take(&table, total->unmeasured ? xstrdup("?") : format_duration(total->cpu_us));
        table_take(&table, total->unmeasured ? xstrdup("?") : format_bytes(total->memory_bytes));
        table_add(&table, run->program);
        free(total->ranks);
    }
    table_print(&table);
}

static void print_jobs(const struct fold *jobs)
{
    struct table table = TABLE("llll", "HOST", "JOB", "USER", "STATE");
    for (size_t i = 0; i < jobs->count; i++) {
        const Job *job = ((const struct total *)jobs->groups[i]->data)->first;
        table_take(&table, alike_hosts(jobs->groups[i]));
        table_take(&table, job_label(job->key));
        table_add(&table, job->has_uid ? user_name(job->uid) : "");
        table_add(&table, job_state_name(job->state));
    }
    table_print(&table);
}

static void fold_node(struct fold *nodes, const Status *status)
{
    char *key = xasprintf("%s\n%s\n%s\n%s\n%s\n%s", status->version, status->munge, status->cgroups, status->records,
                          status->bpf, status->drain ? status->drain->reason : "");
    struct total *total = total_for(nodes, status->host, key, status);
    total->started_us = MAX(total->started_us, status->started_us);
    total->runs += status->n_runs;
}

static void fold_run(struct fold *runs, const char *host, const LiveRun *run)
{
    AUTO_FREE char *id = run_id(run);
    struct total *total = total_for(runs, host, xasprintf("%s %u", id, run->uid), run);
    total->unmeasured |= run->unmeasured;
    total->cpu_us += run->cpu_us;
    total->memory_bytes += run->memory_bytes;
    for (size_t i = 0; i < run->n_ranks; i++)
        APPEND(total->ranks, total->rank_count, run->ranks[i]);
}

static void print_tables(const struct answers *answers)
{
    AUTO_FOLD struct fold nodes = {}, runs = {}, jobs = {};
    for (const struct answer *answer = answers->list; answer < answers->list + answers->count; answer++) {
        if (answer->refusal)
            continue;
        const Status *status = answer->reply->status;
        fold_node(&nodes, status);
        for (size_t i = 0; i < status->n_runs; i++)
            fold_run(&runs, status->host, status->runs[i]);
        for (size_t i = 0; i < status->n_jobs; i++) {
            const Job *job = status->jobs[i];
            AUTO_FREE char *name = job_label(job->key);
            total_for(&jobs, status->host, xasprintf("%s %u %d", name, job->uid, job->state), job);
        }
    }
    print_nodes(&nodes);
    print_runs(&runs);
    print_jobs(&jobs);
}

int verb_status(int argc, char **argv)
{
    struct command command;
    parse_command(&command, argc, argv, 0, nullptr, nullptr, nullptr);
    Request request = REQUEST__INIT;
    request.body_case = REQUEST__BODY_STATUS;
    request.status = &(StatusRequest)STATUS_REQUEST__INIT;
    AUTO_ANSWERS struct answers answers = ask(&command.hosts, &request, REPLY__BODY_STATUS);

    for (size_t i = 0; command.json && i < answers.count; i++) {
        if (answers.list[i].refusal)
            print_json_refusal(&answers.list[i]);
        else
            print_json(status_json(answers.list[i].reply->status));
    }
    if (!command.json)
        print_tables(&answers);
    size_t refused = tell_refusals(&answers);
    hostlist_free(&command.hosts);
    return refused ? EXIT_FAILURE : EXIT_SUCCESS;
}
