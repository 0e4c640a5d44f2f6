/* PBS and LSF tell only a job's first node why they end it. If that node's ranks had finished before the signal came,
 * its hydrad has testified too early, and is asked once more. */
#include "call.h"
#include "run.h"

/* More than hydrad gives an inquiry. */
#define PATIENCE (4 * SECOND)

static bool finished_undisturbed(const NodeReport *report)
{
    for (size_t i = 0; i < report->n_wait_statuses; i++)
        if (report->wait_statuses[i])
            return false;
    for (size_t i = 0; i < report->n_endings; i++)
        if (report->endings[i]->forwarded_signal)
            return false;
    return !report->interruption;
}

static void on_answer(void *context, const Reply *reply)
{
    struct run *run = context;
    NodeReport *report = run->nodes->report;
    if (reply->body_case == REPLY__BODY_TESTIMONY && reply->testimony->job && report && report->testimony) {
        message_free(report->testimony->job);
        report->testimony->job = message_copy(reply->testimony->job);
    }
    run->awaited--;
    conclude_if_over(run);
}

void afterword_ask(struct run *run)
{
    static bool asked;
    const NodeReport *report = run->nodes->report;
    if (asked || run->awaited || run->verdict || !(run->findings.interruption || run->findings.warning_signal) ||
        !run->nodes->forked || !report->testimony || !report->testimony->job || !finished_undisturbed(report))
        return;
    asked = true;
    run->awaited++;
    RunKey key = node_key(run->nodes);
    Inquest question = INQUEST__INIT;
    question.key = &key;
    question.about_job = true;
    call_start(run->loop, run->plan.launch.network, nullptr, REQUEST(INQUEST, inquest, &question), PATIENCE, on_answer,
               run);
}
