#include "daemon_support.h"

#include <fcntl.h>
#include <ftw.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

struct loop *loop;
char *scratch;

int scratch_setup(void **)
{
    scratch = xasprintf("%s/hydrad-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    /* A test leaves its daemon in mid-course, so its loop is kept. */
    static struct loop **loops;
    static size_t loop_count;
    loop = loop_new();
    APPEND(loops, loop_count, loop);
    return sodium_init() < 0 || !mkdtemp(scratch);
}

static int remove_one(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

int scratch_teardown(void **)
{
    AUTO_FREE char *directory = scratch;
    return nftw(directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
    static char *path;
    free(path);
    return path = xasprintf("%s/%s", scratch, name);
}

void scratch_write(const char *name, const void *data, size_t size)
{
    AUTO_CLOSE int fd = open(scratch_path(name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    assert_int_equal(write_all(fd, data, size), size);
}

void turn_loop(void)
{
    assert_true(loop_run_once(loop, 60 * SECOND));
}

void settle(struct store *store)
{
    while (store_busy(store))
        turn_loop();
}

void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("'%s' lacks '%s'", text ?: "(nothing)", part);
}
