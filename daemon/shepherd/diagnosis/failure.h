#pragma once

#include "message.h"

#define REASON(name) LAUNCH_FAILURE__REASON__##name

/* The message is made printable, so names go in as they are. */
PRINTF_LIKE(3)
LaunchFailure *launch_failure_new(LaunchFailure__Reason reason, const char *remedy, const char *format, ...);
