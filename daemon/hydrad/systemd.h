/* What hydrad asks of systemd over D-Bus. These block, and may be called from any thread. */
#pragma once

bool started_by_systemd(void);
/* A probe: finds something, for the caller to free, only if the node is being shut down. */
char *systemd_ask_shutdown(const void *unused);
/* The directory of a delegated unit for runs, which it starts if need be. NULL on failure. The caller frees it. */
char *systemd_runs_cgroup(void);
