#include "input.h"

#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

struct reader {
    struct polled pipe;
    struct input *input; /* NULL if the rank reads nothing, or no more */
    int rank_end;        /* kept to learn how much was left unread */
    uint64_t written;
};

struct input {
    struct shepherd *shepherd;
    struct poller *poller;
    struct reader *readers; /* by rank, once there is one */
    struct reader *last_opened;
    size_t live_readers;
    struct buffer pending; /* what some reader has still to get */
    uint64_t taken, told, most_read;
    bool closed;
};

struct input *input_new(struct shepherd *shepherd)
{
    struct input *input = xcalloc(1, sizeof *input);
    input->shepherd = shepherd;
    return input;
}

static void tell(struct input *input, uint64_t bytes, bool last)
{
    StdinTaken taken = STDIN_TAKEN__INIT;
    taken.bytes = input->told = bytes;
    taken.last = last;
    send_up(input->shepherd, UP(STDIN_TAKEN, stdin_taken, &taken));
}

static void feed(struct reader *reader)
{
    struct input *input = reader->input;
    size_t offset = reader->written - input->taken;
    if (reader->pipe.fd >= 0 && offset < input->pending.size) {
        ssize_t written = write(reader->pipe.fd, input->pending.data + offset, input->pending.size - offset);
        reader->written += MAX(written, 0);
    }
    if (input->closed && reader->written == input->taken + input->pending.size)
        poller_close(input->poller, &reader->pipe);
}

static void feed_all(struct input *input)
{
    if (!input->live_readers)
        return;
    uint64_t slowest = UINT64_MAX;
    for (size_t i = 0; i < input->shepherd->rank_count; i++) {
        if (input->readers[i].input) {
            feed(&input->readers[i]);
            slowest = MIN(slowest, input->readers[i].written);
        }
    }
    buffer_consume(&input->pending, slowest - input->taken);
    input->taken = slowest;
    if (input->taken - input->told >= STDIN_WINDOW / 4)
        tell(input, input->taken, false);
}

static void on_room(struct polled *pipe, uint32_t)
{
    struct reader *reader = CONTAINER_OF(pipe, struct reader, pipe);
    struct input *input = reader->input;
    bool was_slowest = reader->written == input->taken && input->pending.size;
    if (was_slowest)
        feed_all(input);
    else
        feed(reader);
}

int input_open(struct input *input, size_t local)
{
    int ends[2], result = input->poller ? 0 : poller_new(input->shepherd->loop, &input->poller);
    if (result < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return result < 0 ? result : -errno;
    input->readers = input->readers ?: xcalloc(input->shepherd->rank_count, sizeof *input->readers);
    struct reader *reader = input->last_opened = &input->readers[local];
    *reader = (struct reader){ .pipe = { ends[1], on_room }, .input = input, .rank_end = ends[0] };
    input->live_readers++;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    if (input->shepherd->launch->stdin_mode == LAUNCH__STDIN__ONE_RANK)
        fcntl(ends[1], F_SETPIPE_SZ, STDIN_WINDOW / 2);
    result = poller_add(input->poller, &reader->pipe, EPOLLOUT | EPOLLET);
    return result < 0 ? result : reader->rank_end;
}

void input_write(struct input *input, const uint8_t *data, size_t size)
{
    struct reader *reader = input->live_readers == 1 && !input->pending.size ? input->last_opened : nullptr;
    /* A lone reader that keeps up is spared a copy. */
    ssize_t written = reader && reader->input ? write(reader->pipe.fd, data, size) : 0;
    if (written > 0) {
        input->taken = reader->written += written;
        data += written;
        size -= written;
    }
    if (input->live_readers)
        buffer_append(&input->pending, data, size);
    feed_all(input);
}

void input_close(struct input *input)
{
    input->closed = true;
    feed_all(input);
}

void input_drop_reader(struct input *input, size_t local)
{
    struct reader *reader = input->readers ? &input->readers[local] : nullptr;
    if (!reader || !reader->input)
        return;
    int unread = 0;
    ioctl(reader->rank_end, FIONREAD, &unread);
    input->most_read = MAX(input->most_read, reader->written - unread);
    close_fd(&reader->rank_end);
    poller_close(input->poller, &reader->pipe);
    reader->input = nullptr;
    if (--input->live_readers)
        feed_all(input);
    else
        tell(input, input->most_read, true);
}

void input_finish(struct input *input)
{
    for (size_t i = 0; i < input->shepherd->rank_count; i++)
        input_drop_reader(input, i);
}
