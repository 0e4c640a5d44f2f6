/* The processes that a proxy starts: which rank each is, and how it ends. */
#pragma once

#include "incident.h"

/* For a child of the proxy, which may not have called exec yet. */
void offspring_watch(struct proxy *proxy, pid_t pid, bool before_exec);
/* From now on its children are looked for, at intervals that grow while there is no new one. */
void offspring_search(struct proxy *proxy, pid_t parent);
/* For the proxy's SIGCHLD, which has a status that only Linux 6.15 would give us otherwise. */
void offspring_note_signal(struct proxy *proxy, pid_t receiver, const siginfo_t *info);
/* Tells hydrad-rsh when all the ranks have ended well, and when that no longer holds. */
void offspring_tell_if_idle(struct proxy *proxy);
/* -1 if it is none of them, or has no number. */
int32_t offspring_rank(const struct proxy *proxy, pid_t pid);
