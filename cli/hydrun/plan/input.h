/* Users' text files, and the one way to refuse what a user gave. */
#pragma once

#include "util.h"

#define BLANKS " \t"

/* Prints one line, after the place being read if there is one, and exits with EXIT_USAGE. */
[[noreturn]] PRINTF_LIKE(1) void refuse(const char *format, ...);
/* Runs `work`. A refusal ends only that, and its line is returned for the caller to free; else NULL. */
char *catch_refusal(void (*work)(void *context), void *context);
/* Names the place, such as a variable, in refusals from now on. NULL for the command line. */
void now_reading(const char *place);

uint32_t number_or_refuse(const char *what, const char *text, uint32_t min, uint32_t max);
/* NULL if it is unset or empty. */
const char *variable(const char *name);

/* Calls `take` with each line, which it may change but not keep. Refusals meanwhile name the file and the line. */
void read_lines(const char *what, const char *path, void (*take)(void *context, char *line), void *context);
