/* A frame is a 32-bit length and a body. A body is a kind, then a packed message, or a rank and its bytes.
 * Once encrypted, each body is one message of libsodium's secretstream, whose header precedes the first such frame. */
#include "link.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    KIND_MESSAGE = 0xff, /* the other kinds are stream numbers */
    LENGTH_SIZE = 4,
    BULK_HEAD_SIZE = 5,
    STREAM_HEADER_SIZE = crypto_secretstream_xchacha20poly1305_HEADERBYTES,
    SEAL_SIZE = crypto_secretstream_xchacha20poly1305_ABYTES,
    SEAL_FRONT_SIZE = 1, /* of which this much precedes the text, which can so be encrypted where it lies */
    FIRST_READ_SIZE = 4 << 10,
    LARGEST_READ_SIZE = 256 << 10,
    UNPACKED_FRAMES = 4, /* a message may take as much memory as this many of the largest frames */
    ALLOCATION_OVERHEAD = 32,
};

struct cipher {
    uint8_t key[LINK_KEY_SIZE];
    bool started;
    crypto_secretstream_xchacha20poly1305_state state;
};

struct link {
    int fd;
    struct loop *loop;
    struct source *reading, *writing;
    int priority;
    const struct link_reader *reader;
    void *context;
    void (*after_read)(void *context);
    struct buffer in, out;
    size_t read_size, message_bytes;
    bool encrypted, corked, dispatching, closed, freed;
    struct cipher sending, receiving;
};

static void put_u32(uint8_t *at, uint32_t value)
{
    value = htobe32(value);
    memcpy(at, &value, sizeof value);
}

static uint32_t get_u32(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return be32toh(value);
}

static void on_room(void *context, int fd);

static void await_room(struct link *link)
{
    if (!link->out.size) {
        source_drop(&link->writing);
    } else if (link->reading && !link->writing) {
        link->writing = source_write(link->loop, link->fd, on_room, link);
        source_set_priority(link->writing, link->priority);
    }
}

/* A broken socket takes everything: reading reports the break, after what the peer had still sent. */
static size_t send_some(struct link *link, struct iovec *parts, size_t count, size_t total)
{
    struct msghdr header = { .msg_iov = parts, .msg_iovlen = count };
    ssize_t sent = sendmsg(link->fd, &header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0)
        return sent;
    if (is_shortage(errno) || errno == EINTR)
        return 0;
    shutdown(link->fd, SHUT_RDWR); /* no later frame may get through either */
    return total;
}

static void send_backlog(struct link *link)
{
    buffer_consume(&link->out, send_some(link, &(struct iovec){ link->out.data, link->out.size }, 1, link->out.size));
    await_room(link);
}

static void on_room(void *context, int)
{
    send_backlog(context);
}

/* Returns where the caller writes the body, before end_frame(). */
static uint8_t *begin_frame(struct link *link, size_t size)
{
    if (link->encrypted && !link->sending.started) {
        crypto_secretstream_xchacha20poly1305_init_push(
            &link->sending.state, buffer_reserve(&link->out, STREAM_HEADER_SIZE), link->sending.key);
        link->out.size += STREAM_HEADER_SIZE;
        link->sending.started = true;
    }
    uint8_t *frame = buffer_reserve(&link->out, LENGTH_SIZE + size + SEAL_SIZE);
    return frame + LENGTH_SIZE + (link->encrypted ? SEAL_FRONT_SIZE : 0);
}

static void end_frame(struct link *link, size_t size)
{
    uint8_t *frame = link->out.data + link->out.size, *body = frame + LENGTH_SIZE;
    if (link->encrypted) {
        crypto_secretstream_xchacha20poly1305_push(&link->sending.state, body, nullptr, body + SEAL_FRONT_SIZE, size,
                                                   nullptr, 0, 0);
        size += SEAL_SIZE;
    }
    put_u32(frame, size);
    link->out.size += LENGTH_SIZE + size;
    if (!link->corked)
        send_backlog(link);
}

void link_cork(struct link *link, bool corked)
{
    if (link && !(link->corked = corked) && link->out.size)
        send_backlog(link);
}

void link_send(struct link *link, const void *message)
{
    size_t size = 1 + protobuf_c_message_get_packed_size(message);
    uint8_t *body = begin_frame(link, size);
    body[0] = KIND_MESSAGE;
    protobuf_c_message_pack(message, body + 1);
    end_frame(link, size);
}

void link_send_bulk(struct link *link, const struct bulk *bulk)
{
    size_t size = BULK_HEAD_SIZE + bulk->size;
    uint8_t head[LENGTH_SIZE + BULK_HEAD_SIZE] = { [LENGTH_SIZE] = bulk->stream };
    put_u32(head, size);
    put_u32(head + LENGTH_SIZE + 1, bulk->rank);
    if (link->encrypted || link->out.size) {
        memcpy(mempcpy(begin_frame(link, size), head + LENGTH_SIZE, BULK_HEAD_SIZE), bulk->data, bulk->size);
        end_frame(link, size);
        return;
    }

    /* Only what the socket does not take at once is copied. */
    struct iovec parts[] = { { head, sizeof head }, { (void *)bulk->data, bulk->size } };
    size_t sent = send_some(link, parts, COUNT_OF(parts), LENGTH_SIZE + size);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t skipped = MIN(sent, parts[i].iov_len);
        buffer_append(&link->out, (uint8_t *)parts[i].iov_base + skipped, parts[i].iov_len - skipped);
        sent -= skipped;
    }
    await_room(link);
}

static void *allocate_from_budget(void *context, size_t size)
{
    size_t *budget = context;
    if (size + ALLOCATION_OVERHEAD > *budget)
        return nullptr;
    *budget -= size + ALLOCATION_OVERHEAD;
    return malloc(size);
}

static void deallocate(void *, void *memory)
{
    free(memory);
}

/* Two bytes of a frame can stand for a structure a hundred times their size. */
static void *unpack(struct link *link, const uint8_t *packed, size_t size)
{
    size_t allowed = UNPACKED_FRAMES * link->reader->max_frame, budget = allowed;
    ProtobufCAllocator allocator = { allocate_from_budget, deallocate, &budget };
    void *message = message_unpack(link->reader->type, &allocator, packed, size);
    link->message_bytes = allowed - budget;
    return message;
}

static int deliver(struct link *link, uint8_t *body, size_t size)
{
    if (link->encrypted) {
        if (size < SEAL_SIZE ||
            crypto_secretstream_xchacha20poly1305_pull(&link->receiving.state, body + SEAL_FRONT_SIZE, nullptr, nullptr,
                                                       body, size, nullptr, 0))
            return -EPROTO;
        body += SEAL_FRONT_SIZE;
        size -= SEAL_SIZE;
    }
    if (size >= 1 && body[0] == KIND_MESSAGE) {
        AUTO_MESSAGE void *message = unpack(link, body + 1, size - 1);
        if (!message)
            return -EPROTO;
        link->reader->message(link->context, message);
        return 0;
    }
    if (size < BULK_HEAD_SIZE || body[0] > 2 || !link->reader->bulk)
        return -EPROTO;
    link->reader->bulk(link->context,
                       &(struct bulk){ get_u32(body + 1), body[0], body + BULK_HEAD_SIZE, size - BULK_HEAD_SIZE });
    return 0;
}

static int deliver_frames(struct link *link)
{
    struct buffer *in = &link->in;
    while (!link->freed) {
        if (link->encrypted && !link->receiving.started) {
            if (in->size < STREAM_HEADER_SIZE)
                break;
            crypto_secretstream_xchacha20poly1305_init_pull(&link->receiving.state, in->data, link->receiving.key);
            link->receiving.started = true;
            buffer_consume(in, STREAM_HEADER_SIZE);
        }
        if (in->size < LENGTH_SIZE)
            break;
        size_t size = get_u32(in->data);
        if (size > link->reader->max_frame)
            return -EMSGSIZE;
        if (in->size < LENGTH_SIZE + size)
            break;
        int result = deliver(link, in->data + LENGTH_SIZE, size);
        if (result < 0)
            return result;
        buffer_consume(in, LENGTH_SIZE + size);
    }
    return 0;
}

static void stop_polling(struct link *link)
{
    link->closed = true;
    source_drop(&link->reading);
    source_drop(&link->writing);
}

static void report_closed(struct link *link, int error)
{
    stop_polling(link);
    link->reader->closed(link->context, error);
}

/* A read that ends with a large frame leaves nothing to be moved to the front of the buffer. */
static size_t next_read_size(const struct link *link)
{
    if (link->in.size < LARGEST_READ_SIZE / 4)
        return link->read_size;
    return MIN(LENGTH_SIZE + (size_t)get_u32(link->in.data) - link->in.size, link->read_size);
}

static void receive(struct link *link)
{
    size_t wanted = next_read_size(link);
    ssize_t got = recv(link->fd, buffer_reserve(&link->in, wanted), wanted, MSG_DONTWAIT);
    if (got <= 0) {
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            report_closed(link, got ? errno : 0);
        return;
    }
    link->in.size += got;
    if ((size_t)got == link->read_size)
        link->read_size = MIN(4 * link->read_size, LARGEST_READ_SIZE);
    int result = deliver_frames(link);
    if (result < 0)
        report_closed(link, -result);
    else if (link->after_read && !link->freed)
        link->after_read(link->context);
}

static void destroy(struct link *link)
{
    buffer_free(&link->in);
    buffer_free(&link->out);
    explicit_bzero(link, sizeof *link);
    free(link);
}

static void on_readable(void *context, int)
{
    struct link *link = context;
    link->dispatching = true;
    receive(link);
    link->dispatching = false;
    if (link->freed)
        destroy(link);
}

void link_read_now(struct link *link)
{
    if (!link->closed && !link->dispatching)
        on_readable(link, link->fd);
}

bool link_await(struct link *link, uint64_t timeout_us)
{
    if (poll(&(struct pollfd){ .fd = link->fd, .events = POLLIN }, 1, (int)(timeout_us / MILLISECOND) + 1) == 0)
        return false;
    link_read_now(link);
    return true;
}

struct link *link_new(struct loop *loop, int fd, const struct link_reader *reader, void *context)
{
    struct link *link = xcalloc(1, sizeof *link);
    *link = (struct link){ .fd = fd, .loop = loop, .reader = reader, .context = context, .read_size = FIRST_READ_SIZE };
    if (loop)
        must(source_read(loop, &link->reading, fd, on_readable, link));
    return link;
}

void link_redirect(struct link *link, const struct link_reader *reader, void *context)
{
    link->reader = reader;
    link->context = context;
}

void link_encrypt(struct link *link, const uint8_t key[LINK_KEY_SIZE], bool initiator)
{
    /* This also picks the fast ChaCha20 for the processor. */
    if (sodium_init() < 0)
        abort();
    crypto_kdf_derive_from_key(link->sending.key, LINK_KEY_SIZE, initiator, "hydralnk", key);
    crypto_kdf_derive_from_key(link->receiving.key, LINK_KEY_SIZE, !initiator, "hydralnk", key);
    link->encrypted = true;
}

size_t link_backlog(const struct link *link)
{
    return link->out.size;
}

void link_flush(struct link *link, uint64_t timeout_us)
{
    uint64_t deadline = monotonic_us() + timeout_us;
    for (uint64_t now; link->out.size && (now = monotonic_us()) < deadline; send_backlog(link))
        poll(&(struct pollfd){ .fd = link->fd, .events = POLLOUT }, 1, (int)((deadline - now) / MILLISECOND) + 1);
}

void link_ration(struct link *link, int priority, void (*after_read)(void *context))
{
    link->after_read = after_read;
    link->priority = priority;
    if (link->reading)
        source_set_priority(link->reading, priority);
    if (link->writing)
        source_set_priority(link->writing, priority);
}

size_t link_buffer_bytes(const struct link *link)
{
    return link->in.capacity + link->out.capacity;
}

size_t link_message_bytes(const struct link *link)
{
    return link->message_bytes;
}

int link_fd(const struct link *link)
{
    return link->fd;
}

int link_release(struct link *link)
{
    int fd = link->fd;
    stop_polling(link);
    link->freed = true;
    if (!link->dispatching)
        destroy(link);
    return fd;
}

void link_free(struct link *link)
{
    if (link) {
        int fd = link_release(link);
        close_fd(&fd);
    }
}
