/* A rank may ask for spawns without end, so planning one must leave nothing behind. LeakSanitizer is the judge. */
#include "cli/hydrun/plan/spawn.h"
#include "cli/hydrun/plan/slots.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

/* Returns the refusal. `info` is one NAME=VALUE. */
static char *try_spawn(uint32_t rank_count, const char *info)
{
    Node node = NODE__INIT, *nodes = &node;
    App app = APP__INIT, *apps = &app;
    node.host = "first";
    app.directory = "/";
    struct ring ring = { .stops = &(struct stop){ &(struct host){ .name = "other" }, 2 }, .stop_count = 1 };
    struct plan plan = { .launch = LAUNCH__INIT, .slots = &ring, .launcher = LAUNCHER_FORK };
    plan.launch.nodes = &nodes;
    plan.launch.apps = &apps;
    plan.launch.n_nodes = plan.launch.n_apps = 1;

    SpawnPart part = SPAWN_PART__INIT, *parts[] = { &part, &part };
    part.rank_count = rank_count;
    part.arguments = (ProtobufCBinaryData){ sizeof "true", (uint8_t *)"true" };
    part.environment = (ProtobufCBinaryData){ sizeof "A=b", (uint8_t *)"A=b" };
    part.info = (ProtobufCBinaryData){ strlen(info) + 1, (uint8_t *)info };
    Spawn spawn = SPAWN__INIT;
    spawn.parts = parts;
    spawn.n_parts = COUNT_OF(parts);
    spawn.puts = part.environment;

    Launch launch;
    char *refusal = plan_spawn(&plan, &plan.launch, &spawn, 1, &launch);
    if (!refusal) {
        assert_int_equal(launch.size, 2 * rank_count);
        assert_string_equal(launch.nodes[launch.n_nodes - 1]->host, "other");
        plan_discard_spawn(&launch);
    }
    return refusal;
}

static void expect_refusal(uint32_t rank_count, const char *info, const char *words)
{
    AUTO_FREE char *refusal = try_spawn(rank_count, info);
    assert_non_null(refusal);
    assert_non_null(strstr(refusal, words));
}

static void expect_file_refused(const char *text, const char *words)
{
    AUTO_CLOSE int fd = memfd_create("hosts", MFD_CLOEXEC);
    assert_int_equal(write_all(fd, text, strlen(text)), strlen(text));
    AUTO_FREE char *info = xasprintf("hostfile=/proc/self/fd/%d", fd);
    expect_refusal(4, info, words);
}

static void a_spawn_that_is_refused_at_any_step_leaks_nothing(void **)
{
    expect_refusal(0, "wdir=a", "at least one rank");
    expect_refusal(1, "host=a,b[1-3],c[3-1]", "bad range");
    expect_refusal(1, "host=a[1-60000],b[1-60000]", "100000 hosts");
    expect_refusal(1, "host=first,127.0.0.1,a.b,a,b:x", "count of slots");
    expect_refusal(MAX_RANKS_PER_NODE, "path=bin", "limit for a node");
    expect_refusal(1, "hostfile=absent", "cannot read");
    expect_file_refused("a\nb colour=red\n", "not supported");
    expect_file_refused("a max_slots=1\nb max_slots=1\n", "max_slots");
}

static void nor_does_one_that_is_discarded(void **)
{
    assert_null(try_spawn(3, "wdir=a"));
    assert_null(try_spawn(3, "host=first:2,other"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spawn_that_is_refused_at_any_step_leaks_nothing),
        cmocka_unit_test(nor_does_one_that_is_discarded),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
