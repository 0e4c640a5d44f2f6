/* Causes that hydrun saw for itself: a signal, a closed pipe, its time limit, its own output failing. */
#include "trial.h"

#include <signal.h>

static void conclude_interruption(struct trial *trial, const Interruption *interruption)
{
    conclude(trial, CAUSE__KIND__INTERRUPTED, CAUSE__CERTAINTY__OBSERVED, "the run was interrupted by %s from %s",
             signal_name(trial, (int)interruption->signal),
             interruption->sender ? sender_name(trial, interruption->sender) : "the terminal");
    trial->verdict->exit_status = signal_status(interruption->signal);
    if (*interruption->order)
        set_text(&trial->cause->message, phrase(trial, "the run was ended by %s", clipped(trial, interruption->order)));
    set_signal(trial, interruption->signal, interruption->sender);
}

static void conclude_timeout(struct trial *trial, uint64_t timeout_us)
{
    conclude(trial, CAUSE__KIND__TIMEOUT, CAUSE__CERTAINTY__OBSERVED, "the run reached its time limit of %s",
             keep(trial, format_duration(timeout_us)));
    add_number(trial, "timeout_us", timeout_us);
    tell_places(trial);
    advise(trial, "raise --timeout if the run needs longer");

    AUTO_FREE uint32_t *ranks = nullptr;
    size_t count = 0;
    const char *first = nullptr;
    FOR_EACH_NODE (trial, node) {
        for (size_t i = 0; i < node->report->n_stopped; i++) {
            const RankProcess *process = node->report->stopped[i];
            if (process->rank < 0)
                continue;
            first = first
                        ?: phrase(trial, "rank %d (pid %u) on %s", process->rank, process->pid,
                                  host_name(trial, node->report));
            if (!count || ranks[count - 1] != (uint32_t)process->rank)
                APPEND(ranks, count, process->rank);
        }
    }
    if (!count)
        return;
    add_detail(trial, "%s was stopped, as by SIGSTOP or a debugger, and could make no progress%s", first,
               count > 1
                   ? phrase(trial, "; so %s %s", count > 2 ? "were" : "was", ranks_name(trial, ranks + 1, count - 1))
                   : "");
    add_text(trial, "stopped_ranks", keep(trial, format_ranks(ranks, count, 0)));
    advise(trial, "find out what stopped it");
}

static void conclude_hang(struct trial *trial, uint64_t hang_us)
{
    conclude(trial, CAUSE__KIND__HANG, CAUSE__CERTAINTY__OBSERVED, "the run made no output and no PMI progress for %s",
             keep(trial, format_duration(hang_us)));
    add_number(trial, "hang_timeout_us", hang_us);
    tell_places(trial);
    advise(trial, "raise --hang-timeout if the run was at work");
}

bool judge_hydrun(struct trial *trial)
{
    const Findings *findings = trial->findings;
    if (findings->interruption) {
        conclude_interruption(trial, findings->interruption);
    } else if (findings->pipe_closed) {
        conclude(trial, CAUSE__KIND__INTERRUPTED, CAUSE__CERTAINTY__OBSERVED,
                 "the run was ended because the reader of its output closed the pipe");
        trial->verdict->exit_status = signal_status(SIGPIPE);
        trial->verdict->quiet = !findings->output_failure;
        set_signal(trial, SIGPIPE, nullptr);
    } else if (findings->timeout_us) {
        conclude_timeout(trial, findings->timeout_us);
    } else if (findings->hang_us) {
        conclude_hang(trial, findings->hang_us);
    } else {
        return false;
    }
    return true;
}

static const char *describe_output_failure(struct trial *trial, const OutputFailure *failure)
{
    const char *lost =
        failure->lost_bytes ? phrase(trial, "%s was lost", size_name(trial, failure->lost_bytes)) : nullptr;
    /* Never clipped: the user needs the whole path. */
    const char *rest = *failure->saved_to ? phrase(trial, "the rest is in %s", failure->saved_to) : nullptr;
    return phrase(trial, "cannot write to %s: %s; %s%s", failure->stream == 2 ? "stderr" : "stdout",
                  clipped(trial, failure->error), rest ?: "no file could take the rest",
                  lost ? phrase(trial, ", and %s", lost) : "");
}

bool judge_output(struct trial *trial)
{
    const OutputFailure *failure = trial->findings->output_failure;
    if (!failure || !trial->all_succeeded)
        return false;
    conclude(trial, CAUSE__KIND__OUTPUT_FAILED, CAUSE__CERTAINTY__OBSERVED, "%s",
             describe_output_failure(trial, failure));
    trial->one_line = true;
    return true;
}

void tell_output_failure(struct trial *trial)
{
    const OutputFailure *failure = trial->findings->output_failure;
    if (!failure)
        return;
    if (trial->cause->kind != CAUSE__KIND__OUTPUT_FAILED)
        add_notice(trial, "%s", describe_output_failure(trial, failure));
    add_text(trial, "output_saved_to", failure->saved_to);
    add_number(trial, "output_lost_bytes", failure->lost_bytes);
}
