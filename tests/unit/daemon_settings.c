#include "daemon/hydrad/settings.h"
#include "daemon_support.h"

static char *load(struct settings *settings, const char *text)
{
    scratch_write("hydrad.conf", text, strlen(text));
    return settings_load(settings, scratch_path("hydrad.conf"));
}

static void reads_a_file_as_people_save_it(void **)
{
    struct settings settings;
    assert_null(load(&settings, "\xef\xbb\xbf# a comment\r\n\r\nallow_groups = mpi, 500 # who\r\n"
                                "   port=7000\r\n\tallow_groups = staff\r\n; another\r\nBPF = No\r\n"
                                "socket = /run/a#b ; why\r\nrecord_max_age = 2d\r\nrecord_max_size = 1M"));
    assert_int_equal(settings.allow_group_count, 3);
    assert_string_equal(settings.allow_groups[1], "500");
    assert_string_equal(settings.allow_groups[2], "staff");
    assert_int_equal(settings.port, 7000);
    assert_false(settings.bpf);
    assert_string_equal(settings.socket, "/run/a#b");
    assert_int_equal(settings.record_max_age_us, SECOND * 86400 * 2);
    assert_int_equal(settings.record_max_bytes, 1 << 20);
    settings_free(&settings);
}

static void admits_no_group_by_default(void **)
{
    struct settings settings;
    assert_null(load(&settings, ""));
    assert_int_equal(settings.allow_group_count, 0);
    settings_free(&settings);
}

static void names_the_line_of_a_mistake(void **)
{
    AUTO_FREE char *long_line = xasprintf("\nallow_groups = %0999d\n", 1);
    const char *const cases[][2] = {
        { "\nalow_groups = a\n", "hydrad.conf:2: unknown key 'alow_groups'" },
        { "\n\nport = 0\n", "hydrad.conf:3: port cannot be '0'" },
        { "port = 1\nport = 2\n", "hydrad.conf:2: port was already set on line 1" },
        { "bpf\nport = x\n", "hydrad.conf:1: this line is not" },
        { "bpf = maybe\n", "yes or no" },
        { "socket = run/socket\n", "absolute" },
        { "allow_groups = \"mpi\"\n", "no quotes" },
        { "record_max_age = soon\n", "such as 30d" },
        { long_line, "hydrad.conf:2: the line is over" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings;
        AUTO_FREE char *complaint = load(&settings, cases[i][0]);
        assert_contains(complaint, cases[i][1]);
        settings_free(&settings);
    }
}

static void refuses_a_file_that_is_missing_or_not_text(void **)
{
    struct settings settings;
    AUTO_FREE char *missing = settings_load(&settings, scratch_path("hydrad.conf"));
    assert_contains(missing, "No such file");
    settings_free(&settings);
    scratch_write("hydrad.conf", "\xff\xfep\0o\0", 6);
    AUTO_FREE char *wide = settings_load(&settings, scratch_path("hydrad.conf"));
    assert_contains(wide, "UTF-16");
    settings_free(&settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(reads_a_file_as_people_save_it),
        SCRATCH_TEST(admits_no_group_by_default),
        SCRATCH_TEST(names_the_line_of_a_mistake),
        SCRATCH_TEST(refuses_a_file_that_is_missing_or_not_text),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
