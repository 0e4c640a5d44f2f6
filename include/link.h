/* A connection that carries messages and bulk bytes in frames, encrypted once both ends hold a key. It never blocks. */
#pragma once

#include "loop.h"
#include "message.h"

#define LINK_KEY_SIZE 32

struct link;

/* Bytes of a rank's standard stream. */
struct bulk {
    uint32_t rank;
    uint8_t stream; /* 0, 1 or 2 */
    const uint8_t *data;
    size_t size;
};

/* What a link accepts. Each callback may free, release or redirect the link; its arguments die when it returns. */
struct link_reader {
    const ProtobufCMessageDescriptor *type;
    size_t max_frame;
    void (*message)(void *context, void *message);
    void (*bulk)(void *context, const struct bulk *bulk); /* NULL if none may come */
    /* `error` is 0 for end of file, EPROTO for a bad frame, EMSGSIZE for a large one. The owner still frees the link.
     */
    void (*closed)(void *context, int error);
};

/* Takes the socket. With no loop, only link_await() and link_flush() move it on. */
struct link *link_new(struct loop *loop, int fd, const struct link_reader *reader, void *context);
void link_redirect(struct link *link, const struct link_reader *reader, void *context);
/* From the next frame on, both ways. The side that connected is the initiator. */
void link_encrypt(struct link *link, const uint8_t key[LINK_KEY_SIZE], bool initiator);

/* Both queue what the socket will not take. A failure shows as `closed`. */
void link_send(struct link *link, const void *message);
void link_send_bulk(struct link *link, const struct bulk *bulk);
/* Sends nothing while corked, and then all at once, which wakes the peer once. `link` may be NULL. */
void link_cork(struct link *link, bool corked);
size_t link_backlog(const struct link *link);
/* For a process about to exit: waits until the backlog is written, or for so long. */
void link_flush(struct link *link, uint64_t timeout_us);

/* For an owner that rations its peers. `after_read` follows each read that leaves the link open, and may free it. */
void link_ration(struct link *link, int priority, void (*after_read)(void *context));
/* Out of its turn. Its callbacks may free it. */
void link_read_now(struct link *link);
/* The same, once there is something to read. False if there is nothing in time. */
bool link_await(struct link *link, uint64_t timeout_us);
/* The memory that its buffers take, and that the latest message took once unpacked. */
size_t link_buffer_bytes(const struct link *link);
size_t link_message_bytes(const struct link *link);

int link_fd(const struct link *link);
/* Frees the link, which may be NULL, and drops its backlog. */
void link_free(struct link *link);
/* Frees the link and returns its socket. */
int link_release(struct link *link);
