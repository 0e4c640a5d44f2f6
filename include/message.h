/* The wire schema, and ownership of its messages.
 * A message is built on the stack to be sent; one that is kept is a copy, freed with message_free(). */
#pragma once

#include "util.h"
#include "wire/daemon.pb-c.h"
#include "wire/run.pb-c.h"

/* Raised only for a change that an older peer would misread; new fields need none. */
#define WIRE_VERSION 1

#define AUTO_MESSAGE [[gnu::cleanup(message_free_indirect)]]

void *message_copy(const void *message); /* deep; NULL for NULL */
void message_free(void *message);
void message_free_indirect(void *pointer_to_message);
void message_pack(const void *message, struct buffer *out);
/* For all that a peer sends. NULL if it is not such a message. `allocator` may be NULL, and must use malloc. */
void *message_unpack(const ProtobufCMessageDescriptor *type, ProtobufCAllocator *allocator, const void *packed,
                     size_t size);
/* An empty message on the heap. message_free() frees its fields too, so they must be from malloc or message_new(). */
void *message_new(const ProtobufCMessageDescriptor *type);
/* Replaces a string of such a message with a copy. */
void set_text(char **field, const char *text);

PRINTF_LIKE(3) Refusal *refusal_new(Refusal__Reason reason, const char *remedy, const char *format, ...);

/* The words of a block, after `free_slots` empty places and ended by NULL. The caller frees the array alone. */
char **block_words(ProtobufCBinaryData block, size_t free_slots);

/* A node's ranks in rising order; the caller frees them. */
uint32_t *node_ranks(const Node *node, size_t *count);
/* It names the node and its ranks. */
NodeReport *node_report_new(const Node *node);
bool node_has_rank(const Node *node, uint32_t rank);
