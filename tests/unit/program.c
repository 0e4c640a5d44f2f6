/* Launch failures, from real files and the errors that execve() really gives for them. */
#include "daemon/shepherd/diagnosis/program.h"

#include "daemon/shepherd/diagnosis/executable.h"
#include "daemon/shepherd/diagnosis/failure.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static char *directory;
static char *environment[] = { "PATH=/nowhere:bin:/usr/bin:/bin", nullptr };

static int enter_directory(void **)
{
    char name[] = "program-test.XXXXXX";
    return !mkdtemp(name) || !(directory = realpath(name, nullptr)) || chdir(directory) < 0 || mkdir("bin", 0700) < 0;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static int remove_directory(void **)
{
    int result = chdir("..") ?: nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(directory);
    return result;
}

static void make_file(const char *path, mode_t mode, const void *content, size_t size)
{
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write_all(fd, content, size), size);
    assert_int_equal(fchmod(fd, mode), 0);
}

static void make_script(const char *path, const char *text)
{
    make_file(path, 0700, text, strlen(text));
}

static App app_for(const char *name)
{
    App app = APP__INIT;
    app.directory = directory;
    app.arguments = (ProtobufCBinaryData){ strlen(name) + 1, (uint8_t *)name };
    return app;
}

static LaunchFailure *try_to_start(const App *app)
{
    AUTO_FREE char *path = nullptr;
    LaunchFailure *failure = program_find(app, environment, &path);
    if (failure)
        return failure;
    pid_t child;
    int error = posix_spawn(&child, path, nullptr, nullptr, (char *[]){ path, nullptr }, environment);
    if (!error)
        waitpid(child, nullptr, 0);
    bool started = !error || (error == ENOEXEC && program_is_plain_script(directory, path));
    return started ? nullptr : program_explain_exec(app, path, error);
}

static void expect(LaunchFailure *failure, LaunchFailure__Reason reason, const char *words)
{
    if (!failure || !strstr(failure->message, words) || failure->reason != reason || !*failure->remedy)
        fail_msg("expected \"%s\", got \"%s\"", words, failure ? failure->message : "no failure");
    message_free(failure);
}

static void expect_of(const char *name, LaunchFailure__Reason reason, const char *words)
{
    App app = app_for(name);
    expect(try_to_start(&app), reason, words);
}

static void expect_found(const App *app, const char *expected)
{
    AUTO_FREE char *path = nullptr;
    assert_null(program_find(app, environment, &path));
    assert_string_equal(path, expected);
}

static void searches_in_order(void **)
{
    App app = app_for("app");
    app.search_path = "first";
    assert_int_equal(mkdir("first", 0700), 0);
    make_file("first/app", 0600, "", 0);
    expect(try_to_start(&app), REASON(NOT_EXECUTABLE), "first/app is not executable (mode 0600)");
    make_script("app", "true\n");
    expect_found(&app, "./app");
    make_script("bin/app", "true\n");
    expect_found(&app, "bin/app");
    make_script("first/app", "true\n");
    expect_found(&app, "first/app");
}

static void explains_a_bad_name(void **)
{
    assert_int_equal(symlink("gone", "link"), 0);
    expect_of("./app", REASON(NOT_FOUND), "./app does not exist");
    expect_of("no-such-app\r", REASON(NOT_FOUND), "no-such-app\\r was not found in PATH");
    expect_of("", REASON(NOT_FOUND), "empty");
    expect_of("./link", REASON(NOT_FOUND), "./link is a link to gone, which does not exist");
    expect_of("./bin", REASON(NOT_EXECUTABLE), "./bin is a directory");
    expect_of("/dev/null", REASON(NOT_EXECUTABLE), "not a regular file");

    App app = app_for("true");
    app.directory = "/no/such";
    expect(try_to_start(&app), REASON(NO_DIRECTORY), "/no/such does not exist");
    app.directory = "/dev/null";
    expect(try_to_start(&app), REASON(NO_DIRECTORY), "Not a directory");
}

static void explains_a_bad_script(void **)
{
    static const char *const cases[][2] = {
        { "#!/bin/sh\r\ntrue\r\n", "the #! line of ./app ends in a carriage return" },
        { "#!/bin/sh -e\r\n", "carriage return" },
        { "#!/usr/bin/env sh\r\n", "carriage return" },
        { "\xef\xbb\xbf#!/bin/sh\n", "byte-order mark" },
        { "#! /no/python -u\n", "./app has a bad interpreter: /no/python does not exist" },
        { "#!/usr/bin/env no-python\n", "\"no-python\", which is not in PATH" },
        { "#!/usr/bin/env sh -e\n", "\"sh -e\", which is not in PATH" },
        { "#!/usr\n", "/usr is a directory" },
        { "#!\n", "is empty" },
        { "#!./app\n", "too long a chain" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        make_script("app", cases[i][0]);
        expect_of("./app", REASON(BAD_INTERPRETER), cases[i][1]);
    }
}

static void lets_a_good_script_start(void **)
{
    static const char *const scripts[] = { "true",
                                           "# caf\xc3\xa9\n",
                                           "#!/bin/sh -e \n",
                                           "#!/usr/bin/env  true \n",
                                           "#!/usr/bin/env -S true x\n",
                                           "#!/bin/true -w\r\n" };
    App app = app_for("./app");
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        make_script("app", scripts[i]);
        assert_null(try_to_start(&app));
    }
}

static void explains_a_bad_binary(void **)
{
    make_file("app", 0700, "", 0);
    expect_of("./app", REASON(BAD_FORMAT), "./app is an empty file");
    make_file("app", 0700, "\xcf\xfa\xed\xfe\0\0", 6);
    expect_of("./app", REASON(BAD_FORMAT), "not a Linux program");

    struct buffer image = {};
    struct executable own;
    assert_int_equal(read_file(AT_FDCWD, "/proc/self/exe", SIZE_MAX, &image), 0);
    executable_read(AT_FDCWD, "/proc/self/exe", &own);
    make_file("app", 0700, image.data, 100);
    expect_of("./app", REASON(BAD_FORMAT), "cut short");

    char *loader = memmem(image.data, image.size, own.interpreter, strlen(own.interpreter));
    loader[1] = 'X';
    make_file("app", 0700, image.data, image.size);
    expect_of("./app", REASON(BAD_INTERPRETER), "./app needs the loader /X");
    AUTO_CLOSE int writer = open("app", O_WRONLY | O_CLOEXEC);
    expect_of("./app", REASON(NOT_EXECUTABLE), "still open for writing");

    /* These fields lie alike in 32-bit files. No emulator is registered for this machine. */
    Elf64_Ehdr *header = (Elf64_Ehdr *)image.data;
    header->e_type = ET_REL;
    make_file("app", 0700, image.data, image.size);
    expect_of("./app", REASON(BAD_FORMAT), "object");
    header->e_machine = EM_VAX;
    make_file("app", 0700, image.data, image.size);
    expect_of("./app", REASON(BAD_FORMAT), "was built for another kind of processor");
    buffer_free(&image);
}

static void explains_a_noexec_mount(void **)
{
    if (unshare(CLONE_NEWNS) < 0 || mount("none", "/", "none", MS_REC | MS_PRIVATE, nullptr) < 0 ||
        mount("none", "bin", "tmpfs", MS_NOEXEC, nullptr) < 0)
        skip();
    make_script("bin/app", "#!/bin/sh\n");
    expect_of("app", REASON(NOT_EXECUTABLE), "bin/app is on a file system that is mounted noexec");
    assert_int_equal(umount("bin"), 0);
}

static LaunchFailure *after_exit(int code, const char *text)
{
    return program_explain_loader(W_EXITCODE(code, 0), (const uint8_t *)text, strlen(text));
}

/* These replay the words of glibc's loader. */
static void reads_the_loaders_complaint(void **)
{
    static const char missing[] = "earlier\n./a: error while loading shared libraries: libx.so.1: cannot open shared "
                                  "object file: No such file or directory\n";
    expect(after_exit(127, missing), REASON(MISSING_LIBRARY), "./a needs the library libx.so.1, which was not found");
    expect(after_exit(127, "./a: error while loading shared libraries: /l/libx.so: file too short\n"),
           REASON(MISSING_LIBRARY), "./a cannot load the library /l/libx.so: file too short");
    expect(after_exit(1, "./a: /lib/libc.so.6: version `GLIBC_2.99' not found (required by ./a)\n"),
           REASON(MISSING_LIBRARY), "./a needs a newer /lib/libc.so.6: it lacks version `GLIBC_2.99'");
    expect(after_exit(127, "./a: symbol lookup error: ./a: undefined symbol: f\n"), REASON(MISSING_LIBRARY),
           "undefined symbol: f");
    expect(after_exit(127, "./a: CPU ISA level is lower than required\n"), REASON(BAD_FORMAT), "newer processor");

    AUTO_FREE char *went_on = xasprintf("%ssh: 2: b: not found\n", missing);
    assert_null(after_exit(127, went_on));
    assert_null(after_exit(3, missing));
    assert_null(after_exit(127, ""));
    assert_null(after_exit(1, "ImportError: /l/libc.so.6: version `GLIBC_2.99' not found (required by m.so)\n"));
}

static void explains_a_shortage(void **)
{
    App app = app_for("true");
    expect(program_explain_step("make a pipe", EMFILE), REASON(RESOURCES), "cannot make a pipe: Too many open files");
    expect(program_explain_exec(&app, "/bin/true", E2BIG), REASON(RESOURCES), "Argument list too long");
}

#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, enter_directory, remove_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(searches_in_order),     IN_DIRECTORY(explains_a_bad_name),
        IN_DIRECTORY(explains_a_bad_script), IN_DIRECTORY(lets_a_good_script_start),
        IN_DIRECTORY(explains_a_bad_binary), IN_DIRECTORY(explains_a_noexec_mount),
        IN_DIRECTORY(explains_a_shortage),   cmocka_unit_test(reads_the_loaders_complaint),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
