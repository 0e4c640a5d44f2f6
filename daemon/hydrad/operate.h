/* What hydrad keeps for those who operate the node: events, counters, the drain and the reload. */
#pragma once

#include "runs.h"

constexpr uid_t EVERYONE = (uid_t)-1;

/* events.c. Only `uid` and root will see it. `run` may be 0. */
PRINTF_LIKE(4) void events_note(const char *kind, uid_t uid, uint64_t run, const char *format, ...);

/* metrics.c: each is counted, and most are events too. */
void note_enrolled(const RunRecord *record);
void note_ranks_started(const RunRecord *record);
void note_verdict(const RunRecord *record);
void note_no_verdict(const RunRecord *record);
void note_refusal(uid_t uid, const Refusal *refusal);

/* drain.c */
void drain_open(struct loop *loop, const char *state_directory);
void drain_close(void);
const Drain *drain_state(void); /* NULL unless the node is drained */
/* NULL if this user may start ranks here; else a refusal for the caller to free. */
Refusal *drain_refuse(uid_t uid);

/* reload.c. Call it while the settings are still as the file gave them. `path` is absolute, or NULL for the usual. */
void reload_init(struct daemon *daemon, const char *path);
const char *reload_complaint(void); /* NULL unless the latest reload failed */
