/* hydractl runs and hydractl failures: the nodes' runs, each told once however many nodes it had. */
#include "fold.h"
#include "hydractl.h"
#include "table.h"
#include "text.h"
#include "verdict.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_LIMIT 20
#define MAX_LIMIT 2000 /* hydrad's own */
#define FAILURES_PERIOD (SECOND * 86400 * 7)
/* A failure that names more hosts than this says nothing about any one of them. */
#define MAX_BLAMED_HOSTS 64

static const struct option filter_options[] = {
    { "user", required_argument, nullptr, 'U' },  { "job", required_argument, nullptr, 'J' },
    { "cause", required_argument, nullptr, 'C' }, { "since", required_argument, nullptr, 'S' },
    { "until", required_argument, nullptr, 'T' }, { "limit", required_argument, nullptr, 'N' },
    { "live", no_argument, nullptr, 'L' },        { "past", no_argument, nullptr, 'P' },
    { "failed", no_argument, nullptr, 'F' },      { 0 }
};

static Cause__Kind cause_or_refuse(const char *text)
{
    char *known = xstrdup("");
    for (size_t i = 0; i < cause__kind__descriptor.n_values; i++) {
        Cause__Kind kind = cause__kind__descriptor.values[i].value;
        AUTO_FREE char *start = known;
        if (strcasecmp(text, cause_kind_name(kind)) == 0)
            return kind;
        known = xasprintf("%s%s%s", start, i ? ", " : "", cause_kind_name(kind));
    }
    usage_error("'%s' is not a cause; they are %s", text, known);
}

static void take_filter(void *context, int option, const char *value)
{
    RunFilter *filter = context;
    uint64_t limit;
    filter->live |= option == 'L';
    filter->past |= option == 'P';
    filter->failed |= option == 'F';
    filter->has_uid |= option == 'U';
    filter->has_cause |= option == 'C';
    if (option == 'U')
        filter->uid = user_or_refuse(value);
    else if (option == 'C')
        filter->cause = cause_or_refuse(value);
    else if (option == 'S')
        filter->since_us = moment_or_refuse("--since", value);
    else if (option == 'T')
        filter->until_us = moment_or_refuse("--until", value);
    else if (option == 'J' && !*value)
        usage_error("--job needs a job's id");
    else if (option == 'J') /* it is shown as slurm:7 */
        filter->job_id = strchr(value, ':') ? strchr(value, ':') + 1 : (char *)value;
    else if (option == 'N' && !parse_number(value, 1, MAX_LIMIT, &limit))
        usage_error("--limit takes a number from 1 to %d, not '%s'", MAX_LIMIT, value);
    else if (option == 'N')
        filter->limit = limit;
}

static const ListedRun *run_of(const struct alike *alike)
{
    return alike->data;
}

static void sort_fold(struct fold *fold, int (*compare)(const void *a, const void *b))
{
    if (fold->count)
        qsort(fold->groups, fold->count, sizeof(struct alike *), compare);
}

static int compare_starts(const void *a, const void *b)
{
    const ListedRun *left = run_of(*(struct alike *const *)a), *right = run_of(*(struct alike *const *)b);
    return (left->started_us > right->started_us) - (left->started_us < right->started_us);
}

/* Which node's word counts: one that saw nothing wrong says least about the whole run. */
static int weight_of(const ListedRun *run)
{
    return run->has_verdict ? 3 : !run->ended_us ? 2 : run->cause != CAUSE__KIND__SUCCESS;
}

static char *name_with_owner(const ListedRun *run)
{
    return xasprintf(RUN_ID_FORMAT " %u", run->run, run->uid);
}

bool fold_runs(struct fold *fold, const struct answers *answers)
{
    bool more = false;
    for (const struct answer *answer = answers->list; answer < answers->list + answers->count; answer++) {
        for (size_t i = 0; !answer->refusal && i < answer->reply->list->n_runs; i++) {
            const ListedRun *run = answer->reply->list->runs[i];
            AUTO_FREE char *name = name_with_owner(run);
            struct alike *alike = fold_add(fold, answer->host, name);
            if (run_of(alike) && weight_of(run_of(alike)) >= weight_of(run))
                continue;
            free(alike->data);
            alike->data = xmemdup(run, sizeof *run);
        }
        more |= !answer->refusal && answer->reply->list->more;
    }
    sort_fold(fold, compare_starts);
    return more;
}

static const char *state_of(const ListedRun *run)
{
    bool known = run->has_verdict || run->cause == CAUSE__KIND__SUCCESS;
    return known ? cause_kind_name(run->cause) : run->ended_us ? "no-verdict" : "running";
}

static void print_run_json(const struct alike *alike)
{
    const ListedRun *run = run_of(alike);
    AUTO_FREE char *id = run_name(run->run), *hosts = alike_hosts(alike), *job = job_label(run->job);
    json_t *object = json_pack("{ss so so sI so sI sI ss}", "run", id, "hosts", json_text(hosts), "user",
                               json_text(user_name(run->uid)), "uid", (json_int_t)run->uid, "program",
                               json_text(run->program), "size", (json_int_t)run->size, "started",
                               (json_int_t)(run->started_us / SECOND), "state", state_of(run));
    if (*job)
        json_object_set_new(object, "job", json_text(job));
    if (run->ended_us)
        json_object_set_new(object, "ended", json_integer((json_int_t)(run->ended_us / SECOND)));
    if (run->has_verdict) {
        json_object_set_new(object, "exit_status", json_integer(run->exit_status));
        json_object_set_new(object, "message", json_text(run->message));
    }
    print_json(object);
}

static void add_run(struct table *table, const struct alike *alike)
{
    const ListedRun *run = run_of(alike);
    table_take(table, run_name(run->run));
    table_add(table, user_name(run->uid));
    table_take(table, job_label(run->job));
    table_take(table, alike_hosts(alike));
    table_take(table, xasprintf("%u", run->size));
    table_take(table, format_moment(run->started_us));
    table_take(table, format_span(run->started_us, run->ended_us ?: realtime_us()));
    table_add(table, state_of(run));
    if (run->ended_us || run->has_verdict)
        table_tint(table, run->cause == CAUSE__KIND__SUCCESS ? GOOD : BAD);
    table_add(table, run->program);
}

int verb_runs(int argc, char **argv)
{
    RunFilter filter = RUN_FILTER__INIT;
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 0, filter_options, take_filter, &filter);
    filter.limit = filter.limit ?: filter.live && !filter.past ? MAX_LIMIT : DEFAULT_LIMIT;
    if (!filter.live && !filter.past)
        filter.live = filter.past = true;
    AUTO_ANSWERS struct answers answers = ask(&command.hosts, REQUEST(LIST, list, &filter), REPLY__BODY_LIST);
    AUTO_FOLD struct fold runs = {};
    bool more = fold_runs(&runs, &answers);

    struct table table =
        TABLE("llllrlrll", "RUN", "USER", "JOB", "HOSTS", "RANKS", "STARTED", "TIME", "STATE", "PROGRAM");
    for (size_t i = 0; i < runs.count; i++) {
        if (command.json)
            print_run_json(runs.groups[i]);
        else
            add_run(&table, runs.groups[i]);
    }
    table_print(&table);
    if (more)
        complain("these are a node's latest %u; for others use --limit or --until", filter.limit);
    return finish_answers(&command, &answers);
}

/* What went wrong on one host. */
struct tally {
    struct fold causes, users;
    size_t faults; /* failures that its own hydrad saw to be the node's */
    uint64_t latest_us;
};

static bool blames_node(const ListedRun *run)
{
    return run->has_verdict && (run->cause == CAUSE__KIND__HARDWARE || run->cause == CAUSE__KIND__NODE_REBOOTED ||
                                run->cause == CAUSE__KIND__NODE_UNREACHABLE);
}

static void blame(struct fold *hosts, const char *host, const ListedRun *run, bool witnessed)
{
    struct alike *alike = fold_add(hosts, "", host);
    struct tally *tally = alike->data = alike->data ?: xcalloc(1, sizeof *tally);
    AUTO_FREE char *uid = xasprintf("%u", run->uid);
    AUTO_FREE char *cause = witnessed ? xstrdup(cause_kind_name(run->node_fault))
                                      : xasprintf("%s%s", blames_node(run) ? "unconfirmed-" : "", state_of(run));
    fold_add(&tally->causes, "", cause);
    fold_add(&tally->users, "", uid);
    tally->faults += witnessed;
    if (run->ended_us > tally->latest_us)
        tally->latest_us = run->ended_us;
}

/* A host speaks for itself alone. Notes each such run in `counted`. */
static void tally_faults(struct fold *hosts, const struct answers *answers, struct fold *counted)
{
    for (const struct answer *answer = answers->list; answer < answers->list + answers->count; answer++) {
        for (size_t i = 0; !answer->refusal && i < answer->reply->list->n_runs; i++) {
            const ListedRun *run = answer->reply->list->runs[i];
            if (!run->node_fault)
                continue;
            AUTO_FREE char *name = name_with_owner(run);
            fold_add(counted, "", name);
            blame(hosts, answer->host, run, true);
        }
    }
}

/* Any other failure counts against the hosts that its verdict names, not against all that the run had. */
static void tally_failure(struct fold *hosts, const ListedRun *run)
{
    struct hostlist named = {};
    /* An interruption names the rank that happened to die of it first. */
    const char *hosts_named = run->cause == CAUSE__KIND__INTERRUPTED ? "" : run->cause_host;
    AUTO_FREE char *problem = *hosts_named ? hostlist_expand(&named, hosts_named) : nullptr;
    if (problem || !named.count || named.count > MAX_BLAMED_HOSTS)
        blame(hosts, problem ? "" : hosts_named, run, false);
    else
        for (size_t i = 0; i < named.count; i++)
            blame(hosts, named.names[i], run, false);
    hostlist_free(&named);
}

static int compare_counts(const void *a, const void *b)
{
    const struct alike *left = *(struct alike *const *)a, *right = *(struct alike *const *)b;
    return !*left->text - !*right->text
               ?: (left->count < right->count) - (left->count > right->count) ?: strverscmp(left->text, right->text);
}

/* By what is hardest for one user to bring about. */
static int compare_hosts(const void *a, const void *b)
{
    const struct alike *left = *(struct alike *const *)a, *right = *(struct alike *const *)b;
    const struct tally *first = left->data, *second = right->data;
    if (*left->text && *right->text && first->faults != second->faults)
        return first->faults > second->faults ? -1 : 1;
    if (*left->text && *right->text && first->users.count != second->users.count)
        return first->users.count > second->users.count ? -1 : 1;
    return compare_counts(a, b);
}

static void print_tally_json(const struct alike *host, const struct tally *tally)
{
    json_t *causes = json_object();
    for (size_t i = 0; i < tally->causes.count; i++)
        json_object_set_new(causes, tally->causes.groups[i]->text,
                            json_integer((json_int_t)tally->causes.groups[i]->count));
    print_json(json_pack("{so sI sI sI sI so}", "host", *host->text ? json_text(host->text) : json_null(), "faults",
                         (json_int_t)tally->faults, "failures", (json_int_t)host->count, "users",
                         (json_int_t)tally->users.count, "latest", (json_int_t)(tally->latest_us / SECOND), "causes",
                         causes));
}

static void add_tally(struct table *table, const struct alike *host, const struct tally *tally)
{
    char *causes = xstrdup("");
    for (size_t i = 0; i < tally->causes.count; i++) {
        AUTO_FREE char *start = causes;
        causes = xasprintf("%s%s%s %zu", start, i ? ", " : "", tally->causes.groups[i]->text,
                           tally->causes.groups[i]->count);
    }
    table_add(table, *host->text ? host->text : "(none)");
    table_take(table, xasprintf("%zu", tally->faults));
    table_take(table, xasprintf("%zu", host->count));
    table_take(table, xasprintf("%zu", tally->users.count));
    table_take(table, tally->latest_us ? format_moment(tally->latest_us) : xstrdup(""));
    table_take(table, causes);
}

int verb_failures(int argc, char **argv)
{
    RunFilter filter = RUN_FILTER__INIT;
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 0, filter_options, take_filter, &filter);
    if (filter.live)
        usage_error("a live run has not failed; leave --live out");
    filter.past = filter.failed = true;
    filter.limit = filter.limit ?: MAX_LIMIT;
    if (!filter.since_us && !filter.until_us)
        filter.since_us = realtime_us() - FAILURES_PERIOD;
    AUTO_ANSWERS struct answers answers = ask(&command.hosts, REQUEST(LIST, list, &filter), REPLY__BODY_LIST);
    AUTO_FOLD struct fold runs = {}, hosts = {}, counted = {};
    bool more = fold_runs(&runs, &answers);
    tally_faults(&hosts, &answers, &counted);
    for (size_t i = 0; i < runs.count; i++)
        if (fold_add(&counted, "", runs.groups[i]->text)->count == 1)
            tally_failure(&hosts, run_of(runs.groups[i]));
    sort_fold(&hosts, compare_hosts);

    struct table table = TABLE("lrrrll", "HOST", "FAULTS", "FAILURES", "USERS", "LATEST", "CAUSES");
    for (size_t i = 0; i < hosts.count; i++) {
        struct tally *tally = hosts.groups[i]->data;
        sort_fold(&tally->causes, compare_counts);
        if (command.json)
            print_tally_json(hosts.groups[i], tally);
        else
            add_tally(&table, hosts.groups[i], tally);
        fold_free(&tally->causes);
        fold_free(&tally->users);
    }
    table_print(&table);
    if (more)
        complain("only a node's latest %u failures are counted; narrow it with --since", filter.limit);
    return finish_answers(&command, &answers);
}
