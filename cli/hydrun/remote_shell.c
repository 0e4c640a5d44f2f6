/* -launcher ssh, for nodes without hydrad: a remote shell starts each shepherd, which calls back.
 * Its key travels on that shell's stdin. hydrun starts them all itself, as nodes may not be able to log in to each
 * other. */
#include "call.h"
#include "console.h"
#include "process.h"
#include "run.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLER_TIMEOUT (10 * SECOND)
#define SPARE_CALLERS 64

struct remote_shell {
    struct node *node;
    struct branch *branch; /* until it has called back, or has failed to */
    struct process process;
    int wait_status, exec_error, stdin_fd;
    uint8_t key[LINK_KEY_SIZE];
    uint64_t token;
    char **words;
    struct timer patience;
};

/* A connection that has yet to say which shepherd it is. */
struct caller {
    struct run *run;
    struct link *link;
    struct timer timeout;
};

static uint16_t port;
static size_t caller_count, awaited_count;
static struct source *listener;

static const char *shell_name(const struct remote_shell *shell)
{
    return (const char *)shell->node->run->plan.remote_shell.data;
}

static void settle(struct remote_shell *shell, struct link *link, Refusal *refusal)
{
    struct branch *branch = shell->branch;
    shell->branch = nullptr;
    timer_stop(&shell->patience);
    if (--awaited_count == 0)
        source_close(&listener);
    branch_join(branch, link, "", refusal);
    message_free(refusal);
}

static void forget_caller(void *context)
{
    struct caller *caller = context;
    timer_stop(&caller->timeout);
    link_free(caller->link);
    free(caller);
    caller_count--;
}

static void on_caller_closed(void *context, int)
{
    forget_caller(context);
}

static void on_caller_named(void *context, void *message)
{
    struct caller *caller = context;
    const Caller *named = message;
    struct remote_shell *shell =
        named->node < caller->run->node_count ? caller->run->nodes[named->node].shell : nullptr;
    struct link *link = nullptr;
    if (shell && shell->branch && shell->token == named->token)
        SWAP(link, caller->link);
    forget_caller(caller);
    if (link) {
        link_encrypt(link, shell->key, true);
        settle(shell, link, nullptr);
    }
}

static void on_connection(void *context, int listening_fd)
{
    static const struct link_reader reader = { &caller__descriptor, HANDSHAKE_MAX_FRAME, on_caller_named, nullptr,
                                               on_caller_closed };
    struct run *run = context;
    AUTO_CLOSE int fd = accept4(listening_fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 || caller_count >= awaited_count + SPARE_CALLERS)
        return;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    struct caller *caller = xcalloc(1, sizeof *caller);
    caller->run = run;
    caller->link = link_new(run->loop, take_fd(&fd), &reader, caller);
    caller_count++;
    timer_start(&caller->timeout, run->loop, CALLER_TIMEOUT, forget_caller, caller);
}

static int start_listening(struct run *run)
{
    int fd = -EADDRINUSE;
    for (uint32_t number = run->plan.first_port; fd == -EADDRINUSE && number <= run->plan.last_port; number++) {
        port = number;
        fd = listen_on_port(&port);
    }
    if (fd >= 0)
        must(source_read(run->loop, &listener, fd, on_connection, run));
    return fd;
}

char *remote_shell_fate(const struct remote_shell *shell)
{
    if (shell->process.pid)
        return nullptr;
    if (!WIFSIGNALED(shell->wait_status))
        return xasprintf("%s exited with status %d", shell_name(shell), WEXITSTATUS(shell->wait_status));
    AUTO_FREE char *signal = format_signal(WTERMSIG(shell->wait_status));
    return xasprintf("%s was killed by %s", shell_name(shell), signal);
}

static void on_shell_ended(void *context)
{
    struct remote_shell *shell = context;
    waitpid(shell->process.pid, &shell->wait_status, 0);
    process_close(&shell->process);
    AUTO_FREE char *fate = remote_shell_fate(shell);
    if (shell->branch)
        settle(
            shell, nullptr,
            refusal_new(REFUSAL__REASON__REMOTE_SHELL,
                        "check that it logs in there with no password, and that hydrad is installed at the same path",
                        "%s before a shepherd had started", fate));
}

static void on_start_timeout(void *context)
{
    struct remote_shell *shell = context;
    AUTO_FREE char *waited = format_duration(shell->node->run->plan.launch.node_timeout_us);
    settle(shell, nullptr,
           refusal_new(REFUSAL__REASON__UNREACHABLE, CHECK_THE_NODE,
                       "nothing that %s started there called back to port %u within %s", shell_name(shell), port,
                       waited));
}

static void on_slow_start(void *context)
{
    struct remote_shell *shell = context;
    struct run *run = shell->node->run;
    uint64_t timeout_us = run->plan.launch.node_timeout_us;
    if (timeout_us <= SLOW_LAUNCH_NOTICE) {
        on_start_timeout(shell);
        return;
    }
    AUTO_FREE char *timeout = format_duration(timeout_us);
    AUTO_FREE char *notice =
        xasprintf("waiting for %s to call back to port %u; it is given up after %s (--node-timeout)",
                  shell->node->plan->host, port, timeout);
    console_notice(run->console, notice);
    timer_start(&shell->patience, run->loop, timeout_us - SLOW_LAUNCH_NOTICE, on_start_timeout, shell);
}

/* It keeps our signal mask, so Ctrl-C leaves it alone, and our process group, so it can ask for a passphrase. */
static int become_shell(void *context)
{
    struct remote_shell *shell = context;
    /* What a login script prints is no output of the run. */
    if (dup2(shell->stdin_fd, STDIN_FILENO) >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0)
        execvp(shell->words[0], shell->words);
    shell->exec_error = errno;
    return 127;
}

static int send_summons(struct remote_shell *shell)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    randombytes_buf(shell->key, sizeof shell->key);
    randombytes_buf(&shell->token, sizeof shell->token);
    Caller caller = CALLER__INIT;
    caller.node = shell->node->plan->index;
    caller.token = shell->token;
    Summons summons = SUMMONS__INIT;
    summons.key = (ProtobufCBinaryData){ sizeof shell->key, shell->key };
    summons.caller = &caller;
    summons.host = (char *)own_host();
    summons.port = port;
    struct buffer packed = {};
    message_pack(&summons, &packed);
    write_all(ends[1], packed.data, packed.size);
    buffer_free(&packed);
    close(ends[1]);
    return ends[0];
}

static int start_shell(struct remote_shell *shell)
{
    struct run *run = shell->node->run;
    AUTO_CLOSE int summons = shell->stdin_fd = send_summons(shell);
    if (summons < 0)
        return summons;
    struct buffer command = {};
    static const char program[] = "exec '" PKGLIBEXECDIR "/hydrad-shepherd' --call-back";
    buffer_append(&command, run->plan.remote_shell.data, run->plan.remote_shell.len);
    buffer_append(&command, shell->node->plan->host, strlen(shell->node->plan->host) + 1);
    buffer_append(&command, program, sizeof program);
    AUTO_FREE char **words = shell->words = block_words((ProtobufCBinaryData){ command.size, command.data }, 0);
    pid_t pid = process_spawn(-1, become_shell, shell);
    buffer_free(&command);
    if (pid < 0 || shell->exec_error)
        return pid < 0 ? pid : -shell->exec_error;
    int result = process_open(&shell->process, pid, 0);
    if (result < 0)
        return result;
    process_watch(&shell->process, run->loop, on_shell_ended, shell);
    timer_start(&shell->patience, run->loop, SLOW_LAUNCH_NOTICE, on_slow_start, shell);
    return 0;
}

static void on_not_started(void *context)
{
    struct remote_shell *shell = context;
    settle(shell, nullptr,
           refusal_new(REFUSAL__REASON__REMOTE_SHELL, "check -launcher-exec and MPIEXEC_PORT_RANGE",
                       "%s could not be started for it: %s", shell_name(shell), strerror(shell->exec_error)));
}

void remote_shells_start(struct run *run, struct tree *tree, size_t first)
{
    if (sodium_init() < 0)
        abort();
    int listening = first < run->node_count && !listener ? start_listening(run) : 0;
    for (size_t i = first; i < run->node_count; i++) {
        struct remote_shell *shell = run->nodes[i].shell = xcalloc(1, sizeof *shell);
        shell->node = &run->nodes[i];
        shell->branch = tree_expect(tree, &run->nodes[i].plan);
        awaited_count++;
        int result = listening < 0 ? listening : start_shell(shell);
        if (result < 0) {
            shell->exec_error = -result;
            timer_start(&shell->patience, run->loop, 0, on_not_started, shell);
        }
    }
}

pid_t remote_shell_pid(const struct remote_shell *shell)
{
    return shell ? shell->process.pid : 0;
}
