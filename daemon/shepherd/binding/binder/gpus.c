/* Which GPUs the job has, and which of them each rank gets. */
#include "mapping.h"
#include "text.h"

#include <stdio.h>
#include <string.h>

enum nearness { LOCAL, SAME_SOCKET, ANYWHERE };

static void add_gpu(struct machine *machine, const char *name, hwloc_const_bitmap_t cpus)
{
    struct nearby_gpu gpu = { .cpus = cpus };
    snprintf(gpu.name, sizeof gpu.name, "%s", name);
    for (size_t i = 0; i < machine->gpu_count; i++)
        if (strcmp(machine->gpus[i].name, gpu.name) == 0)
            return;
    APPEND(machine->gpus, machine->gpu_count, gpu);
}

/* NULL if it names no GPU. The driver does not list the slices of a partitioned one, so those are taken on trust. */
static hwloc_const_bitmap_t locate(const struct machine *machine, const struct nearby_gpu *present, size_t count,
                                   const char *name)
{
    uint64_t number;
    if (parse_number(name, 0, count - 1, &number))
        return present[number].cpus;
    for (size_t i = 0; i < count && *name; i++)
        if (strncmp(present[i].name, name, strlen(name)) == 0)
            return present[i].cpus;
    return strncmp(name, "MIG-", 4) == 0 ? machine->cpus : nullptr;
}

void select_gpus(struct machine *machine, const struct nearby_gpu *present, size_t count, const BindRequest *request)
{
    for (size_t i = 0; i < count && !request->gpus_limited; i++) {
        AUTO_FREE char *number = xasprintf("%zu", i);
        add_gpu(machine, number, present[i].cpus);
    }
    AUTO_FREE char *list = xstrdup(request->visible_gpus);
    for (char *rest = list, *name; count && request->gpus_limited && (name = strtok_r(rest, ", ", &rest));) {
        hwloc_const_bitmap_t cpus = locate(machine, present, count, name);
        if (!cpus) /* CUDA ignores the rest as well */
            break;
        add_gpu(machine, name, cpus);
    }
}

static enum nearness nearness(const struct sets *sockets, hwloc_const_bitmap_t gpu, hwloc_const_bitmap_t rank)
{
    if (hwloc_bitmap_intersects(gpu, rank))
        return LOCAL;
    for (size_t i = 0; i < sockets->count; i++)
        if (hwloc_bitmap_intersects(sockets->items[i], gpu) && hwloc_bitmap_intersects(sockets->items[i], rank))
            return SAME_SOCKET;
    return ANYWHERE;
}

/* No rank takes a distant GPU until all have taken their near ones. */
size_t *choose_gpus(const struct machine *machine, const struct sets *rank_cpus, size_t each)
{
    hwloc_topology_t topology = machine->topology;
    AUTO_SETS struct sets sockets = parts_of(topology, EXTENT__LEVEL__SOCKET, hwloc_get_root_obj(topology)->cpuset);
    AUTO_FREE bool *taken = xcalloc(machine->gpu_count, sizeof *taken);
    AUTO_FREE size_t *held = xcalloc(rank_cpus->count, sizeof *held);
    size_t *chosen = xcalloc(rank_cpus->count * each, sizeof *chosen);
    for (enum nearness limit = LOCAL; limit <= ANYWHERE; limit++) {
        for (size_t rank = 0; rank < rank_cpus->count; rank++) {
            for (size_t gpu = 0; gpu < machine->gpu_count && held[rank] < each; gpu++) {
                if (!taken[gpu] && nearness(&sockets, machine->gpus[gpu].cpus, rank_cpus->items[rank]) <= limit) {
                    taken[gpu] = true;
                    chosen[rank * each + held[rank]++] = gpu;
                }
            }
        }
    }
    return chosen;
}
