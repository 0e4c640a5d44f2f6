/* Where a core went, from the kernel's core_pattern. A file is named only once it has been found. */
#include "sources.h"
#include "text.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* An older file is another process's. This leaves room for a file server's clock. */
#define FRESH_SECONDS 300

#define ZERO_LIMIT "its size limit is 0 (ulimit -c)"

static bool dumps_core(int signal)
{
    static const int signals[] = {
        SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS
    };
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i] == signal)
            return true;
    return false;
}

static char *describe_handler(const Death *death, const char *pattern, uint64_t limit)
{
    if (!WCOREDUMP(death->wait_status))
        return xstrdup("no core was written");
    /* The kernel ignores the limit for a handler, but these two apply it themselves. */
    if (strstr(pattern, "systemd-coredump") || strstr(pattern, "systemd/coredump"))
        return limit ? xasprintf("the core went to systemd-coredump (coredumpctl info %u)", death->pid)
                     : xstrdup("systemd-coredump kept no core: " ZERO_LIMIT);
    if (strstr(pattern, "apport"))
        return xstrdup(limit ? "the core went to apport (see /var/lib/apport/coredump)"
                             : "apport kept no core: " ZERO_LIMIT);
    const char *handler = pattern + strspn(pattern, "|@ ");
    return xasprintf("the core went to %.*s", (int)strcspn(handler, " "), handler);
}

/* NULL for what we cannot know, such as the time of the dump. */
static char *specifier_value(char specifier, const Death *death)
{
    switch (specifier) {
    case '%':
        return xstrdup("%");
    case 'p':
        return xasprintf("%u", death->pid);
    case 'u':
        return xasprintf("%u", getuid());
    case 'g':
        return xasprintf("%u", getgid());
    case 's':
        return xasprintf("%d", WTERMSIG(death->wait_status));
    case 'h':
        return xstrdup(own_host());
    default: /* also %e, which is the name of the thread that crashed */
        return nullptr;
    }
}

static void append_literal(struct buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (strchr("*?[\\", text[i]))
            buffer_append(out, "\\", 1);
        buffer_append(out, &text[i], 1);
    }
}

/* The core's path as a pattern for glob(). */
static char *expand(const char *pattern, const Death *death, const char *directory, bool uses_pid)
{
    struct buffer path = {};
    if (pattern[0] != '/') {
        append_literal(&path, directory, strlen(directory));
        buffer_append(&path, "/", 1);
    }
    for (const char *at = pattern; *at; at++) {
        if (*at != '%') {
            append_literal(&path, at, 1);
        } else if (at[1]) {
            AUTO_FREE char *value = specifier_value(*++at, death);
            if (value)
                append_literal(&path, value, strlen(value));
            else
                buffer_append(&path, "*", 1);
            uses_pid &= *at != 'p';
        }
    }
    buffer_append(&path, "", 1);
    char *expanded = uses_pid ? xasprintf("%s.%u", (char *)path.data, death->pid) : xstrdup((char *)path.data);
    buffer_free(&path);
    return expanded;
}

/* The one fresh file of ours that matches, or NULL. */
static char *find_core(const char *wildcard, struct stat *core)
{
    glob_t matches = {};
    size_t fresh = 0, found = 0;
    glob(wildcard, GLOB_NOSORT, nullptr, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        struct stat file;
        if (stat(matches.gl_pathv[i], &file) == 0 && S_ISREG(file.st_mode) &&
            file.st_mtime > time(nullptr) - FRESH_SECONDS) {
            fresh++;
            found = i;
            *core = file;
        }
    }
    char *path = fresh == 1 ? xstrdup(matches.gl_pathv[found]) : nullptr;
    globfree(&matches);
    return path;
}

static char *describe_file(const char *pattern, const char *wildcard, uint64_t limit)
{
    struct stat core;
    AUTO_FREE char *path = find_core(wildcard, &core);
    if (!path)
        return xasprintf("a core was dumped, named after the pattern %s%s", pattern,
                         pattern[0] == '/' ? "" : " in its working directory");
    /* Holes do not count towards the limit, and the kernel stops before the page that would pass it. */
    if ((uint64_t)core.st_blocks * 512 + getpagesize() <= limit)
        return xasprintf("the core is in %s", path);
    AUTO_FREE char *size = format_bytes(limit);
    return xasprintf("the core is in %s, cut short at its size limit of %s (ulimit -c)", path, size);
}

static char *explain_absence(char *wildcard, uint64_t limit)
{
    if (!limit)
        return xstrdup("no core was written: " ZERO_LIMIT);
    const char *directory = dirname(wildcard);
    if (!strpbrk(directory, "*\\") && access(directory, W_OK) < 0)
        return xasprintf("no core was written: %s: %s", directory, strerror(errno));
    return xstrdup("no core was written");
}

char *describe_core_from(const Death *death, const char *directory, uint64_t core_limit, const char *proc)
{
    if (!death->status_known || !WIFSIGNALED(death->wait_status) || !dumps_core(WTERMSIG(death->wait_status)))
        return nullptr;

    char pattern[256], uses_pid[8];
    read_text(pattern, sizeof pattern, "%s/sys/kernel/core_pattern", proc);
    pattern[strcspn(pattern, "\n")] = '\0';
    if (pattern[0] == '|' || pattern[0] == '@')
        return describe_handler(death, pattern, core_limit);

    read_text(uses_pid, sizeof uses_pid, "%s/sys/kernel/core_uses_pid", proc);
    AUTO_FREE char *wildcard = expand(pattern, death, directory, strtol(uses_pid, nullptr, 10) != 0);
    /* The process may have raised the limit for itself. */
    return WCOREDUMP(death->wait_status) ? describe_file(pattern, wildcard, core_limit ?: UINT64_MAX)
                                         : explain_absence(wildcard, core_limit);
}

char *describe_core(const Death *death, const char *directory, uint64_t core_limit)
{
    return describe_core_from(death, directory, core_limit, "/proc");
}
