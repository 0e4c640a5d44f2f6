/* --summary: the run's time, and what its ranks used. */
#include "console.h"
#include "text.h"

#include <stdlib.h>

struct usage {
    uint64_t total;
    size_t count;
    struct extreme {
        uint64_t value;
        uint32_t rank;
        const char *host;
    } least, most;
};

static void add(struct usage *usage, const NodeReport *report, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count && i < report->n_ranks; i++) {
        struct extreme this = { values[i], report->ranks[i], report->host };
        if (!usage->count || this.value < usage->least.value)
            usage->least = this;
        if (!usage->count || this.value > usage->most.value)
            usage->most = this;
        usage->total += this.value;
        usage->count++;
    }
}

static void tell_usage(struct run *run, const char *what, const struct usage *usage, char *(*format)(uint64_t),
                       const char *remark)
{
    if (!usage->count)
        return;
    AUTO_FREE char *total = format(usage->total), *least = format(usage->least.value),
                   *most = format(usage->most.value);
    AUTO_FREE char *spread = xasprintf("; least %s (rank %u on %s), most %s (rank %u on %s)", least, usage->least.rank,
                                       usage->least.host, most, usage->most.rank, usage->most.host);
    AUTO_FREE char *line = xasprintf("%s %s%s%s", what, total, remark, usage->count > 1 ? spread : "");
    console_notice(run->console, line);
}

void summary_tell(struct run *run)
{
    struct usage cpu = {}, memory = {};
    for (const struct node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        add(&cpu, node->report, node->report->cpu_us, node->report->n_cpu_us);
        add(&memory, node->report, node->report->held_bytes, node->report->n_held_bytes);
    }
    uint64_t elapsed_us = monotonic_us() - run->began_us;
    AUTO_FREE char *elapsed = format_duration(elapsed_us);
    AUTO_FREE char *line =
        xasprintf("elapsed %s; usage is known for %zu of %u ranks", elapsed, cpu.count, run->findings.size);
    AUTO_FREE char *whole = xasprintf("elapsed %s, with %zu rank%s", elapsed, cpu.count, cpu.count == 1 ? "" : "s");
    console_notice(run->console, cpu.count == run->findings.size ? whole : line);
    AUTO_FREE char *share =
        xasprintf(", %.0f%% of a core for each rank", 100.0 * (double)cpu.total / (double)(elapsed_us * cpu.count + 1));
    tell_usage(run, "CPU time", &cpu, format_duration, share);
    tell_usage(run, "peak memory", &memory, format_bytes, memory.count > 1 ? " in sum" : "");
}
