/* From command lines to each rank's CPUs, NUMA nodes and GPUs, on synthetic machines. */
#include "cli/hydrun/plan/plan.h"
#include "daemon/shepherd/binding/binder/mapping.h"
#include "text.h"

#include <argz.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Two sockets, four NUMA nodes, 16 cores and 32 threads: socket 0 has CPUs 0-15, and core 0 has 0-1. */
#define LARGE "pack:2 numa:2 l3:1 l2:4 core:1 pu:2"
/* Numbered as Linux does on x86: core 0 has CPUs 0 and 8. */
#define INTERLEAVED "pack:2 numa:2 core:2 pu:2(indexes=2*8:1*2)"
#define TWO_MEMORIES "pack:2 [numa] [numa] core:4 pu:1"
#define INTEL "I_MPI_ROOT=/ "

struct example {
    const char *line; /* NAME=VALUE words, then options */
    const char *result;
    const char *given;    /* the job's CPUs; NULL for all */
    const char *busy[2];  /* the CPUs of other runs */
    const char *topology; /* NULL for LARGE */
};

static const BindRequest *request_for(const char *line, uint32_t *ranks)
{
    static struct plan plan;
    AUTO_FREE char *command = xasprintf("%s true", line);
    AUTO_FREE char *block = nullptr;
    size_t size;
    assert_int_equal(argz_create_sep(command, ' ', &block, &size), 0);
    AUTO_FREE char **words = block_words((ProtobufCBinaryData){ size, (uint8_t *)block }, 1);
    char **start = words;
    clearenv();
    for (; *start[1] != '-'; start++)
        putenv(start[1]);
    *start = "hydrun";
    plan_make(&plan, (int)(argz_count(block, size) + 1 - (start - words)), start);
    clearenv();
    *ranks = plan.launch.size;
    return plan.launch.binding;
}

static hwloc_bitmap_t parse_set(const char *text)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    assert_int_equal(hwloc_bitmap_list_sscanf(set, text), 0);
    return set;
}

/* Eight GPUs, spread over the NUMA nodes in turn. */
static void add_gpus(struct machine *machine, const BindRequest *request)
{
    struct nearby_gpu gpus[8];
    size_t nodes = hwloc_get_nbobjs_by_type(machine->topology, HWLOC_OBJ_NUMANODE);
    for (size_t i = 0; i < COUNT_OF(gpus); i++) {
        gpus[i] = (struct nearby_gpu){ .name = { 'G', 'P', 'U', '-', (char)('a' + i), '1', '2' } };
        gpus[i].cpus = hwloc_get_obj_by_type(machine->topology, HWLOC_OBJ_NUMANODE, i * nodes / COUNT_OF(gpus))->cpuset;
    }
    select_gpus(machine, gpus, COUNT_OF(gpus), request);
}

static Bindings *map(const struct example *example, const BindRequest *request, uint32_t ranks)
{
    struct machine machine = {};
    hwloc_topology_init(&machine.topology);
    assert_int_equal(hwloc_topology_set_synthetic(machine.topology, example->topology ?: LARGE), 0);
    assert_int_equal(hwloc_topology_load(machine.topology), 0);
    hwloc_obj_t root = hwloc_get_root_obj(machine.topology);
    AUTO_SET hwloc_bitmap_t given = example->given ? parse_set(example->given) : hwloc_bitmap_dup(root->cpuset);
    machine.cpus = given;
    machine.numa_nodes = root->nodeset;
    add_gpus(&machine, request);

    uint32_t runs[32] = {};
    for (size_t i = 0; i < COUNT_OF(example->busy) && example->busy[i]; i++) {
        AUTO_SET hwloc_bitmap_t busy = parse_set(example->busy[i]);
        for (size_t cpu = 0; cpu < COUNT_OF(runs); cpu++)
            runs[cpu] += hwloc_bitmap_isset(busy, cpu);
    }
    CpuLoad load = CPU_LOAD__INIT;
    load.runs = runs;
    load.n_runs = COUNT_OF(runs);
    BindQuestion question = BIND_QUESTION__INIT;
    question.request = (BindRequest *)request;
    question.rank_count = ranks;
    question.load = &load;
    Bindings *answer = map_ranks(&machine, &question);
    free(machine.gpus);
    hwloc_topology_destroy(machine.topology);
    return answer;
}

/* A word for each rank: its CPUs or "-", then @NUMA nodes and /GPUs where those were asked for. */
static char *summarise(const BindRequest *request, const Bindings *answer)
{
    char *text = xstrdup(answer->problem);
    for (size_t i = 0; i < answer->n_ranks; i++) {
        const RankBinding *rank = answer->ranks[i];
        AUTO_FREE char *cpus = format_ranks(rank->cpus, rank->n_cpus, 0);
        AUTO_FREE char *nodes = format_ranks(rank->numa_nodes, rank->n_numa_nodes, 0);
        AUTO_FREE char *before = text;
        text = xasprintf("%s%s%s%s%s%s%s", before, i ? " " : "", rank->bound ? cpus : "-", request->memory ? "@" : "",
                         request->memory ? nodes : "", request->assigns_gpus ? "/" : "", rank->gpus);
    }
    return text;
}

static void check(const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        uint32_t ranks;
        const BindRequest *request = request_for(example->line, &ranks);
        AUTO_MESSAGE Bindings *answer = request ? map(example, request, ranks) : nullptr;
        AUTO_FREE char *result = request ? summarise(request, answer) : xstrdup("no binding");
        if (strcmp(result, example->result) != 0)
            fail_msg("%s: '%s', not '%s'", example->line, result, example->result);
    }
}

#define EXAMPLES(name, ...)                                                                                            \
    static void name(void **)                                                                                          \
    {                                                                                                                  \
        static const struct example examples[] = { __VA_ARGS__ };                                                      \
        check(examples, COUNT_OF(examples));                                                                           \
    }

// clang-format off
EXAMPLES(a_run_that_binds_nothing_has_no_request,
    { "-n 2", .result = "no binding" },
    { "-n 2 -bind-to none -membind none -gpus-per-proc AUTO", .result = "no binding" },
    { "-n 2 -map-by socket", .result = "no binding" },
    { "I_MPI_PIN_DOMAIN=core -n 2", .result = "no binding" },
    { INTEL "I_MPI_PIN=off -n 2", .result = "no binding" },
    { INTEL "-n 2 -genv I_MPI_PIN 0", .result = "no binding" },
    { INTEL "-n 2 -binding pin=off", .result = "no binding" },
    { INTEL "I_MPI_PIN_DOMAIN=core -n 2 -bind-to none", .result = "no binding" })

EXAMPLES(mpich_options,
    { "-n 3 -bind-to socket", .result = "0-15 16-31 0-15" },
    { "-n 3 -bind-to l3cache", .result = "0-7 8-15 16-23" },
    { "-n 7 -bind-to core:3", .result = "0-5 6-11 12-17 18-23 24-29 0-3,30-31 4-9" },
    { "-n 6 -bind-to core -map-by numa", .result = "0-1 8-9 16-17 24-25 2-3 10-11" },
    { "-n 4 -bind-to hwthread -map-by socket", .result = "0 16 1 17" },
    { "-n 6 -bind-to core:3 -map-by numa", .result = "0-5 8-13 16-21 24-29 0-3,6-7 8-11,14-15" },
    { "-n 5 -bind-to numa -map-by core", .result = "0-7 0-7 0-7 0-7 8-15" },
    { "-n 3 -bind-to core:2 -map-by core", .result = "0-3 2-5 4-7" },
    { "-n 5 -bind-to socket -map-by core:4", "0-5 0-5 6-11 0-5 0-5", .topology = "pack:2 core:6 pu:1" },
    { "-n 4 -bind-to user:0+2,4-7,1", .result = "0,2 4-7 1 -" },
    { "-n 3 -bind-to hwthread", "0 8 1", .topology = INTERLEAVED },
    { "-n 3 -bind-to rr", "0 1 2", .topology = INTERLEAVED },
    { "-n 2 -bind-to numa", "0-3 4-7", .topology = TWO_MEMORIES },
    { "HYDRA_BINDING=core HYDRA_MAPPING=socket HYDRA_MEMBIND=bind -n 2", .result = "0-1@0 16-17@2" },
    { "HYDRA_BINDING=core -n 2 -binding socket", .result = "0-15 16-31" })

EXAMPLES(intel_pinning,
    { INTEL "-n 3", .result = "0-7 8-15 16-31" },
    { INTEL "-n 6", .result = "0-5 6-11 12-15 16-21 22-27 28-31" },
    { INTEL "-n 9", .result = "0-3 4-5 6-7 8-11 12-15 16-19 20-23 24-27 28-31" },
    { INTEL "-n 9", "0,8 1 9 2,10 3,11 4,12 5,13 6,14 7,15", .topology = INTERLEAVED },
    { INTEL "-n 3 -bind-to core", .result = "0-1 2-3 4-5" },
    { INTEL "I_MPI_PIN_DOMAIN=core -n 3", .result = "0-1 2-3 16-17" },
    { INTEL "I_MPI_PIN_DOMAIN=Socket -n 3", .result = "0-15 16-31 0-15" },
    { INTEL "I_MPI_PIN_DOMAIN=node -n 2", .result = "0-31 0-31" },
    { INTEL "I_MPI_PIN_DOMAIN=cache -n 2", .result = "0-7 16-23" },
    { INTEL "I_MPI_PIN_DOMAIN=3 -n 4", .result = "0-2 8-10 16-18 24-26" },
    { INTEL "I_MPI_PIN_DOMAIN=40 -n 2", .result = "0-31 0-31" },
    { INTEL "OMP_NUM_THREADS=2 -n 3 -genv I_MPI_PIN_DOMAIN omp:compact -env OMP_NUM_THREADS 4,2", .result = "0-3 4-7 16-19" },
    { INTEL "I_MPI_PIN_DOMAIN=[F,0x130] -n 3", .result = "0-3 4-5,8 0-3" },
    { INTEL "I_MPI_PIN_DOMAIN=core I_MPI_PIN_ORDER=scatter -n 6", .result = "0-1 16-17 4-5 20-21 8-9 24-25" },
    { INTEL "I_MPI_PIN_DOMAIN=numa -n 3 -binding domain=core;order=compact", .result = "0-1 2-3 4-5" },
    { INTEL "I_MPI_PIN_CELL=core -n 4", .result = "0,2,4,6 8,10,12,14 16,18,20,22 24,26,28,30" },
    { INTEL "I_MPI_PIN_PROCESSOR_LIST=5,1-2 -n 4", .result = "5 1 2 5" },
    { INTEL "I_MPI_PIN_PROCESSOR_LIST=allcores -n 3", .result = "0 2 4" },
    { INTEL "I_MPI_PIN_PROCESSOR_LIST=allcores:map=scatter -n 2", .result = "0 16" },
    { INTEL "I_MPI_PIN_PROCESSOR_LIST=7 I_MPI_PIN_DOMAIN=socket -n 1", .result = "0-15" },
    { INTEL "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0-3 -n 2", .result = "4-15 16-31" })

EXAMPLES(ranks_keep_to_the_jobs_cpus,
    { "-n 3 -bind-to core", "5 6-7 20", .given = "5-7,20" },
    { "-n 2 -bind-to socket", "5-7 20", .given = "5-7,20" },
    { "-n 5 -bind-to core -map-by socket", "14-15 16-17 18-19 20-21 14-15", .given = "14-21" },
    { INTEL "-n 4", "14-15 16-17 18-19 20-21", .given = "14-21" },
    { "-n 1 -bind-to user:3-5", "the binding names CPU 3, but the job has only 4-7", .given = "4-7" },
    { INTEL "I_MPI_PIN_PROCESSOR_LIST=0,99 -n 2", .result = "the binding names CPU 99, but the job has only 0-31" },
    { "-n 1 -bind-to core:3", "the binding needs 3 cores, but the job has 2", .given = "4-7" },
    { "-n 1 -bind-to l4cache", .result = "the node has no L4 caches" })

EXAMPLES(ranks_avoid_other_runs,
    { "-n 2 -bind-to core", "4-5 6-7", .busy = { "0-2" } },
    { "-n 1 -bind-to hwthread", "2", .busy = { "0" } },
    { "-n 1 -bind-to hwthread", "1", .given = "0-1", .busy = { "0" } },
    { "-n 1 -bind-to socket", "16-31", .busy = { "3" } },
    { "-n 2 -bind-to core -map-by socket", "2-3 18-19", .busy = { "0-1,16-17" } },
    { "-n 1 -bind-to core", "2-3", .busy = { "0-31", "0-1" } },
    { "-n 2 -bind-to core", "0-1 2-3", .given = "0-3", .busy = { "0-1" } },
    { "-n 1 -bind-to user:0", "0", .busy = { "0" } },
    { INTEL "-n 2", "16-23 24-31", .busy = { "0-15" } },
    { INTEL "-n 2", "0-15 16-31", .busy = { "0-29" } },
    { INTEL "OMP_NUM_THREADS=16 -n 2", "0-15 16-31", .busy = { "0-15" } },
    { INTEL "I_MPI_PIN_DOMAIN=4 -n 2", "4-7 20-23", .busy = { "0-3,16-19" } })

EXAMPLES(memory,
    { "-n 2 -bind-to socket -membind bind", .result = "0-15@0-1 16-31@2-3" },
    { "-n 1 -membind bind:1,3", .result = "-@1,3" },
    { "-n 1 -bind-to core -membind interleave", .result = "0-1@0-3" },
    { "-n 1 -membind interleave:3-4", .result = "the binding names NUMA node 4, but the job has only 0-3" })

EXAMPLES(gpus,
    { "CUDA_VISIBLE_DEVICES=2,3 -n 2 -gpus-per-proc 1", .result = "-/2 -/3" },
    { "-n 2 -gpus-per-proc 4", .result = "-/0,1,2,3 -/4,5,6,7" },
    { "-n 1 -gpus-per-proc 0", .result = "-/" },
    { "-n 4 -gpus-per-proc 1 -bind-to numa", .result = "0-7/0 8-15/2 16-23/4 24-31/6" },
    { "-n 2 -gpus-per-proc 3 -bind-to core -map-by socket", .result = "0-1/0,1,2 16-17/4,5,6" },
    { "-n 3 -gpus-per-proc 2 -bind-to user:16,17,24", .result = "16/4,5 17/0,1 24/6,7" },
    { "-n 2 -gpus-per-proc 2 -bind-to user:16,17", .result = "16/4,5 17/6,7" },
    { INTEL "CUDA_VISIBLE_DEVICES=GPU-h,1 -n 2 -gpus-per-proc 1", .result = "0-15/1 16-31/GPU-h" },
    { "CUDA_VISIBLE_DEVICES=0 -genv CUDA_VISIBLE_DEVICES 7,2 -n 2 -gpus-per-proc 1 -bind-to gpu", .result = "24-31/7 8-15/2" },
    { "CUDA_VISIBLE_DEVICES=7,0 -n 3 -bind-to gpu", "4-7 4-7 4-7", .given = "4-7" },
    { "-n 3 -gpus-per-proc 3", .result = "-gpus-per-proc 3 needs 9 GPUs, but the job has 8" },
    { "CUDA_VISIBLE_DEVICES=1,1,9,2 -n 2 -gpus-per-proc 1", .result = "-gpus-per-proc 1 needs 2 GPUs, but the job has 1" },
    { "CUDA_VISIBLE_DEVICES= -n 1 -gpus-per-proc 1", .result = "the job has no GPUs among CUDA_VISIBLE_DEVICES=" })
// clang-format on

static char *random_cpus(unsigned *seed)
{
    AUTO_SET hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    hwloc_bitmap_from_ulong(cpus, (unsigned long)rand_r(seed) << 1 | 1UL << rand_r(seed) % 32);
    char *text;
    hwloc_bitmap_list_asprintf(&text, cpus);
    return text;
}

/* Whatever the job was given and others hold, each rank gets some of the former, to itself if there are enough. */
static void any_cpuset_is_kept_to(void **)
{
    static const char *const lines[] = {
        "-bind-to hwthread -map-by socket",
        "-bind-to rr",
        INTEL "-l",
        INTEL "I_MPI_PIN_ORDER=scatter -l",
        INTEL "I_MPI_PIN_DOMAIN=1 I_MPI_PIN_ORDER=spread -l",
        INTEL "I_MPI_PIN_PROCESSOR_LIST=allcores -l",
    };
    for (unsigned round = 0, seed = 1; round < 1200; round++) {
        AUTO_FREE char *given_text = random_cpus(&seed);
        AUTO_FREE char *busy_text = random_cpus(&seed);
        AUTO_FREE char *line = xasprintf("%s -n %d", lines[round % COUNT_OF(lines)], 1 + rand_r(&seed) % 24);
        uint32_t ranks;
        const BindRequest *request = request_for(line, &ranks);
        AUTO_MESSAGE Bindings *answer =
            map(&(struct example){ .given = given_text, .busy = { busy_text } }, request, ranks);
        assert_int_equal(answer->n_ranks, ranks);
        AUTO_SET hwloc_bitmap_t left = parse_set(given_text);
        bool enough = (uint32_t)hwloc_bitmap_weight(left) >= ranks;
        for (size_t i = 0; i < ranks; i++) {
            AUTO_SET hwloc_bitmap_t cpus = set_of(answer->ranks[i]->cpus, answer->ranks[i]->n_cpus);
            if (hwloc_bitmap_iszero(cpus) || !hwloc_bitmap_isincluded(cpus, left))
                fail_msg("%s on CPUs %s, with %s busy: rank %zu", line, given_text, busy_text, i);
            if (enough)
                hwloc_bitmap_andnot(left, left, cpus);
        }
    }
}

int main(void)
{
    /* The first topology settles the plugins for as long as it lives. */
    hwloc_topology_t first;
    setenv("HWLOC_PLUGINS_PATH", "", true);
    hwloc_topology_init(&first);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_that_binds_nothing_has_no_request),
        cmocka_unit_test(mpich_options),
        cmocka_unit_test(intel_pinning),
        cmocka_unit_test(ranks_keep_to_the_jobs_cpus),
        cmocka_unit_test(ranks_avoid_other_runs),
        cmocka_unit_test(memory),
        cmocka_unit_test(gpus),
        cmocka_unit_test(any_cpuset_is_kept_to),
    };
    /* cmocka would look for this again after the tests have cleared the environment. */
    if (getenv("CMOCKA_MESSAGE_OUTPUT"))
        cmocka_set_message_output(CM_OUTPUT_TAP);
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    hwloc_topology_destroy(first);
    return failures;
}
