/* Options that bind ranks to CPUs, memory and GPUs, in MPICH's terms. */
#include "binding_options.h"

#include "input.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

#define LEVELS "machine, socket, numa, l1cache to l5cache, core or hwthread"
#define MAX_LISTED (1 << 20)

BindRequest *binding_of(struct request *request)
{
    Launch *launch = &request->plan->launch;
    if (!launch->binding)
        launch->binding = message_new(&bind_request__descriptor);
    return launch->binding;
}

Extent *extent_new(Extent__Level level, uint32_t count)
{
    Extent *extent = message_new(&extent__descriptor);
    extent->level = level;
    extent->count = count;
    return extent;
}

bool read_numbers(const char *text, const char *separator, uint32_t limit, uint32_t **numbers, size_t *count)
{
    static size_t listed;
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy; rest;) {
        char *range = strsep(&rest, separator);
        range += strspn(range, BLANKS);
        const char *start = strsep(&range, "-");
        uint64_t first, last;
        if (!parse_number(start, 0, limit - 1, &first) || !parse_number(range ?: start, first, limit - 1, &last))
            return false;
        if ((listed += last - first + 1) > MAX_LISTED)
            refuse("the binding lists more than %d CPUs in all; bind to cores or sockets instead", MAX_LISTED);
        for (uint64_t number = first; number <= last; number++)
            APPEND(*numbers, *count, number);
    }
    return true;
}

const char *run_variable(const struct request *request, const char *name)
{
    const char *common = scope_variable(&request->run, name) ?: getenv(name), *first = nullptr;
    for (size_t i = 0; i < request->part_count; i++) {
        const char *value = scope_variable(&request->parts[i].scope, name) ?: common;
        if (i && (value && first ? strcmp(value, first) != 0 : value != first))
            refuse("%s differs between the parts, but one binding holds for the whole run; set it with -genv", name);
        first = value;
    }
    return first;
}

/* LEVEL or LEVEL:N, or NULL. */
static Extent *read_extent(const char *option, const char *text)
{
    static const char *const names[] = {
        [EXTENT__LEVEL__MACHINE] = "machine|board",
        [EXTENT__LEVEL__SOCKET] = "socket|sockets|package",
        [EXTENT__LEVEL__NUMA] = "numa|numanode",
        [EXTENT__LEVEL__L5] = "l5cache|l5dcache|l5ucache",
        [EXTENT__LEVEL__L4] = "l4cache|l4dcache|l4ucache",
        [EXTENT__LEVEL__L3] = "l3cache|l3dcache|l3ucache",
        [EXTENT__LEVEL__L2] = "l2cache|l2dcache|l2ucache",
        [EXTENT__LEVEL__L1] = "l1cache|l1dcache|l1ucache",
        [EXTENT__LEVEL__CORE] = "core|cores",
        [EXTENT__LEVEL__HWTHREAD] = "hwthread|hwthreads|thread|pu",
    };
    AUTO_FREE char *copy = xstrdup(text);
    char *count = copy;
    const char *name = strsep(&count, ":");
    AUTO_FREE char *what = xasprintf("N in %s %s:N", option, name);
    for (size_t level = 0; level < COUNT_OF(names); level++)
        if (is_one_of(name, names[level]))
            return extent_new(level, count ? number_or_refuse(what, count, 1, MAX_CPUS) : 1);
    return nullptr;
}

static void read_user_lists(BindRequest *binding, const char *option, const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy; rest;) {
        CpuList *list = message_new(&cpu_list__descriptor);
        if (!read_numbers(strsep(&rest, ","), "+", MAX_CPUS, &list->cpus, &list->n_cpus))
            refuse("%s user: takes each rank's CPUs, as in user:0+2,4-7, not '%s'", option, text);
        APPEND(binding->lists, binding->n_lists, list);
    }
}

static void read_bind_to(struct request *request, const char *option, const char *value)
{
    BindRequest *binding = binding_of(request);
    request->binding_chosen = true;
    binding->n_lists = 0;
    if (is_one_of(value, "none")) {
        binding->method = BIND_REQUEST__METHOD__UNBOUND;
    } else if (is_one_of(value, "gpu")) {
        binding->method = BIND_REQUEST__METHOD__NEAR_GPU;
    } else if (strncmp(value, "user:", 5) == 0) {
        binding->method = BIND_REQUEST__METHOD__LISTED;
        read_user_lists(binding, option, value + 5);
    } else {
        binding->method = BIND_REQUEST__METHOD__DEALT;
        binding->bind =
            is_one_of(value, "rr") ? extent_new(EXTENT__LEVEL__NUMBERED_CPU, 1) : read_extent(option, value);
        if (!binding->bind)
            refuse("%s takes none, rr, gpu, user:LIST, " LEVELS ", not '%s'", option, value);
    }
}

/* The value shows whether Intel's grammar is meant. */
static void set_binding(const struct use *use)
{
    if (strchr(use->value, '='))
        use->request->pinning = use->value;
    else
        read_bind_to(use->request, use->name, use->value);
}

static void set_cpu_bind(const struct use *use)
{
    if (!is_one_of(use->value, "none"))
        refuse("%s %s is not supported; use -bind-to", use->name, use->value);
    read_bind_to(use->request, use->name, use->value);
}

void read_map_by(const struct use *use)
{
    if (!is_one_of(use->value, "gpu") && !(binding_of(use->request)->map = read_extent(use->name, use->value)))
        refuse("%s takes node, slot, ppr:N:node, " LEVELS ", not '%s'", use->name, use->value);
    use->request->maps_by_gpu = is_one_of(use->value, "gpu");
}

static void set_membind(const struct use *use)
{
    static const char *const policies[] = { "none", "firsttouch", "bind", "interleave" };
    BindRequest *binding = binding_of(use->request);
    AUTO_FREE char *copy = xstrdup(use->value);
    char *nodes = copy;
    const char *name = strsep(&nodes, ":");
    size_t policy = 0;
    while (policy < COUNT_OF(policies) && !is_one_of(name, policies[policy]))
        policy++;
    binding->memory = policy;
    binding->n_memory_nodes = 0;
    if (policy == COUNT_OF(policies) ||
        (nodes && (policy < BIND_REQUEST__MEMORY__BIND ||
                   !read_numbers(nodes, ",", MAX_NUMA_NODES, &binding->memory_nodes, &binding->n_memory_nodes))))
        refuse(
            "%s takes none, firsttouch, bind or interleave, the last two with NUMA nodes if wanted, as in bind:0,2-3; "
            "not '%s'",
            use->name, use->value);
}

static void set_gpus(const struct use *use)
{
    BindRequest *binding = binding_of(use->request);
    binding->assigns_gpus = strcasecmp(use->value, "auto") != 0;
    binding->gpus_per_rank = binding->assigns_gpus ? number_or_refuse(use->name, use->value, 0, 1024) : 0;
}

static void set_report(const struct use *use)
{
    binding_of(use->request)->report = true;
}

// clang-format off
static const struct option binding_rows[] = {
    { "-bind-to -binding", "WHAT", set_binding, "none, hwthread, core[:N], l3cache, numa, socket, gpu, rr, user:0+1,2-3", RUN, 0 },
    { "-membind", "POLICY", set_membind, "none, firsttouch, bind[:NODES] or interleave[:NODES]", RUN, 0 },
    { "-gpus-per-proc", "N", set_gpus, "give each rank the N nearest of the job's GPUs", RUN, 0 },
    { "-report-bindings", nullptr, set_report, "print each rank's CPUs, NUMA nodes and GPUs", RUN, 0 },
    { "-cpu-bind", "none", set_cpu_bind, nullptr, RUN, 0 },
};
// clang-format on

const struct option_group binding_options = { "Binding", binding_rows, COUNT_OF(binding_rows) };

void settle_binding(struct request *request)
{
    BindRequest *binding = binding_of(request);
    if (!request->binding_chosen && (request->pinning || request->dialect == DIALECT_INTEL))
        read_pinning(request);
    if (request->maps_by_gpu && binding->method != BIND_REQUEST__METHOD__NEAR_GPU)
        refuse("-map-by gpu goes only with -bind-to gpu");
    if (binding->method == BIND_REQUEST__METHOD__DEALT && !binding->map)
        binding->map = message_copy(binding->bind);
    if (binding->gpus_per_rank || binding->method == BIND_REQUEST__METHOD__NEAR_GPU) {
        const char *visible = run_variable(request, "CUDA_VISIBLE_DEVICES");
        binding->gpus_limited = visible != nullptr;
        binding->visible_gpus = xstrdup(visible ?: "");
    }
    if (!binding->method && !binding->memory && !binding->assigns_gpus && !binding->report)
        request->plan->launch.binding = nullptr;
}
