/* Running hydrad-bind. */
#include "binding.h"
#include "text.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define BINDER PKGLIBEXECDIR "/hydrad-bind"

/* `fd` is its stdin and its stdout. Its output tells how it went: the status is lost if SIGCHLD is ignored. */
static pid_t start_binder(const char *argument, int fd)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t pid = 0;
    int error = posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    error = error ?: posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    error =
        error ?: posix_spawn(&pid, BINDER, &actions, nullptr, (char *[]){ BINDER, (char *)argument, nullptr }, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error ? -error : pid;
}

bool topology_write(int fd)
{
    static const char closing[] = "</topology>\n";
    char end[sizeof closing] = "";
    pid_t pid = start_binder("--xml", fd);
    if (pid > 0)
        waitpid(pid, nullptr, 0);
    return pread(fd, end, strlen(closing), lseek(fd, 0, SEEK_CUR) - (off_t)strlen(closing)) > 0 &&
           strcmp(end, closing) == 0;
}

void *read_message(int fd, const ProtobufCMessageDescriptor *type)
{
    struct buffer packed = {};
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(&packed, BUFSIZ), BUFSIZ))) > 0;)
        packed.size += size;
    void *message = protobuf_c_message_unpack(type, nullptr, packed.size, packed.data);
    buffer_free(&packed);
    return message;
}

bool write_message(int fd, const void *message)
{
    struct buffer packed = {};
    message_pack(message, &packed);
    bool written = write_all(fd, packed.data, packed.size) == packed.size;
    buffer_free(&packed);
    return written;
}

static int converse(const BindQuestion *question, Bindings **answer)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int ours = ends[0];
    pid_t pid = start_binder("--map", ends[1]);
    close(ends[1]);
    if (pid < 0)
        return pid;
    write_message(ours, question);
    shutdown(ours, SHUT_WR);
    *answer = read_message(ours, &bindings__descriptor);
    waitpid(pid, nullptr, 0);
    return 0;
}

Bindings *bindings_ask(const BindQuestion *question)
{
    Bindings *answer = nullptr;
    int result = converse(question, &answer);
    if (answer && (*answer->problem || answer->n_ranks == question->rank_count))
        return answer;
    message_free(answer);
    answer = message_new(&bindings__descriptor);
    answer->problem =
        xasprintf("the ranks cannot be bound: " BINDER ": %s", result < 0 ? strerror(-result) : "no answer");
    answer->remedy = xstrdup("check hydrad's installation and the job's limits, or give -bind-to none");
    return answer;
}

char *binding_describe(const BindRequest *request, const RankBinding *binding)
{
    static const char *const policies[] = {
        [BIND_REQUEST__MEMORY__BIND] = "memory bound to ",
        [BIND_REQUEST__MEMORY__INTERLEAVE] = "memory interleaved over ",
    };
    const char *policy = (size_t)request->memory < COUNT_OF(policies) ? policies[request->memory] : nullptr;
    AUTO_FREE char *cpus = format_ranks(binding->cpus, binding->n_cpus, 0);
    AUTO_FREE char *nodes = format_ranks(binding->numa_nodes, binding->n_numa_nodes, 0);
    AUTO_FREE char *gpus = printable(*binding->gpus ? binding->gpus : "none");
    return xasprintf("CPUs %s%s; %sNUMA %s%s%s", cpus, binding->bound ? "" : " (not bound)", policy ?: "", nodes,
                     request->assigns_gpus ? "; GPUs " : "", request->assigns_gpus ? gpus : "");
}
