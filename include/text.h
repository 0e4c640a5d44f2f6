/* Numbers and users' text, to and from what people read. Results are the caller's to free. */
#pragma once

#include "util.h"

#include <inttypes.h>
#include <stddef.h>

#define RUN_ID_FORMAT "%016" PRIx64

/* One line of valid UTF-8, whatever the bytes: control characters and invalid sequences become \n, \r, \t or \xNN. */
char *printable(const char *text);
char *printable_bytes(const void *data, size_t size);

char *format_bytes(uint64_t bytes); /* "11.2 GiB" */
char *format_duration(uint64_t us); /* "250 ms", "5 s", "1 h 30 min" */
char *format_signal(int signal);    /* "SIGSEGV" */
/* "0-36,38-127", from numbers in any order. Past `max_ranges` (0 for no limit) it ends with ",...". */
char *format_ranks(const uint32_t *ranks, size_t count, size_t max_ranges);

struct pattern_values {
    uint32_t rank, node;
    const char *host;
};

/* Appends the pattern with %r, %h, %p (the node's index), %t (the time) and %% filled in, and no NUL. */
void expand_pattern(struct buffer *text, const char *pattern, const struct pattern_values *values);
/* Whether it has one of these fields: pattern_uses("out.%r", "rh"). */
bool pattern_uses(const char *pattern, const char *fields);

/* "TERM", "SIGTERM" or "15", in any letter case; 0 if it is none. */
int parse_signal(const char *text);
/* Digits only. */
bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number);
/* Seconds, with a fraction if wanted, or a number and one of ms, s, m, min, h, d. */
bool parse_duration(const char *text, uint64_t *us);
bool parse_size(const char *text, uint64_t *bytes); /* bytes, or a number and K, M, G or T, in powers of 1024 */
