/* A file's name, UID-RUN-NODE-JOB.STATE, has all that the index needs, so that start-up reads only the open records. */
#include "records.h"

#include "daemon.h"
#include "text.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DISK_BLOCK 4096
#define FILE_NAME_SIZE 64

enum state { OPEN, SUCCEEDED, FAILED };
static const char *const suffixes[] = { [OPEN] = "open", [SUCCEEDED] = "ok", [FAILED] = "failed" };

struct listing {
    struct run_name name;
    TAILQ_ENTRY(listing) order;
    uint64_t saved_us;
    uint32_t bytes;
    uint32_t job_hash; /* of its job's id */
    enum state state;
    bool failed; /* also while it is open for the sake of its leftovers */
};

struct owner {
    LIST_ENTRY(owner) others;
    uid_t uid;
    uint64_t bytes;
    TAILQ_HEAD(entries, listing) entries; /* oldest first */
};

struct records {
    const struct settings *settings;
    struct store *store;
    void *index; /* a tree of entries, by name */
    LIST_HEAD(, owner) owners;
    struct loop *loop;
    struct timer expiry;
};

struct run_name record_name(const RunRecord *record)
{
    return (struct run_name){ .uid = record->uid, .run = record->key->run, .node = record->key->node };
}

bool run_search_init(struct run_search *search, uid_t asker, const char *prefix)
{
    size_t digits = strlen(prefix);
    if (!digits || digits > 16 || strspn(prefix, "0123456789abcdefABCDEF") != digits)
        return false;
    size_t shift = 64 - 4 * digits;
    *search = (struct run_search){ .asker = asker,
                                   .bits = strtoull(prefix, nullptr, 16) << shift,
                                   .mask = UINT64_MAX << shift };
    return true;
}

void run_search_consider(struct run_search *search, struct run_name name)
{
    if ((name.run & search->mask) != search->bits || !may_see(search->asker, name.uid))
        return;
    if (search->result == FOUND_NONE) {
        search->result = FOUND_ONE;
        search->found = name;
    } else if (name.run != search->found.run) {
        search->result = FOUND_SEVERAL;
        search->other_run = name.run;
    } else if (name.uid == search->found.uid ? name.node < search->found.node : name.uid == search->asker) {
        search->found = name;
    }
}

/* FNV-1a. It is in the files' names, so it never changes. */
static uint32_t hash_job_id(const char *id)
{
    uint32_t hash = 2166136261;
    for (; *id; id++)
        hash = (hash ^ (uint8_t)*id) * 16777619;
    return hash;
}

static int compare_names(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct run_name));
}

static const char *file_name(const struct listing *entry, char name[FILE_NAME_SIZE])
{
    snprintf(name, FILE_NAME_SIZE, "%u-" RUN_ID_FORMAT "-%u-%08x.%s", entry->name.uid, entry->name.run,
             entry->name.node, entry->job_hash, suffixes[entry->state]);
    return name;
}

static bool parse_file_name(const char *text, struct listing *entry)
{
    char *at, name[FILE_NAME_SIZE];
    entry->name.uid = strtoul(text, &at, 10);
    entry->name.run = strtoull(at + (*at != '\0'), &at, 16);
    entry->name.node = strtoul(at + (*at != '\0'), &at, 10);
    entry->job_hash = strtoul(at + (*at != '\0'), &at, 16);
    for (entry->state = OPEN; entry->state <= FAILED; entry->state++)
        if (strcmp(text, file_name(entry, name)) == 0)
            return true;
    return false;
}

static struct listing *find_entry(const struct records *records, struct run_name name)
{
    struct listing **found = tfind(&name, &records->index, compare_names);
    return found ? *found : nullptr;
}

static struct owner *find_owner(const struct records *records, uid_t uid)
{
    struct owner *owner;
    LIST_FOREACH (owner, &records->owners, others)
        if (owner->uid == uid)
            break;
    return owner;
}

static void forget(struct records *records, struct owner *owner, struct listing *entry, bool remove_file)
{
    char name[FILE_NAME_SIZE];
    if (remove_file)
        store_remove(records->store, file_name(entry, name));
    tdelete(entry, &records->index, compare_names);
    TAILQ_REMOVE(&owner->entries, entry, order);
    owner->bytes -= entry->bytes;
    free(entry);
}

static struct owner *add_entry(struct records *records, const struct listing *new_entry)
{
    struct owner *owner = find_owner(records, new_entry->name.uid);
    if (!owner) {
        owner = xcalloc(1, sizeof *owner);
        owner->uid = new_entry->name.uid;
        TAILQ_INIT(&owner->entries);
        LIST_INSERT_HEAD(&records->owners, owner, others);
    }
    struct listing *older = find_entry(records, new_entry->name), *entry = xmemdup(new_entry, sizeof *entry);
    if (older)
        forget(records, owner, older, older->state != entry->state || older->job_hash != entry->job_hash);
    if (!tsearch(entry, &records->index, compare_names))
        abort();
    entry->bytes = roundup(entry->bytes + 1, DISK_BLOCK);
    owner->bytes += entry->bytes;
    TAILQ_INSERT_TAIL(&owner->entries, entry, order);
    return owner;
}

static void on_expiry(void *context);

/* Drops the oldest records until the rest are within the limits, and arranges to come back. */
static void prune(struct records *records, struct owner *owner)
{
    const uint64_t now = realtime_us(), max_age = records->settings->record_max_age_us;
    struct listing *entry, *next;
    TAILQ_FOREACH_SAFE (entry, &owner->entries, order, next) {
        bool crowded = next && owner->bytes > records->settings->record_max_bytes;
        if (entry->state == OPEN)
            continue;
        if (!crowded && entry->saved_us + max_age > now)
            break;
        forget(records, owner, entry, true);
    }
    if (entry && !timer_running(&records->expiry))
        timer_start_plain(&records->expiry, records->loop, max_age / 32, on_expiry, records);
}

static void on_expiry(void *context)
{
    struct records *records = context;
    struct owner *owner;
    LIST_FOREACH (owner, &records->owners, others)
        prune(records, owner);
}

static void on_file(void *context, const struct stored_file *file)
{
    struct records *records = context;
    struct listing entry = { .saved_us = file->written_us, .bytes = file->size };
    if (!parse_file_name(file->name, &entry))
        return;
    entry.failed = entry.state == FAILED;
    /* A daemon that was killed between writing the final record and removing the open one leaves both. */
    if (entry.state == OPEN && find_entry(records, entry.name))
        store_remove(records->store, file->name);
    else
        add_entry(records, &entry);
}

struct records *records_open(struct loop *loop, const char *state_directory, const struct settings *settings)
{
    struct records *records = xcalloc(1, sizeof *records);
    records->settings = settings;
    records->store = store_open(loop, state_directory, "runs");
    records->loop = loop;
    store_scan(records->store, on_file, records);
    on_expiry(records);
    return records;
}

struct store *records_store(const struct records *records)
{
    return records->store;
}

static RunRecord *read_entry(struct records *records, const struct listing *entry)
{
    char name[FILE_NAME_SIZE];
    RunRecord *record = store_get(records->store, file_name(entry, name), &run_record__descriptor);
    if (record && record->format == RECORD_FORMAT && record->key && record->report && record->uid == entry->name.uid)
        return record;
    message_free(record);
    return nullptr;
}

void records_take_open(struct records *records, void (*take)(void *context, RunRecord *record), void *context)
{
    AUTO_FREE RunRecord **open = nullptr;
    size_t count = 0;
    struct owner *owner;
    struct listing *entry, *next;
    LIST_FOREACH (owner, &records->owners, others) {
        TAILQ_FOREACH_SAFE (entry, &owner->entries, order, next) {
            if (entry->state != OPEN)
                continue;
            RunRecord *record = read_entry(records, entry);
            if (record)
                APPEND(open, count, record);
            else
                forget(records, owner, entry, true);
        }
    }
    for (size_t i = 0; i < count; i++)
        take(context, open[i]);
}

/* When one of a stock launcher's proxies dies the others end quietly, and later, and must not hide it. */
static bool needs_no_explaining(const Verdict *verdict)
{
    return verdict && (verdict->quiet || (verdict->cause && verdict->cause->kind == CAUSE__KIND__SUCCESS));
}

/* A scheduler's tasks get a verdict only if they fail. */
static bool tasks_succeeded(const RunRecord *record)
{
    bool all_well = record->custody == CUSTODY__WATCHED && record->finished && !record->verdict;
    for (size_t i = 0; all_well && i < record->report->n_wait_statuses; i++)
        all_well = record->report->wait_statuses[i] == 0;
    return all_well;
}

void records_save(struct records *records, const RunRecord *record, bool durable)
{
    struct listing entry = { .name = record_name(record),
                             .job_hash = record->job ? hash_job_id(record->job->id) : 0,
                             .saved_us = realtime_us(),
                             .bytes = run_record__get_packed_size(record),
                             .failed = record->ended_us && !needs_no_explaining(record->verdict) &&
                                       !tasks_succeeded(record) };
    entry.state = !record->ended_us || *record->cgroup ? OPEN : entry.failed ? FAILED : SUCCEEDED;
    char name[FILE_NAME_SIZE];
    store_put(records->store, file_name(&entry, name), record, durable);
    prune(records, add_entry(records, &entry));
}

RunRecord *records_get(struct records *records, struct run_name name)
{
    const struct listing *entry = find_entry(records, name);
    return entry ? read_entry(records, entry) : nullptr;
}

RunRecord *records_latest_failure(struct records *records, uid_t uid)
{
    const struct owner *owner = find_owner(records, uid);
    RunRecord *record = nullptr;
    for (const struct listing *entry = owner ? TAILQ_LAST(&owner->entries, entries) : nullptr; entry && !record;
         entry = TAILQ_PREV(entry, entries, order))
        if (entry->failed)
            record = read_entry(records, entry);
    return record;
}

RunRecord *records_of_job(struct records *records, uid_t asker, const char *job_id)
{
    const uint32_t hash = hash_job_id(job_id);
    const struct owner *owner;
    const struct listing *entry, *best = nullptr;
    LIST_FOREACH (owner, &records->owners, others)
        if (may_see(asker, owner->uid))
            TAILQ_FOREACH (entry, &owner->entries, order)
                if (entry->job_hash == hash &&
                    (!best || (entry->failed != best->failed ? entry->failed : entry->saved_us > best->saved_us)))
                    best = entry;
    RunRecord *record = best ? read_entry(records, best) : nullptr;
    if (record && record->job && strcmp(record->job->id, job_id) == 0)
        return record;
    message_free(record);
    return nullptr;
}

void records_search(const struct records *records, struct run_search *search)
{
    const struct owner *owner;
    const struct listing *entry;
    LIST_FOREACH (owner, &records->owners, others)
        if (may_see(search->asker, owner->uid))
            TAILQ_FOREACH (entry, &owner->entries, order)
                run_search_consider(search, entry->name);
}

void records_each(const struct records *records, uid_t asker, const char *job_id,
                  void (*found)(void *context, const struct record_entry *entry), void *context)
{
    const uint32_t hash = hash_job_id(job_id);
    const struct owner *owner;
    const struct listing *entry;
    LIST_FOREACH (owner, &records->owners, others)
        if (may_see(asker, owner->uid))
            TAILQ_FOREACH (entry, &owner->entries, order)
                if (!*job_id || entry->job_hash == hash)
                    found(context,
                          &(struct record_entry){ entry->name, entry->saved_us, entry->state == OPEN, entry->failed });
}

RunRecord *records_find(struct records *records, uid_t asker, const RunKey *key)
{
    struct run_name name = { .uid = asker, .run = key->run, .node = key->node };
    RunRecord *record = records_get(records, name);
    for (const struct owner *owner = LIST_FIRST(&records->owners); owner && !record; owner = LIST_NEXT(owner, others)) {
        name.uid = owner->uid;
        if (may_see(asker, owner->uid))
            record = records_get(records, name);
    }
    return record;
}
