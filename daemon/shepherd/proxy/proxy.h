/* What a shepherd does besides when its one process is a stock launcher's proxy (Launch.proxy), which starts the real
 * ranks itself. Each function does nothing in any other run. */
#pragma once

#include <signal.h>

struct shepherd;

/* Whether a program's file name, or its command as /proc cuts it short, is that of a known proxy. */
bool is_proxy_name(const char *name);

/* Once the process has been started. */
void proxy_start(struct shepherd *shepherd);
/* Sees what waitid() has found, before anything is reaped. Returns true if that needs no more handling. */
bool proxy_take_event(struct shepherd *shepherd, const siginfo_t *info);
/* A death is being explained, and until then the launcher should notice nothing. */
bool proxy_is_explaining(const struct shepherd *shepherd);
/* The proxy was killed, or has exited non-zero. */
bool proxy_has_failed(const struct shepherd *shepherd);
/* hydrad-rsh has dealt with the incident. */
void proxy_carry_on(struct shepherd *shepherd);
