#include "stdin.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define READ_SIZE (256 << 10)
#define MUCH_INPUT (64 << 10)
#define FOREGROUND_CHECK_INTERVAL (200 * MILLISECOND)

struct stdin_relay {
    struct run *run;
    int fd;
    bool open;
    struct source *source; /* NULL for a file, which cannot be polled and is always ready */
    struct timer file_read, background;
    uint64_t sent, taken, most_read;
    size_t readers;
};

static void read_input(void *context);

static void resume(void *context)
{
    struct stdin_relay *input = context;
    bool wanted = input->open && input->sent - input->taken < STDIN_WINDOW && !timer_running(&input->background);
    if (input->source) {
        source_enable(input->source, wanted);
    } else if (wanted) {
        timer_start(&input->file_read, input->run->loop, 0, read_input, input);
        source_set_priority(input->file_read.source, PRIORITY_IDLE);
    }
}

static void stop_reading(struct stdin_relay *input)
{
    input->open = false;
    source_drop(&input->source);
    timer_stop(&input->file_read);
}

static void read_input(void *context)
{
    static uint8_t data[READ_SIZE];
    struct stdin_relay *input = context;
    struct run *run = input->run;
    ssize_t size = read(input->fd, data, sizeof data);
    int error = errno;
    if (size > 0) {
        /* A larger pipe wakes both ends less often. */
        if (input->sent < MUCH_INPUT && input->sent + size >= MUCH_INPUT)
            fcntl(input->fd, F_SETPIPE_SZ, 2 * READ_SIZE);
        input->sent += size;
        tree_send_stdin(run->tree, &(struct bulk){ .data = data, .size = size });
    } else if (size < 0 && error == EIO && tcgetpgrp(input->fd) > 0 && tcgetpgrp(input->fd) != getpgrp()) {
        /* We are in the background, and what was typed is for the shell. */
        timer_start(&input->background, run->loop, FOREGROUND_CHECK_INTERVAL, resume, input);
    } else if (size == 0 || (error != EAGAIN && error != EINTR)) {
        stop_reading(input);
        tree_broadcast(run->tree, DOWN(STDIN_CLOSED, stdin_closed, &nothing));
    }
    resume(input);
}

static void on_readable(void *context, int)
{
    read_input(context);
}

struct stdin_relay *stdin_start(struct run *run)
{
    const Launch *launch = &run->plan.launch;
    if (launch->stdin_inherited || launch->stdin_mode == LAUNCH__STDIN__NO_RANK)
        return nullptr;
    struct stdin_relay *input = xcalloc(1, sizeof *input);
    input->run = run;
    for (size_t i = 0; i < run->node_count; i++) {
        run->nodes[i].reads_stdin = !run->nodes[i].left_stdin && node_reads_stdin(launch, run->nodes[i].plan);
        input->readers += run->nodes[i].reads_stdin;
    }
    if (!input->readers)
        return input;
    /* A pager may take the line first, and the shell's own descriptor must not be made non-blocking. */
    int terminal = isatty(STDIN_FILENO) ? open("/proc/self/fd/0", O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    input->fd = terminal < 0 ? STDIN_FILENO : terminal;
    input->open = true;
    if (source_read(run->loop, &input->source, input->fd, on_readable, input) == 0)
        source_set_priority(input->source, PRIORITY_IDLE);
    resume(input);
    return input;
}

void stdin_taken(struct stdin_relay *input, struct node *node, const StdinTaken *taken)
{
    node->left_stdin |= taken->last; /* a quick rank may, before all nodes are ready */
    if (!input || !node->reads_stdin)
        return;
    node->stdin_taken = MIN(taken->bytes, input->sent);
    if (taken->last) {
        node->reads_stdin = false;
        input->most_read = MAX(input->most_read, node->stdin_taken);
        input->readers--;
    }
    if (!input->readers) {
        stop_reading(input);
        /* What no rank read is left for the next command, where it is a file. */
        lseek(input->fd, -(off_t)(input->sent - input->most_read), SEEK_CUR);
        return;
    }
    input->taken = input->sent;
    for (size_t i = 0; i < input->run->node_count; i++)
        if (input->run->nodes[i].reads_stdin)
            input->taken = MIN(input->taken, input->run->nodes[i].stdin_taken);
    resume(input);
}
