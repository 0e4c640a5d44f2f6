/* What the ranks' PMI traffic means for the run. */
#include "wireup.h"
#include "binding.h"
#include "diagnosis/failure.h"
#include "exchange.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A barrier that takes longer is reported, in case it waits for a rank that has ended. */
#define SLOW_BARRIER (100 * MILLISECOND)

static bool holds_socket(pid_t pid, const ino_t *sockets, size_t count)
{
    static const char prefix[] = "socket:[";
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
        char target[64] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) < 0 ||
            strncmp(target, prefix, strlen(prefix)) != 0)
            continue;
        ino_t held = strtoull(target + strlen(prefix), nullptr, 10);
        for (size_t i = 0; i < count; i++)
            found |= sockets[i] == held;
    }
    closedir(descriptors);
    return found;
}

/* The descendant that holds one of the sockets, or 0 if the rank's first process does.
 * An inherited descriptor is held by the wrappers too, and a connection by what the program has forked. */
static pid_t find_wrapped_program(const struct rank *rank, const ino_t *sockets, size_t socket_count, bool inherited)
{
    size_t count;
    AUTO_FREE pid_t *family = process_descendants(rank->pid, &count);
    if (!count || (!inherited && holds_socket(rank->pid, sockets, socket_count)))
        return 0;
    for (size_t i = 0; i < count; i++) {
        pid_t pid = family[inherited ? count - 1 - i : i];
        if (holds_socket(pid, sockets, socket_count))
            return pid;
    }
    return 0;
}

bool rank_holds_socket(const struct rank *rank, ino_t socket)
{
    return holds_socket(rank->pid, &socket, 1) || find_wrapped_program(rank, &socket, 1, false);
}

void rank_initialise(struct rank *rank, const ino_t *sockets, size_t count, bool inherited)
{
    pid_t program = rank->running && !rank->signalled ? find_wrapped_program(rank, sockets, count, inherited) : 0;
    rank_follow_program(rank, program);
    rank_note_joined(rank);
    /* To meet the spawner is a spawned rank's first barrier. */
    rank->barriers = rank->barriers ?: rank->shepherd->launch->group > 0;
}

static struct rank *rank_at(void *context, size_t local)
{
    return &((struct shepherd *)context)->ranks[local];
}

static void on_initialised(void *context, size_t local, ino_t socket)
{
    struct rank *rank = rank_at(context, local);
    rank_initialise(rank, &socket, 1, rank->shepherd->launch->pmi_descriptor);
}

static void on_finalized(void *context, size_t local)
{
    rank_at(context, local)->phase = ENDING__PHASE__FINALIZED;
}

static void on_disconnected(void *, size_t)
{
}

static void on_aborted(void *context, size_t local, int code, const char *message)
{
    rank_note_abort(rank_at(context, local), code, message);
}

static void on_slow_barrier(void *context)
{
    struct shepherd *shepherd = context;
    send_up(shepherd, UP(WAITING, waiting, AMOUNT(shepherd->barriers_passed + 1)));
}

void rank_enter_barrier(struct rank *rank)
{
    struct shepherd *shepherd = rank->shepherd;
    rank->barriers = shepherd->barriers_passed + 1;
    if (!timer_running(&shepherd->barrier_wait))
        timer_start(&shepherd->barrier_wait, shepherd->loop, SLOW_BARRIER, on_slow_barrier, shepherd);
}

static void on_entered_barrier(void *context, size_t local)
{
    rank_enter_barrier(rank_at(context, local));
}

void wireup_fill_barrier(void *context, const uint8_t *puts, size_t size)
{
    struct shepherd *shepherd = context;
    Barrier barrier = BARRIER__INIT;
    barrier.puts = (ProtobufCBinaryData){ size, (uint8_t *)puts };
    tree_contribute(shepherd->tree, UP(BARRIER, barrier, &barrier));
}

static void on_misbehaved(void *context, size_t local, const char *why)
{
    struct shepherd *shepherd = context;
    send_notice(shepherd, "rank %u on %s %s", shepherd->ranks[local].number, shepherd->node->host, why);
}

/* Else the rank would be blamed for the exit that follows. */
static void on_refused(void *context, size_t local, const char *why)
{
    struct shepherd *shepherd = context;
    for (size_t i = 0; local == SIZE_MAX && i < shepherd->rank_count; i++)
        if (shepherd->ranks[i].running && shepherd->ranks[i].phase == ENDING__PHASE__BEFORE_INIT)
            local = i;
    struct rank *rank = local == SIZE_MAX ? nullptr : rank_at(context, local);
    if (rank)
        rank_note_unserved(rank, launch_failure_new(REASON(RESOURCES), "", "a rank %s", why));
}

static void on_ask(void *context, Ask *ask)
{
    send_up(context, UP(ASK, ask, ask));
}

static void on_mapping_lacked(void *context)
{
    send_notice(context,
                "this placement is too long for PMI's process mapping, so the MPI library will start more slowly; "
                "placing ranks in blocks (-ppn) avoids that");
}

int wireup_start(struct shepherd *shepherd)
{
    static const struct pmi_events events = { .initialised = on_initialised,
                                              .finalized = on_finalized,
                                              .disconnected = on_disconnected,
                                              .aborted = on_aborted,
                                              .entered_barrier = on_entered_barrier,
                                              .barrier_full = wireup_fill_barrier,
                                              .topology_file = topology_file,
                                              .misbehaved = on_misbehaved,
                                              .refused = on_refused,
                                              .ask = on_ask,
                                              .lacks_mapping = on_mapping_lacked,
                                              .spoke_pmix = pmix_wireup_connect };
    shepherd->barriers_passed = shepherd->launch->group > 0;
    return pmi_server_new(shepherd->loop, shepherd->launch, shepherd->report->ranks, shepherd->rank_apps,
                          shepherd->rank_count, &events, shepherd, &shepherd->pmi);
}

void wireup_release(struct shepherd *shepherd, const Barrier *barrier)
{
    static struct buffer pieces;
    Barrier whole;
    if (!shepherd->pmi || !barrier_assemble(&pieces, barrier, &whole))
        return;
    timer_stop(&shepherd->barrier_wait);
    shepherd->barriers_passed++;
    if (!pmix_wireup_release(shepherd, &whole))
        pmi_server_release(shepherd->pmi, whole.puts.data, whole.puts.len);
    buffer_free(&pieces);
}

static void answer_pmix(struct shepherd *shepherd, const Answer *answer)
{
    AUTO_MESSAGE Answer *spelled_out = answer->n_layouts ? message_copy(answer) : nullptr;
    for (size_t i = 0; i < answer->n_layouts; i++) {
        Layout *layout = spelled_out->layouts[i];
        free(layout->rank_hosts);
        layout->rank_hosts = layout_rank_hosts(layout, &layout->n_rank_hosts);
    }
    pmix_wireup_answer(shepherd, spelled_out ?: answer);
}

void wireup_answer(struct shepherd *shepherd, const Answer *answer)
{
    static Layout *own_layout;
    own_layout = own_layout ?: message_copy(answer->own_layout);
    Answer own = *answer;
    if (!shepherd->pmi || !answer_is_for(answer, shepherd->node->index, &own.ticket))
        return;
    own.n_nodes = own.n_tickets = 0;
    if (own.with_own_layout && own_layout) {
        own.layouts = &own_layout;
        own.n_layouts = 1;
    }
    if (own.pmix)
        answer_pmix(shepherd, &own);
    else
        pmi_server_answer(shepherd->pmi, &own);
}
