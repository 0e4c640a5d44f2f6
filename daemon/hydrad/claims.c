/* Which CPUs the bound runs have. A claim is its user's word: other runs avoid those CPUs only while they lose nothing
 * that they asked for, and it shows nobody whose they are. */
#include "binding.h"
#include "clients.h"
#include "fields.h"

#include <sys/param.h>

static bool holds_cpus(const struct run *run)
{
    return run->state <= RUN_SWEEPING && !run->record->finished;
}

static CpuLoad load_of_others(const struct run *own, uint32_t counts[MAX_CPUS])
{
    CpuLoad load = CPU_LOAD__INIT;
    load.runs = counts;
    const struct run *run;
    TAILQ_FOREACH (run, &own->daemon->runs, entry) {
        for (size_t i = 0; run != own && holds_cpus(run) && i < run->record->n_cpus; i++) {
            uint32_t cpu = run->record->cpus[i] % MAX_CPUS;
            counts[cpu]++;
            load.n_runs = MAX(load.n_runs, cpu + 1);
        }
    }
    return load;
}

static uint32_t runs_on(const CpuLoad *load, uint32_t cpu)
{
    return load && cpu < load->n_runs ? load->runs[cpu] : 0;
}

static bool is_valid(const Claim *claim)
{
    bool listed[MAX_CPUS] = { false };
    for (size_t i = 0; i < claim->n_cpus; i++) {
        if (claim->cpus[i] >= MAX_CPUS || listed[claim->cpus[i]])
            return false;
        listed[claim->cpus[i]] = true;
    }
    return true;
}

/* Any CPU counts, not just those claimed: it may be another thread of the same core. */
static bool has_grown(const CpuLoad *load, const CpuLoad *seen)
{
    for (size_t cpu = 0; cpu < load->n_runs; cpu++)
        if (load->runs[cpu] > runs_on(seen, cpu))
            return true;
    return false;
}

void answer_claim(struct client *client)
{
    const Claim *claim = client->request->claim;
    struct run *run =
        runs_get(client->daemon, (struct run_name){ .uid = client->uid, .run = claim->run, .node = claim->node });
    if (!run || !is_valid(claim)) {
        client_refuse(client, refusal_new(REFUSAL__REASON__BAD_REQUEST, "",
                                          "a claim names a run of the caller's, and each of its CPUs once"));
        return;
    }
    uint32_t counts[MAX_CPUS] = {};
    CpuLoad load = load_of_others(run, counts);
    if (has_grown(&load, claim->seen)) {
        CLIENT_ANSWER(client, CPU_LOAD, cpu_load, &load);
        return;
    }
    SET_NUMBERS(run->record, cpus, claim->cpus, claim->n_cpus);
    run_changed(run);
    client_reply(client, &(Reply)REPLY__INIT);
}
