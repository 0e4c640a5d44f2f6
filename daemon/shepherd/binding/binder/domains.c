/* Intel's pinning: each rank gets a domain, either of a given size or an equal share of the node. */
#include "mapping.h"

#include <stdlib.h>
#include <sys/param.h>

/* How many of `ranks` go to each group: one at a time to the group with the most room for each of its ranks. */
static size_t *apportion(size_t ranks, const size_t *room, size_t groups)
{
    size_t *counts = xcalloc(groups, sizeof *counts);
    for (size_t rank = 0; rank < ranks; rank++) {
        size_t best = 0;
        for (size_t i = 1; i < groups; i++)
            if (room[i] * (counts[best] + 1) > room[best] * (counts[i] + 1))
                best = i;
        counts[best]++;
    }
    return counts;
}

static size_t *apportion_by_cpus(size_t ranks, const struct sets *groups)
{
    AUTO_FREE size_t *room = xcalloc(groups->count, sizeof *room);
    for (size_t i = 0; i < groups->count; i++)
        room[i] = hwloc_bitmap_weight(groups->items[i]);
    return apportion(ranks, room, groups->count);
}

/* Reorders the ranks' sets so that consecutive ones are on different sockets. */
static void scatter(hwloc_topology_t topology, hwloc_const_bitmap_t usable, struct sets *result)
{
    AUTO_SETS struct sets sockets = parts_of(topology, EXTENT__LEVEL__SOCKET, usable);
    AUTO_SETS struct sets old = *result;
    AUTO_FREE size_t *next = xcalloc(sockets.count, sizeof *next);
    *result = (struct sets){};
    for (bool found = true; found;) {
        found = false;
        for (size_t socket = 0; socket < sockets.count; socket++) {
            size_t *i = &next[socket];
            while (*i < old.count && !hwloc_bitmap_isset(sockets.items[socket], hwloc_bitmap_first(old.items[*i])))
                ++*i;
            if (*i < old.count) {
                sets_copy(result, old.items[(*i)++]);
                found = true;
            }
        }
    }
}

/* With more ranks than domains, the first are used again. */
static struct sets repeat(const struct sets *domains, size_t ranks)
{
    struct sets result = {};
    for (size_t rank = 0; rank < ranks && domains->count; rank++)
        sets_copy(&result, domains->items[rank % domains->count]);
    return result;
}

static struct sets domains_in(hwloc_topology_t topology, hwloc_const_bitmap_t cpus, const Extent *extent)
{
    AUTO_SETS struct sets parts = parts_of(topology, extent->level, cpus);
    struct sets domains = {};
    size_t size = MAX(extent->count, 1);
    for (size_t first = 0; first + size <= parts.count; first += size)
        sets_take(&domains, sets_join(&parts, first, size));
    return domains;
}

/* How many of the ranks each group gets, or NULL if the groups have too few whole domains. */
static size_t *apportion_by_domains(hwloc_topology_t topology, const struct sets *groups, const Extent *extent,
                                    size_t ranks)
{
    AUTO_FREE size_t *room = xcalloc(groups->count, sizeof *room);
    size_t total = 0;
    for (size_t i = 0; i < groups->count; i++) {
        AUTO_SETS struct sets domains = domains_in(topology, groups->items[i], extent);
        total += room[i] = domains.count;
    }
    return total < ranks ? nullptr : apportion(ranks, room, groups->count);
}

static void take_domains(hwloc_topology_t topology, hwloc_const_bitmap_t cpus, const BindRequest *request, size_t ranks,
                         struct sets *result)
{
    AUTO_SETS struct sets domains = domains_in(topology, cpus, request->bind);
    for (size_t i = 0; i < ranks; i++)
        sets_copy(result,
                  domains.items[request->order == BIND_REQUEST__ORDER__BUNCH ? i : i * (domains.count / ranks)]);
}

/* Whether each of the parts lies inside one of the groups. */
static bool nest(const struct sets *parts, const struct sets *groups)
{
    for (size_t i = 0; i < parts->count; i++)
        for (size_t k = 0; k < groups->count; k++)
            if (hwloc_bitmap_intersects(parts->items[i], groups->items[k]) &&
                !hwloc_bitmap_isincluded(parts->items[i], groups->items[k]))
                return false;
    return true;
}

/* Gives none unless every rank gets a domain of its own that lies inside a socket. */
static struct sets domains_by_socket(hwloc_topology_t topology, hwloc_const_bitmap_t usable, const BindRequest *request,
                                     size_t ranks)
{
    AUTO_SETS struct sets parts = parts_of(topology, request->bind->level, usable);
    AUTO_SETS struct sets all_nodes = parts_of(topology, EXTENT__LEVEL__NUMA, usable);
    AUTO_SETS struct sets sockets = parts_of(topology, EXTENT__LEVEL__SOCKET, usable);
    struct sets result = {};
    AUTO_FREE size_t *counts = apportion_by_domains(topology, &sockets, request->bind, ranks);
    if (!counts || !nest(&parts, &sockets))
        return result;
    /* Intel evens out the NUMA nodes only if the ranks divide among them, or outnumber a socket's parts. */
    bool by_node = all_nodes.count && nest(&parts, &all_nodes) &&
                   (ranks % all_nodes.count == 0 || ranks * sockets.count > parts.count);
    for (size_t i = 0; i < sockets.count; i++) {
        AUTO_SETS struct sets nodes = parts_of(topology, EXTENT__LEVEL__NUMA, sockets.items[i]);
        AUTO_FREE size_t *node_counts =
            by_node ? apportion_by_domains(topology, &nodes, request->bind, counts[i]) : nullptr;
        for (size_t k = 0; node_counts && k < nodes.count; k++)
            take_domains(topology, nodes.items[k], request, node_counts[k], &result);
        if (!node_counts)
            take_domains(topology, sockets.items[i], request, counts[i], &result);
    }
    return result;
}

struct sets order_domains(hwloc_topology_t topology, hwloc_const_bitmap_t usable, const BindRequest *request,
                          size_t ranks)
{
    struct sets result = {};
    if (request->order != BIND_REQUEST__ORDER__COMPACT)
        result = domains_by_socket(topology, usable, request, ranks);
    if (result.count) {
        if (request->order == BIND_REQUEST__ORDER__SCATTER)
            scatter(topology, usable, &result);
        return result;
    }
    AUTO_SETS struct sets domains = domains_in(topology, usable, request->bind);
    if (!domains.count) /* as when OMP_NUM_THREADS is more than there are CPUs */
        sets_copy(&domains, usable);
    if (request->order == BIND_REQUEST__ORDER__SCATTER)
        scatter(topology, usable, &domains);
    return repeat(&domains, ranks);
}

/* Consecutive parts to each of no more ranks than there are parts; the first ranks get what is over. */
static void split(const struct sets *parts, size_t ranks, struct sets *result)
{
    for (size_t rank = 0, first = 0; rank < ranks; rank++) {
        size_t count = parts->count / ranks + (rank < parts->count % ranks);
        sets_take(result, sets_join(parts, first, count));
        first += count;
    }
}

/* Whole cores while they last. After that the last cores are the first to be shared. */
static void split_cores(hwloc_topology_t topology, hwloc_const_bitmap_t cpus, size_t ranks, struct sets *result)
{
    AUTO_SETS struct sets cores = parts_of(topology, EXTENT__LEVEL__CORE, cpus);
    if (ranks <= cores.count) {
        split(&cores, ranks, result);
        return;
    }
    AUTO_FREE size_t *room = xcalloc(cores.count, sizeof *room);
    for (size_t i = 0; i < cores.count; i++)
        room[i] = hwloc_bitmap_weight(cores.items[cores.count - 1 - i]);
    AUTO_FREE size_t *counts = apportion(ranks, room, cores.count);
    for (size_t i = 0; i < cores.count; i++) {
        AUTO_SETS struct sets threads = parts_of(topology, EXTENT__LEVEL__HWTHREAD, cores.items[i]);
        split(&threads, counts[cores.count - 1 - i], result);
    }
}

/* The ratio of the largest share to the smallest. */
static double unevenness(const struct sets *shares)
{
    int least = INT32_MAX, most = 0;
    for (size_t i = 0; i < shares->count; i++) {
        least = MIN(least, hwloc_bitmap_weight(shares->items[i]));
        most = MAX(most, hwloc_bitmap_weight(shares->items[i]));
    }
    return (double)most / least;
}

/* Shares keep within NUMA nodes, unless that would make them less even. */
static void split_socket(hwloc_topology_t topology, hwloc_const_bitmap_t cpus, size_t ranks, struct sets *result)
{
    AUTO_SETS struct sets nodes = parts_of(topology, EXTENT__LEVEL__NUMA, cpus);
    AUTO_SETS struct sets by_core = {};
    AUTO_SETS struct sets by_node = {};
    split_cores(topology, cpus, ranks, &by_core);
    if (nodes.count && ranks >= nodes.count) {
        AUTO_FREE size_t *counts = apportion_by_cpus(ranks, &nodes);
        for (size_t i = 0; i < nodes.count; i++)
            split_cores(topology, nodes.items[i], counts[i], &by_node);
    }
    const struct sets *shares =
        by_node.count == ranks && unevenness(&by_node) <= unevenness(&by_core) ? &by_node : &by_core;
    for (size_t i = 0; i < shares->count; i++)
        sets_copy(result, shares->items[i]);
}

struct sets divide_shares(hwloc_topology_t topology, hwloc_const_bitmap_t usable, const BindRequest *request,
                          size_t ranks)
{
    if (ranks > (size_t)hwloc_bitmap_weight(usable)) {
        AUTO_SETS struct sets cores = parts_of(topology, EXTENT__LEVEL__CORE, usable);
        return repeat(&cores, ranks);
    }
    AUTO_SETS struct sets sockets = parts_of(topology, EXTENT__LEVEL__SOCKET, usable);
    struct sets result = {};
    if (request->order == BIND_REQUEST__ORDER__COMPACT || ranks < sockets.count) {
        split_cores(topology, usable, ranks, &result);
    } else {
        AUTO_FREE size_t *counts = apportion_by_cpus(ranks, &sockets);
        for (size_t i = 0; i < sockets.count; i++)
            split_socket(topology, sockets.items[i], counts[i], &result);
    }
    if (request->order == BIND_REQUEST__ORDER__SCATTER)
        scatter(topology, usable, &result);
    return result;
}
