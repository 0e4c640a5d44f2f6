/* What the fuzz targets share. */
#pragma once

#include "loop.h"
#include "util.h"

#include <stdlib.h>
#include <string.h>

/* Defines a stand-in that the linker puts in place of `name`, which is then ORIGINAL(name). See targets.mk. */
#define STAND_IN(name) __wrap_##name
#define ORIGINAL(name) __real_##name

#define REQUIRE(condition) ((condition) ? (void)0 : violated(#condition, __FILE__, __LINE__))
[[noreturn]] void violated(const char *condition, const char *file, int line);

struct input {
    const uint8_t *data;
    size_t size;
};

/* Each target defines this. */
void try_input(struct input input);

/* 0 once the input is used up. */
uint8_t take_byte(struct input *input);
/* What precedes the next `separator`, or all the rest. */
struct input take_until(struct input *input, const char *separator);
/* Up to the first NUL. The caller frees it. */
char *as_text(struct input input);
bool same_bytes(const struct buffer *a, const struct buffer *b);

/* Valid UTF-8 with no control character and nothing that reorders text. It does not rely on printable(). */
void require_text(const char *text, bool may_have_lines);

struct loop *shared_loop(void);
void run_until_idle(void);
void open_socket_pair(int pair[2]);
/* Writes `step` bytes at a time and lets the loop take each, for as long as the other end is open. */
void feed(int fd, struct input input, size_t step);
