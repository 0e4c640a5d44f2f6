/* The log: the journal under systemd, else stderr. Whatever goes in comes out as one printable line. A thread does the
 * writing, since either may block. */
#pragma once

#include "message.h"

#include <syslog.h>

PRINTF_LIKE(2) void journal_print(int priority, const char *format, ...);
/* A notice that a user can bring about at will, and so has an allowance for. From the loop's thread. */
PRINTF_LIKE(2) void journal_for_user(uid_t uid, const char *format, ...);
void journal_verdict(const RunRecord *record);
/* Logs a reason not to start, and exits. */
[[noreturn]] PRINTF_LIKE(1) void fatal(const char *format, ...);
