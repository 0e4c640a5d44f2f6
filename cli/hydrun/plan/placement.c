/* Deals ranks onto slots. The work grows with the hosts that were named, never with the ranks. */
#include "input.h"
#include "mapping.h"
#include "slots.h"

#include <sys/param.h>

struct placement {
    Launch *launch;
    uint32_t hosts_used;
    struct mapping mapping;
};

static void add_node(Launch *launch, struct host *host)
{
    host->node = message_new(&node__descriptor);
    host->node->index = launch->n_nodes;
    host->node->host = host->name;
    APPEND(launch->nodes, launch->n_nodes, host->node);
}

/* Joins single groups at even steps, as from a file that lists the hosts over and over. */
static bool extend_span(RankSpan *span, uint32_t first, uint32_t count)
{
    if (span->repeat == 1 && first == span->first + span->count) {
        span->stride = span->count += count;
        return true;
    }
    if (count != span->count || first < span->first)
        return false;
    if (span->repeat == 1)
        span->stride = first - span->first;
    else if (first != span->first + span->repeat * span->stride)
        return false;
    span->repeat++;
    return true;
}

static void give_ranks(struct placement *placement, struct host *host, RankSpan span)
{
    if (!host->rank_count)
        host->order = placement->hosts_used++;
    if (!host->node)
        add_node(placement->launch, host);
    host->rank_count += span.count * span.repeat;
    if (host->max_ranks && host->rank_count > host->max_ranks)
        refuse("%s would get more ranks than its max_slots=%u; start fewer, or add hosts", host->name, host->max_ranks);
    if (host->rank_count > MAX_RANKS_PER_NODE)
        refuse("%s would get more than %d ranks, the limit for a node; start fewer, or add hosts", host->name,
               MAX_RANKS_PER_NODE);

    Node *node = host->node;
    if (span.repeat > 1 || !node->n_ranks || !extend_span(node->ranks[node->n_ranks - 1], span.first, span.count))
        APPEND(node->ranks, node->n_ranks, xmemdup(&span, sizeof span));
}

static RankSpan span_of(uint32_t first, uint32_t count, uint64_t stride, uint32_t repeat)
{
    RankSpan span = RANK_SPAN__INIT;
    span.first = first;
    span.count = count;
    span.stride = repeat > 1 ? (uint32_t)stride : count;
    span.repeat = repeat;
    return span;
}

/* Takes up to `wanted` slots, all on the host that is next. */
static uint32_t take_slots(struct ring *ring, uint64_t wanted, struct host **host)
{
    const struct stop *stop = &ring->stops[ring->next_stop];
    *host = stop->host;
    if (ring->stop_count == 1)
        return (uint32_t)wanted;
    uint32_t taken = MIN(wanted, stop->slots - ring->next_slot);
    ring->next_slot += taken;
    if (ring->next_slot == stop->slots) {
        ring->next_slot = 0;
        ring->next_stop = (ring->next_stop + 1) % ring->stop_count;
    }
    return taken;
}

/* One lap shows the pattern. Each later lap repeats it, and the last may stop part way. */
static void give_laps(struct placement *placement, struct ring ring, uint32_t first, uint32_t count)
{
    uint32_t lap = ring.stop_count == 1 ? count : MIN(ring.slot_count, count);
    for (uint32_t offset = 0, taken; offset < lap; offset += taken) {
        struct host *host;
        taken = take_slots(&ring, lap - offset, &host);
        uint32_t repeat = (count - offset - taken) / lap + 1, rest = offset + repeat * lap;
        give_ranks(placement, host, span_of(first + offset, taken, lap, repeat));
        if (rest < count)
            give_ranks(placement, host, span_of(first + rest, count - rest, 0, 1));
    }
}

static void deal(struct placement *placement, struct ring *ring, uint32_t first, uint32_t count)
{
    give_laps(placement, *ring, first, count);
    struct host *host;
    while (count && !mapping_too_long(&placement->mapping)) {
        uint32_t taken = take_slots(ring, count, &host);
        mapping_add(&placement->mapping, host->order, taken);
        count -= taken;
    }
    for (count %= ring->slot_count; count;)
        count -= take_slots(ring, count, &host);
}

static uint32_t slots_in_all(struct ring **rings, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += rings[i]->slot_count;
        rings[i]->slot_count = 0; /* parts may share it */
    }
    return MIN(total, INT32_MAX);
}

void place_ranks(struct request *request)
{
    struct hosts *hosts = request->hosts = xcalloc(1, sizeof *hosts);
    hosts_init(hosts, request->own_name);
    struct ring **rings = find_slots(request, hosts);
    request->plan->slots = rings[0];

    Launch *launch = &request->plan->launch;
    struct placement placement = { .launch = launch };
    add_node(launch, &hosts->own);
    for (size_t i = 0, dealt = 0; i < request->part_count; i++) {
        uint64_t count = request->parts[i].rank_count ?: rings[i]->slot_count;
        if (launch->size + count > MAX_RANKS)
            refuse("more than %d ranks, which is the limit; start fewer with -n", MAX_RANKS);
        request->parts[i].rank_count = count;
        launch->size += count;
        /* Neighbours on one ring are dealt together, so that many parts make no more spans than one. */
        if (i + 1 == request->part_count || rings[i + 1] != rings[i]) {
            deal(&placement, rings[i], dealt, launch->size - dealt);
            dealt = launch->size;
        }
    }
    launch->pmi_mapping = mapping_finish(&placement.mapping);
    if (request->universe_is_slots)
        launch->universe_size = slots_in_all(rings, request->part_count);
}
