#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The length of the character at `at` if it is valid UTF-8 and can neither steer a terminal nor break a line; else 0.
 */
static size_t harmless_length(const uint8_t *at, size_t left)
{
    if (*at < 0x80)
        return *at >= ' ' && *at != 0x7f;
    size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    if (*at < 0xc2 || *at > 0xf4 || length > left)
        return 0;
    uint32_t code = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    static const uint32_t least[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool separator_or_bidi = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < least[length] || code > 0x10ffff || surrogate || separator_or_bidi ? 0 : length;
}

char *printable_bytes(const void *data, size_t size)
{
    char *text = xcalloc(4 * size + 1, 1), *out = text;
    for (const uint8_t *at = data; size;) {
        size_t length = harmless_length(at, size);
        if (length)
            out = mempcpy(out, at, length);
        else if (*at == '\n' || *at == '\r' || *at == '\t')
            out = stpcpy(out, *at == '\n' ? "\\n" : *at == '\r' ? "\\r" : "\\t");
        else
            out += sprintf(out, "\\x%02x", *at);
        at += length ?: 1;
        size -= length ?: 1;
    }
    return text;
}

char *printable(const char *text)
{
    return printable_bytes(text, strlen(text));
}

char *format_bytes(uint64_t bytes)
{
    static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1024; unit++)
        value /= 1024;
    bool whole = value >= 100 || (uint64_t)(value * 10 + 0.5) % 10 == 0;
    return xasprintf("%.*f %s", whole ? 0 : 1, value, units[unit]);
}

static char *two_units(uint64_t count, const char *large, const char *small)
{
    if (count % 60 == 0)
        return xasprintf("%" PRIu64 " %s", count / 60, large);
    return xasprintf("%" PRIu64 " %s %" PRIu64 " %s", count / 60, large, count % 60, small);
}

char *format_duration(uint64_t us)
{
    if (us < SECOND)
        return xasprintf("%" PRIu64 " ms", us / MILLISECOND);
    if (us < 10 * SECOND)
        return xasprintf("%.2g s", (double)us / SECOND);
    if (us < 120 * SECOND)
        return xasprintf("%" PRIu64 " s", us / SECOND);
    if (us < 3600 * SECOND)
        return two_units(us / SECOND, "min", "s");
    return two_units(us / (60 * SECOND), "h", "min");
}

char *format_signal(int signal)
{
    /* sigabbrev_np() needs glibc 2.32, which RHEL 8 lacks. */
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),    NAMED(SIGQUIT), NAMED(SIGILL),   NAMED(SIGTRAP), NAMED(SIGABRT),
        NAMED(SIGBUS),  NAMED(SIGFPE),    NAMED(SIGKILL), NAMED(SIGUSR1),  NAMED(SIGSEGV), NAMED(SIGUSR2),
        NAMED(SIGPIPE), NAMED(SIGALRM),   NAMED(SIGTERM), NAMED(SIGCHLD),  NAMED(SIGCONT), NAMED(SIGSTOP),
        NAMED(SIGTSTP), NAMED(SIGTTIN),   NAMED(SIGTTOU), NAMED(SIGURG),   NAMED(SIGXCPU), NAMED(SIGXFSZ),
        NAMED(SIGPROF), NAMED(SIGVTALRM), NAMED(SIGIO),   NAMED(SIGWINCH), NAMED(SIGPWR),  NAMED(SIGSYS),
    };
    if (signal > 0 && (size_t)signal < COUNT_OF(names) && names[signal])
        return xstrdup(names[signal]);
    return xasprintf("SIG%d", signal);
}

char *format_ranks(const uint32_t *ranks, size_t count, size_t max_ranges)
{
    AUTO_FREE uint32_t *sorted = xmemdup(ranks, count * sizeof *ranks);
    sort_ranks(sorted, count);

    struct buffer text = {};
    for (size_t first = 0, last, ranges = 0; first < count; first = last + 1, ranges++) {
        if (max_ranges && ranges == max_ranges) {
            buffer_append(&text, ",...", 4);
            break;
        }
        for (last = first; last + 1 < count && sorted[last + 1] - sorted[last] <= 1;)
            last++;
        text.size += sprintf((char *)buffer_reserve(&text, 16), "%s%" PRIu32, ranges ? "," : "", sorted[first]);
        if (sorted[last] != sorted[first])
            text.size += sprintf((char *)buffer_reserve(&text, 16), "-%" PRIu32, sorted[last]);
    }
    buffer_append(&text, "", 1);
    return (char *)text.data;
}

static void append_time(struct buffer *text)
{
    uint64_t now_us = realtime_us();
    struct tm local;
    localtime_r(&(time_t){ (time_t)(now_us / SECOND) }, &local);
    text->size += strftime((char *)buffer_reserve(text, 32), 32, "%FT%T", &local);
    text->size += sprintf((char *)buffer_reserve(text, 8), ".%03u", (unsigned)(now_us % SECOND / MILLISECOND));
}

void expand_pattern(struct buffer *text, const char *pattern, const struct pattern_values *values)
{
    for (const char *at = pattern; *at; at++) {
        int field = at[0] == '%' && at[1] ? *++at : 0;
        if (field == 'r' || field == 'p')
            text->size += sprintf((char *)buffer_reserve(text, 16), "%u", field == 'r' ? values->rank : values->node);
        else if (field == 'h')
            buffer_append(text, values->host, strlen(values->host));
        else if (field == 't')
            append_time(text);
        else
            buffer_append(text, at, 1);
    }
}

bool pattern_uses(const char *pattern, const char *fields)
{
    for (const char *at = pattern; (at = strchr(at, '%')) && at[1]; at += 2)
        if (strchr(fields, at[1]))
            return true;
    return false;
}

bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < min || value > max)
        return false;
    *number = value;
    return true;
}

int parse_signal(const char *text)
{
    uint64_t number;
    if (parse_number(text, 1, SIGRTMAX, &number))
        return (int)number;
    for (int signal = 1; signal < SIGRTMIN; signal++) {
        AUTO_FREE char *name = format_signal(signal);
        if (strcasecmp(text, name) == 0 || strcasecmp(text, name + strlen("SIG")) == 0)
            return signal;
    }
    return 0;
}

struct unit {
    const char *name;
    double scale;
};

static bool parse_quantity(const char *text, const struct unit *units, size_t unit_count, uint64_t *result)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789."))
        return false;
    end += strspn(end, " ");
    for (size_t i = 0; i < unit_count; i++) {
        if (strcasecmp(end, units[i].name) == 0 && value * units[i].scale < 0x1p62) {
            *result = (uint64_t)(value * units[i].scale + 0.5);
            return true;
        }
    }
    return false;
}

bool parse_duration(const char *text, uint64_t *us)
{
    static const struct unit units[] = { { "", 1e6 },     { "ms", 1e3 },   { "s", 1e6 },    { "m", 60e6 },
                                         { "min", 60e6 }, { "h", 3600e6 }, { "d", 86400e6 } };
    return parse_quantity(text, units, COUNT_OF(units), us);
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        { "", 1 }, { "K", 0x1p10 }, { "M", 0x1p20 }, { "G", 0x1p30 }, { "T", 0x1p40 }
    };
    return parse_quantity(text, units, COUNT_OF(units), bytes);
}
