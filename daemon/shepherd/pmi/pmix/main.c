/* hydrad-pmix: libpmix's server for one shepherd's ranks. All that reaches beyond them goes through the shepherd. */
#include "daemon/shepherd/pmi/pmix_child.h"
#include "host.h"
#include "tree.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/eventfd.h>

#define OPEN_DIRECTORIES 16
#define MAX_UNANSWERED 65536
#define FENCE_TICKET UINT64_MAX

static struct loop *loop;
static struct link *shepherd;
static char *directory;
static bool serving;

/* What libpmix's thread leaves for the main one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int wake_fd;
static PmixEvent **outbox;
static size_t outbox_count;
static struct debt **debts; /* by ticket, less one */
static size_t debt_count;
static uint64_t *spare_tickets;
static size_t spare_count;
static _Atomic size_t unanswered;

/* The whole group's fence is a barrier of the tree, which a node cannot leave. After a timeout the node stays in it,
 * and its ranks' next fence ends with that barrier, which keeps them in step with the others. */
static struct {
    bool entered;
    struct debt *debt; /* NULL if no rank waits for it */
    struct timer timeout;
    Answer *unclaimed; /* the barrier ended while no rank did */
} fence;

static uint64_t take_ticket(void)
{
    if (spare_count)
        return spare_tickets[--spare_count];
    APPEND(debts, debt_count, nullptr);
    return debt_count;
}

pmix_status_t tell_shepherd(PmixEvent *event, const struct debt *debt)
{
    PmixEvent *copy = message_copy(event);
    pthread_mutex_lock(&lock);
    if (debt) {
        copy->ticket = take_ticket();
        debts[copy->ticket - 1] = xmemdup(debt, sizeof *debt);
        unanswered++;
    }
    APPEND(outbox, outbox_count, copy);
    pthread_mutex_unlock(&lock);
    eventfd_write(wake_fd, 1);
    return PMIX_SUCCESS;
}

pmix_status_t ask_hydrun(Ask *ask, const struct debt *debt)
{
    if (debt && unanswered >= MAX_UNANSWERED) {
        free(debt->key);
        return PMIX_ERR_OUT_OF_RESOURCE;
    }
    return tell_shepherd(EVENT(ASK, ask, ask), debt);
}

static struct debt *take_debt(uint64_t ticket)
{
    struct debt *debt = nullptr;
    pthread_mutex_lock(&lock);
    if (ticket - 1 < debt_count)
        SWAP(debt, debts[ticket - 1]);
    if (debt)
        APPEND(spare_tickets, spare_count, ticket);
    pthread_mutex_unlock(&lock);
    unanswered -= debt != nullptr;
    return debt;
}

static void pay(struct debt *debt, const Answer *answer)
{
    if (debt)
        debt->finish(debt, answer);
    free(debt);
}

static void end_fence(const Answer *answer)
{
    timer_stop(&fence.timeout);
    pay(fence.debt, answer);
    fence.debt = nullptr;
}

static void on_fence_timeout(void *)
{
    Answer answer = ANSWER__INIT;
    answer.failed = answer.timed_out = true;
    end_fence(&answer);
}

static void enter_fence(PmixEvent *event)
{
    fence.debt = take_debt(event->ticket);
    AUTO_MESSAGE Answer *unclaimed = fence.unclaimed;
    fence.unclaimed = nullptr;
    if (unclaimed) {
        end_fence(unclaimed);
        return;
    }
    if (fence.debt->timeout_s)
        timer_start(&fence.timeout, loop, fence.debt->timeout_s * SECOND, on_fence_timeout, nullptr);
    event->ticket = FENCE_TICKET;
    if (!fence.entered)
        link_send(shepherd, event);
    fence.entered = true;
}

static void send_outbox(void *, int fd)
{
    eventfd_read(fd, &(eventfd_t){});
    pthread_mutex_lock(&lock);
    AUTO_FREE PmixEvent **events = outbox;
    size_t count = outbox_count;
    outbox = nullptr;
    outbox_count = 0;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < count; i++) {
        if (events[i]->body_case == PMIX_EVENT__BODY_FENCE)
            enter_fence(events[i]);
        else
            link_send(shepherd, events[i]);
        message_free(events[i]);
    }
}

static void give_up(const char *step, const char *why)
{
    AUTO_FREE char *failure = xasprintf("cannot %s: %s", step, why);
    tell_shepherd(EVENT(FAILURE, failure, failure), nullptr);
}

static void on_answer(void *, void *message)
{
    const Answer *answer = message;
    if (answer->wanted) {
        exchange_supply(answer);
        return;
    }
    for (size_t i = 0; i < answer->n_layouts; i++) {
        pmix_status_t status = layout_register(answer->layouts[i]);
        if (status != PMIX_SUCCESS) {
            give_up("describe the ranks to libpmix", PMIx_Error_string(status));
            return;
        }
    }
    if (answer->ticket == FENCE_TICKET) {
        fence.entered = false;
        fence.unclaimed = fence.debt ? nullptr : message_copy(answer);
        end_fence(answer);
    } else {
        pay(take_debt(answer->ticket), answer);
    }
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    remove(path);
    return 0;
}

/* Finalizing removes the files that clients have named for that, which matters when they were killed. */
static void on_dismissed(void *, int)
{
    if (serving)
        PMIx_server_finalize();
    if (directory)
        nftw(directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    _exit(0);
}

pmix_status_t status_of(const Answer *answer, pmix_status_t failure)
{
    return answer->timed_out ? PMIX_ERR_TIMEOUT : answer->failed ? failure : PMIX_SUCCESS;
}

void finish_operation(const struct debt *debt, const Answer *answer)
{
    if (debt->done)
        debt->done(status_of(answer, PMIX_ERROR), debt->data);
}

static pmix_status_t on_connected(const pmix_proc_t *process, void *, pmix_op_cbfunc_t, void *)
{
    tell_shepherd(EVENT(INITIALISED, initialised, process->rank), nullptr);
    return PMIX_OPERATION_SUCCEEDED;
}

/* The rank waits for the shepherd's answer, so this is known before its exit is. */
static pmix_status_t on_finalized(const pmix_proc_t *process, void *, pmix_op_cbfunc_t done, void *data)
{
    return tell_shepherd(EVENT(FINALIZED, finalized, process->rank),
                         &(struct debt){ finish_operation, .done = done, .data = data });
}

/* It ends the whole run, whichever processes it names, and so is never answered. */
static pmix_status_t on_abort(const pmix_proc_t *process, void *, int code, const char *message, pmix_proc_t *, size_t,
                              pmix_op_cbfunc_t, void *)
{
    PmixEvent__Abort abort = PMIX_EVENT__ABORT__INIT;
    abort.rank = process->rank;
    abort.code = code;
    abort.message = (char *)(message ?: "");
    return tell_shepherd(EVENT(ABORT, abort, &abort), nullptr);
}

static void log_text(pmix_rank_t rank, int stream, const pmix_value_t *value)
{
    if (!value || value->type != PMIX_STRING || !value->data.string || !*value->data.string)
        return;
    const char *text = value->data.string;
    AUTO_FREE char *lines = xasprintf("%s%s", text, text[strlen(text) - 1] == '\n' ? "" : "\n");
    PmixEvent__Log log = PMIX_EVENT__LOG__INIT;
    log.rank = rank;
    log.stream = stream;
    log.text = (ProtobufCBinaryData){ strlen(lines), (uint8_t *)lines };
    tell_shepherd(EVENT(LOG, log, &log), nullptr);
}

/* Open MPI 5 gives its error messages to the launcher to print. */
static void on_log(const pmix_proc_t *process, const pmix_info_t data[], size_t count, const pmix_info_t[], size_t,
                   pmix_op_cbfunc_t done, void *context)
{
    log_text(process->rank, STDOUT_FILENO, find_info(data, count, PMIX_LOG_STDOUT));
    log_text(process->rank, STDERR_FILENO, find_info(data, count, PMIX_LOG_STDERR));
    /* An empty event only brings the answer, as libpmix does not expect it before this returns. */
    tell_shepherd(&(PmixEvent)PMIX_EVENT__INIT, &(struct debt){ finish_operation, .done = done, .data = context });
}

/* libpmix itself keeps the list of files to remove, but only for a host that has this function. */
static pmix_status_t on_job_control(const pmix_proc_t *, const pmix_proc_t *, size_t, const pmix_info_t *, size_t,
                                    pmix_info_cbfunc_t, void *)
{
    return PMIX_ERR_NOT_SUPPORTED;
}

static pmix_status_t start_libpmix(const char *host)
{
    static pmix_server_module_t module = { .client_connected = on_connected,
                                           .client_finalized = on_finalized,
                                           .abort = on_abort,
                                           .log = on_log,
                                           .job_control = on_job_control };
    exchange_serve(&module);
    dynamic_serve(&module);
    setenv("PMIX_MCA_gds", "hash", 1);
    setenv("PMIX_MCA_plog", "default", 1); /* which is on_log() */
    /* The shepherd counts every fence. */
    setenv("PMIX_MCA_pmix_server_fence_localonly_opt", "0", 1);
    /* Finding the real topology is most of libpmix's start-up, and no client is given it. */
    setenv("HWLOC_SYNTHETIC", "pu:1", 1);
    setenv("HWLOC_PLUGINS_PATH", "", 1);

    pmix_info_t info[5] = {};
    PMIx_Info_load(&info[0], PMIX_SERVER_NSPACE, SERVER_NAMESPACE, PMIX_STRING);
    PMIx_Info_load(&info[1], PMIX_SERVER_RANK, &(pmix_rank_t){}, PMIX_PROC_RANK);
    PMIx_Info_load(&info[2], PMIX_HOSTNAME, host, PMIX_STRING);
    PMIx_Info_load(&info[3], PMIX_SERVER_TMPDIR, directory, PMIX_STRING);
    PMIx_Info_load(&info[4], PMIX_SYSTEM_TMPDIR, directory, PMIX_STRING);
    return PMIx_server_init(&module, info, COUNT_OF(info));
}

static char *make_directory(const char *parent)
{
    char *path = xasprintf("%s/hydrad-pmix-XXXXXX", parent);
    if (*parent == '/' && mkdtemp(path))
        return path;
    free(path);
    return nullptr;
}

static void on_own_layout(const struct debt *, const Answer *)
{
    tell_shepherd(EVENT(READY, ready, true), nullptr);
}

static void start(const char *namespace, const char *host)
{
    /* A TMPDIR from the first node may not exist on this one. */
    directory = make_directory(getenv("TMPDIR") ?: "") ?: make_directory("/tmp");
    if (!directory) {
        give_up("make a directory in TMPDIR or /tmp", strerror(errno));
        return;
    }
    layout_init(namespace, host, directory);
    pmix_status_t status = start_libpmix(host);
    serving = status == PMIX_SUCCESS;
    if (!serving || !connections_are_ours()) {
        give_up("start libpmix", serving ? "it would not take clients from the shepherd" : PMIx_Error_string(status));
        return;
    }
    Member all = MEMBER__INIT;
    all.group = own_group();
    all.rank = -1;
    ask_hydrun(ASK(FETCH, fetch, &all), &(struct debt){ .finish = on_own_layout });
}

int main(int argc, char **argv)
{
    static const struct link_reader reader = { &answer__descriptor, TREE_MAX_FRAME, on_answer, nullptr, on_dismissed };
    if (argc != 3 || !strchr(argv[1], '@') || fcntl(PMIX_CLIENTS_FD, F_GETFD) < 0)
        errx(2, "only a shepherd starts this program; to run one of your own, use hydrun");
    loop = loop_new();
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    must(source_read(loop, nullptr, wake_fd, send_outbox, nullptr));
    shepherd = link_new(loop, PMIX_LINK_FD, &reader, nullptr);
    start(argv[1], argv[2]);
    loop_run(loop);
    return 0;
}
