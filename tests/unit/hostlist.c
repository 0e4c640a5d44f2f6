#include "hostlist.h"

#include "util.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static void expands_in_the_order_written(void **)
{
    static const char *const expected[] = { "b", "n09", "n10", "n3", "r1c7.x", "r1c8.x", "r2c7.x", "r2c8.x", "b" };
    struct hostlist list = {};
    assert_null(hostlist_expand(&list, "b,n[09-10,3],r[1-2]c[7,8].x,b"));
    assert_int_equal(list.count, COUNT_OF(expected));
    for (size_t i = 0; i < list.count; i++)
        assert_string_equal(list.names[i], expected[i]);
    hostlist_free(&list);
}

static void says_what_is_wrong(void **)
{
    static const char *const cases[][2] = {
        { "", "missing" },
        { "a,,b", "missing" },
        { "-oProxy", "dash" },
        { "a b", "'a b' is not a host name" },
        { "a\033[m", "'a\\x1b[m'" },
        { "a]", "not a host name" },
        { "n[1-", "bad range" },
        { "n[]", "bad range" },
        { "n[1,]", "bad range" },
        { "n[2-1]", "bad range" },
        { "n[a-c]", "bad range" },
        { "n[1-99999999999999999999]", "bad range" },
        { "n[1-999999999999]", "more than 100000" },
        { "n[1-999]m[1-999]", "more than 100000" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hostlist list = {};
        AUTO_FREE char *complaint = hostlist_expand(&list, cases[i][0]);
        if (!complaint || !strstr(complaint, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], complaint ?: "accepted");
        hostlist_free(&list);
    }
}

static void refuses_a_name_that_is_too_long(void **)
{
    struct hostlist list = {};
    AUTO_FREE char *text = xasprintf("%0250d[100000]", 0);
    AUTO_FREE char *complaint = hostlist_expand(&list, text);
    assert_non_null(strstr(complaint, "longer than"));
}

static void folds(void **)
{
    static const char *const cases[][2] = {
        { "n1", "n1" },
        { "b,a,b", "a,b" },
        { "n10,n9,n8,n9,n12", "n[8-10,12]" },
        { "n010,n009,n9,n10", "n[9-10,009-010]" },
        { "n9,n010", "n[9,010]" },
        { "n2.x,n1.x,n1.y,n", "n,n[1-2].x,n1.y" },
        { "r1c[1-2],r2c1", "r1c[1-2],r2c1" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hostlist list = {};
        assert_null(hostlist_expand(&list, cases[i][0]));
        AUTO_FREE char *folded = hostlist_fold((const char *const *)list.names, list.count);
        assert_string_equal(folded, cases[i][1]);
        hostlist_free(&list);
    }
    AUTO_FREE char *nothing = hostlist_fold(nullptr, 0);
    assert_string_equal(nothing, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expands_in_the_order_written),
        cmocka_unit_test(says_what_is_wrong),
        cmocka_unit_test(refuses_a_name_that_is_too_long),
        cmocka_unit_test(folds),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
