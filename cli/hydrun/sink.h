/* One of hydrun's own outputs. Writing never blocks the loop, so a slow reader delays nothing else.
 * If a write fails the rest goes to a private file, and the run goes on. */
#pragma once

#include "tree.h"

struct sink_events {
    void (*idle)(void *context);
    void (*pipe_closed)(void *context);
};

struct sink *sink_new(struct loop *loop, int fd, int stream, uint64_t run, const struct sink_events *events,
                      void *context);
/* What is appended to this is written after sink_commit(), which pays `branch` (if any) for `size` bytes once it is. */
struct buffer *sink_buffer(struct sink *sink);
void sink_commit(struct sink *sink, struct branch *branch, size_t size);
/* The two in one, with no copy if it can be written at once. */
void sink_write(struct sink *sink, struct branch *branch, const uint8_t *data, size_t size);
bool sink_is_idle(const struct sink *sink);
/* NULL if all went where it should. */
const OutputFailure *sink_failure(const struct sink *sink);
