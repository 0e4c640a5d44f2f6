/* The scheduler ended the job, or a node was shut down. Either explains signals and lost shepherds, and no more. */
#include "trial.h"

#include <signal.h>
#include <stdckdint.h>

/* A rank that catches the scheduler's signal and exits may do so just before another is seen to die of it. */
#define SAME_MOMENT_US ((int64_t)SECOND)

static const struct job_end {
    Job__Reason reason;
    Cause__Kind kind;
    const char *what, *advice;
} job_ends[] = {
    { JOB__REASON__WALLTIME, CAUSE__KIND__WALLTIME, "reached its time limit",
      "ask for more time, or checkpoint sooner" },
    { JOB__REASON__CPUTIME, CAUSE__KIND__JOB_CPUTIME, "reached its CPU time limit", "ask for more CPU time" },
    { JOB__REASON__MEMORY, CAUSE__KIND__JOB_MEMORY, "went over its memory limit",
      "ask for more memory, or run fewer ranks per node" },
    { JOB__REASON__CANCELLED, CAUSE__KIND__CANCELLED, "was cancelled", "" },
    { JOB__REASON__PREEMPTED, CAUSE__KIND__PREEMPTED, "was preempted", "submit it again, unless it was requeued" },
    { JOB__REASON__REQUEUED, CAUSE__KIND__REQUEUED, "was requeued", "the scheduler will start it again" },
};

/* What an end from outside would account for. */
struct effects {
    bool any;
    uint32_t signal;
    const Sender *sender;
    const struct fate *first_death;
};

static const struct job_end *end_for(Job__Reason reason)
{
    for (size_t i = 0; i < COUNT_OF(job_ends); i++)
        if (job_ends[i].reason == reason)
            return &job_ends[i];
    return nullptr;
}

static const struct job_end *end_of(const Job *job)
{
    return job && (job->state == JOB__STATE__ENDING || job->state == JOB__STATE__ENDED) ? end_for(job->reason)
                                                                                        : nullptr;
}

/* The signal by which a scheduler or a shutdown may have ended this rank, or 0. LSF also uses INT, USR2 and XCPU. */
static uint32_t ending_signal(const struct fate *fate, Cause__Kind kind)
{
    int signal = fate->signal ?: shell_signal(fate);
    if (fate->kind == CAUSE__KIND__CPU_LIMIT)
        return kind == CAUSE__KIND__JOB_CPUTIME ? signal : 0;
    if (signal == SIGTERM || signal == SIGKILL || signal == SIGHUP || signal == SIGINT || signal == SIGUSR2)
        return signal;
    if (fate->kind == CAUSE__KIND__INTERRUPTED ||
        (fate->weight != WEIGHT_NONE && fate->ending->forwarded_signal == SIGTERM))
        return fate->ending->forwarded_signal;
    return 0;
}

static void note_signal(struct effects *effects, uint32_t signal, const Sender *sender)
{
    effects->any = true;
    if (!effects->signal) {
        effects->signal = signal;
        effects->sender = sender;
    }
}

/* Whether a signal reached a rank there before it ended: its exit 0 may then follow a checkpoint. */
static bool was_cut_short(const struct node *node)
{
    for (const struct fate *fate = node->fates; fate < node->fates + node->fate_count; fate++)
        if (fate->ending->forwarded_signal)
            return true;
    return false;
}

/* On one node, or on all if `only` is NULL. */
static struct effects find_effects(const struct trial *trial, const struct node *only, Cause__Kind kind)
{
    const Findings *findings = trial->findings;
    struct effects effects = {};
    bool has_launcher = !only || same_host(only->report->host, findings->first_host);
    if (findings->interruption && has_launcher)
        note_signal(&effects, findings->interruption->signal, findings->interruption->sender);
    const struct node *begin = only ?: trial->nodes, *end = only ? only + 1 : trial->nodes + trial->node_count;
    for (const struct node *node = begin; node < end; node++)
        if (node->report->interruption && (!trial->all_succeeded || (!only && was_cut_short(node))))
            note_signal(&effects, node->report->interruption->signal, node->report->interruption->sender);
    if (trial->all_succeeded)
        return effects;

    effects.any |= findings->launcher_gone && has_launcher;
    for (const struct node *node = begin; node < end; node++) {
        for (const struct fate *fate = node->fates; fate < node->fates + node->fate_count; fate++)
            if (ending_signal(fate, kind) && (!effects.first_death || fate->time_us < effects.first_death->time_us))
                effects.first_death = fate;
    }
    if (effects.first_death)
        note_signal(&effects, ending_signal(effects.first_death, kind), outside_sender(effects.first_death->sighting));
    for (const struct node *node = begin; node < end; node++)
        if (node->report->loss)
            note_signal(&effects, signal_of(death_status(node->report->loss->shepherd)), nullptr);
    return effects;
}

/* A rank that leaves when the scheduler tells it to also leaves the others waiting. */
static bool was_stuck_unprompted(const struct trial *trial)
{
    FOR_EACH_NODE (trial, node) {
        const struct fate *fate = fate_of(node, trial->findings->stuck_rank);
        if (fate && fate->ending->forwarded_signal)
            return false;
    }
    return trial->findings->stuck != FINDINGS__STUCK__NOT_STUCK;
}

static bool failed_earlier(const struct trial *trial, const struct effects *effects, Cause__Kind kind)
{
    const Findings *findings = trial->findings;
    if (findings->interruption)
        return false;
    if (findings->timeout_us || findings->hang_us || findings->pipe_closed || was_stuck_unprompted(trial) ||
        (kind != CAUSE__KIND__JOB_MEMORY && oom_was_observed(trial)))
        return true;
    for (size_t i = 0; i < trial->failure_count; i++) {
        const struct fate *fate = trial->failures[i];
        if (ending_signal(fate, kind) || fate->weight == WEIGHT_COMPLAINT)
            continue;
        if (!effects->first_death)
            return fate->plainly_own || own_failure(trial) || fate->ending->phase != ENDING__PHASE__INITIALISED;
        int64_t lead;
        if (!ckd_sub(&lead, effects->first_death->time_us, fate->time_us) &&
            lead > (fate->plainly_own ? 0 : SAME_MOMENT_US))
            return true;
    }
    return false;
}

/* Sets aside what the outside end accounts for. Returns whether it is also the cause of the run's end. */
static bool explain(struct trial *trial, const struct node *only, const struct effects *effects, Cause__Kind kind)
{
    bool is_cause = !failed_earlier(trial, effects, kind);
    size_t kept = 0;
    for (size_t i = 0; i < trial->failure_count; i++) {
        struct fate *fate = trial->failures[i];
        fate->explained |= (!only || fate->node == only->report) && ending_signal(fate, kind);
        if (!fate->explained)
            trial->failures[kept++] = fate;
    }
    trial->failure_count = kept;
    trial->losses_explained = true;
    return is_cause;
}

static bool judge_shutdown(struct trial *trial)
{
    FOR_EACH_NODE (trial, node) {
        if (!node->testimony->shutting_down)
            continue;
        struct effects effects = find_effects(trial, node, CAUSE__KIND__NODE_REBOOTED);
        if (!effects.any)
            continue;
        if (!explain(trial, node, &effects, CAUSE__KIND__NODE_REBOOTED))
            return false;
        conclude(trial, CAUSE__KIND__NODE_REBOOTED, CAUSE__CERTAINTY__OBSERVED, "%s was shut down during the run",
                 host_name(trial, node->report));
        set_text(&trial->cause->host, node->report->host);
        set_text(&trial->cause->reason, "shutdown");
        set_signal(trial, effects.signal, effects.sender);
        FOR_EACH_NODE (trial, other) {
            if (other->testimony->shutting_down)
                exclude_host(trial, other->report->host);
        }
        advise(trial, "run again on other nodes, or when that one is back");
        return true;
    }
    return false;
}

/* A scheduler also ends a job because a node failed, and then that failure is the cause. */
static bool node_failed(const struct trial *trial)
{
    FOR_EACH_NODE (trial, node) {
        const Loss *loss = node->report->loss;
        if (loss && (loss->fate == LOSS__FATE__UNREACHABLE || loss->fate == LOSS__FATE__REBOOTED ||
                     loss->fate == LOSS__FATE__CRASHED))
            return !trial->findings->interruption;
    }
    return false;
}

/* A scheduler's sequence goes on with SIGINT and SIGTERM, so it is the first signal that has a meaning. */
static uint32_t first_signal(const struct trial *trial, const struct effects *effects)
{
    return trial->findings->warning_signal ?: effects->signal;
}

static const struct job_end *meaning_of_signal(const struct trial *trial, const Job *job)
{
    const Interruption *interruption = trial->findings->interruption;
    if (interruption && (!interruption->sender || *interruption->order))
        return nullptr; /* it came from the terminal, or from hydractl */
    uint32_t warning = trial->findings->warning_signal;
    for (size_t i = 0; i < job->n_signal_meanings; i++) {
        const Job__SignalMeaning *meaning = job->signal_meanings[i];
        const struct job_end *end = end_for(meaning->reason);
        if (!end)
            continue;
        struct effects effects = find_effects(trial, nullptr, end->kind);
        bool from_user = !warning && effects.sender && effects.sender->uid != 0;
        if ((effects.any || warning) && !from_user && first_signal(trial, &effects) == meaning->signal)
            return end;
    }
    return nullptr;
}

static void tell_job_limit(struct trial *trial, const Job *job, Cause__Kind kind)
{
    const char *limit = "";
    if (kind == CAUSE__KIND__JOB_CPUTIME && job->cputime_limit_us)
        limit = phrase(trial, "its limit is %s of CPU time", keep(trial, format_duration(job->cputime_limit_us)));
    else if (kind == CAUSE__KIND__JOB_MEMORY && job->memory_limit_bytes)
        limit = phrase(trial, "its limit is %s", size_name(trial, job->memory_limit_bytes));
    const char *used = job->time_used_us ? keep(trial, format_duration(job->time_used_us)) : nullptr;
    const char *allowed = job->time_limit_us ? keep(trial, format_duration(job->time_limit_us)) : nullptr;
    const char *time = used && allowed ? phrase(trial, "it had run for %s of the %s allowed", used, allowed)
                       : used          ? phrase(trial, "it had run for %s", used)
                       : allowed       ? phrase(trial, "its time limit is %s", allowed)
                                       : "";
    if (*limit || *time)
        add_detail(trial, "%s%s%s", limit, *limit && *time ? "; " : "", time);
    add_number(trial, "time_limit_seconds", job->time_limit_us / SECOND);
    add_number(trial, "time_used_seconds", job->time_used_us / SECOND);
    add_number(trial, "cputime_limit_seconds", job->cputime_limit_us / SECOND);
    add_number(trial, "limit_bytes", job->memory_limit_bytes);
}

static const char *inference(struct trial *trial, const Job *job, const struct job_end *end, uint32_t signal)
{
    return phrase(trial, "%s probably %s: the run got %s, which is how %s says so", job_name(trial, job), end->what,
                  signal_name(trial, (int)signal), job->key ? clipped(trial, job->key->scheduler) : "the scheduler");
}

/* A plugin has had the ranks signalled, and the scheduler was too slow to say why, or the script had just ended. */
static const struct job_end *unexplained_end(const struct trial *trial)
{
    static const struct job_end end = { JOB__REASON__UNKNOWN, CAUSE__KIND__INTERRUPTED, "came to an end",
                                        "ask the scheduler why; if the run was in the background, wait for it" };
    FOR_EACH_NODE (trial, node) {
        bool reached = node->report->interruption || (node->report->loss && trial->findings->launcher_gone);
        if (reached && node->testimony->job && node->testimony->job->state >= JOB__STATE__ENDING)
            return &end;
    }
    return nullptr;
}

static bool judge_job(struct trial *trial)
{
    const Job *job = nullptr;
    FOR_EACH_NODE (trial, node) {
        if (!job || (!end_of(job) && end_of(node->testimony->job)))
            job = node->testimony->job;
    }
    if (!job || node_failed(trial))
        return false;
    const struct job_end *stated = end_of(job), *end = stated ?: meaning_of_signal(trial, job);
    if (!end)
        end = stated = unexplained_end(trial);
    if (!end)
        return false;
    struct effects effects = find_effects(trial, nullptr, end->kind);
    /* After a mere warning, ranks that exit 0 may have checkpointed or may have finished their work. */
    if (!effects.any && !stated)
        add_notice(trial, "%s", inference(trial, job, end, trial->findings->warning_signal));
    if (!effects.any || !explain(trial, nullptr, &effects, end->kind))
        return false;

    if (stated && *job->grounds) {
        conclude(trial, end->kind, CAUSE__CERTAINTY__INFERRED, "%s probably %s: %s", job_name(trial, job), end->what,
                 clipped(trial, job->grounds));
    } else if (stated) {
        conclude(trial, end->kind, CAUSE__CERTAINTY__OBSERVED, "%s %s, and the scheduler ended the run",
                 job_name(trial, job), end->what);
    } else {
        conclude(trial, end->kind, CAUSE__CERTAINTY__INFERRED, "%s",
                 inference(trial, job, end, first_signal(trial, &effects)));
    }
    trial->verdict->exit_status = signal_status(effects.signal);
    set_signal(trial, effects.signal, effects.sender);
    tell_job_limit(trial, job, end->kind);
    if (*job->detail)
        add_detail(trial, "the scheduler said: %s", clipped(trial, job->detail));
    if (job->key) {
        add_text(trial, "scheduler", job->key->scheduler);
        add_text(trial, "job", job->key->id);
    }
    advise(trial, end->advice);
    return true;
}

bool judge_outside_end(struct trial *trial)
{
    return judge_shutdown(trial) || judge_job(trial);
}
