/* Reads the findings: what became of each rank, and which failure is likeliest to be the cause. */
#include "trial.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define LAST_SIGNAL 64
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int signal_of(int wait_status)
{
    return wait_status != UNKNOWN_STATUS && WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
}

static int checked_status(int wait_status)
{
    if (wait_status < 0 || wait_status > 0xffff)
        return UNKNOWN_STATUS;
    if (WIFEXITED(wait_status))
        return wait_status & 0xff00;
    return WIFSIGNALED(wait_status) ? wait_status : UNKNOWN_STATUS;
}

int death_status(const Death *death)
{
    return death && death->status_known ? checked_status(death->wait_status) : UNKNOWN_STATUS;
}

int reported_status(const NodeReport *report, size_t index)
{
    return index < report->n_wait_statuses ? checked_status(report->wait_statuses[index]) : UNKNOWN_STATUS;
}

bool is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGTRAP ||
           signal == SIGSYS;
}

int shell_signal(const struct fate *fate)
{
    return fate->kind == CAUSE__KIND__EXIT && fate->code > 128 && fate->code <= 128 + SIGSYS ? fate->code - 128 : 0;
}

const Sender *outside_sender(const Sighting *sighting)
{
    if (!sighting || !sighting->sender)
        return nullptr;
    return sighting->process && sighting->sender->pid == sighting->process->pid ? nullptr : sighting->sender;
}

const Sighting *sighting_of(const Testimony *testimony, uint32_t pid)
{
    for (size_t i = 0; pid && i < testimony->n_sightings; i++)
        if (testimony->sightings[i]->process && testimony->sightings[i]->process->pid == pid)
            return testimony->sightings[i];
    return nullptr;
}

/* The last process of a rank that died of this signal; any command will do if `command` is NULL. */
static const Sighting *sighting_in_rank(const Testimony *testimony, uint32_t rank, int signal, const char *command)
{
    for (size_t i = testimony->n_sightings; i--;) {
        const Sighting *sighting = testimony->sightings[i];
        const RankProcess *process = sighting->process;
        if (process && (int64_t)process->rank == rank && signal_of(checked_status(sighting->wait_status)) == signal &&
            (!command || strcmp(command, process->command) == 0))
            return sighting;
    }
    return nullptr;
}

const struct fate *fate_of(const struct node *node, uint32_t rank)
{
    for (size_t i = 0; i < node->fate_count; i++)
        if (node->fates[i].ending->rank == rank)
            return &node->fates[i];
    return nullptr;
}

static int compare_rank(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

bool is_casualty(const struct node *node, uint32_t rank)
{
    return node->casualty_count && bsearch(&rank, node->casualties, node->casualty_count, sizeof rank, compare_rank);
}

size_t rank_index(const NodeReport *report, uint32_t rank)
{
    for (size_t i = 0; i < report->n_ranks; i++)
        if (report->ranks[i] == rank)
            return i;
    return SIZE_MAX;
}

const struct fate *own_failure(const struct trial *trial)
{
    for (size_t i = 0; i < trial->failure_count; i++)
        if (trial->failures[i]->plainly_own)
            return trial->failures[i];
    return nullptr;
}

/* Picks the process whose end counts: the MPI program if it failed, else the rank's first. */
static void choose_process(struct fate *fate, const Testimony *testimony)
{
    const Ending *ending = fate->ending;
    int first = death_status(ending->process), program = death_status(ending->program);
    const Sighting *seen = ending->program ? sighting_of(testimony, ending->program->pid) : nullptr;
    if (program == UNKNOWN_STATUS && seen)
        program = checked_status(seen->wait_status);

    bool forgiven = ending->phase == ENDING__PHASE__FINALIZED && first == 0;
    fate->wrapped = ending->program && ((program > 0 && !forgiven) || first == UNKNOWN_STATUS || ending->aborted);
    fate->vanished = ending->program && program == UNKNOWN_STATUS;
    fate->death = fate->wrapped ? ending->program : ending->process;
    fate->wait_status = fate->wrapped ? program : first;
    fate->pid = fate->death ? fate->death->pid : 0;

    int signal = signal_of(fate->wait_status);
    if (signal) {
        /* The kernel's pids are not ours inside a PID namespace. */
        seen = sighting_of(testimony, fate->pid);
        fate->sighting = seen && signal_of(seen->wait_status) == signal
                             ? seen
                             : sighting_in_rank(testimony, ending->rank, signal, fate->death->command);
    } else if (program == UNKNOWN_STATUS && first > 0 && !ending->aborted && WEXITSTATUS(first) > 128 &&
               WEXITSTATUS(first) <= 128 + LAST_SIGNAL) {
        fate->sighting = sighting_in_rank(testimony, ending->rank, WEXITSTATUS(first) - 128, nullptr);
        if (fate->sighting) {
            fate->wrapped = true;
            fate->vanished = false;
            fate->death = nullptr;
            fate->pid = fate->sighting->process->pid;
            fate->wait_status = fate->sighting->wait_status;
        }
    }
}

static Cause__Kind kind_of_signal(const struct fate *fate)
{
    if ((uint32_t)fate->signal == fate->ending->forwarded_signal)
        return CAUSE__KIND__INTERRUPTED;
    if (outside_sender(fate->sighting))
        return CAUSE__KIND__SIGNAL;
    if (fate->signal == SIGXCPU || (fate->signal == SIGKILL && fate->death && fate->death->cpu_limit_s))
        return CAUSE__KIND__CPU_LIMIT;
    return fate->signal == SIGXFSZ ? CAUSE__KIND__FILE_SIZE_LIMIT : CAUSE__KIND__SIGNAL;
}

static struct fate read_fate(struct trial *trial, const struct node *node, const Ending *ending)
{
    struct fate fate = {
        .node = node->report,
        .ending = ending,
        .weight = WEIGHT_EXIT,
        .time_us = (int64_t)(ending->time_us + (uint64_t)node->report->clock_offset_us),
    };
    choose_process(&fate, node->testimony);

    if (ending->launch_failure) {
        fate.kind = CAUSE__KIND__LAUNCH;
    } else if (ending->aborted) {
        fate.kind = CAUSE__KIND__MPI_ABORT;
        fate.code = ending->abort_code;
    } else if (signal_of(fate.wait_status)) {
        fate.signal = signal_of(fate.wait_status);
        fate.kind = kind_of_signal(&fate);
        if ((fate.signal != SIGABRT && fate.signal != SIGPIPE) || outside_sender(fate.sighting))
            fate.weight = WEIGHT_SIGNAL;
        fate.plainly_own =
            is_crash(fate.signal) || fate.kind == CAUSE__KIND__CPU_LIMIT || fate.kind == CAUSE__KIND__FILE_SIZE_LIMIT;
    } else if (fate.wait_status > 0) {
        fate.kind = CAUSE__KIND__EXIT;
        fate.code = WEXITSTATUS(fate.wait_status);
        fate.plainly_own = is_crash(shell_signal(&fate));
        if (fate.plainly_own || shell_signal(&fate) == SIGKILL)
            fate.weight = WEIGHT_LIKE_SIGNAL;
    } else {
        fate.kind = CAUSE__KIND__SUCCESS;
        fate.weight = WEIGHT_NONE;
        fate.unfinalized = ending->phase == ENDING__PHASE__INITIALISED;
    }

    if (fate.weight == WEIGHT_EXIT && ending->phase == ENDING__PHASE__FINALIZED && !ending->aborted)
        fate.plainly_own = true;
    else if (fate.weight == WEIGHT_EXIT)
        read_last_words(trial, &fate);
    return fate;
}

static void read_node(struct trial *trial, struct node *node)
{
    static const Testimony no_testimony = TESTIMONY__INIT;
    const NodeReport *report = node->report;
    node->testimony = report->testimony ?: &no_testimony;
    node->fates = xcalloc(report->n_endings, sizeof *node->fates);
    for (size_t i = 0; i < report->n_endings; i++)
        node->fates[node->fate_count++] = read_fate(trial, node, report->endings[i]);

    for (size_t i = 0; i < report->n_casualties; i++)
        if (!fate_of(node, report->casualties[i]))
            APPEND(node->casualties, node->casualty_count, report->casualties[i]);
    for (size_t i = 0; report->loss && !report->n_casualties && i < report->n_ranks; i++)
        if (reported_status(report, i) == UNKNOWN_STATUS && !fate_of(node, report->ranks[i]))
            APPEND(node->casualties, node->casualty_count, report->ranks[i]);
    sort_ranks(node->casualties, node->casualty_count);
}

static size_t count_successes(const struct node *node)
{
    size_t count = 0;
    for (size_t i = 0; i < node->report->n_ranks; i++) {
        const struct fate *fate = fate_of(node, node->report->ranks[i]);
        count += (fate ? fate->wait_status : reported_status(node->report, i)) == 0;
    }
    return count;
}

static int compare_nodes(const void *a, const void *b)
{
    const NodeReport *left = ((const struct node *)a)->report, *right = ((const struct node *)b)->report;
    return COMPARE(left->node, right->node) ?: strcmp(left->host, right->host);
}

static int compare_failures(const void *a, const void *b)
{
    const struct fate *left = *(struct fate *const *)a, *right = *(struct fate *const *)b;
    if (left->weight != right->weight)
        return COMPARE(left->weight, right->weight);
    return COMPARE(left->time_us, right->time_us) ?: COMPARE(left->ending->rank, right->ending->rank);
}

static bool was_told_to_end(const struct fate *fate)
{
    int signal = fate->signal ?: shell_signal(fate);
    return signal == SIGTERM || signal == SIGKILL;
}

/* A scheduler may stop its tasks when one has failed, and does not tell us which it stopped. */
static void excuse_stopped_tasks(struct trial *trial)
{
    size_t first = 0;
    for (size_t i = 1; i < trial->failure_count; i++)
        if (trial->failures[i]->time_us < trial->failures[first]->time_us)
            first = i;
    for (size_t i = 0; i < trial->failure_count; i++) {
        struct fate *fate = trial->failures[i];
        if (was_told_to_end(fate) && fate->wait_status != trial->failures[first]->wait_status)
            fate->weight = WEIGHT_COMPLAINT;
    }
}

void trial_open(struct trial *trial, const Findings *findings)
{
    *trial = (struct trial){ .findings = findings, .node_count = findings->n_nodes };
    trial->nodes = xcalloc(findings->n_nodes, sizeof *trial->nodes);
    for (size_t i = 0; i < findings->n_nodes; i++)
        trial->nodes[i].report = findings->nodes[i];
    qsort(trial->nodes, trial->node_count, sizeof *trial->nodes, compare_nodes);

    size_t ranks = 0, successes = 0, casualties = 0;
    for (struct node *node = trial->nodes; node < trial->nodes + trial->node_count; node++) {
        read_node(trial, node);
        ranks += node->report->n_ranks;
        successes += count_successes(node);
        casualties += node->casualty_count;
        for (size_t i = 0; i < node->fate_count; i++)
            if (node->fates[i].kind != CAUSE__KIND__SUCCESS)
                APPEND(trial->failures, trial->failure_count, &node->fates[i]);
    }
    find_crashed_victims(trial);
    if (findings->watched)
        excuse_stopped_tasks(trial);
    if (trial->failures)
        qsort(trial->failures, trial->failure_count, sizeof(struct fate *), compare_failures);
    trial->all_succeeded =
        ranks && successes == ranks && ranks >= findings->size && !casualties && !trial->failure_count;
}

void trial_close(struct trial *trial)
{
    FOR_EACH_NODE (trial, node) {
        free(node->fates);
        free(node->casualties);
    }
    for (size_t i = 0; i < trial->scratch_count; i++)
        free(trial->scratch[i]);
    free(trial->scratch);
    free(trial->failures);
    free(trial->nodes);
}
