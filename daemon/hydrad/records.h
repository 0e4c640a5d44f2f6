/* The runs' records on disk, and an index of them in memory, within each user's limits. */
#pragma once

#include "settings.h"
#include "store.h"

#define RECORD_FORMAT 1

struct records;

/* The owner is part of the name, so that no user can take another's. */
struct run_name {
    uid_t uid;
    uint32_t node;
    uint64_t run;
};

/* The runs whose ids start with some hexadecimal digits. */
struct run_search {
    uid_t asker;
    uint64_t bits, mask;
    enum { FOUND_NONE, FOUND_ONE, FOUND_SEVERAL } result;
    struct run_name found; /* its lowest node here */
    uint64_t other_run;
};

struct run_name record_name(const RunRecord *record);
/* False if `prefix` is not the start of an id. */
bool run_search_init(struct run_search *search, uid_t asker, const char *prefix);
void run_search_consider(struct run_search *search, struct run_name name);

struct records *records_open(struct loop *loop, const char *state_directory, const struct settings *settings);
struct store *records_store(const struct records *records);
/* Gives away each record whose run had not been swept up when the last daemon stopped. */
void records_take_open(struct records *records, void (*take)(void *context, RunRecord *record), void *context);
void records_save(struct records *records, const RunRecord *record, bool durable);

/* These return NULL if there is none, or it is damaged. Free a record with message_free(). */
RunRecord *records_get(struct records *records, struct run_name name);
RunRecord *records_latest_failure(struct records *records, uid_t uid);
/* Its latest failed run, else its latest. */
RunRecord *records_of_job(struct records *records, uid_t asker, const char *job_id);
void records_search(const struct records *records, struct run_search *search);

struct record_entry {
    struct run_name name;
    uint64_t saved_us;
    bool open, failed;
};

/* From the index alone: each record that the asker may see and that may be of this job ("" for any). */
void records_each(const struct records *records, uid_t asker, const char *job_id,
                  void (*found)(void *context, const struct record_entry *entry), void *context);
/* The asker's own, or for root anyone's. */
RunRecord *records_find(struct records *records, uid_t asker, const RunKey *key);
