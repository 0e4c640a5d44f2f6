/* A link's frames. An input is a byte that picks the type, one for the size of the reads, two for the place of a
 * flipped bit, and then the stream. */
#include "fuzz.h"
#include "link.h"

#include <errno.h>
#include <sodium.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_FRAME 1024

struct hearing {
    struct link *link;
    struct link *relay; /* sends on all that is heard */
    struct buffer heard;
    int error; /* -1 while the link is open */
};

static const uint8_t key[LINK_KEY_SIZE] = { 1 };

static void on_message(void *context, void *message)
{
    struct hearing *hearing = context;
    AUTO_MESSAGE void *kept = message_copy(message);
    message_pack(kept, &hearing->heard);
    buffer_append(&hearing->heard, "M", 1);
    if (hearing->relay)
        link_send(hearing->relay, message);
}

static void on_bulk(void *context, const struct bulk *bulk)
{
    struct hearing *hearing = context;
    REQUIRE(bulk->stream <= 2 && bulk->size < MAX_FRAME);
    buffer_append(&hearing->heard, &bulk->rank, sizeof bulk->rank);
    buffer_append(&hearing->heard, &bulk->stream, 1);
    buffer_append(&hearing->heard, bulk->data, bulk->size);
    if (hearing->relay)
        link_send_bulk(hearing->relay, bulk);
}

static void on_closed(void *context, int error)
{
    struct hearing *hearing = context;
    REQUIRE(hearing->error < 0 && (error == 0 || error == EPROTO || error == EMSGSIZE));
    hearing->error = error;
    link_free(hearing->link);
}

static struct hearing hear(const struct link_reader *reader, struct input stream, size_t step, bool encrypted,
                           struct link *relay)
{
    int pair[2];
    open_socket_pair(pair);
    struct hearing hearing = { .relay = relay, .error = -1 };
    hearing.link = link_new(shared_loop(), pair[0], reader, &hearing);
    if (encrypted)
        link_encrypt(hearing.link, key, false);
    feed(pair[1], stream, step);
    close(pair[1]);
    run_until_idle();
    REQUIRE(hearing.error >= 0);
    return hearing;
}

static struct buffer drain(struct link *relay, int fd)
{
    struct buffer sent = {};
    for (ssize_t got; (got = read(fd, buffer_reserve(&sent, 4096), 4096)) > 0; run_until_idle())
        sent.size += got;
    REQUIRE(!link_backlog(relay));
    link_free(relay);
    close(fd);
    return sent;
}

static void fill_with_ones(void *bytes, size_t size)
{
    memset(bytes, 1, size);
}

void try_input(struct input input)
{
    /* With the same nonce, an input always takes the same course. */
    static randombytes_implementation not_random = { .buf = fill_with_ones };
    randombytes_set_implementation(&not_random);

    const ProtobufCMessageDescriptor *types[] = { &up__descriptor, &down__descriptor, &request__descriptor,
                                                  &reply__descriptor, &pmix_event__descriptor };
    struct link_reader reader = { types[take_byte(&input) % COUNT_OF(types)], MAX_FRAME, on_message, on_bulk,
                                  on_closed };
    size_t step = 1 + take_byte(&input) + input.size / 16, flip = take_byte(&input);
    flip = flip << 8 | take_byte(&input);

    /* However the stream is cut, the same is heard. */
    int pair[2];
    open_socket_pair(pair);
    struct link *relay = link_new(shared_loop(), pair[0], &reader, nullptr);
    link_encrypt(relay, key, true);
    struct hearing whole = hear(&reader, input, input.size, false, relay);
    struct buffer sealed = drain(relay, pair[1]);
    struct hearing cut = hear(&reader, input, step, false, nullptr);
    REQUIRE(same_bytes(&whole.heard, &cut.heard) && whole.error == cut.error);

    /* Encrypted, it all arrives. With one bit changed, only what came before does. A message may grow when packed. */
    reader.max_frame *= 4;
    struct hearing opened = hear(&reader, (struct input){ sealed.data, sealed.size }, step, true, nullptr);
    REQUIRE(same_bytes(&whole.heard, &opened.heard) && !opened.error);
    if (sealed.size) {
        sealed.data[flip / 8 % sealed.size] ^= 1 << flip % 8;
        struct hearing altered = hear(&reader, (struct input){ sealed.data, sealed.size }, sealed.size, true, nullptr);
        REQUIRE(altered.heard.size < whole.heard.size);
        REQUIRE(same_bytes(&altered.heard, &(struct buffer){ .data = whole.heard.data, .size = altered.heard.size }));
        buffer_free(&altered.heard);
    }
    buffer_free(&sealed);
    buffer_free(&whole.heard);
    buffer_free(&cut.heard);
    buffer_free(&opened.heard);
}
