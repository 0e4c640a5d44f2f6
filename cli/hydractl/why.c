/* hydractl why: the verdict that hydrun left, or else one judged now from the nodes' records. */
#include "call.h"
#include "hydractl.h"
#include "text.h"
#include "verdict.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const RunRecord *record_of(const struct answer *answer)
{
    const RunRecord *record = answer->refusal ? nullptr : answer->reply->record;
    return record && record->key && record->report ? record : nullptr;
}

static struct answers ask_why(const struct hostlist *hosts, const char *prefix, const char *job_id)
{
    WhyRequest why = WHY_REQUEST__INIT;
    why.run_prefix = (char *)prefix;
    why.job_id = (char *)job_id;
    Request request = REQUEST__INIT;
    request.body_case = REQUEST__BODY_WHY;
    request.why = &why;
    return ask(hosts, &request, REPLY__BODY_RECORD);
}

static struct answers ask_about_run(const struct hostlist *hosts, uint64_t run)
{
    AUTO_FREE char *id = xasprintf(RUN_ID_FORMAT, run);
    return ask_why(hosts, id, "");
}

static const RunRecord *latest_record(const struct answers *answers)
{
    const RunRecord *latest = nullptr;
    for (size_t i = 0; i < answers->count; i++) {
        const RunRecord *record = record_of(&answers->list[i]);
        if (record && (!latest || record->ended_us > latest->ended_us))
            latest = record;
    }
    return latest;
}

static Findings findings_of(const RunRecord *record)
{
    Findings findings = FINDINGS__INIT;
    findings.run = record->key->run;
    findings.size = record->size;
    findings.first_host = record->first_host;
    return findings;
}

static void replace_details(Verdict *verdict, char *detail)
{
    /* The first says that it is not known whether the node or the network failed. */
    if (verdict->n_details) {
        free(verdict->details[0]);
        verdict->details[0] = detail;
    } else {
        APPEND(verdict->details, verdict->n_details, detail);
    }
}

static bool rebooted(const NodeReport *report)
{
    return (report->loss &&
            (report->loss->fate == LOSS__FATE__REBOOTED || report->loss->fate == LOSS__FATE__CRASHED)) ||
           (report->testimony && report->testimony->shutting_down);
}

/* Nodes that fell silent can say, once they are back, what happened. */
static Verdict *complete_silence(const RunRecord *stored)
{
    const Verdict *verdict = stored->verdict;
    struct hostlist hosts = {};
    AUTO_FREE char *problem = hostlist_expand(&hosts, verdict->cause->host);
    AUTO_ANSWERS struct answers answers = {};
    if (!problem && hosts.count)
        answers = ask_about_run(&hosts, stored->key->run);

    Findings findings = findings_of(stored);
    AUTO_FREE NodeReport **reports = findings.nodes = xcalloc(answers.count, sizeof *reports);
    size_t stayed_up = 0;
    for (size_t i = 0; i < answers.count; i++) {
        const RunRecord *record = record_of(&answers.list[i]);
        if (record && rebooted(record->report)) {
            reports[findings.n_nodes++] = record->report;
            if (record->report->host != protobuf_c_empty_string)
                free(record->report->host);
            record->report->host = xstrdup(answers.list[i].host);
        } else if (record) {
            stayed_up++;
        }
    }

    Verdict result = *verdict;
    AUTO_MESSAGE Verdict *judged = findings.n_nodes ? judge(&findings) : nullptr;
    Cause cause = *verdict->cause;
    if (judged && judged->cause->kind == CAUSE__KIND__NODE_REBOOTED) {
        result = *judged;
        result.casualties = verdict->casualties;
        result.exclude_hosts = verdict->exclude_hosts;
        result.n_exclude_hosts = verdict->n_exclude_hosts;
        result.details = verdict->details + (verdict->n_details > 0);
        result.n_details = verdict->n_details - (verdict->n_details > 0);
    }
    bool link_only = stayed_up && stayed_up == answers.count;
    if (link_only) {
        cause.reason = "link";
        result.cause = &cause;
        result.advice = "run again, and tell the administrators about the network";
    }
    Verdict *completed = message_copy(&result);
    if (link_only)
        replace_details(completed, xasprintf("%s is back and had not rebooted: only the link was down", cause.host));
    hostlist_free(&hosts);
    return completed;
}

/* `whole` says whether they cover every rank. */
static Verdict *judge_records(const struct answers *answers, bool *whole)
{
    Findings findings = findings_of(latest_record(answers));
    AUTO_FREE NodeReport **reports = findings.nodes = xcalloc(answers->count, sizeof *reports);
    findings.watched = latest_record(answers)->custody == CUSTODY__WATCHED;
    findings.launcher_gone = !findings.watched;
    for (size_t i = 0; i < answers->count; i++) {
        const RunRecord *record = record_of(&answers->list[i]);
        if (!record)
            continue;
        /* Two names may lead to one node. */
        bool seen = false;
        for (size_t k = 0; k < findings.n_nodes; k++)
            seen |= reports[k]->node == record->report->node;
        if (!seen)
            reports[findings.n_nodes++] = record->report;
        if (record->size > findings.size) {
            findings.size = record->size;
            findings.first_host = record->first_host;
        }
    }
    size_t ranks = 0;
    for (size_t i = 0; i < findings.n_nodes; i++)
        ranks += reports[i]->n_ranks;
    *whole = ranks >= findings.size;
    return judge(&findings);
}

/* NULL, after a complaint, if the answers give none. */
static Verdict *verdict_from(const struct answers *answers)
{
    const RunRecord *any = latest_record(answers), *judged = nullptr;
    const char *live_host = nullptr;
    bool ambiguous = false;
    for (size_t i = 0; i < answers->count; i++) {
        const struct answer *answer = &answers->list[i];
        const RunRecord *record = record_of(answer);
        ambiguous |= answer->refusal && answer->refusal->reason == REFUSAL__REASON__BAD_REQUEST;
        if (!record)
            continue;
        if (record->key->run != any->key->run) {
            complain("that is ambiguous: it fits both " RUN_ID_FORMAT " and " RUN_ID_FORMAT "; give more digits",
                     any->key->run, record->key->run);
            return nullptr;
        }
        if (record->verdict && record->verdict->cause)
            judged = record;
        else if (!record->ended_us)
            live_host = answer->host;
    }
    if (!any || ambiguous) {
        tell_refusals(answers);
        return nullptr;
    }
    /* Its hosts are its user's word, and root must not take a credential wherever that points. */
    if (judged && judged->uid == geteuid() && judged->verdict->cause->kind == CAUSE__KIND__NODE_UNREACHABLE)
        return complete_silence(judged);
    if (judged)
        return message_copy(judged->verdict);
    if (live_host) {
        complain("run " RUN_ID_FORMAT " is still running on %s; hydractl status shows it", any->key->run, live_host);
        return nullptr;
    }
    /* A verdict from some of the nodes should not pass for one from all. */
    tell_refusals(answers);
    bool whole;
    Verdict *verdict = judge_records(answers, &whole);
    if (whole || any->custody != CUSTODY__WATCHED || verdict->cause->kind != CAUSE__KIND__UNKNOWN)
        return verdict;
    complain("run " RUN_ID_FORMAT " also had ranks elsewhere; name all its nodes with -w HOSTS", any->key->run);
    message_free(verdict);
    return nullptr;
}

/* For a scheduler's plugin: tells a failure that has no verdict yet, and stores that so that it is told once.
 * A rank is blamed only if every node has answered, as the others may be its victims. */
static void settle(const struct hostlist *hosts, const char *prefix, const char *job_id)
{
    AUTO_ANSWERS struct answers answers = ask_why(hosts, prefix, job_id);
    const struct answer *first = nullptr;
    for (const struct answer *answer = answers.list; answer < answers.list + answers.count; answer++) {
        const RunRecord *record = record_of(answer);
        if (record && (record->verdict || !(record->ended_us || record->finished) ||
                       record->key->run != latest_record(&answers)->key->run))
            return;
        if (record && (!first || record->key->node < record_of(first)->key->node))
            first = answer;
    }
    bool whole = false;
    AUTO_MESSAGE Verdict *verdict = first ? judge_records(&answers, &whole) : nullptr;
    if (!verdict || verdict->cause->kind == CAUSE__KIND__SUCCESS ||
        !(whole || blames_scheduler(verdict->cause) || verdict->cause->kind == CAUSE__KIND__INTERRUPTED))
        return;

    Verdict shown = *verdict;
    shown.record_host = (char *)first->host;
    AUTO_FREE char *text = verdict_text(&shown, "hydrad");
    fputs(text, stdout);
    fflush(stdout);
    Conclude conclude = CONCLUDE__INIT;
    conclude.key = record_of(first)->key;
    conclude.verdict = verdict;
    const struct hostlist host = { &shown.record_host, hosts->count > 0 };
    struct answers stored = ask(&host, REQUEST(CONCLUDE, conclude, &conclude), REPLY__BODY__NOT_SET);
    answers_free(&stored);
}

static Verdict *find_verdict(const struct hostlist *hosts, const char *prefix, const char *job_id)
{
    AUTO_ANSWERS struct answers answers = ask_why(hosts, prefix, job_id);
    const RunRecord *latest = latest_record(&answers);
    if (*prefix || !latest || answers.count == 1)
        return verdict_from(&answers);
    /* Each node named its own latest failure. */
    AUTO_ANSWERS struct answers about_latest = ask_about_run(hosts, latest->key->run);
    return verdict_from(&about_latest);
}

static void print_verdict(const Verdict *verdict, bool json)
{
    AUTO_FREE char *speaker = xasprintf("run " RUN_ID_FORMAT, verdict->run);
    /* What hydrun had no need to say is an answer here, and the way to hydractl is known. */
    Verdict shown = *verdict;
    shown.quiet = false;
    shown.record_host = "";
    AUTO_FREE char *text = json ? verdict_json(verdict) : verdict_text(&shown, speaker);
    if (!json && verdict->cause->kind == CAUSE__KIND__SUCCESS)
        printf("%s: it succeeded\n", speaker);
    printf("%s%s", text, json && !strchr(text, '\n') ? "\n" : "");
}

struct choices {
    const char *job_id;
    bool settle;
};

static void take_option(void *context, int option, const char *value)
{
    struct choices *choices = context;
    if (option == 'S')
        choices->settle = true;
    else if (*value)
        choices->job_id = value;
    else
        usage_error("--job needs a job's id");
}

int verb_why(int argc, char **argv)
{
    static const struct option options[] = {
        { "job", required_argument, nullptr, 'J' },
        { "settle", no_argument, nullptr, 'S' },
        { 0 },
    };
    struct choices choices = { .job_id = "" };
    struct command command;
    parse_command(&command, argc, argv, 1, options, take_option, &choices);
    const char *job_id = choices.job_id;
    if (*job_id && command.operand_count)
        usage_error("give a run or --job, not both");
    const char *prefix = command.operand_count ? command.operands[0] : "";
    size_t length = strlen(prefix);
    if (command.operand_count && (!length || length > 16 || strspn(prefix, "0123456789abcdefABCDEF") != length))
        usage_error("'%s' is not the start of a run's id, which is 16 hexadecimal digits", prefix);

    if (choices.settle) {
        settle(&command.hosts, prefix, job_id);
        hostlist_free(&command.hosts);
        return EXIT_SUCCESS;
    }
    AUTO_MESSAGE Verdict *verdict = find_verdict(&command.hosts, prefix, job_id);
    if (verdict)
        print_verdict(verdict, command.json);
    hostlist_free(&command.hosts);
    return verdict ? EXIT_SUCCESS : EXIT_FAILURE;
}
