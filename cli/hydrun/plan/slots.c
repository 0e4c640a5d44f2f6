#include "slots.h"

#include "cpus.h"
#include "input.h"

static struct ring *read_ring(const struct request *request, struct hosts *hosts, struct host_source source)
{
    struct ring *ring = xcalloc(1, sizeof *ring);
    APPEND(hosts->rings, hosts->ring_count, ring);
    struct entries *entries = &ring->named;
    entries->hosts = hosts;
    if (source.form == FORM_MACHINE)
        source.form = request->dialect == DIALECT_INTEL ? FORM_MACHINE_FILE : FORM_LIST;
    ring->form = source.form;

    if (source.form == FORM_NONE)
        read_allocation(entries, request->scheduler);
    else if (source.form == FORM_FILE || source.form == FORM_MACHINE_FILE)
        read_host_file(entries, source.text);
    else
        read_host_list(entries, source.text);

    if (!entries->count) {
        ring->form = FORM_LIST;
        hosts->own_was_named = true;
        entries_add(entries, &hosts->own, 0);
    }
    return ring;
}

/* A scheduler may know this node by a name that only the name service ties to it. The job script runs on the first. */
static const struct host *disguised_own_host(const struct request *request, struct hosts *hosts, struct host *first)
{
    if (hosts->own_was_named || request->plan->launcher == LAUNCHER_FORK || !resolves_to_this_node(hosts, first))
        return nullptr;
    name_this_node(hosts, first->name);
    hosts->own.max_ranks = first->max_ranks;
    return first;
}

/* How mentions of hosts become slots. */
struct rule {
    uint32_t imposed; /* slots that replace the counts given; 0 if those hold */
    uint32_t for_uncounted;
    bool drops_same_host, drops_same_mention; /* when it follows at once */
};

/* Counting cores reads a file for each CPU. */
static bool slot_count_matters(const struct request *request, const struct entries *named)
{
    return named->count > 1 || request->universe_is_slots || request->has_uncounted_part;
}

static struct rule rule_for(const struct request *request, const struct ring *ring)
{
    struct rule rule = { .imposed = request->round_robin ? 1 : request->ranks_per_node, .for_uncounted = 1 };
    bool intel = request->dialect == DIALECT_INTEL;
    bool intel_list = intel && (ring->form == FORM_LIST || ring->form == FORM_RUN_LIST);
    bool intel_file = intel && ring->form == FORM_FILE && !ring->named.says_slots;
    if (intel && ring->form == FORM_MACHINE_FILE && !request->round_robin)
        rule.imposed = 0;

    /* Intel's launcher fills the cores and ignores the counts, unless the run has several parts. */
    if (!rule.imposed && (intel_list || intel_file) && slot_count_matters(request, &ring->named)) {
        if (request->part_count == 1)
            rule.imposed = count_cores();
        else if (ring->form == FORM_LIST)
            rule.for_uncounted = count_cores();
    }
    rule.drops_same_host = rule.imposed && !intel_list;
    rule.drops_same_mention = rule.drops_same_host || intel_file;
    return rule;
}

static void count_slots(const struct request *request, struct ring *ring, const struct host *disguised)
{
    struct rule rule = rule_for(request, ring);
    struct host *own = &ring->named.hosts->own;
    for (const struct host_entry *entry = ring->named.items; entry < ring->named.items + ring->named.count; entry++) {
        struct host *host = entry->host == disguised ? own : entry->host;
        bool repeated = ring->stop_count && ring->stops[ring->stop_count - 1].host == host;
        if ((repeated && rule.drops_same_host) || (host == own && request->skip_this_node))
            continue;
        if (!repeated)
            APPEND(ring->stops, ring->stop_count, (struct stop){ .host = host });
        uint64_t slots = rule.imposed ?: entry->slots ?: rule.for_uncounted;
        slots *= rule.drops_same_mention ? 1 : entry->mentions;
        ring->stops[ring->stop_count - 1].slots += slots;
        ring->slot_count += slots;
    }
    if (!ring->slot_count)
        refuse("no host is left once this node is skipped; name others with -hosts or -f");
}

struct ring **find_slots(const struct request *request, struct hosts *hosts)
{
    struct ring **rings = hosts->part_rings = (struct ring **)xcalloc(request->part_count, sizeof *rings);
    struct ring *shared = request->run.hosts.form ? read_ring(request, hosts, request->run.hosts) : nullptr;
    for (size_t i = 0; i < request->part_count; i++) {
        if (request->parts[i].scope.hosts.form)
            rings[i] = read_ring(request, hosts, request->parts[i].scope.hosts);
        shared = shared ?: rings[i];
    }
    shared = shared ?: read_ring(request, hosts, request->run.hosts);

    const struct host *disguised = disguised_own_host(request, hosts, (rings[0] ?: shared)->named.items[0].host);
    for (size_t i = 0; i < request->part_count; i++) {
        rings[i] = rings[i] ?: shared;
        if (!rings[i]->slot_count)
            count_slots(request, rings[i], disguised);
    }
    return rings;
}
