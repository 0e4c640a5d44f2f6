/* hydractl metrics: Prometheus's text format, in which all of a metric's samples stand together. */
#include "hydractl.h"
#include "text.h"
#include "verdict.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

struct output {
    const struct command *command;
    const char *host, *name;
};

/* Names and values of labels are ours or a host list's, so none needs escaping. */
static void sample(const struct output *output, const char *suffix, const char *label, const char *value, double number)
{
    if (output->command->json) {
        json_t *object =
            json_pack("{ss+ so sf}", "metric", output->name, suffix, "host", json_text(output->host), "value", number);
        if (label)
            json_object_set_new(object, label, json_string(value));
        print_json(object);
        return;
    }
    bool by_host = output->command->hosts.count;
    printf("%s%s%s", output->name, suffix, by_host || label ? "{" : "");
    if (by_host)
        printf("host=\"%s\"%s", output->host, label ? "," : "");
    if (label)
        printf("%s=\"%s\"", label, value);
    printf("%s %.15g\n", by_host || label ? "}" : "", number);
}

static double count_at(const uint64_t *counts, size_t length, int index)
{
    return (size_t)index < length ? (double)counts[index] : 0;
}

static void print_causes(const struct output *output, const Metrics *metrics)
{
    for (size_t i = 0; i < cause__kind__descriptor.n_values; i++) {
        int kind = cause__kind__descriptor.values[i].value;
        sample(output, "", "cause", cause_kind_name(kind), count_at(metrics->causes, metrics->n_causes, kind));
    }
}

static void print_refusals(const struct output *output, const Metrics *metrics)
{
    for (size_t i = 0; i < refusal__reason__descriptor.n_values; i++) {
        const ProtobufCEnumValue *reason = &refusal__reason__descriptor.values[i];
        AUTO_FREE char *name = xstrdup(reason->name);
        for (char *at = name; *at; at++)
            *at = (char)(*at == '_' ? '-' : tolower(*at));
        sample(output, "", "reason", name, count_at(metrics->refusals, metrics->n_refusals, reason->value));
    }
}

static void print_latency(const struct output *output, const Metrics *metrics)
{
    int bounds = (int)metrics->n_latency_bounds_us;
    double all = count_at(metrics->latency_counts, metrics->n_latency_counts, bounds);
    for (int i = 0; i < bounds; i++) {
        AUTO_FREE char *bound = xasprintf("%g", (double)metrics->latency_bounds_us[i] / SECOND);
        sample(output, "_bucket", "le", bound, count_at(metrics->latency_counts, metrics->n_latency_counts, i));
    }
    sample(output, "_bucket", "le", "+Inf", all);
    sample(output, "_sum", nullptr, nullptr, (double)metrics->latency_sum_us / SECOND);
    sample(output, "_count", nullptr, nullptr, all);
}

enum figure { UP, START_TIME, DRAINED, LIVE_RUNS, LIVE_RANKS, RUNS, UNJUDGED, FAULTS, CAUSES, REFUSALS, LATENCY };

static const struct {
    const char *name, *type, *help;
    void (*print)(const struct output *output, const Metrics *metrics); /* NULL for a single number */
} families[] = {
    [UP] = { "hydrad_up", "gauge", "Whether hydrad answered.", nullptr },
    [START_TIME] = { "hydrad_start_time_seconds", "gauge", "When hydrad started, and its counters with it.", nullptr },
    [DRAINED] = { "hydrad_drained", "gauge", "Whether the node is drained.", nullptr },
    [LIVE_RUNS] = { "hydrad_live_runs", "gauge", "Runs on the node.", nullptr },
    [LIVE_RANKS] = { "hydrad_live_ranks", "gauge", "Their ranks on the node.", nullptr },
    [RUNS] = { "hydrad_runs_total", "counter", "Runs that have started on the node.", nullptr },
    [UNJUDGED] = { "hydrad_runs_lost_total", "counter", "Runs that ended on the node before a verdict came.", nullptr },
    [FAULTS] = { "hydrad_hardware_failures_total", "counter",
                 "Runs lost to a hardware error that this node's kernel logged.", nullptr },
    [CAUSES] = { "hydrad_verdicts_total", "counter", "Users' verdicts on runs that had the node, by cause.",
                 print_causes },
    [REFUSALS] = { "hydrad_refusals_total", "counter", "Launches and callers refused, by reason.", print_refusals },
    [LATENCY] = { "hydrad_launch_duration_seconds", "histogram",
                  "Time from a run's arrival on the node until its ranks had started.", print_latency },
};

static void print_family(const struct output *output, enum figure figure, const Metrics *metrics)
{
    const uint64_t numbers[] = { [UP] = 1,
                                 [START_TIME] = metrics->started_us / SECOND,
                                 [DRAINED] = metrics->drained,
                                 [LIVE_RUNS] = metrics->live_runs,
                                 [LIVE_RANKS] = metrics->live_ranks,
                                 [RUNS] = metrics->runs,
                                 [UNJUDGED] = metrics->unjudged,
                                 [FAULTS] = metrics->hardware_failures };
    if (figure < COUNT_OF(numbers))
        sample(output, "", nullptr, nullptr, (double)numbers[figure]);
    else
        families[figure].print(output, metrics);
}

int verb_metrics(int argc, char **argv)
{
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 0, nullptr, nullptr, nullptr);
    AUTO_ANSWERS struct answers answers =
        ask(&command.hosts, REQUEST(METRICS, metrics, &(StatusRequest)STATUS_REQUEST__INIT), REPLY__BODY_METRICS);
    for (enum figure figure = UP; figure < COUNT_OF(families); figure++) {
        const char *name = families[figure].name;
        if (!command.json)
            printf("# HELP %s %s\n# TYPE %s %s\n", name, families[figure].help, name, families[figure].type);
        for (const struct answer *answer = answers.list; answer < answers.list + answers.count; answer++) {
            const struct output output = { &command, answer->host, name };
            if (!answer->refusal)
                print_family(&output, figure, answer->reply->metrics);
            else if (figure == UP)
                sample(&output, "", nullptr, nullptr, 0);
        }
    }
    return finish_answers(&command, &answers);
}
