/* Out of memory: whether the kernel killed one of ours, whose limit it was, and who held the memory. */
#include "trial.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* How well a victim accounts for the end of the run, best first. */
enum standing {
    FAILED_RANK,
    OTHER_RANK,
    SHEPHERD,
    NO_RANK,    /* also a process of a casualty */
    LARGE_RANK, /* nothing but its size suggests it */
    NO_VICTIM,
};

struct victim {
    enum standing standing;
    const struct node *node;
    const struct fate *fate;
    const OomKill *kill;
    int64_t rank; /* -1 if it cannot be tied to one */
    uint32_t pid;
    const char *command;
    const char *sign; /* what it is inferred from; NULL if it was observed */
};

static void consider(struct victim *best, struct victim victim)
{
    if (victim.standing < best->standing || (victim.standing == best->standing && victim.fate &&
                                             (!best->fate || victim.fate->time_us < best->fate->time_us)))
        *best = victim;
}

static bool could_be(const Death *death, uint32_t pid)
{
    int status = death_status(death);
    return death && pid && death->pid == pid && (status == UNKNOWN_STATUS || signal_of(status) == SIGKILL);
}

static enum standing standing_of(const struct fate *fate)
{
    return fate && fate->kind != CAUSE__KIND__SUCCESS && fate->weight != WEIGHT_COMPLAINT ? FAILED_RANK : OTHER_RANK;
}

static struct victim identify(const struct node *node, const RankProcess *process, bool ours)
{
    struct victim victim = { .standing = ours ? NO_RANK : NO_VICTIM, .node = node, .rank = -1, .command = "" };
    if (!process)
        return victim;
    victim.pid = process->pid;
    victim.command = process->command;
    if (node->report->loss && could_be(node->report->loss->shepherd, process->pid)) {
        victim.standing = SHEPHERD;
        return victim;
    }
    for (const struct fate *fate = node->fates; fate < node->fates + node->fate_count; fate++)
        if (could_be(fate->ending->process, process->pid) || could_be(fate->ending->program, process->pid))
            victim.rank = fate->ending->rank;
    if (victim.rank < 0 && ours && process->rank >= 0 && !is_casualty(node, process->rank) &&
        rank_index(node->report, process->rank) != SIZE_MAX)
        victim.rank = process->rank;
    if (victim.rank >= 0) {
        victim.fate = fate_of(node, victim.rank);
        victim.standing = standing_of(victim.fate);
    }
    return victim;
}

static void find_observed(const struct node *node, struct victim *best)
{
    const Testimony *testimony = node->testimony;
    for (size_t i = 0; i < testimony->n_oom_kills; i++) {
        const OomKill *kill = testimony->oom_kills[i];
        const Sighting *sighting = kill->process ? sighting_of(testimony, kill->process->pid) : nullptr;
        struct victim victim = sighting && sighting->oom_victim ? identify(node, sighting->process, true)
                                                                : identify(node, kill->process, kill->ours);
        victim.kill = kill;
        consider(best, victim);
    }
    for (size_t i = 0; i < testimony->n_sightings; i++)
        if (testimony->sightings[i]->oom_victim)
            consider(best, identify(node, testimony->sightings[i]->process, true));
}

static struct victim observed_victim(const struct trial *trial)
{
    struct victim best = { .standing = NO_VICTIM };
    FOR_EACH_NODE (trial, node)
        find_observed(node, &best);
    return best;
}

bool oom_was_observed(const struct trial *trial)
{
    return observed_victim(trial).standing != NO_VICTIM;
}

bool oom_took_shepherd(const struct node *node)
{
    const Death *shepherd = node->report->loss ? node->report->loss->shepherd : nullptr;
    for (size_t i = 0; i < node->testimony->n_oom_kills; i++) {
        const RankProcess *process = node->testimony->oom_kills[i]->process;
        if (process && could_be(shepherd, process->pid))
            return true;
    }
    const Sighting *sighting = shepherd ? sighting_of(node->testimony, shepherd->pid) : nullptr;
    return sighting && sighting->oom_victim;
}

/* The index of the rank that held most, or SIZE_MAX. */
static size_t largest_rank(const NodeReport *report)
{
    size_t largest = SIZE_MAX;
    for (size_t i = 0; i < report->n_held_bytes && i < report->n_ranks; i++)
        if (report->held_bytes[i] > (largest == SIZE_MAX ? 0 : report->held_bytes[largest]))
            largest = i;
    return largest;
}

static const char *sign_of_kill(const struct fate *fate)
{
    if (fate->kind == CAUSE__KIND__SIGNAL && fate->signal == SIGKILL && !(fate->sighting && fate->sighting->sender))
        return "its SIGKILL";
    if (shell_signal(fate) == SIGKILL)
        return "its exit code of 137";
    if (fate->vanished && !fate->ending->aborted && fate->ending->phase == ENDING__PHASE__INITIALISED &&
        fate->weight != WEIGHT_COMPLAINT && !fate->plainly_own)
        return "its program's vanishing before MPI_Finalize";
    return nullptr;
}

/* The counters also count neighbours in the same cgroup, so one of our ranks has to look the part. */
static void find_inferred(const struct node *node, struct victim *best)
{
    const NodeReport *report = node->report;
    if (!report->oom || !report->oom->kills)
        return;
    bool only_finalized = node->fate_count > 0;
    for (const struct fate *fate = node->fates; fate < node->fates + node->fate_count; fate++) {
        only_finalized &= fate->ending->phase == ENDING__PHASE__FINALIZED;
        const char *sign = sign_of_kill(fate);
        uint32_t pid = fate->vanished ? fate->ending->program->pid : fate->signal ? fate->pid : 0;
        if (sign)
            consider(best,
                     (struct victim){ standing_of(fate), node, fate, nullptr, fate->ending->rank, pid, "", sign });
    }

    size_t largest = largest_rank(report);
    if (largest == SIZE_MAX || !report->oom->limit_bytes || report->held_bytes[largest] < report->oom->limit_bytes / 2)
        return;
    uint32_t rank = report->ranks[largest];
    const struct fate *fate = fate_of(node, rank);
    bool finalized = fate ? fate->ending->phase == ENDING__PHASE__FINALIZED : only_finalized;
    bool killed_by_other = fate && (outside_sender(fate->sighting) || fate->kind == CAUSE__KIND__INTERRUPTED);
    if (!finalized && !killed_by_other)
        consider(best, (struct victim){ LARGE_RANK, node, fate, nullptr, is_casualty(node, rank) ? -1 : (int64_t)rank,
                                        0, "", "the memory that the run held" });
}

static bool is_on_path(const char *cgroup, const char *directory)
{
    size_t length = strlen(cgroup);
    for (const char *at = directory; length > 1 && (at = strstr(at, cgroup)); at++)
        if (at[length] == '/' || !at[length])
            return true;
    return false;
}

static bool is_jobs_cgroup(const Job *job, const char *cgroup)
{
    if (!job || !job->entry)
        return false;
    for (size_t i = 0; i < job->entry->n_v1_cgroups; i++)
        if (is_on_path(cgroup, job->entry->v1_cgroups[i]))
            return true;
    return is_on_path(cgroup, job->entry->cgroup);
}

static const char *tell_limit(struct trial *trial, const struct victim *victim)
{
    const OomCounters *counters = victim->node->report->oom;
    const OomKill *kill = victim->kill;
    const char *host = host_name(trial, victim->node->report);
    /* The kernel's line is about this kill; the counters may be about another. */
    if (kill && counters &&
        (kill->node_wide != counters->node_wide ||
         (!kill->node_wide && *kill->cgroup && *counters->cgroup && !is_on_path(counters->cgroup, kill->cgroup))))
        counters = nullptr;
    uint64_t limit = counters ? counters->limit_bytes : 0;
    const char *size = limit ? phrase(trial, " of %s", size_name(trial, limit)) : "";
    const char *cgroup = counters && *counters->cgroup ? counters->cgroup : kill ? kill->cgroup : "";
    const Job *job = victim->node->testimony->job;
    add_number(trial, "limit_bytes", limit);

    advise(trial, "run fewer ranks per node, or make them use less memory");
    if (!kill && !counters)
        return phrase(trial, "which limit was reached on %s is not known", host);
    if (kill ? kill->node_wide : counters->node_wide) {
        add_text(trial, "limit", "node");
        return phrase(trial, "%s used up its memory%s", host, size);
    }
    add_text(trial, "cgroup", cgroup);
    if (is_jobs_cgroup(job, cgroup)) {
        add_text(trial, "limit", "job");
        advise(trial, "ask for more memory, or run fewer ranks per node");
        return phrase(trial, "%s reached its limit%s on %s", job_name(trial, job), size, host);
    }
    add_text(trial, "limit", "cgroup");
    advise(trial, "raise that limit, or run fewer ranks per node");
    return phrase(trial, "%s reached its limit%s on %s",
                  *cgroup ? phrase(trial, "cgroup %s", clipped(trial, cgroup)) : "a cgroup", size, host);
}

static int compare_sizes(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* 0 unless the sizes of several ranks are known. */
static uint64_t median_held(const NodeReport *report)
{
    AUTO_FREE uint64_t *sizes = xcalloc(report->n_held_bytes, sizeof *sizes);
    size_t count = 0;
    for (size_t i = 0; i < report->n_held_bytes; i++)
        if (report->held_bytes[i])
            sizes[count++] = report->held_bytes[i];
    qsort(sizes, count, sizeof *sizes, compare_sizes);
    return count > 1 ? sizes[(count - 1) / 2] : 0;
}

static void tell_memory(struct trial *trial, const struct victim *victim)
{
    const NodeReport *report = victim->node->report;
    size_t index = victim->rank < 0 ? SIZE_MAX : rank_index(report, victim->rank), largest = largest_rank(report);
    uint64_t held = victim->kill ? victim->kill->held_bytes : 0, median = median_held(report);
    if (!held && index < report->n_held_bytes)
        held = report->held_bytes[index];

    const char *line = tell_limit(trial, victim);
    if (held)
        line = phrase(trial, "%s; %s held %s", line,
                      victim->rank < 0 ? "the process" : phrase(trial, "rank %" PRId64, victim->rank),
                      size_name(trial, held));
    if (median)
        line = phrase(trial, held ? "%s, the median rank %s" : "%s; the median rank held %s", line,
                      size_name(trial, median));
    add_detail(trial, "%s", line);
    add_number(trial, "held_bytes", held);
    add_number(trial, "median_bytes", median);

    if (largest != SIZE_MAX && largest != index && report->held_bytes[largest] > held) {
        add_detail(trial, "the largest there was rank %u, which held %s", report->ranks[largest],
                   size_name(trial, report->held_bytes[largest]));
        add_text(trial, "largest_rank", phrase(trial, "%u", report->ranks[largest]));
        add_number(trial, "largest_bytes", report->held_bytes[largest]);
    }
}

static const char *victim_name(struct trial *trial, const struct victim *victim)
{
    const char *pid = victim->pid ? phrase(trial, " (pid %u)", victim->pid) : "";
    if (victim->standing == SHEPHERD)
        return shepherd_name(trial, victim->pid);
    if (victim->fate && *victim->fate->ending->role)
        return phrase(trial, "%s%s", clipped(trial, victim->fate->ending->role), pid);
    if (victim->rank >= 0)
        return phrase(trial, "rank %" PRId64 "%s", victim->rank, pid);
    if (victim->pid && *victim->command)
        pid = phrase(trial, " (%s, pid %u)", clipped(trial, victim->command), victim->pid);
    return phrase(trial, "a process of the run%s", pid);
}

bool judge_oom(struct trial *trial)
{
    struct victim victim = observed_victim(trial);
    if (victim.standing == NO_VICTIM) {
        FOR_EACH_NODE (trial, node)
            find_inferred(node, &victim);
        /* A guess does not outweigh a failure that speaks for itself. */
        if (victim.standing == NO_VICTIM || (victim.standing != FAILED_RANK && own_failure(trial)))
            return false;
    }

    const struct fate *fate = victim.fate;
    if (fate && *fate->ending->role)
        victim.rank = -1;
    /* Where the rank itself was killed, give the pid that its user saw: the kernel's may be another namespace's. */
    if (fate && fate->signal == SIGKILL && fate->pid)
        victim.pid = fate->pid;
    conclude(trial, CAUSE__KIND__OOM, victim.sign ? CAUSE__CERTAINTY__INFERRED : CAUSE__CERTAINTY__OBSERVED,
             "%s on %s was %skilled by the kernel: out of memory", victim_name(trial, &victim),
             host_name(trial, victim.node->report), victim.sign ? "probably " : "");
    if (fate)
        blame(trial, fate);
    trial->cause->has_rank = victim.rank >= 0;
    trial->cause->rank = victim.rank >= 0 ? victim.rank : 0;
    trial->cause->pid = victim.pid;
    trial->cause->signal = SIGKILL;
    set_text(&trial->cause->host, victim.node->report->host);

    tell_memory(trial, &victim);
    if (victim.sign)
        add_detail(trial, "inferred from %s, and from the kernel's count of out-of-memory kills", victim.sign);
    if (fate)
        tell_wrapper(trial, fate);
    return true;
}
