#include "streams.h"

#include "diagnosis/failure.h"
#include "diagnosis/program.h"
#include "output.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

static char *file_name(const struct rank *rank, const char *pattern)
{
    const Node *node = rank->shepherd->node;
    struct buffer name = {};
    expand_pattern(&name, pattern, &(struct pattern_values){ rank->number, node->index, node->host });
    buffer_append(&name, "", 1);
    return (char *)name.data;
}

/* Ranks and streams that share a file append to it, and only the first empties it. */
static int open_file(const struct rank *rank, int stream, const char *pattern, LaunchFailure **failure)
{
    bool shared = ((rank_index(rank) || rank->shepherd->launch->group) && !pattern_uses(pattern, "r")) ||
                  (stream == STDERR_FILENO && strcmp(pattern, rank->shepherd->launch->stdout_pattern) == 0);
    AUTO_FREE char *name = file_name(rank, pattern);
    int fd = open(name, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC | (shared ? 0 : O_TRUNC), 0666);
    if (fd < 0)
        *failure = launch_failure_new(errno == ENOENT ? REASON(NO_DIRECTORY) : REASON(RESOURCES),
                                      "name a directory that you can write on every node",
                                      "the output file %s cannot be written: %s", pattern, strerror(errno));
    return fd;
}

/* It passes bytes unchanged; hydrun's own terminal does the rest. */
static int make_terminal(const Terminal *terminal, int ends[2])
{
    AUTO_CLOSE int ours = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    AUTO_CLOSE int theirs =
        ours < 0 || unlockpt(ours) < 0 ? -1 : ioctl(ours, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios mode;
    if (theirs < 0 || tcgetattr(theirs, &mode) < 0)
        return -1;
    mode.c_oflag &= ~OPOST;
    if (tcsetattr(theirs, TCSANOW, &mode) < 0)
        return -1;
    ioctl(theirs, TIOCSWINSZ, &(struct winsize){ .ws_row = terminal->rows, .ws_col = terminal->columns });
    ends[0] = take_fd(&ours);
    ends[1] = take_fd(&theirs);
    return 0;
}

static int move_above(int fd, int last_fd)
{
    int moved = fd <= last_fd && last_fd < INT_MAX ? fcntl(fd, F_DUPFD_CLOEXEC, last_fd + 1) : -1;
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}

int open_stream(const struct rank *rank, int stream, int last_fd, LaunchFailure **failure)
{
    const Launch *launch = rank->shepherd->launch;
    const Terminal *terminal = launch->terminal;
    const char *pattern = stream == STDOUT_FILENO ? launch->stdout_pattern : launch->stderr_pattern;
    if (*pattern)
        return open_file(rank, stream, pattern, failure);
    if (terminal && (stream == STDOUT_FILENO ? terminal->shared : terminal->shares_stderr))
        return -1;

    /* A node has only some thousands of terminals, and logins need them too. */
    constexpr int MAX_TERMINALS = 512;
    int ends[2];
    bool is_terminal =
        terminal && stream == STDOUT_FILENO && rank_index(rank) < MAX_TERMINALS && make_terminal(terminal, ends) == 0;
    int result = is_terminal || pipe2(ends, O_CLOEXEC) == 0 ? 0 : -errno;
    AUTO_CLOSE int theirs = result < 0 ? -1 : ends[1];
    if (result == 0)
        result =
            output_add(rank->shepherd->output, rank_index(rank), stream, move_above(ends[0], last_fd), is_terminal);
    if (result == 0)
        return take_fd(&theirs);
    *failure = program_explain_step("make a pipe", -result);
    return -1;
}

void read_end_of_stderr_file(const struct rank *rank, size_t size, struct buffer *end)
{
    const char *pattern = rank->shepherd->launch->stderr_pattern;
    AUTO_FREE char *name = pattern_uses(pattern, "r") ? file_name(rank, pattern) : nullptr;
    AUTO_CLOSE int fd = name ? open(name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    ssize_t got = pread(fd, buffer_reserve(end, size), size, MAX(status.st_size - (off_t)size, 0));
    end->size += MAX(got, 0);
}
