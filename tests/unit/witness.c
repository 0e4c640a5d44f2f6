/* Lines and events are replayed here. tests/guest has a kernel produce them. */
#include "daemon/hydrad/witness/deaths.h"
#include "daemon/hydrad/witness/kernel_lines.h"
#include "daemon/hydrad/witness/kernel_log.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include <cmocka.h>

#define SIZES "total-vm:9000kB, anon-rss:100kB, file-rss:20kB, shmem-rss:4kB"
#define FATAL_LINE "NVRM: Xid (PCI:0000:3b:00): 79, pid=77, GPU has fallen off the bus."

constexpr int SHEPHERD = 50;

static void an_oom_kill_takes_its_cgroup_from_the_line_before(void **)
{
    struct oom_preamble preamble = {};
    uint32_t uid;
    assert_null(parse_oom_line("oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,"
                               "oom_memcg=/job,task_memcg=/job/step,task=a) b,pid=77,uid=1000",
                               &preamble, &uid));
    AUTO_MESSAGE OomKill *kill = parse_oom_line(
        "Memory cgroup out of memory: Killed process 77 (a) b) " SIZES ", UID:1000 pgtables:8kB", &preamble, &uid);
    assert_int_equal(kill->process->pid, 77);
    assert_string_equal(kill->process->command, "a) b");
    assert_int_equal(kill->held_bytes, 124 * 1024);
    assert_string_equal(kill->cgroup, "/job");
    assert_false(kill->node_wide);
    assert_int_equal(uid, 1000);

    AUTO_MESSAGE OomKill *next =
        parse_oom_line("Out of memory: Killed process 78 (b) " SIZES ", UID:0", &preamble, &uid);
    assert_string_equal(next->cgroup, "");
    assert_true(next->node_wide);
    assert_int_equal(uid, 0);
}

static void linux_4_18_tells_of_a_kill_in_two_lines(void **)
{
    struct oom_preamble preamble = {};
    uint32_t uid;
    assert_null(parse_oom_line("Out of memory: Kill process 76 (sh) score 900 or sacrifice child", &preamble, &uid));
    AUTO_MESSAGE OomKill *kill = parse_oom_line("Killed process 77 (app) " SIZES, &preamble, &uid);
    assert_int_equal(kill->process->pid, 77);
    assert_true(kill->node_wide);
    assert_int_equal(uid, UNKNOWN_UID);
}

static void hardware_lines_are_read(void **)
{
    static const struct {
        const char *line, *meaning;
    } cases[] = {
        { FATAL_LINE, "GPU fatal 77 0000:3b:00" },
        { "NVRM: Xid (PCI:0000:3b:00): 48, pid='<unknown>', name=<unknown>, DBE", "GPU fatal 0 0000:3b:00" },
        { "NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 94, pid=7, Contained: SM", "GPU fatal 7 0000:3b:00" },
        { "NVRM: Xid (0000:3b:00): 13, Graphics Exception", "GPU minor 0 0000:3b:00" },
        { "NVRM: Xid (PCI:0000:3b:00): 31, pid=77, name=): 79, MMU Fault", "GPU minor 77 0000:3b:00" },
        { "NVRM: GPU 0000:91:00.0: GPU has fallen off the bus.", "GPU fatal 0 0000:91:00" },
        { "Memory failure: 0x1f: Sending SIGBUS to a:1:77 due to hardware memory corruption", "MEMORY fatal 77 " },
        { "MCE: Killing app:77 due to hardware memory corruption fault at 7f00", "MEMORY fatal 77 " },
        { "mce: Uncorrected hardware memory error in user-access at 3b7c400", "MEMORY fatal 0 " },
        { "Memory failure: 0x1f: recovery action for clean LRU page: Recovered", "MEMORY minor 0 " },
        { "EDAC MC0: 1 UE memory read error on DIMM#0 (channel:0 page:0x1)", "MEMORY fatal 0 " },
        { "EDAC MC1: 3 CE memory read error on DIMM#0 (channel:0 page:0x1)", "MEMORY minor 0 " },
        { "mce: [Hardware Error]: CPU 3: Machine Check Exception: 5 Bank 4: be00000000800400",
          "MACHINE_CHECK fatal 0 " },
        { "mce: [Hardware Error]: CPU 3: Machine Check: 0 Bank 7: 8c00004000010090", "MACHINE_CHECK minor 0 " },
        { "mce: [Hardware Error]: Machine check events logged", "MACHINE_CHECK minor 0 " },
        { "{1}[Hardware Error]: event severity: recoverable", "MACHINE_CHECK fatal 0 " },
        { "mce: CPU0: Thermal monitoring enabled (TM1)", "none" },
        { "EDAC MC0: 1 UE [77]: segfault at 0 ip 1 sp 2 error 6 likely on CPU 0 (core 0, socket 0)", "none" },
        { "audit: name=" FATAL_LINE, "none" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_MESSAGE HardwareError *error = parse_hardware_line(cases[i].line);
        char meaning[64] = "none";
        if (error)
            snprintf(meaning, sizeof meaning, "%s %s %u %s",
                     protobuf_c_enum_descriptor_get_value(&hardware_error__kind__descriptor, error->kind)->name,
                     error->fatal ? "fatal" : "minor", error->pid, error->device);
        assert_string_equal(meaning, cases[i].meaning);
    }
}

static void the_log_keeps_its_backlog_through_a_storm_and_ignores_users(void **)
{
    struct loop *loop;
    int ends[2];
    loop = loop_new();
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    AUTO_CLOSE int kernel = ends[1];
    dprintf(kernel, "4,1,1234,-;%s\n SUBSYSTEM=pci\n", FATAL_LINE);
    dprintf(kernel, "12,2,1235,-;%s\n", FATAL_LINE);
    dprintf(kernel, "not a record");
    struct kernel_log *log = kernel_log_new(loop, ends[0]);
    for (int i = 0; i < 2000; i++) {
        dprintf(kernel, "4,3,1236,-;mce: [Hardware Error]: Machine check events logged\n");
        loop_run_once(loop, 0);
    }

    const struct log_entry *entry = kernel_log_entry(log, LOG_FATAL_ERRORS, 0);
    assert_int_equal(entry->time_us, 1234);
    assert_string_equal(((HardwareError *)entry->message)->line, FATAL_LINE);
    assert_null(kernel_log_entry(log, LOG_FATAL_ERRORS, 1));
    assert_non_null(kernel_log_entry(log, LOG_OTHER_ERRORS, 100));
    assert_null(kernel_log_entry(log, LOG_OTHER_ERRORS, 1000));
    kernel_log_free(log);
    loop_free(loop);
}

static size_t held_elsewhere;

static void die(struct deaths *deaths, uint32_t pid, unsigned rank, int wait_status, uint32_t sender)
{
    struct death_event event = { .pid = pid, .wait_status = wait_status, .origin.sender_pid = sender };
    snprintf(event.cgroup, sizeof event.cgroup, "rank-%u", rank);
    deaths_add(deaths, &event, held_elsewhere + deaths->count);
}

static size_t count_sightings(const Testimony *testimony, uint32_t pid, int32_t rank)
{
    size_t count = 0;
    for (size_t i = 0; i < testimony->n_sightings; i++)
        count += testimony->sightings[i]->process->pid == pid && testimony->sightings[i]->process->rank == rank;
    return count;
}

static void the_death_that_matters_is_not_crowded_out(void **)
{
    struct deaths deaths = { .shepherd_pid = SHEPHERD };
    uint32_t pid = 1000;
    for (unsigned i = 0; i < 3000; i++)
        die(&deaths, pid++, i % 100, SIGTERM, 9);
    for (unsigned i = 0; i < 3000; i++)
        die(&deaths, pid++, 7, SIGABRT, 0);
    die(&deaths, 77, 200, SIGABRT, 77);
    die(&deaths, 77, 200, SIGABRT, 77);
    die(&deaths, 78, 201, SIGKILL, 9);
    for (unsigned i = 0; i < 5000; i++)
        die(&deaths, pid++, i, i % 2 ? 1 << 8 : SIGTERM, i % 2 ? 0 : SHEPHERD);

    AUTO_MESSAGE Testimony *testimony = message_new(&testimony__descriptor);
    deaths_testify(&deaths, &(RunRecord)RUN_RECORD__INIT, testimony);
    assert_int_equal(testimony->n_sightings, MAX_SIGHTINGS);
    assert_int_equal(count_sightings(testimony, 77, 200), 1);
    assert_int_equal(count_sightings(testimony, 78, 201), 1);
    deaths_free(&deaths);
}

static void a_user_at_the_limit_keeps_few_deaths_and_the_gravest(void **)
{
    struct deaths deaths = { .shepherd_pid = SHEPHERD };
    held_elsewhere = MAX_USER_DEATHS;
    for (unsigned i = 0; i < 3000; i++)
        die(&deaths, 1000 + i, i, i == 1500 ? SIGABRT : 1 << 8, 0);
    held_elsewhere = 0;
    assert_int_equal(deaths.count, MAX_SIGHTINGS);

    AUTO_MESSAGE Testimony *testimony = message_new(&testimony__descriptor);
    deaths_testify(&deaths, &(RunRecord)RUN_RECORD__INIT, testimony);
    assert_int_equal(count_sightings(testimony, 2500, 1500), 1);
    deaths_free(&deaths);
}

static void without_cgroups_ancestry_gives_the_rank(void **)
{
    struct deaths deaths = { .shepherd_pid = SHEPHERD };
    deaths_add(&deaths, &(struct death_event){ .pid = 77, .wait_status = SIGKILL, .ancestors = { SHEPHERD, 61 } }, 0);
    NodeReport report = NODE_REPORT__INIT;
    RunRecord record = RUN_RECORD__INIT;
    record.report = &report;
    report.ranks = (uint32_t[]){ 4, 5 };
    record.pids = (uint32_t[]){ 60, 61 };
    report.n_ranks = record.n_pids = 2;

    int32_t rank;
    assert_true(deaths_identify(&deaths, &record, 77, &rank));
    assert_int_equal(rank, 5);
    assert_true(deaths_identify(&deaths, &record, 60, &rank));
    assert_int_equal(rank, 4);
    assert_false(deaths_identify(&deaths, &record, 78, &rank));
    deaths_free(&deaths);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_oom_kill_takes_its_cgroup_from_the_line_before),
        cmocka_unit_test(linux_4_18_tells_of_a_kill_in_two_lines),
        cmocka_unit_test(hardware_lines_are_read),
        cmocka_unit_test(the_log_keeps_its_backlog_through_a_storm_and_ignores_users),
        cmocka_unit_test(the_death_that_matters_is_not_crowded_out),
        cmocka_unit_test(a_user_at_the_limit_keeps_few_deaths_and_the_gravest),
        cmocka_unit_test(without_cgroups_ancestry_gives_the_rank),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
