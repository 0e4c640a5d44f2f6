#include "talk.h"

#include "call.h"
#include "letter.h"
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_SIZE 4096

struct answer {
    void *message;
    bool closed;
};

static void on_message(void *context, void *message)
{
    struct answer *answer = context;
    answer->message = answer->message ?: message_copy(message);
}

static void on_closed(void *context, int)
{
    ((struct answer *)context)->closed = true;
}

/* Sends `message` if there is one, and then awaits `answer` if there is a type for it. */
static bool exchange(int fd, const void *message, const ProtobufCMessageDescriptor *type, uint64_t timeout_us,
                     struct answer *answer)
{
    const struct link_reader reader = { type, REPLY_MAX_FRAME, on_message, nullptr, on_closed };
    if (fd < 0)
        return false;
    uint64_t deadline = monotonic_us() + timeout_us;
    struct link *link = link_new(nullptr, fd, &reader, answer);
    if (message)
        link_send(link, message);
    link_flush(link, timeout_us);
    for (uint64_t now; type && !answer->message && !answer->closed && (now = monotonic_us()) < deadline;)
        link_await(link, deadline - now);
    bool sent = !link_backlog(link);
    link_release(link);
    return sent;
}

bool talk_send(int fd, const void *message)
{
    return exchange(fd, message, nullptr, ANSWER_TIMEOUT, nullptr);
}

void *talk_receive(int fd, const ProtobufCMessageDescriptor *type, uint64_t timeout_us)
{
    struct answer answer = {};
    exchange(fd, nullptr, type, timeout_us, &answer);
    return answer.message;
}

Reply *ask_daemon(const Request *request, uint64_t timeout_us)
{
    AUTO_CLOSE int fd = daemon_connect(daemon_socket());
    struct answer answer = {};
    exchange(fd, request, &reply__descriptor, timeout_us, &answer);
    return answer.message;
}

bool tell_daemon(Job *job)
{
    letter_post(daemon_socket(), job);
    AUTO_MESSAGE Reply *reply = ask_daemon(REQUEST(JOB, job, job), ANSWER_TIMEOUT);
    if (reply)
        letter_delivered(daemon_socket(), job);
    return reply && reply->body_case != REPLY__BODY_REFUSAL;
}

struct command {
    char *const *words;
    int out_fd;
    bool quiet;
    int error;
};

static int become_command(void *context)
{
    struct command *command = context;
    sigset_t no_signals;
    sigemptyset(&no_signals);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(command->out_fd, STDOUT_FILENO);
    dup2(null_fd, STDIN_FILENO);
    if (command->quiet)
        dup2(null_fd, STDERR_FILENO);
    close_descriptors_from(3);
    /* Its group is never a terminal's foreground. */
    signal(SIGTTOU, SIG_IGN);
    sigprocmask(SIG_SETMASK, &no_signals, nullptr);
    execv(command->words[0], command->words);
    command->error = errno;
    return 127;
}

static pid_t start(struct command command)
{
    pid_t pid = process_spawn(-1, become_command, &command);
    if (!command.error)
        return pid;
    waitpid(pid, nullptr, 0);
    return -command.error;
}

pid_t command_start(char *const *words, int out_fd)
{
    return start((struct command){ .words = words, .out_fd = out_fd });
}

int command_run(char *const *words, uint64_t timeout_us, struct buffer *output)
{
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    AUTO_CLOSE int reading = ends[0];
    pid_t pid = start((struct command){ .words = words, .out_fd = ends[1], .quiet = true });
    close(ends[1]);
    if (pid < 0)
        return -1;

    ssize_t got = -1;
    for (uint64_t now, deadline = monotonic_us() + timeout_us; got && (now = monotonic_us()) < deadline;)
        if (poll(&(struct pollfd){ .fd = reading, .events = POLLIN }, 1, (int)((deadline - now) / MILLISECOND)) > 0 &&
            (got = read(reading, buffer_reserve(output, READ_SIZE), READ_SIZE)) > 0)
            output->size += got;
    if (got)
        kill(pid, SIGKILL);
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
