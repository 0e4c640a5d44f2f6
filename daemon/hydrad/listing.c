/* Lists runs, live and past. Records are read a few at a time, so that the loop serves launches in between. */
#include "clients.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_LISTED 2000
#define MAX_TEXT 256
#define READING_AT_A_TIME MILLISECOND

struct search {
    LIST_ENTRY(search) entry;
    struct daemon *daemon;
    uid_t uid;
    RunFilter *filter;
    struct record_entry *candidates; /* the latest last */
    size_t candidate_count;
    RunList *list;
    struct timer pause;
    struct wait_queue asker; /* who may leave before it is done */
};

static LIST_HEAD(, search) searches;
static struct wait_queue next_in_line = TAILQ_HEAD_INITIALIZER(next_in_line);

static bool fits(const RunFilter *filter, const RunRecord *record)
{
    const Cause *cause = record->verdict ? record->verdict->cause : nullptr;
    return (!filter->has_uid || record->uid == filter->uid) &&
           (!*filter->job_id || (record->job && strcmp(record->job->id, filter->job_id) == 0)) &&
           (!filter->has_cause || (cause && cause->kind == filter->cause)) &&
           (!filter->failed || (cause ? cause->kind != CAUSE__KIND__SUCCESS : record->ended_us != 0)) &&
           (!record->ended_us || record->ended_us >= filter->since_us) &&
           (!filter->until_us || record->started_us <= filter->until_us);
}

static char *clip(const char *text)
{
    return xasprintf("%.*s", MAX_TEXT, text);
}

/* Until a shepherd has finished, the report is our own. */
static Cause__Kind node_fault(const RunRecord *record)
{
    const Loss *loss = record->finished ? nullptr : record->report->loss;
    bool rebooted = loss && (loss->fate == LOSS__FATE__REBOOTED || loss->fate == LOSS__FATE__CRASHED);
    return rebooted ? CAUSE__KIND__NODE_REBOOTED : record->node_fault;
}

static void consider(struct search *search, const RunRecord *record, bool went_well)
{
    RunList *list = search->list;
    if (!fits(search->filter, record))
        return;
    list->more = list->n_runs == MIN(search->filter->limit ?: MAX_LISTED, MAX_LISTED);
    if (list->more)
        return;
    ListedRun *run = message_new(&listed_run__descriptor);
    run->run = record->key->run;
    run->node = record->key->node;
    run->uid = record->uid;
    run->program = clip(record->program);
    run->size = record->size;
    run->job = message_copy(record->job);
    run->started_us = record->started_us;
    run->ended_us = record->ended_us;
    run->node_fault = node_fault(record);
    run->has_verdict = record->verdict && record->verdict->cause;
    /* A step of the scheduler's own gets a verdict only if it fails. */
    run->cause = went_well && record->ended_us ? CAUSE__KIND__SUCCESS : CAUSE__KIND__UNKNOWN;
    if (run->has_verdict) {
        run->cause = record->verdict->cause->kind;
        run->cause_host = clip(record->verdict->cause->host);
        run->message = clip(record->verdict->cause->message);
        run->exit_status = record->verdict->exit_status;
    }
    APPEND(list->runs, list->n_runs, run);
}

static void end_search(struct search *search)
{
    struct wait *wait = TAILQ_FIRST(&search->asker);
    if (wait) {
        wait_cancel(wait);
        CLIENT_ANSWER(wait->context, LIST, list, search->list);
    }
    LIST_REMOVE(search, entry);
    message_free(search->filter);
    message_free(search->list);
    free(search->candidates);
    free(search);
    wake_all(&next_in_line);
}

static void read_some(void *context)
{
    struct search *search = context;
    for (uint64_t end = monotonic_us() + READING_AT_A_TIME;
         search->candidate_count && !search->list->more && monotonic_us() < end;) {
        const struct record_entry *entry = &search->candidates[--search->candidate_count];
        AUTO_MESSAGE RunRecord *record = records_get(search->daemon->records, entry->name);
        if (record)
            consider(search, record, !entry->failed);
    }
    if (search->candidate_count && !search->list->more && !TAILQ_EMPTY(&search->asker))
        timer_start(&search->pause, search->daemon->loop, 0, read_some, search);
    else
        end_search(search);
}

static void add_candidate(void *context, const struct record_entry *entry)
{
    struct search *search = context;
    const RunFilter *filter = search->filter;
    /* An interruption by a closed pipe is no failure. */
    bool wants_failure = filter->failed || (filter->has_cause && filter->cause != CAUSE__KIND__SUCCESS &&
                                            filter->cause != CAUSE__KIND__INTERRUPTED);
    if ((filter->has_uid && entry->name.uid != filter->uid) || entry->saved_us < filter->since_us ||
        (wants_failure && !entry->failed) || (entry->open && runs_get(search->daemon, entry->name)))
        return;
    APPEND(search->candidates, search->candidate_count, *entry);
}

static int compare_ages(const void *a, const void *b)
{
    const struct record_entry *left = a, *right = b;
    return (left->saved_us > right->saved_us) - (left->saved_us < right->saved_us);
}

static void start_search(void *context)
{
    struct client *client = context;
    const RunFilter *filter = client->request->list;
    struct search *search;
    /* A user has one search of the records at a time, which bounds the memory. */
    LIST_FOREACH (search, &searches, entry) {
        if (filter->past && search->uid == client->uid) {
            wait_on(&client->wait, &next_in_line, start_search, client);
            return;
        }
    }
    search = xcalloc(1, sizeof *search);
    *search = (struct search){ .daemon = client->daemon,
                               .uid = client->uid,
                               .filter = message_copy(filter),
                               .list = message_new(&run_list__descriptor) };
    LIST_INSERT_HEAD(&searches, search, entry);
    TAILQ_INIT(&search->asker);
    wait_on(&client->wait, &search->asker, nullptr, client);

    const struct run *run;
    TAILQ_FOREACH (run, &client->daemon->runs, entry) {
        /* A verdict is the user's word, and hides a run only for as long as its shepherd needs to exit. */
        bool over = run->record->ended_us || (run->record->verdict && monotonic_us() - run->finished_us < 10 * SECOND);
        if (may_see(client->uid, run->record->uid) && run->state != RUN_STARTING &&
            (over ? filter->past : filter->live))
            consider(search, run->record, false);
    }
    if (filter->past)
        records_each(client->daemon->records, client->uid, filter->job_id, add_candidate, search);
    if (search->candidate_count)
        qsort(search->candidates, search->candidate_count, sizeof *search->candidates, compare_ages);
    /* Even a short search takes a turn of its own, or its end would start the next in line, and so on. */
    if (filter->past)
        timer_start(&search->pause, client->daemon->loop, 0, read_some, search);
    else
        end_search(search);
}

void answer_list(struct client *client)
{
    start_search(client);
}
