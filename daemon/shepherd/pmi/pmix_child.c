#include "pmix_child.h"

#include "descriptors.h"
#include "process.h"
#include "server.h"
#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PASS_RETRY (10 * MILLISECOND)
#define EXIT_PATIENCE (5 * SECOND)

struct pmix {
    struct loop *loop;
    pid_t pid;
    struct link *link;
    int clients_fd;
    bool ready, dismissed;
    struct buffer waiting; /* descriptors */
    struct timer retry, exit_wait;
    void (*event)(void *context, PmixEvent *event);
    void *context;
};

static void pass_waiting(void *context)
{
    struct pmix *pmix = context;
    for (int fd; pmix->ready && pmix->waiting.size; buffer_consume(&pmix->waiting, sizeof fd)) {
        memcpy(&fd, pmix->waiting.data, sizeof fd);
        if (descriptors_send(pmix->clients_fd, &fd, 1, MSG_DONTWAIT) < 0) {
            timer_start(&pmix->retry, pmix->loop, PASS_RETRY, pass_waiting, pmix);
            return;
        }
        close(fd);
    }
}

void pmix_pass_client(struct pmix *pmix, int fd)
{
    if (!pmix || fd < 0)
        return;
    buffer_append(&pmix->waiting, &fd, sizeof fd);
    pass_waiting(pmix);
}

static void on_message(void *context, void *message)
{
    struct pmix *pmix = context;
    PmixEvent *event = message;
    if (event->body_case == PMIX_EVENT__BODY_READY) {
        pmix->ready = true;
        pass_waiting(pmix);
    } else {
        pmix->event(pmix->context, event);
    }
}

static void on_closed(void *context, int)
{
    struct pmix *pmix = context;
    link_free(pmix->link);
    pmix->link = nullptr;
    pmix->ready = false;
}

struct start {
    char **arguments, **environment;
    int link_fd, clients_fd, error;
};

/* It keeps the shepherd's signal mask, so that a signal for the whole job leaves it to serve ranks that checkpoint. */
static int become_server(void *context)
{
    struct start *start = context;
    int link_fd = fcntl(start->link_fd, F_DUPFD, PMIX_CLIENTS_FD + 1);
    int clients_fd = fcntl(start->clients_fd, F_DUPFD, PMIX_CLIENTS_FD + 1);
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (dup2(null_fd, STDIN_FILENO) >= 0 && dup2(null_fd, STDOUT_FILENO) >= 0 && dup2(null_fd, STDERR_FILENO) >= 0 &&
        dup2(link_fd, PMIX_LINK_FD) >= 0 && dup2(clients_fd, PMIX_CLIENTS_FD) >= 0) {
        close_descriptors_from(PMIX_CLIENTS_FD + 1);
        execve(PKGLIBEXECDIR "/hydrad-pmix", start->arguments, start->environment);
    }
    start->error = errno;
    return 127;
}

int pmix_start(struct loop *loop, const Launch *launch, char *const *environment,
               void (*event)(void *context, PmixEvent *event), void *context, struct pmix **pmix)
{
    static const struct link_reader reader = { &pmix_event__descriptor, TREE_MAX_FRAME, on_message, nullptr,
                                               on_closed };
    int link[2] = { -1, -1 }, clients[2] = { -1, -1 };
    bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) == 0 &&
                  socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, clients) == 0;
    AUTO_CLOSE int our_link = link[0];
    AUTO_CLOSE int its_link = link[1];
    AUTO_CLOSE int our_clients = clients[0];
    AUTO_CLOSE int its_clients = clients[1];
    if (!paired)
        return -errno;

    /* The rest of the ranks' environment could lead it to another libpmix, or to another's plugins. */
    while (*environment && strncmp(*environment, "TMPDIR=", strlen("TMPDIR=")) != 0)
        environment++;
    AUTO_FREE char *namespace = xasprintf(NAMESPACE_FORMAT, launch->run, launch->group + 1);
    struct start start = { .arguments = (char *[]){ "hydrad-pmix", namespace, launch->nodes[0]->host, nullptr },
                           .environment = (char *[]){ *environment, nullptr },
                           .link_fd = its_link,
                           .clients_fd = its_clients };
    pid_t pid = process_spawn(-1, become_server, &start);
    if (pid > 0 && start.error)
        waitpid(pid, nullptr, 0);
    if (pid < 0 || start.error)
        return pid < 0 ? pid : -start.error;

    *pmix = xcalloc(1, sizeof **pmix);
    **pmix = (struct pmix){
        .loop = loop, .pid = pid, .clients_fd = take_fd(&our_clients), .event = event, .context = context
    };
    (*pmix)->link = link_new(loop, take_fd(&our_link), &reader, *pmix);
    return 0;
}

pid_t pmix_pid(const struct pmix *pmix)
{
    return pmix ? pmix->pid : 0;
}

void pmix_answer(struct pmix *pmix, const Answer *answer)
{
    if (pmix && pmix->link)
        link_send(pmix->link, answer);
}

static void on_exit_overdue(void *context)
{
    kill(pmix_pid(context), SIGKILL);
}

void pmix_dismiss(struct pmix *pmix)
{
    if (!pmix_pid(pmix) || pmix->dismissed)
        return;
    pmix->dismissed = true;
    on_closed(pmix, 0);
    timer_start(&pmix->exit_wait, pmix->loop, EXIT_PATIENCE, on_exit_overdue, pmix);
}

bool pmix_reaped(struct pmix *pmix)
{
    pmix->pid = 0;
    timer_stop(&pmix->exit_wait);
    return pmix->dismissed;
}
