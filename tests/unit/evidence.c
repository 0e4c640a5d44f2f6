/* Files in a temporary directory stand in for the kernel's. tests/guest meets the real ones. */
#include "lib/evidence/sources.h"

#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>

#include <cmocka.h>

#define DUMPED (SIGSEGV | WCOREFLAG)
#define UNLIMITED UINT64_MAX

static int enter_directory(void **state)
{
    *state = xasprintf("%s/hydrad-evidence-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_one(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static int remove_directory(void **state)
{
    AUTO_FREE char *directory = *state;
    return nftw(directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash = parent; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(parent, 0700);
    }
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(write_all(fd, text, strlen(text)), strlen(text));
}

static struct oom_baseline *v2_baseline(void)
{
    put("proc/meminfo", "MemTotal:        2048 kB\n");
    put("cg/job/memory.max", "1048576\n");
    put("cg/job/memory.events.local", "max 9\noom 4\noom_kill 0\n");
    put("cg/job/step/memory.events.local", "oom 0\noom_kill 0\n");
    put("cg/job/step/memory.events", "oom 0\noom_kill 2\noom_group_kill 0\n");
    return oom_baseline_from("cg/job/step/no-controller", strlen("cg"), false, "proc");
}

static void expect_one_kill(struct oom_baseline *baseline, bool node_wide, const char *cgroup, uint64_t limit)
{
    AUTO_MESSAGE OomCounters *counters = oom_since(baseline);
    assert_non_null(counters);
    assert_int_equal(counters->kills, 1);
    assert_int_equal(counters->node_wide, node_wide);
    assert_string_equal(counters->cgroup, cgroup);
    assert_int_equal(counters->limit_bytes, limit);
    oom_baseline_free(baseline);
}

static void earlier_kills_and_a_neighbours_do_not_count(void **)
{
    struct oom_baseline *baseline = v2_baseline();
    put("cg/job/memory.events.local", "oom 5\noom_kill 0\n");
    assert_null(oom_since(baseline));
    oom_baseline_free(baseline);
}

static void an_ancestors_limit_is_found(void **)
{
    struct oom_baseline *baseline = v2_baseline();
    put("cg/job/memory.events.local", "oom 15\noom_kill 0\n");
    put("cg/job/step/memory.events", "oom 0\noom_kill 3\n");
    expect_one_kill(baseline, false, "/job", 1048576);
}

static void a_kill_with_no_limit_reached_is_node_wide(void **)
{
    struct oom_baseline *baseline = v2_baseline();
    put("cg/job/step/memory.events", "oom 0\noom_kill 3\n");
    expect_one_kill(baseline, true, "", 2097152);
}

static void a_limit_below_us_is_not_blamed_on_the_node(void **)
{
    struct oom_baseline *baseline = v2_baseline();
    put("cg/job/step/memory.events", "oom 1\noom_kill 3\n");
    expect_one_kill(baseline, false, "", 0);
}

static void a_limit_above_a_container_is_not_blamed_on_the_node(void **)
{
    put("cg/memory.events", "oom 0\noom_kill 0\n");
    struct oom_baseline *baseline = oom_baseline_from("cg", strlen("cg"), false, "proc");
    put("cg/memory.events", "oom 0\noom_kill 1\n");
    expect_one_kill(baseline, false, "", 0);
}

static void v1_finds_a_limit_that_includes_swap(void **)
{
    put("cg/job/memory.limit_in_bytes", "4096\n");
    put("cg/job/memory.failcnt", "0\n");
    put("cg/job/memory.memsw.limit_in_bytes", "8192\n");
    put("cg/job/memory.memsw.failcnt", "0\n");
    put("cg/job/task/memory.failcnt", "0\n");
    put("cg/job/task/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 0\n");
    struct oom_baseline *baseline = oom_baseline_from("cg/job/task", strlen("cg"), true, "proc");
    put("cg/job/memory.memsw.failcnt", "31\n");
    put("cg/job/task/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n");
    expect_one_kill(baseline, false, "/job", 8192);
}

/* The step's limit is reached by cached files, and a kill follows. */
static struct oom_baseline *v1_full_of_cache(void)
{
    put("cg/release_agent", "\n");
    put("cg/job/memory.limit_in_bytes", "8192\n");
    put("cg/job/memory.failcnt", "50\n");
    put("cg/job/step/memory.limit_in_bytes", "4096\n");
    put("cg/job/step/memory.failcnt", "0\n");
    put("cg/job/step/memory.oom_control", "oom_kill 0\n");
    struct oom_baseline *baseline = oom_baseline_from("cg/job/step", strlen("cg"), true, "proc");
    put("cg/job/step/memory.failcnt", "900\n");
    put("cg/job/step/memory.stat", "inactive_file 0\ntotal_inactive_file 2048\ntotal_active_file 0\n");
    put("cg/job/step/memory.oom_control", "oom_kill 1\n");
    return baseline;
}

static void v1_does_not_blame_a_limit_that_cache_reached(void **)
{
    expect_one_kill(v1_full_of_cache(), false, "", 0);
}

static void v1_looks_further_up_and_allows_for_a_reset(void **)
{
    struct oom_baseline *baseline = v1_full_of_cache();
    put("cg/job/memory.failcnt", "7\n");
    expect_one_kill(baseline, false, "/job", 8192);
}

static void without_cgroups_the_nodes_counter_serves(void **)
{
    put("proc/meminfo", "MemTotal: 1 kB\n");
    put("proc/vmstat", "pgfault 1\noom_kill 7\n");
    struct oom_baseline *baseline = oom_baseline_from(nullptr, 0, false, "proc");
    put("proc/vmstat", "pgfault 1\noom_kill 8\n");
    expect_one_kill(baseline, true, "", 1024);
}

static void cores_are_described(void **)
{
    static const struct {
        const char *pattern, *uses_pid;
        int wait_status;
        uint64_t limit;
        const char *clause;
    } cases[] = {
        { "core\n", "0", SIGKILL, UNLIMITED, nullptr },
        { "core\n", "0", SIGSEGV << 8, UNLIMITED, nullptr },
        { "core\n", "0", SIGSEGV, 0, "no core was written: its size limit is 0 (ulimit -c)" },
        { "gone/core\n", "0", SIGSEGV, UNLIMITED, "no core was written: work/gone: No such file or directory" },
        { "core\n", "1", DUMPED, UNLIMITED, "the core is in work/core.42" },
        { "core.%p\n", "1", DUMPED, UNLIMITED, "the core is in work/core.42" },
        { "core\n", "1", DUMPED, 1024,
          "the core is in work/core.42, cut short at its size limit of 1 KiB (ulimit -c)" },
        { "[%e]-%s-%t-%p%%\n", "0", DUMPED, UNLIMITED, "the core is in work/[thread]-11-1700-42%" },
        { "core.%t\n", "0", DUMPED, UNLIMITED,
          "a core was dumped, named after the pattern core.%t in its working directory" },
        { "stale\n", "0", DUMPED, UNLIMITED,
          "a core was dumped, named after the pattern stale in its working directory" },
        { "|/lib/systemd/systemd-coredump %P\n", "0", DUMPED, UNLIMITED,
          "the core went to systemd-coredump (coredumpctl info 42)" },
        { "|/lib/systemd/systemd-coredump %P\n", "0", DUMPED, 0,
          "systemd-coredump kept no core: its size limit is 0 (ulimit -c)" },
        { "|/usr/share/apport/apport -p%p\n", "0", DUMPED, UNLIMITED,
          "the core went to apport (see /var/lib/apport/coredump)" },
        { "|/opt/collect %p\n", "0", DUMPED, 0, "the core went to /opt/collect" },
    };
    put("work/core.42", "core");
    put("work/core.43", "core");
    put("work/[thread]-11-1700-42%", "core");
    put("work/stale", "core");
    utime("work/stale", &(struct utimbuf){});

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put("proc/sys/kernel/core_pattern", cases[i].pattern);
        put("proc/sys/kernel/core_uses_pid", cases[i].uses_pid);
        Death death = DEATH__INIT;
        death.pid = 42;
        death.status_known = true;
        death.wait_status = cases[i].wait_status;
        AUTO_FREE char *clause = describe_core_from(&death, "work", cases[i].limit, "proc");
        assert_string_equal(clause ?: "none", cases[i].clause ?: "none");
    }
}

static void expect_gpus(const char *visible, const char *order, const char *expected)
{
    AUTO_FREE char *variable = xasprintf("CUDA_VISIBLE_DEVICES=%s", visible);
    AUTO_FREE char *ordering = xasprintf("CUDA_DEVICE_ORDER=%s", order);
    AUTO_MESSAGE Ending *ending = message_new(&ending__descriptor);
    note_gpus_from(ending, (char *[]){ variable, ordering, nullptr }, "proc", "dev");
    char found[128] = "";
    for (size_t i = 0; i < ending->n_devices; i++)
        snprintf(strchr(found, '\0'), sizeof found - strlen(found), "%s%s", i ? " " : "", ending->devices[i]);
    assert_string_equal(found, expected);
}

static void only_certain_gpus_are_noted(void **)
{
    expect_gpus("0", "PCI_BUS_ID", "");

    put("proc/driver/nvidia/gpus/0000:1a:00.0/information", "GPU UUID: \t GPU-aa11\nDevice Minor: \t 2\n");
    put("proc/driver/nvidia/gpus/0000:3b:00.0/information", "GPU UUID: \t GPU-bb11\nDevice Minor: \t 1\n");
    put("proc/driver/nvidia/gpus/0000:86:00.0/information", "GPU UUID: \t GPU-bb22\nDevice Minor: \t 0\n");
    put("dev/nvidia0", "");
    put("dev/nvidia1", ""); /* the first GPU is another job's */

    expect_gpus("", "PCI_BUS_ID", "");
    expect_gpus("1", "PCI_BUS_ID", "0000:86:00");
    expect_gpus("1", "", "");
    expect_gpus("1,0", "", "0000:3b:00 0000:86:00");
    expect_gpus("0,-1,1", "PCI_BUS_ID", "0000:3b:00");
    expect_gpus("GPU-bb2", "", "0000:86:00");
    expect_gpus("GPU-bb", "", "");
    expect_gpus("GPU-aa11", "", "");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_directory, remove_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(earlier_kills_and_a_neighbours_do_not_count),
        TEST(an_ancestors_limit_is_found),
        TEST(a_kill_with_no_limit_reached_is_node_wide),
        TEST(a_limit_below_us_is_not_blamed_on_the_node),
        TEST(a_limit_above_a_container_is_not_blamed_on_the_node),
        TEST(v1_finds_a_limit_that_includes_swap),
        TEST(v1_does_not_blame_a_limit_that_cache_reached),
        TEST(v1_looks_further_up_and_allows_for_a_reset),
        TEST(without_cgroups_the_nodes_counter_serves),
        TEST(cores_are_described),
        TEST(only_certain_gpus_are_noted),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
