/* scale [NODES [SCENARIO]]: the real hydrun, from its command line to its exit, over a simulated cluster with 128 ranks
 * on a node. The default size is about the smallest whose tree has three levels. Given NODES, it prints its figures. */
#include "scale.h"

#include "call.h"
#include "cli/hydrun/run.h"
#include "exchange.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define MEMORY_LIMIT 200000000
/* A fault must not take the machine's memory. */
#define RUNAWAY_BYTES 3000000000
/* Twice the places: a turn can run out just before its answer is read. */
#define MOST_CALLS 512
#define BEYOND_THE_LIMIT SIZE_MAX

static struct scenario scenarios[] = {
    { "block", BLOCK, SUCCEED, .pmix = true },
    { "cyclic", CYCLIC, SUCCEED, .pmix = true },
    { "uneven", UNEVEN, SUCCEED, .pmix = true },
    { "line-for-each-rank", LINE_FOR_EACH_RANK, SUCCEED, .pmix = true },
    { "puts-of-62-bytes", UNEVEN, SUCCEED, .put_size = 62 }, /* as Intel MPI's */
    { "too-many-puts", BLOCK, SUCCEED, BEYOND_THE_LIMIT, .status = 126, .message = "past the limit of 512 MiB" },
    { "all-exit-alike", CYCLIC, EXIT_ALIKE, .status = 3, .message = "ended in the same way" },
    { "all-exit-differently", BLOCK, EXIT_DIFFERENTLY, .status = 128 + SIGFPE, .message = "was killed by SIGFPE" },
    { "no-program", BLOCK, LACK_PROGRAM, .status = 127, .message = "./app does not exist" },
    { "a-third-of-the-nodes-crash", CYCLIC, LOSE_NODES, .status = 125, .message = "rebooted without shutting down" },
    { "puts-of-400-bytes", BLOCK, SUCCEED, .put_size = 400 }, /* slow, so only with NODES */
};

const struct scenario *scenario;
struct figures *figures;
size_t node_count = 1100;
struct run simulated_run = { .findings = FINDINGS__INIT };
static bool prints_figures;

#ifdef __SANITIZE_ADDRESS__
/* Under ASan the resident size says nothing, so what is allocated stands for it. */
int install_hooks(void (*allocated)(const void *, size_t),
                  void (*freed)(const void *)) __asm__("__sanitizer_install_malloc_and_free_hooks");
size_t allocated_size(const void *memory) __asm__("__sanitizer_get_allocated_size");
static ssize_t held_bytes, most_bytes;

static void on_allocated(const void *, size_t size)
{
    held_bytes += (ssize_t)size;
    most_bytes = MAX(most_bytes, held_bytes);
    if (held_bytes > RUNAWAY_BYTES)
        abort();
}

static void on_freed(const void *memory)
{
    held_bytes -= (ssize_t)allocated_size(memory);
}
#endif

static size_t peak_bytes(void)
{
#ifdef __SANITIZE_ADDRESS__
    return most_bytes;
#else
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_maxrss << 10;
#endif
}

/* The last thing that hydrun calls. */
void wrap_forks_wait(struct run *run) __asm__("__wrap_forks_wait");
void wrap_forks_wait(struct run *run)
{
    figures->hydrun_bytes = peak_bytes();
    figures->hydrun_us = clock() * (SECOND / CLOCKS_PER_SEC);
    waitpid(run->nodes[0].forked_pid, nullptr, 0);
}

static void write_hosts(int fd)
{
    FILE *file = fdopen(dup(fd), "w");
    if (!file)
        abort();
    size_t lines = node_count * (scenario->placement == LINE_FOR_EACH_RANK ? RANKS_PER_NODE : 1);
    for (size_t line = 0; line < lines; line++) {
        size_t node = line % node_count, slots = scenario->placement == BLOCK ? RANKS_PER_NODE : 1;
        if (scenario->placement == UNEVEN) /* each pair makes up for itself */
            slots = node % 2 ? RANKS_PER_NODE + node / 2 * 37 % 64 : RANKS_PER_NODE - node / 2 * 37 % 64;
        if (node)
            fprintf(file, "node%05zu:%zu\n", node, slots);
        else
            fprintf(file, "localhost:%zu\n", slots);
    }
    fclose(file);
}

/* The grace keeps hydrun from giving up on a cluster that one slow process simulates. */
static void become_hydrun(int hosts_fd, int said_fd)
{
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(said_fd, STDERR_FILENO);
    clearenv();
    signal(SIGSEGV, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    char *hosts = xasprintf("/proc/self/fd/%d", hosts_fd), *size = xasprintf("%zu", node_count * RANKS_PER_NODE);
    char *words[] = { "hydrun", "--grace", "1h", "--report", "/dev/null", "-f", hosts, "-n", size, "./app", nullptr };
#ifdef __SANITIZE_ADDRESS__
    install_hooks(on_allocated, on_freed);
#else
    setrlimit(RLIMIT_DATA, &(struct rlimit){ RUNAWAY_BYTES, RUNAWAY_BYTES });
#endif
    cluster_prepare();
    run_prepare("hydrun");
    plan_make(&simulated_run.plan, COUNT_OF(words) - 1, words);
    figures->mapping_bytes = strlen(simulated_run.plan.launch.pmi_mapping);
    simulated_run.front_end = &hydrun_front_end;
    _exit(run_to_end(&simulated_run));
}

static int run_hydrun(struct buffer *said)
{
    AUTO_CLOSE int hosts_fd = memfd_create("hosts", MFD_CLOEXEC);
    AUTO_CLOSE int said_fd = memfd_create("said", MFD_CLOEXEC);
    write_hosts(hosts_fd);
    *figures = (struct figures){};
    fflush(stdout);
    alarm(900);
    pid_t pid = fork();
    if (pid == 0)
        become_hydrun(hosts_fd, said_fd);
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", said_fd);
    assert_int_equal(read_file(AT_FDCWD, path, 64 << 20, said), 0);
    return status;
}

static void print_figures(const struct buffer *said)
{
    const struct figures *f = figures;
    printf("%s: hydrun %zu MB, %.2f s of CPU, %zu links, %zu calls; a node %zu links; %zu levels\n"
           "  bytes: launch %zu, mapping %zu, layout %zu, verdict %zu, message %zu; storing the puts %.2f s\n%.3000s",
           scenario->name, f->hydrun_bytes / 1000000, (double)f->hydrun_us / SECOND, f->hydrun_links + 1,
           f->hydrun_calls, f->node_links, f->depth, f->launch_bytes, f->mapping_bytes, f->layout_bytes,
           f->verdict_bytes, said->size, (double)f->store_us / SECOND, (char *)said->data);
}

static void stays_within_bounds(void **state)
{
    static struct buffer said;
    size_t size = node_count * RANKS_PER_NODE;
    struct scenario *chosen = *state;
    if (chosen->put_size == BEYOND_THE_LIMIT)
        chosen->put_size = BARRIER_LIMIT / size + 1;
    scenario = chosen;
    buffer_free(&said);
    int status = run_hydrun(&said);
    if (prints_figures || status != W_EXITCODE(scenario->status, 0))
        print_figures(&said);

    assert_int_equal(status, W_EXITCODE(scenario->status, 0));
    assert_true(scenario->message ? strstr((char *)said.data, scenario->message) != nullptr : !said.size);
    assert_in_range(said.size, 0, 3000);
    assert_int_equal(figures->nodes, node_count);
    assert_int_equal(figures->ranks, size);
    assert_in_range(figures->hydrun_bytes, 1, MEMORY_LIMIT);
    assert_in_range(figures->node_links, 1, FANOUT + 1);
    assert_in_range(figures->hydrun_calls, 0, MOST_CALLS);
    assert_in_range(figures->launch_bytes, 1, 1000 + 50 * node_count / figures->hydrun_links);
    assert_in_range(figures->verdict_bytes, 1, 40000 + 10 * node_count);
    if (scenario->pmix) {
        assert_in_range(figures->layout_bytes, 1, 30 * node_count);
        assert_int_equal(figures->hosts_found, size);
        assert_int_equal(figures->answers, 2 * node_count);
    }
    if (scenario->put_size && !scenario->status) {
        assert_int_equal(figures->barriers_passed, 2 * node_count);
        assert_int_equal(figures->puts_found, size);
    }
}

int main(int argc, char **argv)
{
    prints_figures = argc > 1;
    if (argc > 1)
        node_count = strtoul(argv[1], nullptr, 10);
    if (node_count < (size_t)4 * FANOUT || node_count % 2) {
        fprintf(stderr, "usage: scale [NODES [SCENARIO]], with an even number of nodes from %d\n", 4 * FANOUT);
        return 2;
    }
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    figures = mmap(nullptr, sizeof *figures, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct CMUnitTest tests[COUNT_OF(scenarios)];
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        tests[i] = (struct CMUnitTest){ scenarios[i].name, stays_within_bounds, .initial_state = &scenarios[i] };
    return _cmocka_run_group_tests("scale", tests, COUNT_OF(tests) - !prints_figures, nullptr, nullptr);
}
