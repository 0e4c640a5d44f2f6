#include "mapping.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define METHOD(name) BIND_REQUEST__METHOD__##name

struct task {
    const struct machine *machine;
    const BindRequest *request;
    size_t ranks;
    hwloc_bitmap_t usable;
    struct sets cpus; /* of each rank */
    Bindings *answer;
};

PRINTF_LIKE(3) static bool impossible(struct task *task, const char *remedy, const char *format, ...)
{
    char problem[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    task->answer->problem = xstrdup(problem);
    task->answer->remedy = xstrdup(remedy);
    return false;
}

static bool check_within(struct task *task, const char *what, hwloc_const_bitmap_t wanted, hwloc_const_bitmap_t given)
{
    if (hwloc_bitmap_isincluded(wanted, given))
        return true;
    AUTO_SET hwloc_bitmap_t outside = hwloc_bitmap_alloc();
    hwloc_bitmap_andnot(outside, wanted, given);
    AUTO_FREE char *outside_text = format_set(outside);
    AUTO_FREE char *given_text = format_set(given);
    return impossible(task, "name only those, or ask the scheduler for more",
                      "the binding names %s %s, but the job has only %s", what, outside_text, given_text);
}

static bool check_extent(struct task *task, const Extent *extent)
{
    static const char *const names[] = { "machines",  "sockets",          "NUMA nodes", "L5 caches",
                                         "L4 caches", "L3 caches",        "L2 caches",  "L1 caches",
                                         "cores",     "hardware threads", "CPUs",       "caches" };
    if (!extent || (size_t)extent->level >= COUNT_OF(names))
        return impossible(task, "install the same release of hydrad on every node", "the binding is not understood");
    AUTO_SETS struct sets parts = parts_of(task->machine->topology, extent->level, task->usable);
    if (!parts.count)
        return impossible(task, "bind to something else", "the node has no %s", names[extent->level]);
    if (parts.count < extent->count && task->request->method == METHOD(DEALT))
        return impossible(task, "give a smaller count, or ask the scheduler for more CPUs",
                          "the binding needs %u %s, but the job has %zu", extent->count, names[extent->level],
                          parts.count);
    return true;
}

static struct sets lay_out(const struct task *task, hwloc_const_bitmap_t usable)
{
    Extent threads = EXTENT__INIT;
    BindRequest request = *task->request;
    hwloc_topology_t topology = task->machine->topology;
    AUTO_SET hwloc_bitmap_t cpus = hwloc_bitmap_dup(usable);
    if (request.one_thread_per_core) {
        AUTO_SETS struct sets cores = parts_of(topology, EXTENT__LEVEL__CORE, usable);
        if (cores.count >= task->ranks) {
            hwloc_bitmap_zero(cpus);
            for (size_t i = 0; i < cores.count; i++)
                hwloc_bitmap_set(cpus, hwloc_bitmap_first(cores.items[i]));
        } else if (request.bind && request.bind->level == EXTENT__LEVEL__CORE) {
            threads.level = EXTENT__LEVEL__HWTHREAD;
            request.bind = &threads;
        }
    }
    if (hwloc_bitmap_iszero(cpus))
        return (struct sets){};
    return (request.method == METHOD(DEALT)     ? deal_extents
            : request.method == METHOD(DOMAINS) ? order_domains
                                                : divide_shares)(topology, cpus, &request, task->ranks);
}

/* Whether ranks lose nothing that they asked for by being laid out so, and not as on an idle node. */
static bool is_as_good(const struct task *task, const struct sets *layout)
{
    if (layout->count != task->ranks)
        return false;
    bool shares = task->request->method == METHOD(SHARES);
    int total = 0, needed = shares ? (int)MAX(task->request->threads_per_rank, 1) : MAX_CPUS;
    for (size_t i = 0; i < task->ranks; i++) {
        int weight = MIN(hwloc_bitmap_weight(task->cpus.items[i]), needed);
        if (hwloc_bitmap_weight(layout->items[i]) < weight)
            return false;
        total += weight;
    }
    AUTO_SET hwloc_bitmap_t used = sets_join(layout, 0, layout->count);
    AUTO_SET hwloc_bitmap_t idle = sets_join(&task->cpus, 0, task->ranks);
    AUTO_SETS struct sets cores = parts_of(task->machine->topology, EXTENT__LEVEL__CORE, used);
    AUTO_SETS struct sets idle_cores = parts_of(task->machine->topology, EXTENT__LEVEL__CORE, idle);
    return hwloc_bitmap_weight(used) >= MIN(total, hwloc_bitmap_weight(idle)) &&
           (!shares || cores.count >= MIN(task->ranks, idle_cores.count));
}

/* Moves the ranks off every part at that level that has a busy CPU, if they are as well off then. */
static bool avoid(struct task *task, hwloc_const_bitmap_t busy, Extent__Level level)
{
    hwloc_topology_t topology = task->machine->topology;
    AUTO_SETS struct sets parts = parts_of(topology, level, hwloc_get_root_obj(topology)->cpuset);
    AUTO_SET hwloc_bitmap_t rest = hwloc_bitmap_dup(task->usable);
    for (size_t i = 0; i < parts.count; i++)
        if (hwloc_bitmap_intersects(parts.items[i], busy))
            hwloc_bitmap_andnot(rest, rest, parts.items[i]);
    AUTO_SETS struct sets layout = lay_out(task, rest);
    if (!is_as_good(task, &layout))
        return false;
    SWAP(task->cpus, layout);
    return true;
}

/* Tries the CPUs that no other run has, then those too that the fewest have, and so on. */
static void avoid_other_runs(struct task *task, const CpuLoad *load)
{
    Extent__Level level = task->request->method == METHOD(SHARES) ? EXTENT__LEVEL__CORE : task->request->bind->level;
    bool within_core = level == EXTENT__LEVEL__HWTHREAD || level == EXTENT__LEVEL__NUMBERED_CPU;
    for (uint32_t tolerated = 0, next; load; tolerated = next) {
        AUTO_SET hwloc_bitmap_t busy = hwloc_bitmap_alloc();
        next = UINT32_MAX;
        for (size_t cpu = 0; cpu < load->n_runs; cpu++) {
            if (load->runs[cpu] > tolerated && hwloc_bitmap_isset(task->usable, cpu)) {
                hwloc_bitmap_set(busy, cpu);
                next = MIN(next, load->runs[cpu]);
            }
        }
        if (hwloc_bitmap_iszero(busy) || (within_core && avoid(task, busy, EXTENT__LEVEL__CORE)) ||
            avoid(task, busy, level))
            return;
    }
}

static bool choose_cpus(struct task *task, const CpuLoad *load)
{
    const BindRequest *request = task->request;
    if (hwloc_bitmap_iszero(task->usable))
        return impossible(task, "shorten I_MPI_PIN_PROCESSOR_EXCLUDE_LIST, or check HWLOC_XMLFILE",
                          "none of the job's CPUs is left to bind to");
    if (request->method == METHOD(DEALT) || request->method == METHOD(DOMAINS) || request->method == METHOD(SHARES)) {
        if ((request->method != METHOD(SHARES) && !check_extent(task, request->bind)) ||
            (request->method == METHOD(DEALT) && !check_extent(task, request->map)))
            return false;
        task->cpus = lay_out(task, task->usable);
        assert(task->cpus.items && task->cpus.count == task->ranks);
        avoid_other_runs(task, load);
        return true;
    }
    for (size_t rank = 0; rank < task->ranks; rank++) {
        if (rank >= request->n_lists && !(request->lists_repeat && request->n_lists)) {
            sets_copy(&task->cpus, task->machine->cpus);
            continue;
        }
        const CpuList *list = request->lists[rank % request->n_lists];
        sets_take(&task->cpus, set_of(list->cpus, list->n_cpus));
        if (!check_within(task, "CPU", task->cpus.items[rank], task->usable))
            return false;
    }
    return true;
}

static bool check_gpus(struct task *task)
{
    const BindRequest *request = task->request;
    size_t count = task->machine->gpu_count, needed = task->ranks * request->gpus_per_rank;
    if (!count && (needed || request->method == METHOD(NEAR_GPU)))
        return impossible(task,
                          needed ? "ask the scheduler for NVIDIA GPUs, or leave out -gpus-per-proc"
                                 : "ask the scheduler for NVIDIA GPUs, or bind to something else",
                          "the job has no GPUs%s%s", request->gpus_limited ? " among CUDA_VISIBLE_DEVICES=" : "",
                          request->visible_gpus);
    if (count < needed)
        return impossible(task, "ask the scheduler for more, or run fewer ranks per node",
                          "-gpus-per-proc %u needs %zu GPUs, but the job has %zu", request->gpus_per_rank, needed,
                          count);
    return true;
}

static void bind_near(struct task *task, size_t rank, const size_t *gpus, size_t count)
{
    AUTO_SET hwloc_bitmap_t near = hwloc_bitmap_alloc();
    for (size_t i = 0; i < count; i++)
        hwloc_bitmap_or(near, near, task->machine->gpus[gpus[i]].cpus);
    /* A scheduler may well give CPUs on one socket and GPUs on another. */
    if (hwloc_bitmap_intersects(near, task->usable))
        hwloc_bitmap_and(task->cpus.items[rank], near, task->usable);
}

static char *gpu_names(const struct machine *machine, const size_t *gpus, size_t count)
{
    struct buffer names = {};
    for (size_t i = 0; i < count; i++) {
        if (i)
            buffer_append(&names, ",", 1);
        buffer_append(&names, machine->gpus[gpus[i]].name, strlen(machine->gpus[gpus[i]].name));
    }
    buffer_append(&names, "", 1);
    return (char *)names.data;
}

static hwloc_bitmap_t numa_nodes_for(const struct task *task, hwloc_const_bitmap_t cpus)
{
    const BindRequest *request = task->request;
    hwloc_bitmap_t nodes = set_of(request->memory_nodes, request->n_memory_nodes);
    if (request->n_memory_nodes)
        return nodes;
    hwloc_cpuset_to_nodeset(task->machine->topology, cpus, nodes);
    hwloc_bitmap_and(nodes, nodes, task->machine->numa_nodes);
    if (request->memory == BIND_REQUEST__MEMORY__INTERLEAVE || hwloc_bitmap_iszero(nodes))
        hwloc_bitmap_copy(nodes, task->machine->numa_nodes);
    return nodes;
}

static void write_answer(struct task *task)
{
    const BindRequest *request = task->request;
    size_t each = request->gpus_per_rank;
    AUTO_FREE size_t *gpus = choose_gpus(task->machine, &task->cpus, each);
    for (size_t rank = 0; rank < task->ranks; rank++) {
        if (request->method == METHOD(NEAR_GPU))
            bind_near(task, rank, each ? gpus + rank * each : &(size_t){ rank % task->machine->gpu_count }, each ?: 1);
        RankBinding *binding = message_new(&rank_binding__descriptor);
        binding->cpus = set_numbers(task->cpus.items[rank], &binding->n_cpus);
        binding->bound = request->method == METHOD(LISTED) ? request->lists_repeat || rank < request->n_lists
                                                           : request->method != METHOD(UNBOUND);
        AUTO_SET hwloc_bitmap_t nodes = numa_nodes_for(task, task->cpus.items[rank]);
        binding->numa_nodes = set_numbers(nodes, &binding->n_numa_nodes);
        binding->gpus = gpu_names(task->machine, gpus + rank * each, each);
        APPEND(task->answer->ranks, task->answer->n_ranks, binding);
    }
}

Bindings *map_ranks(const struct machine *machine, const BindQuestion *question)
{
    const BindRequest *request = question->request;
    AUTO_SET hwloc_bitmap_t memory = set_of(request->memory_nodes, request->n_memory_nodes);
    AUTO_SET hwloc_bitmap_t usable = set_of(request->excluded_cpus, request->n_excluded_cpus);
    hwloc_bitmap_andnot(usable, machine->cpus, usable);
    struct task task = { machine, request, question->rank_count, usable, .answer = message_new(&bindings__descriptor) };
    if (check_gpus(&task) && check_within(&task, "NUMA node", memory, machine->numa_nodes) &&
        choose_cpus(&task, question->load))
        write_answer(&task);
    sets_free(&task.cpus);
    return task.answer;
}
