/* A private directory of messages, one to a file. A thread does the writing, in order; until it has, or if the disk
 * will not take it, a message is served from memory. */
#pragma once

#include "loop.h"
#include "message.h"

struct store;

struct stored_file {
    char *name;
    uint64_t size, written_us;
};

/* Makes the directory and those above it. Without one, the store works from memory. */
struct store *store_open(struct loop *loop, const char *parent, const char *name);
/* Writes what is left, waiting for the disk. The loop must not run again. */
void store_flush(struct store *store);
/* Calls `found` for each file, oldest first. For start-up. */
void store_scan(struct store *store, void (*found)(void *context, const struct stored_file *file), void *context);

/* A durable message is synced before any later change is made. */
void store_put(struct store *store, const char *name, const void *message, bool durable);
void store_remove(struct store *store, const char *name);
/* NULL if it is absent or damaged. Free it with message_free(). */
void *store_get(struct store *store, const char *name, const ProtobufCMessageDescriptor *type);
/* Why the latest write failed, or 0. */
int store_error(const struct store *store);
bool store_busy(const struct store *store);

/* Like mkdir -p; only the last directory gets `mode`. */
int make_directories(const char *path, mode_t mode);
