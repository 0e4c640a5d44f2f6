/* Tells a rank that failed for its own mistake from one that failed for want of a peer. */
#include "trial.h"

#include <signal.h>
#include <stdckdint.h>
#include <string.h>
#include <sys/wait.h>

/* How far apart two nodes' shepherds may see the same moment, when the nodes are busy. */
#define JITTER_US ((int64_t)(250 * MILLISECOND))
/* A crash this soon after a peer left is taken to follow from that. */
#define AFTERMATH_US ((int64_t)SECOND)

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, nullptr })

static const char *find_words(const Ending *ending, const char *words, size_t *rest)
{
    const ProtobufCBinaryData *tail = &ending->stderr_tail;
    const char *found = tail->len ? memmem(tail->data, tail->len, words, strlen(words)) : nullptr;
    if (found)
        *rest = tail->len - (found - (const char *)tail->data);
    else if ((found = strstr(ending->abort_message, words)))
        *rest = strlen(found);
    return found;
}

static bool said_any(const Ending *ending, const char *const *list)
{
    size_t rest;
    while (*list && !find_words(ending, *list, &rest))
        list++;
    return *list;
}

/* MPICH and its relatives write "Fatal error in internal_Send: Invalid rank, error stack:". */
static const char *library_error(struct trial *trial, const Ending *ending)
{
    static const char lead[] = "Fatal error in ";
    size_t rest;
    const char *found = find_words(ending, lead, &rest);
    if (!found)
        return nullptr;
    AUTO_FREE char *call = xasprintf("%.*s", (int)(rest - strlen(lead)), found + strlen(lead));
    call[strcspn(call, "\n")] = '\0';
    char *error = strstr(call, ": "), *stack = strstr(call, ", error stack");
    if (!error)
        return nullptr;
    *error = '\0';
    if (stack)
        *stack = '\0';
    for (const char *const *prefix = WORDS("internal_", "PMPI_", "MPI_"); *prefix; prefix++)
        if (strncmp(call, *prefix, strlen(*prefix)) == 0)
            return clipped(trial, phrase(trial, "MPI_%s: %s", call + strlen(*prefix), error + strlen(": ")));
    return nullptr;
}

/* Open MPI writes "*** An error occurred in MPI_Send", and some lines later "*** MPI_ERR_RANK: invalid rank". */
static const char *open_mpi_error(struct trial *trial, const Ending *ending)
{
    size_t rest;
    const char *found = find_words(ending, "An error occurred in MPI_", &rest);
    if (!found)
        return nullptr;
    AUTO_FREE char *text = xasprintf("%.*s", (int)rest, found);
    const char *call = strstr(text, "MPI_"), *error = strstr(call, "*** MPI_ERR_");
    if (!error)
        return nullptr;
    error += strlen("*** ");
    return clipped(trial,
                   phrase(trial, "%.*s: %.*s", (int)strcspn(call, "\r\n"), call, (int)strcspn(error, "\r\n"), error));
}

void read_last_words(struct trial *trial, struct fate *fate)
{
    const Ending *ending = fate->ending;
    bool deliberate = said_any(ending, WORDS("application called MPI_Abort", "MPI_ABORT was invoked"));
    /* The error classes that a lost peer gives, in the words of MPI_Error_string, which a program may print too. */
    bool lacked_peer =
        said_any(ending, WORDS("Other MPI error", "Internal MPI error", "Unknown error class", "Process failed",
                               "See the MPI_ERROR field", "OFI poll failed", "process_vm_readv failed"));
    /* What a transport says before it gives up, with or without the library's help. */
    bool lost_connection = said_any(ending, WORDS("Connection reset by", "Connection closed by", "Socket closed",
                                                  "Endpoint timeout", "Transport retry count", "internal ABORT"));
    fate->library_error = library_error(trial, ending) ?: open_mpi_error(trial, ending);
    fate->by_library = !deliberate && (fate->library_error || lacked_peer || lost_connection);
    if (lacked_peer || (lost_connection && !deliberate && !fate->library_error))
        fate->weight = WEIGHT_COMPLAINT;
    else
        fate->plainly_own = deliberate || fate->library_error;
}

bool is_segfault_after_init(const struct fate *fate)
{
    return fate->ending->phase == ENDING__PHASE__INITIALISED && fate->signal == SIGSEGV &&
           !outside_sender(fate->sighting);
}

/* Built without error checks, MPICH 5 and MVAPICH die of SIGSEGV, and say nothing, when they send to a rank that has
 * gone. A crash that dumps core is slow, so it is believed unless it was seen to be the library's. */
bool may_lack_peer(const struct fate *fate)
{
    return is_segfault_after_init(fate) && (fate->ending->crashed_in_mpi || !WCOREDUMP(fate->wait_status));
}

/* The ways in which a rank may have gone before another crashed. */
enum departure { FAILED, ABORTED, UNFINALIZED, CRASHED, NO_DEPARTURE };

static enum departure departure_of(const struct fate *fate)
{
    if (fate->ending->phase != ENDING__PHASE__INITIALISED || fate->weight == WEIGHT_COMPLAINT ||
        fate->signal == SIGPIPE)
        return NO_DEPARTURE;
    if (may_lack_peer(fate))
        return fate->ending->crashed_in_mpi ? NO_DEPARTURE : CRASHED;
    if (fate->unfinalized)
        return UNFINALIZED;
    return fate->kind == CAUSE__KIND__MPI_ABORT ? ABORTED : FAILED;
}

static bool follows(const struct fate *crash, const struct fate *peer, enum departure way)
{
    int64_t lead;
    if (!peer || ckd_sub(&lead, crash->time_us, peer->time_us) || lead < -JITTER_US)
        return false;
    switch (way) {
    case ABORTED: /* it stays until hydrun has it stopped, so it is seen well before any crash that follows */
        return lead > 0;
    case UNFINALIZED: /* it may have finalized, and the other crashed in the work that it did afterwards */
        return crash->ending->crashed_in_mpi || lead < AFTERMATH_US;
    case CRASHED:
        return crash->ending->crashed_in_mpi;
    default:
        return true;
    }
}

void find_crashed_victims(struct trial *trial)
{
    const struct fate *earliest[NO_DEPARTURE + 1] = {};
    bool node_lost = false;
    FOR_EACH_NODE (trial, node) {
        node_lost |= node->report->loss != nullptr;
        for (const struct fate *fate = node->fates; fate < node->fates + node->fate_count; fate++) {
            const struct fate **first = &earliest[departure_of(fate)];
            if (!*first || fate->time_us < (*first)->time_us)
                *first = fate;
        }
    }
    for (size_t i = 0; i < trial->failure_count; i++) {
        struct fate *fate = trial->failures[i];
        if (!may_lack_peer(fate))
            continue;
        fate->crashed_after_peer = node_lost && !fate->node->loss;
        for (enum departure way = FAILED; way < NO_DEPARTURE; way++)
            fate->crashed_after_peer |= follows(fate, earliest[way], way);
        if (fate->crashed_after_peer) {
            fate->weight = WEIGHT_COMPLAINT;
            fate->plainly_own = false;
        }
    }
}
