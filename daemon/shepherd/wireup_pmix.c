/* What the ranks' PMIx traffic, and the fate of its server, mean for the run. */
#include "diagnosis/failure.h"
#include "output.h"
#include "pmi/pmix_child.h"
#include "wireup.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct pmix_wireup {
    struct pmix *server; /* NULL if it could not be started */
    ino_t *sockets;      /* its clients' */
    size_t socket_count;
    uint64_t fence_ticket;
    bool failed;
};

/* The rank that holds the socket, or else any that is running. */
static struct rank *find_client(struct shepherd *shepherd, ino_t socket)
{
    struct rank *found = nullptr;
    for (struct rank *rank = shepherd->ranks; rank < shepherd->ranks + shepherd->rank_count; rank++) {
        if (rank->running && rank_holds_socket(rank, socket))
            return rank;
        found = found ?: rank->running ? rank : nullptr;
    }
    return found;
}

/* The rank waits for a server that will not come, as one that has aborted waits to be killed. Takes `failure`. */
static void fail_client(struct shepherd *shepherd, LaunchFailure *failure)
{
    struct pmix_wireup *pmix = shepherd->pmix;
    struct rank *rank = pmix->failed ? nullptr : find_client(shepherd, pmix->socket_count ? pmix->sockets[0] : 0);
    pmix->failed = true;
    if (rank)
        rank_note_unserved(rank, failure);
    else
        message_free(failure);
}

static void fail_server(struct shepherd *shepherd, const char *why)
{
    fail_client(shepherd, launch_failure_new(REASON(RESOURCES), "check the node's limits and hydrad's installation",
                                             "the program needs PMIx, and its server %s", why));
}

static struct rank *rank_numbered(struct shepherd *shepherd, uint32_t number_in_group)
{
    for (struct rank *rank = shepherd->ranks; rank < shepherd->ranks + shepherd->rank_count; rank++)
        if (rank->number == shepherd->launch->first_rank + number_in_group)
            return rank;
    return nullptr;
}

static bool has_left(const struct rank *rank)
{
    struct process_stat stat;
    pid_t pid = rank->program.pid ?: rank->pid;
    return (!rank->running && !rank->program.pid) || rank_has_failed(rank) || process_stat(pid, &stat) < 0 ||
           stat.dying;
}

/* libpmix ends a fence without a client that has gone. As in a PMI barrier, the others wait for it here instead. */
static void on_fence(struct shepherd *shepherd, const PmixEvent *event)
{
    bool full = true;
    for (struct rank *rank = shepherd->ranks; rank < shepherd->ranks + shepherd->rank_count; rank++) {
        if (has_left(rank))
            full = false;
        else
            rank_enter_barrier(rank);
    }
    shepherd->pmix->fence_ticket = event->ticket;
    if (full)
        wireup_fill_barrier(shepherd, event->fence.data, event->fence.len);
}

static void acknowledge(const struct pmix_wireup *pmix, uint64_t ticket, ProtobufCBinaryData data)
{
    Answer answer = ANSWER__INIT;
    answer.ticket = ticket;
    answer.data = data;
    pmix_answer(pmix->server, &answer);
}

/* One that has come and gone without a fence has not waited for anyone. */
static void on_finalized(struct rank *rank)
{
    struct shepherd *shepherd = rank->shepherd;
    rank->phase = ENDING__PHASE__FINALIZED;
    for (size_t i = 0; i < shepherd->rank_count; i++)
        if (shepherd->ranks[i].phase == ENDING__PHASE__INITIALISED)
            return;
    timer_stop(&shepherd->barrier_wait);
}

static void on_event(void *context, PmixEvent *event)
{
    struct shepherd *shepherd = context;
    struct pmix_wireup *pmix = shepherd->pmix;
    struct rank *rank;
    if (event->body_case == PMIX_EVENT__BODY_INITIALISED && (rank = rank_numbered(shepherd, event->initialised))) {
        rank_initialise(rank, pmix->sockets, pmix->socket_count, false);
        /* libpmix tells of a fence only when all its clients are in it. MPI_Init has one, so this stands for it. */
        rank_enter_barrier(rank);
    } else if (event->body_case == PMIX_EVENT__BODY_FINALIZED && (rank = rank_numbered(shepherd, event->finalized))) {
        on_finalized(rank);
        acknowledge(pmix, event->ticket, (ProtobufCBinaryData){});
    } else if (event->body_case == PMIX_EVENT__BODY_ABORT && (rank = rank_numbered(shepherd, event->abort->rank))) {
        rank_note_abort(rank, event->abort->code, event->abort->message);
    } else if (event->body_case == PMIX_EVENT__BODY_FENCE) {
        on_fence(shepherd, event);
    } else if (event->body_case == PMIX_EVENT__BODY_ASK) {
        event->ask->ticket = event->ticket;
        event->ask->pmix = true;
        send_up(shepherd, UP(ASK, ask, event->ask));
    } else if (event->body_case == PMIX_EVENT__BODY_LOG && (rank = rank_numbered(shepherd, event->log->rank))) {
        output_say(shepherd->output, rank_index(rank), (int)event->log->stream, event->log->text.data,
                   event->log->text.len);
    } else if (event->body_case == PMIX_EVENT__BODY_FAILURE) {
        fail_server(shepherd, event->failure);
    } else if (event->ticket) {
        acknowledge(pmix, event->ticket, (ProtobufCBinaryData){});
    }
}

static void start_server(struct shepherd *shepherd)
{
    struct pmix_wireup *pmix = shepherd->pmix;
    if (pmix->server || pmix->failed || shepherd->stage > STAGE_SWEEPING)
        return;
#ifndef LIBPMIX_VERSION
    fail_client(shepherd, launch_failure_new(REASON(MISSING_LIBRARY),
                                             "use Open MPI's own mpirun, or have hydrad built with libpmix",
                                             "the program needs PMIx, and this hydrad was built without it"));
    return;
#endif
    int result = pmix_start(shepherd->loop, shepherd->launch, shepherd->programs[shepherd->rank_apps[0]].environment,
                            on_event, shepherd, &pmix->server);
    if (result < 0) {
        AUTO_FREE char *why = xasprintf("cannot be started: %s", strerror(-result));
        fail_server(shepherd, why);
    }
}

static struct pmix_wireup *pmix_of(struct shepherd *shepherd)
{
    return shepherd->pmix = shepherd->pmix ?: xcalloc(1, sizeof *shepherd->pmix);
}

void pmix_wireup_connect(void *context, int fd, ino_t socket, const char *refusal)
{
    struct shepherd *shepherd = context;
    struct pmix_wireup *pmix = pmix_of(shepherd);
    APPEND(pmix->sockets, pmix->socket_count, socket);
    if (refusal) {
        fail_client(shepherd, launch_failure_new(REASON(RESOURCES), "", "a rank that needs PMIx %s", refusal));
        return;
    }
    start_server(shepherd);
    pmix_pass_client(pmix->server, fd);
}

bool pmix_wireup_release(struct shepherd *shepherd, const Barrier *barrier)
{
    struct pmix_wireup *pmix = shepherd->pmix;
    if (!pmix || !pmix->fence_ticket)
        return false;
    acknowledge(pmix, pmix->fence_ticket, barrier->puts);
    pmix->fence_ticket = 0;
    return true;
}

/* Another node may want a rank's data before any rank here has connected. */
void pmix_wireup_answer(struct shepherd *shepherd, const Answer *answer)
{
    struct pmix_wireup *pmix = pmix_of(shepherd);
    start_server(shepherd);
    pmix_answer(pmix->server, answer);
}

static pid_t server_pid(const struct shepherd *shepherd)
{
    return shepherd->pmix ? pmix_pid(shepherd->pmix->server) : 0;
}

/* Its clients abort when they lose it, and are not to blame. It is part of the shepherd, and is reported as that. */
void wireup_note_reaped(struct shepherd *shepherd, pid_t pid, int wait_status)
{
    if (pid != server_pid(shepherd) || pmix_reaped(shepherd->pmix->server) || shepherd->stopping ||
        !shepherd->unsettled)
        return;
    Loss *loss = shepherd->report->loss = message_new(&loss__descriptor);
    loss->fate = LOSS__FATE__SHEPHERD_DIED;
    loss->shepherd = message_new(&death__descriptor);
    loss->shepherd->pid = pid;
    loss->shepherd->command = xstrdup("hydrad-pmix");
    loss->shepherd->status_known = true;
    loss->shepherd->wait_status = wait_status;
    send_notice(shepherd, "the PMIx server on %s, a part of its shepherd, has died", shepherd->node->host);
    RankEnded alarm = RANK_ENDED__INIT;
    alarm.ends_run = true;
    send_up(shepherd, UP(RANK_ENDED, rank_ended, &alarm));
}

pid_t *wireup_rank_processes(const struct shepherd *shepherd, size_t *count)
{
    pid_t *pids = process_descendants(getpid(), count);
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (pids[i] != server_pid(shepherd))
            pids[kept++] = pids[i];
    *count = kept;
    return pids;
}

/* Not sooner, as a program that has outlived its wrapper may be writing a checkpoint. */
bool wireup_dismiss_server(struct shepherd *shepherd)
{
    size_t others = 0;
    if (!server_pid(shepherd))
        return false;
    free(wireup_rank_processes(shepherd, &others));
    if (!others)
        pmix_dismiss(shepherd->pmix->server);
    return !others;
}
