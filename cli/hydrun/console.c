#include "console.h"

#include "sink.h"
#include "text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct stream {
    int fd;
    struct sink *sink;
    bool line_is_open;
    uint32_t open_rank;
};

struct console {
    struct run *run;
    struct stream streams[3];
    size_t stream_count;
    struct stream *out, *err, *own;
    uint32_t *rank_nodes; /* if labels name the node */
    size_t mapped_nodes;
};

static void on_pipe_closed(void *context)
{
    struct run *run = context;
    run->findings.pipe_closed |= !run->failed && !run->findings.interruption;
    run_fail(run);
}

static bool is_one_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* One for each file, where two writers would tear each other's lines. */
static struct stream *stream_for(struct console *console, int fd, int number)
{
    static const struct sink_events events = { conclude_if_over, on_pipe_closed };
    for (struct stream *stream = console->streams; stream < console->streams + console->stream_count; stream++)
        if (stream->fd == fd || is_one_file(stream->fd, fd))
            return stream;
    struct run *run = console->run;
    struct stream *stream = &console->streams[console->stream_count++];
    *stream = (struct stream){ .fd = fd, .sink = sink_new(run->loop, fd, number, run->findings.run, &events, run) };
    return stream;
}

/* Again after each spawn. */
static void map_ranks_to_nodes(struct console *console)
{
    const struct run *run = console->run;
    console->rank_nodes = xrealloc(console->rank_nodes, run->findings.size, sizeof *console->rank_nodes);
    for (size_t count; console->mapped_nodes < run->node_count; console->mapped_nodes++) {
        AUTO_FREE uint32_t *ranks = node_ranks(run->nodes[console->mapped_nodes].plan, &count);
        for (size_t i = 0; i < count; i++)
            console->rank_nodes[ranks[i]] = console->mapped_nodes;
    }
}

struct console *console_new(struct run *run)
{
    struct console *console = xcalloc(1, sizeof *console);
    console->run = run;
    console->out = stream_for(console, run->output_fds[0], STDOUT_FILENO);
    console->err = stream_for(console, run->output_fds[1], STDERR_FILENO);
    console->own = stream_for(console, STDERR_FILENO, STDERR_FILENO);
    if (run->plan.label && pattern_uses(run->plan.label, "hp"))
        map_ranks_to_nodes(console);
    return console;
}

static void make_label(struct console *console, uint32_t rank, struct buffer *label)
{
    const struct run *run = console->run;
    if (console->rank_nodes && console->mapped_nodes < run->node_count)
        map_ranks_to_nodes(console);
    uint32_t node = console->rank_nodes && rank < run->findings.size ? console->rank_nodes[rank] : 0;
    expand_pattern(label, run->plan.label, &(struct pattern_values){ rank, node, run->nodes[node].plan->host });
}

static void end_line(struct stream *stream)
{
    if (stream->line_is_open)
        buffer_append(sink_buffer(stream->sink), "\n", 1);
    stream->line_is_open = false;
}

static void append_labelled(struct console *console, struct stream *stream, const struct bulk *bulk)
{
    struct buffer label = {}, *to = sink_buffer(stream->sink);
    buffer_reserve(&label, 64);
    make_label(console, bulk->rank, &label);
    if (stream->open_rank != bulk->rank)
        end_line(stream);
    size_t label_size = stream->line_is_open ? 0 : label.size;
    for (const uint8_t *line = bulk->data, *end = line + bulk->size; line < end; label_size = label.size) {
        const uint8_t *newline = memchr(line, '\n', end - line);
        size_t size = (newline ? newline + 1 : end) - line;
        memcpy(mempcpy(buffer_reserve(to, label_size + size), label.data, label_size), line, size);
        to->size += label_size + size;
        line += size;
    }
    buffer_free(&label);
}

void console_write(struct console *console, struct branch *branch, const struct bulk *bulk)
{
    if (!bulk->size)
        return;
    struct stream *stream = bulk->stream == STDERR_FILENO ? console->err : console->out;
    if (console->run->plan.label) {
        append_labelled(console, stream, bulk);
        sink_commit(stream->sink, branch, bulk->size);
    } else {
        sink_write(stream->sink, branch, bulk->data, bulk->size);
    }
    stream->line_is_open = bulk->data[bulk->size - 1] != '\n';
    stream->open_rank = bulk->rank;
}

void console_say(struct console *console, const char *text)
{
    if (!*text)
        return;
    end_line(console->own);
    buffer_append(sink_buffer(console->own->sink), text, strlen(text));
    sink_commit(console->own->sink, nullptr, 0);
}

void console_notice(struct console *console, const char *notice)
{
    AUTO_FREE char *safe = printable(notice);
    AUTO_FREE char *line = xasprintf("%s: %s\n", program_invocation_short_name, safe);
    console_say(console, line);
}

bool console_is_written(const struct console *console)
{
    for (size_t i = 0; i < console->stream_count; i++)
        if (!sink_is_idle(console->streams[i].sink))
            return false;
    return true;
}

const OutputFailure *console_failure(const struct console *console)
{
    return sink_failure(console->out->sink) ?: sink_failure(console->err->sink) ?: sink_failure(console->own->sink);
}
