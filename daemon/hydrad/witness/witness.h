/* What only root can see: the kernel log, and through BPF who sent a signal and how any process of a run died. */
#pragma once

#include "loop.h"
#include "message.h"

struct witness;
struct watch;

/* Works with whatever it may open, which for an ordinary user is often nothing. */
struct witness *witness_new(struct loop *loop, bool use_bpf);
void witness_free(struct witness *witness);
/* "ok", or why senders cannot be seen. */
const char *witness_bpf_health(const struct witness *witness);

/* Follows a run: its cgroup ("" if none), and its shepherd and launcher (0 if none), which may be outside that.
 * Kernel log lines count from `record->started_us`, which is in the past after a restart of the daemon. */
struct watch *witness_watch(struct witness *witness, const RunRecord *record);
/* Once `record->pids` is known: a run with no cgroup is followed by those. */
void witness_update(struct watch *watch, const RunRecord *record);
/* All that has been seen up to this moment; `record` gives the ranks (`report->ranks`) and their pids.
 * Sets neither `job` nor `shutting_down`. Free it with message_free(). */
Testimony *witness_testify(struct watch *watch, const RunRecord *record);
void witness_forget(struct watch *watch);
