#include "sink.h"

#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIPE_SIZE (1 << 20)

struct debt {
    struct branch *branch;
    size_t size;
};

struct batch {
    struct buffer bytes;
    struct debt *debts;
    size_t debt_count;
};

struct destination {
    int fd;    /* -1 once there is nowhere left to write */
    int error; /* why the real output failed */
    bool pipe_closed;
    size_t directories_tried;
    char *saved_to[2];
    uint64_t lost_bytes;
};

struct sink {
    struct loop *loop;
    int stream;
    uint64_t run;
    const struct sink_events *events;
    void *context;
    struct batch waiting, writing;
    bool busy;
    int direct_fd; /* a descriptor of our own that never blocks, and so needs no thread; or -1 */
    bool tried_direct, enlarged;
    struct source *room;
    struct timer no_thread;
    struct destination threads_own; /* while busy, only the thread touches this and `writing` */
    bool pipe_closed;
    OutputFailure *failure;
};

struct sink *sink_new(struct loop *loop, int fd, int stream, uint64_t run, const struct sink_events *events,
                      void *context)
{
    struct sink *sink = xcalloc(1, sizeof *sink);
    *sink = (struct sink){ .loop = loop,
                           .stream = stream,
                           .run = run,
                           .events = events,
                           .context = context,
                           .direct_fd = -1,
                           .threads_own.fd = fd };
    return sink;
}

/* A relay across the network that goes away is a fault, not a reader that has seen enough. */
static bool is_network_socket(int fd)
{
    int domain;
    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof domain }) == 0 && domain != AF_UNIX;
}

static void open_next_file(const struct sink *sink, struct destination *to)
{
    to->fd = -1;
    while (to->fd < 0 && to->directories_tried < COUNT_OF(to->saved_to)) {
        size_t index = to->directories_tried++;
        AUTO_FREE char *directory = index == 0 ? getcwd(nullptr, 0) : xstrdup(getenv("TMPDIR") ?: "/tmp");
        char *path = xasprintf("%s/hydrun-" RUN_ID_FORMAT ".%s", directory ?: ".", sink->run,
                               sink->stream == STDOUT_FILENO ? "out" : "err");
        to->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (to->fd < 0)
            free(path);
        else
            to->saved_to[index] = path;
    }
}

static void give_up_file(struct destination *to)
{
    char **path = &to->saved_to[to->directories_tried - 1];
    if (lseek(to->fd, 0, SEEK_CUR) == 0) {
        unlink(*path);
        free(*path);
        *path = nullptr;
    }
    close(to->fd);
}

static void write_batch(void *context)
{
    struct sink *sink = context;
    struct destination *to = &sink->threads_own;
    struct buffer *bytes = &sink->writing.bytes;
    while (to->fd >= 0 && !to->pipe_closed) {
        buffer_consume(bytes, write_all(to->fd, bytes->data, bytes->size));
        int error = errno;
        if (!bytes->size)
            return;
        if (to->error)
            give_up_file(to);
        else if (error == EPIPE && !is_network_socket(to->fd))
            to->pipe_closed = true;
        else
            to->error = error;
        if (to->error)
            open_next_file(sink, to);
    }
    to->lost_bytes += bytes->size;
    buffer_consume(bytes, bytes->size);
}

static void on_written(void *context);

static void write_in_thread(struct sink *sink)
{
    if (task_start(sink->loop, write_batch, on_written, sink) < 0) {
        write_batch(sink);
        timer_start(&sink->no_thread, sink->loop, 0, on_written, sink);
    }
}

/* Returns how much it wrote. After an error the thread takes over, and meets it again. */
static size_t write_directly(struct sink *sink, const uint8_t *data, size_t size)
{
    ssize_t written = write(sink->direct_fd, data, size);
    if (written < 0 && errno != EAGAIN) {
        source_drop(&sink->room);
        close_fd(&sink->direct_fd);
    }
    return MAX(written, 0);
}

static void on_room(void *context, int)
{
    struct sink *sink = context;
    struct buffer *bytes = &sink->writing.bytes;
    buffer_consume(bytes, write_directly(sink, bytes->data, bytes->size));
    if (sink->direct_fd < 0)
        write_in_thread(sink);
    else if (!bytes->size)
        on_written(sink);
}

/* Others share the pipe that we were given, so it cannot be made non-blocking; one opened afresh can. */
static void try_direct(struct sink *sink)
{
    struct stat status;
    if (sink->tried_direct || fstat(sink->threads_own.fd, &status) < 0)
        return;
    sink->tried_direct = true;
    if (!S_ISFIFO(status.st_mode) || (fcntl(sink->threads_own.fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return;
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", sink->threads_own.fd);
    sink->direct_fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
}

static void write_waiting(struct sink *sink)
{
    SWAP(sink->waiting, sink->writing);
    sink->busy = true;
    try_direct(sink);
    if (sink->direct_fd < 0) {
        write_in_thread(sink);
        return;
    }
    /* Much output is coming, and a larger pipe wakes both ends less often. */
    if (sink->writing.bytes.size >= PIPE_BUF * 4 && !sink->enlarged) {
        fcntl(sink->direct_fd, F_SETPIPE_SZ, PIPE_SIZE);
        sink->enlarged = true;
    }
    sink->room = sink->room ?: source_write(sink->loop, sink->direct_fd, on_room, sink);
}

static void on_written(void *context)
{
    struct sink *sink = context;
    for (size_t i = 0; i < sink->writing.debt_count; i++)
        branch_output_taken(sink->writing.debts[i].branch, sink->writing.debts[i].size);
    sink->writing.debt_count = 0;

    const struct destination *to = &sink->threads_own;
    bool newly_closed = to->pipe_closed && !sink->pipe_closed;
    sink->pipe_closed = to->pipe_closed;
    if (to->error) {
        OutputFailure *failure = message_new(&output_failure__descriptor);
        failure->stream = sink->stream;
        failure->error = xstrdup(strerror(to->error));
        failure->saved_to = xasprintf("%s%s%s", to->saved_to[0] ?: "",
                                      to->saved_to[0] && to->saved_to[1] ? " and then " : "", to->saved_to[1] ?: "");
        failure->lost_bytes = to->lost_bytes;
        message_free(sink->failure);
        sink->failure = failure;
    }

    sink->busy = false;
    if (sink->waiting.bytes.size || sink->waiting.debt_count)
        write_waiting(sink);
    else
        source_drop(&sink->room);
    if (newly_closed)
        sink->events->pipe_closed(sink->context);
    if (!sink->busy)
        sink->events->idle(sink->context);
}

struct buffer *sink_buffer(struct sink *sink)
{
    return &sink->waiting.bytes;
}

void sink_commit(struct sink *sink, struct branch *branch, size_t size)
{
    if (branch)
        APPEND(sink->waiting.debts, sink->waiting.debt_count, ((struct debt){ branch, size }));
    if (!sink->busy)
        write_waiting(sink);
}

void sink_write(struct sink *sink, struct branch *branch, const uint8_t *data, size_t size)
{
    size_t written = !sink->busy && sink->direct_fd >= 0 ? write_directly(sink, data, size) : 0;
    branch_output_taken(branch, written);
    if (written < size) {
        buffer_append(&sink->waiting.bytes, data + written, size - written);
        sink_commit(sink, branch, size - written);
    }
}

bool sink_is_idle(const struct sink *sink)
{
    return !sink->busy;
}

const OutputFailure *sink_failure(const struct sink *sink)
{
    return sink->failure;
}
