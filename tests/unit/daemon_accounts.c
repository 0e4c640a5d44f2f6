/* The limits on how long a user's last answer from the name service stands. */
#include "daemon/hydrad/accounts.h"
#include "daemon_support.h"

#include <errno.h>

enum { ALICE = 61001, BOB, CAROL, DAVE, FIRST_OF_MANY = 100'000, MPI = 61000 };

static struct account *answer(uid_t uid, uint64_t age_us)
{
    struct account *account = xcalloc(1, sizeof *account);
    *account = (struct account){ .uid = uid,
                                 .asked_us = monotonic_us() - age_us,
                                 .name = xstrdup("user"),
                                 .groups = xmemdup(&(gid_t){ MPI }, sizeof(gid_t)),
                                 .group_count = 1 };
    return account;
}

static void an_answer_stands_for_an_hour(void **)
{
    account_remember(answer(ALICE, 59 * 60 * SECOND));
    account_remember(answer(BOB, 60 * 60 * SECOND));
    assert_non_null(account_recall(ALICE, ACCOUNT_MAX_AGE));
    assert_null(account_recall(BOB, ACCOUNT_MAX_AGE));
}

static bool is_allowed_after(uint64_t age_us)
{
    struct account *checked = answer(CAROL, 0);
    checked->checked_groups = true;
    checked->allowed_by = xstrdup("mpi");
    checked->allowed_gid = MPI;
    checked->allowed_us = monotonic_us() - age_us;
    account_remember(checked);
    account_remember(answer(CAROL, 0));
    const struct settings settings = { .allow_groups = (char *[]){ "mpi" }, .allow_group_count = 1 };
    return account_is_allowed(account_recall(CAROL, ACCOUNT_MAX_AGE), &settings);
}

static void a_lookup_for_a_job_does_not_prolong_an_allowed_group(void **)
{
    assert_true(is_allowed_after(59 * 60 * SECOND));
    assert_false(is_allowed_after(60 * 60 * SECOND));
}

static void remember_no_user(int error)
{
    struct account *account = xcalloc(1, sizeof *account);
    *account = (struct account){ .uid = DAVE, .asked_us = monotonic_us(), .error = error };
    account_remember(account);
}

static void only_a_sure_answer_removes_a_user(void **)
{
    account_remember(answer(DAVE, 0));
    remember_no_user(ENOENT);
    assert_non_null(account_recall(DAVE, ACCOUNT_MAX_AGE));
    remember_no_user(0);
    assert_null(account_recall(DAVE, ACCOUNT_MAX_AGE));
}

static void the_oldest_of_too_many_is_forgotten(void **)
{
    constexpr uid_t LIMIT = 4096;
    account_remember(answer(FIRST_OF_MANY, SECOND));
    for (uid_t i = 1; i <= LIMIT; i++)
        account_remember(answer(FIRST_OF_MANY + i, 0));
    assert_null(account_recall(FIRST_OF_MANY, ACCOUNT_MAX_AGE));
    assert_non_null(account_recall(FIRST_OF_MANY + LIMIT, ACCOUNT_MAX_AGE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_sure_answer_removes_a_user),
        cmocka_unit_test(a_lookup_for_a_job_does_not_prolong_an_allowed_group),
        cmocka_unit_test(an_answer_stands_for_an_hour),
        cmocka_unit_test(the_oldest_of_too_many_is_forgotten),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
