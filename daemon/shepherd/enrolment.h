/* A shepherd's connection to its node's hydrad, which may restart or stall at any time without harm to the run.
 * Every function takes NULL, for a run without a daemon. */
#pragma once

#include "message.h"

struct shepherd;
struct enrolment;

/* `admitted`, if given, runs once, unless the node is drained. Returns NULL, and never calls it, if no daemon is there.
 */
struct enrolment *enrolment_start(struct shepherd *shepherd, const char *socket_path,
                                  void (*admitted)(struct shepherd *shepherd));
/* Blocks until the shepherd has the cgroup that it is to get. The kernel takes some 12 ms to move it there, which is
 * why it is admitted first, so that the other nodes can start. */
void enrolment_await_cgroup(struct enrolment *enrolment);
void enrolment_started(struct enrolment *enrolment);
/* `done` runs once, perhaps at once, with NULL if the daemon gives no answer in time. */
void enrolment_testify(struct enrolment *enrolment, void (*done)(void *context, const Testimony *testimony),
                       void *context);
/* `report` must stay. */
void enrolment_finished(struct enrolment *enrolment, NodeReport *report, bool keep_leftovers);
/* A request that has no answer, and is dropped if the daemon is away. */
void enrolment_tell(struct enrolment *enrolment, const Request *request);
void enrolment_leave(struct enrolment *enrolment, Verdict *verdict);
