#include "output.h"

#include "lines.h"
#include "state.h"
#include "streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#define READ_SIZE (256 << 10)
#define BUSY_READ_SIZE (60 << 10)
#define MAX_ENLARGED 16
#define TAIL_SIZE 2048
#define PROMPT_DELAY (800 * MILLISECOND)
#define PROMPT_CHECK_INTERVAL (100 * MILLISECOND)

struct channel {
    struct polled pipe;
    struct output *output;
    uint32_t rank;
    uint8_t stream;
    bool is_terminal, enlarged;
    struct lines lines;
    uint64_t held_since_us;
    struct buffer tail;
};

/* Output that waits for room in the window. */
struct chunk {
    STAILQ_ENTRY(chunk) entry;
    struct branch *branch; /* NULL if it is our own ranks' */
    struct bulk bulk;
    uint8_t data[];
};

struct output {
    struct shepherd *shepherd;
    struct poller *poller;
    struct channel *channels; /* two for each rank */
    size_t channel_count, drained_channels, enlarged_count;
    STAILQ_HEAD(, chunk) queue;
    size_t in_flight, own_queued;
    bool discarding;
    struct timer prompt_check;
    void (*drained)(void *shepherd);
};

struct output *output_new(struct shepherd *shepherd)
{
    struct output *output = xcalloc(1, sizeof *output);
    output->shepherd = shepherd;
    output->channel_count = 2 * shepherd->rank_count;
    output->channels = xcalloc(output->channel_count, sizeof *output->channels);
    for (size_t i = 0; i < output->channel_count; i++)
        output->channels[i] = (struct channel){ .pipe.fd = -1, .output = output };
    STAILQ_INIT(&output->queue);
    must(poller_new(shepherd->loop, &output->poller));
    return output;
}

static bool window_is_open(const struct output *output)
{
    return output->discarding || output->in_flight < OUTPUT_WINDOW;
}

static void transmit(struct output *output, struct branch *branch, const struct bulk *bulk)
{
    if (output->discarding)
        return;
    output->in_flight += bulk->size;
    link_send_bulk(output->shepherd->parent, bulk);
    if (branch)
        branch_output_taken(branch, bulk->size);
}

void output_relay(struct output *output, struct branch *branch, const struct bulk *bulk)
{
    if (STAILQ_EMPTY(&output->queue) && window_is_open(output)) {
        transmit(output, branch, bulk);
        return;
    }
    struct chunk *chunk = xrealloc(nullptr, 1, sizeof *chunk + bulk->size);
    *chunk = (struct chunk){ .branch = branch, .bulk = *bulk };
    chunk->bulk.data = memcpy(chunk->data, bulk->data, bulk->size);
    STAILQ_INSERT_TAIL(&output->queue, chunk, entry);
    if (!branch) {
        output->own_queued++;
        poller_pause(output->poller, true);
    }
}

static void emit(void *context, const uint8_t *data, size_t size)
{
    struct channel *channel = context;
    output_relay(channel->output, nullptr, &(struct bulk){ channel->rank, channel->stream, data, size });
}

static void close_channel(struct channel *channel)
{
    lines_flush(&channel->lines, emit, channel);
    poller_close(channel->output->poller, &channel->pipe);
}

static void keep_tail(struct buffer *tail, const uint8_t *data, size_t size)
{
    size_t kept = MIN(size, TAIL_SIZE);
    if (tail->size + kept > TAIL_SIZE)
        buffer_consume(tail, tail->size + kept - TAIL_SIZE);
    buffer_append(tail, data + size - kept, kept);
}

static bool holds_prompt(const struct channel *channel)
{
    const Launch *launch = channel->output->shepherd->launch;
    return lines_hold_prompt(&channel->lines,
                             launch->stdin_mode == LAUNCH__STDIN__ALL_RANKS || channel->rank == launch->stdin_rank);
}

static size_t unread_bytes(const struct channel *channel)
{
    int size = 0;
    return channel->pipe.fd >= 0 && ioctl(channel->pipe.fd, FIONREAD, &size) == 0 ? size : 0;
}

static void show_prompts(void *context)
{
    struct output *output = context;
    uint64_t now = monotonic_us();
    bool more = false;
    for (struct channel *channel = output->channels; channel < output->channels + output->channel_count; channel++) {
        if (!holds_prompt(channel))
            continue;
        /* While we are held up, so is the rank, perhaps in the middle of a line. */
        if (output->own_queued || unread_bytes(channel))
            channel->held_since_us = MAX(channel->held_since_us, now - PROMPT_DELAY + 2 * PROMPT_CHECK_INTERVAL);
        if (now - channel->held_since_us < PROMPT_DELAY) {
            more = true;
        } else {
            lines_flush(&channel->lines, emit, channel);
            channel->lines.burst = 0;
        }
    }
    if (more)
        timer_start(&output->prompt_check, output->shepherd->loop, PROMPT_CHECK_INTERVAL, show_prompts, output);
}

/* Returns how much it read. */
static size_t read_channel(struct channel *channel)
{
    static uint8_t space[LINE_HEADROOM + READ_SIZE];
    struct output *output = channel->output;
    uint8_t *data = space + LINE_HEADROOM;
    ssize_t size = read(channel->pipe.fd, data, READ_SIZE);
    if (size <= 0) {
        if (size == 0 || errno != EAGAIN)
            close_channel(channel);
        return 0;
    }
    /* Fewer, larger reads for a busy rank. A user's pipes may hold only so much in all, so not for many. */
    if (size >= BUSY_READ_SIZE && !channel->enlarged && output->enlarged_count < MAX_ENLARGED) {
        fcntl(channel->pipe.fd, F_SETPIPE_SZ, READ_SIZE);
        channel->enlarged = true;
        output->enlarged_count++;
    }
    if (channel->stream == STDERR_FILENO)
        keep_tail(&channel->tail, data, size);
    if (output->shepherd->launch->raw_output) {
        emit(channel, data, size);
        return size;
    }
    bool was_empty = !channel->lines.held.size;
    if (lines_add(&channel->lines, data, size, emit, channel) || was_empty)
        channel->held_since_us = monotonic_us();
    if (holds_prompt(channel) && !timer_running(&output->prompt_check))
        timer_start(&output->prompt_check, output->shepherd->loop, PROMPT_CHECK_INTERVAL, show_prompts, output);
    return size;
}

/* Only what is there now: a process that was kept may write for ever. */
static void read_unread(struct channel *channel)
{
    /* A terminal counts only what it has digested so far. */
    size_t left = channel->is_terminal ? READ_SIZE : unread_bytes(channel);
    for (size_t got; left && channel->pipe.fd >= 0 && (got = read_channel(channel));)
        left -= MIN(left, got);
}

static void on_pipe_ready(struct polled *pipe, uint32_t events)
{
    struct channel *channel = CONTAINER_OF(pipe, struct channel, pipe);
    if (events & EPOLLIN || channel->is_terminal)
        read_channel(channel);
    else
        close_channel(channel);
}

int output_add(struct output *output, size_t local, int stream, int fd, bool is_terminal)
{
    struct channel *channel = &output->channels[2 * local + (stream == STDERR_FILENO)];
    *channel = (struct channel){ .pipe = { fd, on_pipe_ready },
                                 .output = output,
                                 .rank = output->shepherd->ranks[local].number,
                                 .stream = stream,
                                 .is_terminal = is_terminal };
    int result = fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? -errno : poller_add(output->poller, &channel->pipe, EPOLLIN);
    if (result < 0)
        close_fd(&channel->pipe.fd);
    return result;
}

void output_say(struct output *output, size_t local, int stream, const uint8_t *data, size_t size)
{
    struct channel *channel = &output->channels[2 * local + (stream == STDERR_FILENO)];
    read_unread(channel);
    if (stream == STDERR_FILENO)
        keep_tail(&channel->tail, data, size);
    output_relay(output, nullptr, &(struct bulk){ output->shepherd->ranks[local].number, stream, data, size });
}

ProtobufCBinaryData output_stderr_tail(struct output *output, size_t local)
{
    struct channel *channel = &output->channels[2 * local + 1];
    read_unread(channel);
    read_end_of_stderr_file(&output->shepherd->ranks[local], TAIL_SIZE, &channel->tail);
    const uint8_t *start = channel->tail.data, *end = start + channel->tail.size;
    const uint8_t *cut = channel->tail.size == TAIL_SIZE ? memchr(start, '\n', TAIL_SIZE - 1) : nullptr;
    start = cut ? cut + 1 : start;
    return (ProtobufCBinaryData){ end - start, start == end ? nullptr : xmemdup(start, end - start) };
}

static void advance(struct output *output)
{
    for (struct chunk *chunk; window_is_open(output) && (chunk = STAILQ_FIRST(&output->queue));) {
        STAILQ_REMOVE_HEAD(&output->queue, entry);
        output->own_queued -= !chunk->branch;
        transmit(output, chunk->branch, &chunk->bulk);
        free(chunk);
    }
    poller_pause(output->poller, output->own_queued);
    if (!output->drained)
        return;
    while (!output->own_queued && output->drained_channels < output->channel_count) {
        struct channel *channel = &output->channels[output->drained_channels++];
        read_unread(channel);
        close_channel(channel);
    }
    if (output->drained_channels == output->channel_count && STAILQ_EMPTY(&output->queue)) {
        void (*done)(void *) = output->drained;
        output->drained = nullptr;
        done(output->shepherd);
    }
}

void output_taken(struct output *output, size_t size)
{
    output->in_flight -= MIN(size, output->in_flight);
    advance(output);
}

void output_drain(struct output *output, void (*done)(void *shepherd))
{
    output->drained = done;
    advance(output);
}

void output_discard(struct output *output)
{
    output->discarding = true;
    output->drained = nullptr;
    advance(output);
}
