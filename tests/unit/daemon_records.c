#include "daemon/hydrad/boots.h"
#include "daemon/hydrad/records.h"
#include "daemon_support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ALICE = 1000, BOB = 1001 };
enum outcome { LIVE, SUCCEEDED, FAILED };

static const struct settings three_each = { .record_max_age_us = 3600 * SECOND, .record_max_bytes = 3 * 4096 };

static void save(struct records *records, uid_t uid, uint64_t run, enum outcome outcome)
{
    Cause cause = CAUSE__INIT;
    cause.kind = outcome == SUCCEEDED ? CAUSE__KIND__SUCCESS : CAUSE__KIND__SIGNAL;
    Verdict verdict = VERDICT__INIT;
    verdict.cause = &cause;
    RunKey key = RUN_KEY__INIT;
    key.run = run;
    RunRecord record = RUN_RECORD__INIT;
    record.format = RECORD_FORMAT;
    record.key = &key;
    record.uid = uid;
    record.report = &(NodeReport)NODE_REPORT__INIT;
    record.ended_us = outcome != LIVE;
    record.verdict = outcome == LIVE ? nullptr : &verdict;
    records_save(records, &record, outcome == FAILED);
}

static struct records *restart(struct records *records)
{
    if (records)
        settle(records_store(records));
    return records_open(loop, scratch, &three_each);
}

static bool has(struct records *records, uid_t uid, uint64_t run)
{
    AUTO_MESSAGE RunRecord *record = records_get(records, (struct run_name){ .uid = uid, .run = run });
    return record;
}

static uint64_t latest_failure(struct records *records, uid_t uid)
{
    AUTO_MESSAGE RunRecord *record = records_latest_failure(records, uid);
    return record ? record->key->run : 0;
}

static void add_id(void *context, RunRecord *record)
{
    *(uint64_t *)context += record->key->run;
    message_free(record);
}

static void a_restart_finds_the_ended_and_the_open(void **)
{
    struct records *records = restart(nullptr);
    save(records, ALICE, 1, LIVE);
    settle(records_store(records));
    save(records, ALICE, 1, FAILED);
    save(records, ALICE, 2, SUCCEEDED);
    save(records, ALICE, 4, LIVE);
    records = restart(records);
    uint64_t open = 0;
    records_take_open(records, add_id, &open);
    assert_int_equal(open, 4);
    assert_int_equal(latest_failure(records, ALICE), 1);
    assert_int_equal(latest_failure(records, BOB), 0);
    assert_true(has(records, ALICE, 2));
}

static void only_the_daemon_can_read_them(void **)
{
    struct stat status;
    struct records *records = restart(nullptr);
    save(records, ALICE, 1, FAILED);
    settle(records_store(records));
    assert_int_equal(stat(scratch_path("runs"), &status), 0);
    assert_int_equal(status.st_mode & 077, 0);
    assert_int_equal(stat(scratch_path("runs/1000-0000000000000001-0-00000000.failed"), &status), 0);
    assert_int_equal(status.st_mode & 077, 0);
}

static void a_record_torn_anywhere_costs_only_itself(void **)
{
    struct records *records = restart(nullptr);
    save(records, ALICE, 1, FAILED);
    save(records, ALICE, 2, FAILED);
    settle(records_store(records));
    struct stat status;
    const char *path = scratch_path("runs/1000-0000000000000002-0-00000000.failed");
    assert_int_equal(stat(path, &status), 0);
    for (off_t size = status.st_size; size-- > 0;) {
        assert_int_equal(truncate(path, size), 0);
        assert_false(has(records, ALICE, 2));
    }
    scratch_write("runs/notes.txt", "x", 1);
    assert_int_equal(latest_failure(restart(records), ALICE), 1);
}

static void a_flood_costs_only_its_users_ended_records(void **)
{
    struct records *records = restart(nullptr);
    save(records, BOB, 1, FAILED);
    save(records, ALICE, 2, LIVE);
    for (uint64_t run = 10; run < 20; run++)
        save(records, ALICE, run, SUCCEEDED);
    records = restart(records);
    assert_true(has(records, BOB, 1) && has(records, ALICE, 2) && has(records, ALICE, 18) && has(records, ALICE, 19));
    assert_false(has(records, ALICE, 17));
}

static void old_records_are_removed(void **)
{
    struct records *records = restart(nullptr);
    save(records, ALICE, 1, FAILED);
    save(records, ALICE, 2, FAILED);
    settle(records_store(records));
    const char *path = scratch_path("runs/1000-0000000000000001-0-00000000.failed");
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[2]){ { .tv_sec = 1 }, { .tv_sec = 1 } }, 0), 0);
    records = restart(records);
    settle(records_store(records));
    assert_int_equal(access(path, F_OK), -1);
    assert_true(has(records, ALICE, 2));
}

static void what_the_disk_refuses_is_served_and_written_later(void **)
{
    scratch_write("runs", "", 0);
    struct records *records = restart(nullptr);
    save(records, ALICE, 1, FAILED);
    settle(records_store(records));
    assert_int_equal(store_error(records_store(records)), ENOTDIR);
    assert_int_equal(latest_failure(records, ALICE), 1);

    assert_int_equal(unlink(scratch_path("runs")), 0);
    save(records, ALICE, 2, SUCCEEDED);
    settle(records_store(records));
    assert_int_equal(store_error(records_store(records)), 0);
    assert_int_equal(latest_failure(restart(records), ALICE), 1);
}

static int search(const struct records *records, uid_t asker, const char *prefix)
{
    struct run_search state;
    if (!run_search_init(&state, asker, prefix))
        return -1;
    records_search(records, &state);
    return state.result;
}

static void a_prefix_finds_only_what_the_asker_may_see(void **)
{
    struct records *records = restart(nullptr);
    save(records, ALICE, 0xab10000000000001, FAILED);
    save(records, BOB, 0xab20000000000002, FAILED);
    settle(records_store(records));
    assert_int_equal(search(records, ALICE, "AB"), FOUND_ONE);
    assert_int_equal(search(records, ALICE, "ab2"), FOUND_NONE);
    assert_int_equal(search(records, 0, "ab"), FOUND_SEVERAL);
    assert_int_equal(search(records, 0, "ab20000000000002"), FOUND_ONE);
    assert_int_equal(search(records, 0, "0xab"), -1);

    RunKey key = RUN_KEY__INIT;
    key.run = 0xab20000000000002;
    assert_null(records_find(records, ALICE, &key));
    AUTO_MESSAGE RunRecord *record = records_find(records, 0, &key);
    assert_int_equal(record->uid, BOB);
}

/* Renaming this boot's marker stands in for a reboot. */
static Loss *loss_after(void (*end)(struct boots *boots))
{
    struct boots *boots = boots_open(loop, scratch);
    AUTO_FREE char *marker = xasprintf("%s/boots/%s", scratch, boots_current(boots));
    turn_loop();
    if (end) {
        end(boots);
        turn_loop();
    }
    assert_int_equal(rename(marker, scratch_path("boots/earlier")), 0);
    boots = boots_open(loop, scratch);
    turn_loop();
    assert_int_equal(unlink(marker), 0);
    return boots_loss(boots, "earlier");
}

static void stop_by_hand(struct boots *boots)
{
    boots_close(boots, false);
}

static void a_crash_is_told_from_a_shutdown(void **)
{
    AUTO_MESSAGE Loss *crash = loss_after(nullptr), *shutdown = loss_after(boots_note_shutdown),
                      *unseen = loss_after(stop_by_hand);
    assert_int_equal(crash->fate, LOSS__FATE__CRASHED);
    assert_int_equal(shutdown->fate, LOSS__FATE__REBOOTED);
    assert_string_equal(shutdown->detail, "");
    assert_contains(unseen->detail, "may also have crashed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_restart_finds_the_ended_and_the_open),
        SCRATCH_TEST(only_the_daemon_can_read_them),
        SCRATCH_TEST(a_record_torn_anywhere_costs_only_itself),
        SCRATCH_TEST(a_flood_costs_only_its_users_ended_records),
        SCRATCH_TEST(old_records_are_removed),
        SCRATCH_TEST(what_the_disk_refuses_is_served_and_written_later),
        SCRATCH_TEST(a_prefix_finds_only_what_the_asker_may_see),
        SCRATCH_TEST(a_crash_is_told_from_a_shutdown),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
