/* Plans that succeed. A refusal ends the process, so those are in tests/e2e. */
#include "cli/hydrun/plan/plan.h"

#include <envz.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static struct plan plan;
static const Launch *const launch = &plan.launch;

/* Words of the form NAME=VALUE at the start are the whole environment, as with env -i. */
PRINTF_LIKE(1) static void make(const char *format, ...)
{
    static char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    clearenv();
    char *words[256] = { "hydrun" };
    int count = 1;
    for (char *rest = line, *word; (word = strtok_r(rest, " ", &rest));) {
        if (count == 1 && *word != '-' && strchr(word, '='))
            putenv(word);
        else
            words[count++] = word;
    }
    plan_make(&plan, count, words);
}

static const char *host_of(uint32_t rank)
{
    const char *host = nullptr;
    for (size_t i = 0; i < launch->n_nodes; i++) {
        if (node_has_rank(launch->nodes[i], rank)) {
            assert_null(host);
            host = launch->nodes[i]->host;
        }
    }
    assert_non_null(host);
    return host;
}

/* The first letter of each rank's host. */
static void expect_hosts(const char *letters)
{
    char found[512] = "";
    for (uint32_t rank = 0; rank < launch->size; rank++)
        found[rank] = *host_of(rank);
    assert_string_equal(found, letters);
}

static const char *value_in(ProtobufCBinaryData block, const char *name)
{
    return envz_get((const char *)block.data, block.len, name) ?: "unset";
}

static void has_defaults(void **)
{
    make("true");
    assert_int_equal(launch->size, 1);
    assert_int_equal(launch->n_nodes, 1);
    assert_string_equal(launch->nodes[0]->host, own_host());
    assert_string_equal(launch->pmi_mapping, "(vector,(0,1,1))");
    assert_int_equal(launch->fanout, 32);
    assert_int_equal(launch->grace_us, 5 * SECOND);
    assert_int_equal(launch->node_timeout_us, 300 * SECOND);
    assert_int_equal(launch->network->port, 6840);
    assert_int_equal(plan.launcher, LAUNCHER_DAEMON);
    assert_null(launch->job);
    assert_null(plan.label);
    assert_false(plan.timeout_us || launch->keep_leftovers || launch->kill_on_bad_exit || launch->pmi_descriptor);
}

static void takes_its_own_options(void **)
{
    make("--report r --timeout=2m -node-timeout 7 --grace 0 --leftovers=keep --kill-on-bad-exit --pmi=fd --fanout 2 "
         "-prepend-pattern %%g%%%%g%%r@%%h -print-all-exitcodes -s 2 -usize 9 -n=3 true");
    assert_string_equal(plan.report_path, "r");
    assert_int_equal(plan.timeout_us, 120 * SECOND);
    assert_int_equal(launch->node_timeout_us, 7 * SECOND);
    assert_int_equal(launch->grace_us, 0);
    assert_int_equal(launch->fanout, 2);
    assert_string_equal(plan.label, "0%%g%r@%h");
    assert_int_equal(launch->stdin_rank, 2);
    assert_int_equal(launch->universe_size, 9);
    assert_true(launch->keep_leftovers && launch->kill_on_bad_exit && launch->pmi_descriptor && plan.print_exit_codes);
}

static void variables_are_only_defaults(void **)
{
    make("MPIEXEC_TIMEOUT=3 true");
    assert_int_equal(plan.timeout_us, 3 * SECOND);
    make("MPIEXEC_TIMEOUT=3 I_MPI_JOB_TIMEOUT=4 true");
    assert_int_equal(plan.timeout_us, 4 * SECOND);
    make("MPIEXEC_TIMEOUT=junk --timeout 0 true");
    assert_int_equal(plan.timeout_us, 0);
    make("HYDRA_BOOTSTRAP=ssh HYDRA_HOST_FILE=/absent -host localhost true");
    assert_int_equal(plan.launcher, LAUNCHER_DAEMON);
    make("I_MPI_ROOT=/ I_MPI_HYDRA_BOOTSTRAP=fork I_MPI_PERHOST=3 -hosts a,b true");
    expect_hosts("aaabbb");
    make("I_MPI_ROOT=/ I_MPI_PERHOST=3 --dialect mpich -launcher fork -hosts a,b true");
    expect_hosts("ab");
}

static void splits_parts(void **)
{
    make("-n 2 -wdir /a one -n 5 : -path /b:/c -- two : x");
    assert_int_equal(launch->n_apps, 2);
    assert_int_equal(launch->apps[0]->rank_count, 2);
    assert_int_equal(launch->apps[0]->arguments.len, sizeof "one -n 5");
    assert_memory_equal(launch->apps[1]->arguments.data, "two\0:\0x", sizeof "two : x");
    assert_string_equal(launch->apps[1]->search_path, "/b:/c");
    assert_string_equal(launch->apps[0]->directory, "/a");
    AUTO_FREE char *here = getcwd(nullptr, 0);
    assert_string_equal(launch->apps[1]->directory, here);

    make("--dialect intel -n 1 -wdir /a one : -n 1 two");
    assert_string_equal(launch->apps[1]->directory, "/a");
}

static void layers_the_environment(void **)
{
    make("A=a AB=ab C=c -genvlist A,C -genv C 1=2 -genv=D=d one : -env D e two : -envnone three : -envall four");
    assert_int_equal(launch->environment.len, sizeof "A=a C=1=2 D=d");
    assert_string_equal(value_in(launch->environment, "A"), "a");
    assert_string_equal(value_in(launch->environment, "C"), "1=2");
    assert_false(launch->apps[0]->own_environment || launch->apps[1]->own_environment);
    assert_string_equal(value_in(launch->apps[1]->environment, "D"), "e");
    assert_true(launch->apps[2]->own_environment && launch->apps[3]->own_environment);
    assert_int_equal(launch->apps[2]->environment.len, sizeof "C=1=2 D=d");
    assert_string_equal(value_in(launch->apps[3]->environment, "AB"), "ab");

    make("A=a B=b -genvexcl A,B -x A -x C=c -x ABSENT one");
    assert_int_equal(launch->environment.len, sizeof "A=a C=c");
}

static void names_the_job(void **)
{
    static const char *const cases[][2] = {
        { "HYDRAD_JOB=pbs:5[2].a:b SLURM_JOB_ID=1 SLURM_RESTART_COUNT=2", "pbs 5[2].a:b 0" },
        { "SLURM_JOB_ID=1 SLURM_RESTART_COUNT=2 PBS_JOBID=3", "slurm 1 2" },
        { "PBS_JOBID=3.server", "pbs 3.server 0" },
        { "LSB_JOBID=8 LSB_JOBINDEX=0", "lsf 8 0" },
        { "LSB_JOBID=8 LSB_JOBINDEX=2", "lsf 8[2] 0" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        make("%s true", cases[i][0]);
        AUTO_FREE char *key = xasprintf("%s %s %u", launch->job->scheduler, launch->job->id, launch->job->attempt);
        assert_string_equal(key, cases[i][1]);
    }
}

static void reads_allocations(void **)
{
    make("SLURM_JOB_NODELIST=a[1-2],b SLURM_TASKS_PER_NODE=2(x2),1 -launcher fork true");
    expect_hosts("aaaab");
    make("SLURM_JOB_NODELIST=a,b SLURM_TASKS_PER_NODE=1 SLURM_JOB_CPUS_PER_NODE=1,3 -launcher fork true");
    expect_hosts("abbb");
    make("SLURM_JOB_NODELIST=a,b -launcher fork -hosts c true");
    expect_hosts("c");
    make("SLURM_JOB_NODELIST=a,b LSB_HOSTS=c -launcher fork -rmk lsf true");
    expect_hosts("c");
}

static void knows_this_node_by_any_name(void **)
{
    AUTO_FREE char *own = xstrdup(own_host());
    make("-launcher fork -hosts LocalHost,localhost.localdomain,127.0.0.1,%s true", own);
    assert_int_equal(launch->n_nodes, 1);
    assert_int_equal(launch->size, 4);
    assert_string_equal(launch->nodes[0]->host, own);

    make("SLURMD_NODENAME=q7 -launcher fork -hosts a,localhost,q7 true");
    assert_string_equal(launch->nodes[0]->host, "q7");
    expect_hosts("aqq");
    make("-launcher fork -nolocal -hosts localhost,a true");
    assert_int_equal(launch->nodes[0]->n_ranks, 0);
    expect_hosts("a");
}

static void tells_other_hosts_apart(void **)
{
    make("-launcher fork -hosts a,b.x,A,a.x,B,a.y,192.0.2.1,192.0.2.12,2001:db8::1 true");
    assert_int_equal(launch->n_nodes, 7);
    assert_ptr_equal(host_of(0), host_of(3));
    assert_ptr_equal(host_of(1), host_of(4));
    assert_string_equal(host_of(5), "a.y");
    assert_string_equal(host_of(8), "2001:db8::1");
}

static void parts_may_have_their_own_hosts(void **)
{
    make("-launcher fork -n 3 -host a one : -n 3 -H b:2,c two : -host a three");
    expect_hosts("aaabbca");
    make("-launcher fork -usize SYSTEM -hostlist a:2,b -n 1 one : -host c two : -n 2 three");
    expect_hosts("acab");
    assert_int_equal(launch->universe_size, 4);
    make("--dialect intel -launcher fork -H a:3,b true");
    expect_hosts("aaab");
    make("-launcher fork -H a,b --map-by ppr:2:node true");
    expect_hosts("aabb");
}

/* Gives each node the letter of the host with the next first rank. */
static void expect_mapping(const char *letters)
{
    char order[32] = "", found[512] = "", *end = found;
    for (const char *letter = letters; *letter; letter++)
        if (!strchr(order, *letter))
            order[strlen(order)] = *letter;
    for (const char *at = launch->pmi_mapping + 1; (at = strchr(at, '(')); at++) {
        unsigned first, nodes, ranks;
        // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the numbers are compared below
        assert_int_equal(sscanf(at, "(%u,%u,%u)", &first, &nodes, &ranks), 3);
        for (unsigned i = 0; i < nodes * ranks; i++)
            *end++ = order[first + i / ranks];
    }
    assert_string_equal(found, letters);
}

static void agrees_with_dealing_one_rank_at_a_time(void **)
{
    unsigned short seed[3] = { 1, 2, 3 };
    for (int round = 0; round < 3000; round++) {
        char list[128], slots[64] = "", letters[128] = "";
        size_t list_length = 0, slot_count = 0;
        for (long mentions = 1 + nrand48(seed) % 9; mentions--;) {
            int host = 'a' + (int)(nrand48(seed) % 4), count = 1 + (int)(nrand48(seed) % 3);
            list_length += sprintf(list + list_length, "%c:%d,", host, count);
            memset(slots + slot_count, host, count);
            slot_count += count;
        }
        size_t before = 1 + nrand48(seed) % 30, after = 1 + nrand48(seed) % 30;
        for (size_t i = 0, slot = 0; i < before + after; i++, slot = slot + 1 < slot_count ? slot + 1 : 0)
            letters[i + (i >= before)] = slots[slot];
        letters[before] = 'b';
        make("-launcher fork -hostlist %s -n %zu one : -host b two : -n %zu three", list, before, after);
        expect_hosts(letters);
        expect_mapping(letters);
    }
}

/* Each rank is on one node, no option's limit is passed, and the mapping says the same as the nodes. */
static void any_options_place_each_rank_once(void **)
{
    static const char *const dialects[] = { "mpich", "intel" }, *const forms[] = { "-hostlist", "-hosts", "-H" };
    unsigned short seed[3] = { 4, 5, 6 };
    for (int round = 0; round < 3000; round++) {
        /* Each is a host of its own, so that a lap takes every one once. */
        char list[64] = "", manner[32] = "", letters[64] = "";
        int hosts = 1 + (int)(nrand48(seed) % 6), each = (int)(nrand48(seed) % 4);
        for (int host = 0; host < hosts; host++)
            sprintf(strchr(list, '\0'), nrand48(seed) % 2 ? "%c," : "%c:%ld,", 'a' + host, 1 + nrand48(seed) % 5);
        if (each)
            sprintf(manner, each == 1 && round % 2 ? "-rr" : "-ppn %d", each);
        uint32_t first = 1 + nrand48(seed) % 25, second = nrand48(seed) % 25;
        const char *dialect = dialects[nrand48(seed) % 2], *form = forms[nrand48(seed) % 3];
        make(second ? "-launcher fork --dialect %s %s %s %s -n %u one : -n %u two"
                    : "-launcher fork --dialect %s %s %s %s -n %u one",
             dialect, manner, form, list, first, second);

        assert_int_equal(launch->size, first + second);
        size_t listed = 0;
        for (size_t node = 0, count; node < launch->n_nodes; node++, listed += count) {
            free(node_ranks(launch->nodes[node], &count));
            assert_int_equal(count == 0, node == 0);
        }
        assert_int_equal(listed, launch->size);
        for (uint32_t rank = 0; rank < launch->size; rank++) {
            letters[rank] = *host_of(rank);
            int step = (letters[rank] - (rank ? letters[rank - 1] : 'a') + hosts) % hosts;
            assert_in_range(step, 0, rank > 0);
            if (each)
                assert_int_equal(letters[rank] - 'a', rank / each % hosts);
        }
        expect_mapping(letters);
    }
}

static void stays_small_at_scale(void **)
{
    static const char *const cases[][2] = {
        { "-ppn 128", "(vector,(0,10000,128))" },
        { "-n 1280000", "" },
        { "-ppn 2 -n 640001 one : -n 639999", "" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        make("-launcher fork -hosts n[1-10000] %s true", cases[i][0]);
        assert_int_equal(launch->size, 1280000);
        assert_int_equal(launch->n_nodes, 10001);
        assert_string_equal(launch->pmi_mapping, cases[i][1]);
        for (size_t node = 1; node < launch->n_nodes; node++) {
            assert_int_equal(launch->nodes[node]->index, node);
            assert_in_range(launch->nodes[node]->n_ranks, 1, 2);
        }
    }
}

static void the_mapping_is_whole_or_absent(void **)
{
    make("-launcher fork -hosts a,b -n 162 true");
    assert_int_equal(strlen(launch->pmi_mapping), 656);
    make("-launcher fork -hosts a,b -n 163 true");
    assert_string_equal(launch->pmi_mapping, "");
    make("-n 16384 true");
    assert_string_equal(launch->pmi_mapping, "(vector,(0,1,16384))");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_defaults),
        cmocka_unit_test(takes_its_own_options),
        cmocka_unit_test(variables_are_only_defaults),
        cmocka_unit_test(splits_parts),
        cmocka_unit_test(layers_the_environment),
        cmocka_unit_test(names_the_job),
        cmocka_unit_test(reads_allocations),
        cmocka_unit_test(knows_this_node_by_any_name),
        cmocka_unit_test(tells_other_hosts_apart),
        cmocka_unit_test(parts_may_have_their_own_hosts),
        cmocka_unit_test(agrees_with_dealing_one_rank_at_a_time),
        cmocka_unit_test(any_options_place_each_rank_once),
        cmocka_unit_test(stays_small_at_scale),
        cmocka_unit_test(the_mapping_is_whole_or_absent),
    };
    /* make() clears the environment, from which cmocka would learn this. */
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
