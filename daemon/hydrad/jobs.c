#include "jobs.h"

#include "digest.h"
#include "fields.h"
#include "letter.h"
#include "run_cgroup.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_JOBS 16384
#define MAX_KEY_LENGTH 255
#define MAX_JOB_SIZE (64 << 10)
/* An ended job is remembered for a while, to refuse launches and messages that come late. */
#define AFTERLIFE (600 * SECOND)
#define PRUNE_EVERY 256
/* An empty record that outlasts the boot. */
#define PLUGIN_MARKER "expected"

struct jobs {
    struct store *store;
    const char *boot_id;
    Job **list;
    size_t count, made;
    bool expected;
};

static uint64_t boottime_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

bool job_key_valid(const JobKey *key)
{
    return key && *key->scheduler && *key->id && strlen(key->scheduler) <= MAX_KEY_LENGTH &&
           strlen(key->id) <= MAX_KEY_LENGTH;
}

bool same_job_id(const JobKey *a, const JobKey *b)
{
    return a && b && strcmp(a->id, b->id) == 0 && strcmp(a->scheduler, b->scheduler) == 0;
}

bool same_job(const JobKey *a, const JobKey *b)
{
    return same_job_id(a, b) && a->attempt == b->attempt;
}

bool job_belongs_to(const Job *job, uid_t uid)
{
    return job && job->has_uid && job->uid == uid;
}

static char *file_name(const struct jobs *jobs, const JobKey *key)
{
    AUTO_FREE char *text = xasprintf("%zu %s %s %u", strlen(key->id), key->id, key->scheduler, key->attempt);
    AUTO_FREE char *name = hashed_name(text);
    return xasprintf("%s.%s", jobs->boot_id, name);
}

static bool expired(const Job *job)
{
    if (job->expires_us && job->expires_us <= boottime_us())
        return true;
    return job->state != JOB__STATE__ENDED && job->entry && *job->entry->cgroup &&
           access(job->entry->cgroup, F_OK) < 0 && errno == ENOENT;
}

/* Forgets the expired attempts of one job, or with no key all that have expired. */
static void prune(struct jobs *jobs, const JobKey *key)
{
    size_t kept = 0;
    for (size_t i = 0; i < jobs->count; i++) {
        Job *job = jobs->list[i];
        if ((!key || same_job_id(key, job->key)) && expired(job)) {
            AUTO_FREE char *name = file_name(jobs, job->key);
            store_remove(jobs->store, name);
            message_free(job);
        } else {
            jobs->list[kept++] = job;
        }
    }
    jobs->count = kept;
}

static void on_file(void *context, const struct stored_file *file)
{
    struct jobs *jobs = context;
    if (strcmp(file->name, PLUGIN_MARKER) == 0) {
        jobs->expected = true;
        return;
    }
    bool this_boot = strncmp(file->name, jobs->boot_id, strlen(jobs->boot_id)) == 0;
    Job *job = this_boot ? store_get(jobs->store, file->name, &job__descriptor) : nullptr;
    if (job && job_key_valid(job->key)) {
        APPEND(jobs->list, jobs->count, job);
    } else {
        message_free(job);
        store_remove(jobs->store, file->name);
    }
}

struct jobs *jobs_open(struct loop *loop, const char *state_directory, const char *boot_id)
{
    struct jobs *jobs = xcalloc(1, sizeof *jobs);
    jobs->store = store_open(loop, state_directory, "jobs");
    jobs->boot_id = boot_id;
    store_scan(jobs->store, on_file, jobs);
    prune(jobs, nullptr);
    return jobs;
}

struct store *jobs_store(const struct jobs *jobs)
{
    return jobs->store;
}

bool jobs_expected(const struct jobs *jobs)
{
    return jobs->expected;
}

uint64_t job_time_used(const Job *job)
{
    return job->time_used_us + (job->state == JOB__STATE__RUNNING ? boottime_us() - job->clock_us : 0);
}

static Job *find(struct jobs *jobs, const JobKey *key, bool latest)
{
    if (!job_key_valid(key))
        return nullptr;
    prune(jobs, key);
    Job *found = nullptr;
    for (size_t i = 0; i < jobs->count; i++) {
        Job *job = jobs->list[i];
        if (latest ? same_job_id(job->key, key) && (!found || job->key->attempt > found->key->attempt)
                   : same_job(job->key, key))
            found = job;
    }
    return found;
}

const Job *jobs_get(struct jobs *jobs, const JobKey *key)
{
    return find(jobs, key, false);
}

const Job *jobs_named(struct jobs *jobs, const JobKey *key)
{
    const Job *latest = find(jobs, key, true);
    bool stands_in = latest && (key->attempt == 0 || (latest->unnumbered && latest->state < JOB__STATE__ENDING));
    return stands_in ? latest : find(jobs, key, false);
}

Job *const *jobs_list(struct jobs *jobs, size_t *count)
{
    prune(jobs, nullptr);
    *count = jobs->count;
    return jobs->list;
}

static Refusal *check_update(const Job *job, const Job *update)
{
    const char *id = update->key->id;
    bool over = update->state >= JOB__STATE__ENDING;
    if (!job && !over && (!update->has_uid || update->state == JOB__STATE__UNCHANGED))
        return refusal_new(REFUSAL__REASON__BAD_REQUEST, "give its state and its user", "job %s is not known here yet",
                           id);
    if (job && job->has_uid && update->has_uid && job->uid != update->uid)
        return refusal_new(REFUSAL__REASON__JOB, "a job keeps its user; check the id", "job %s belongs to uid %u", id,
                           job->uid);
    if (job && job->state >= JOB__STATE__ENDING && update->state != JOB__STATE__UNCHANGED && !over)
        return refusal_new(REFUSAL__REASON__JOB, "give a new attempt number if it was requeued",
                           "attempt %u of job %s is over", job->key->attempt, id);
    const ProtobufCBinaryData inquiry = update->inquiry_command;
    if (inquiry.len && (inquiry.data[0] != '/' || inquiry.data[inquiry.len - 1]))
        return refusal_new(REFUSAL__REASON__BAD_REQUEST, "give its absolute path", "the inquiry command is malformed");
    if (!over && update->entry && *update->entry->cgroup && !is_cgroup2(update->entry->cgroup))
        return refusal_new(REFUSAL__REASON__BAD_REQUEST, "give the absolute path of the job's directory in that mount",
                           "%s is not a cgroup v2 directory", update->entry->cgroup);
    return nullptr;
}

static void merge_limits(Job *job, const Job *update)
{
    job->time_used_us = update->time_used_us ?: job_time_used(job);
    job->clock_us = boottime_us();
    job->time_limit_us = update->time_limit_us ?: job->time_limit_us;
    job->cputime_limit_us = update->cputime_limit_us ?: job->cputime_limit_us;
    job->memory_limit_bytes = update->memory_limit_bytes ?: job->memory_limit_bytes;
}

static void merge_evidence_sources(Job *job, const Job *update)
{
    AUTO_MESSAGE Job *copy = message_copy(update);
    if (update->inquiry_command.len)
        SWAP(job->inquiry_command, copy->inquiry_command);
    if (update->n_signal_meanings) {
        SWAP(job->signal_meanings, copy->signal_meanings);
        SWAP(job->n_signal_meanings, copy->n_signal_meanings);
    }
}

static void merge(Job *job, const Job *update)
{
    merge_limits(job, update);
    merge_evidence_sources(job, update);
    bool was_ended = job->state == JOB__STATE__ENDED;
    if (update->state != JOB__STATE__UNCHANGED && !was_ended)
        job->state = update->state;
    job->unnumbered |= update->unnumbered;
    if (update->has_uid) {
        job->has_uid = true;
        job->uid = update->uid;
    }
    job->joined_by_offer |= update->joined_by_offer;
    if (update->entry)
        SET_MESSAGE(job->entry, update->entry);
    /* The first specific reason stands: the scheduler may well call the remains of the job "completed". */
    if (job->reason <= JOB__REASON__COMPLETED && update->reason != JOB__REASON__UNKNOWN) {
        job->reason = update->reason;
        set_text(&job->grounds, update->grounds);
    }
    if (*update->detail)
        set_text(&job->detail, update->detail);
    if (job->state == JOB__STATE__ENDED)
        job->expires_us = boottime_us() + AFTERLIFE;
    else if (update->lease_us)
        job->expires_us = boottime_us() + update->lease_us;
    else if (update->expires_us)
        job->expires_us = update->expires_us;
}

Refusal *jobs_update(struct jobs *jobs, const Job *update, const Job **result)
{
    if (!job_key_valid(update->key) || (unsigned)update->state > JOB__STATE__ENDED ||
        job__get_packed_size(update) > MAX_JOB_SIZE)
        return refusal_new(REFUSAL__REASON__BAD_REQUEST, "give a scheduler and an id of 1 to 255 bytes, and a state",
                           "the job record is malformed or over 64 KiB");
    Job *job = find(jobs, update->key, false);
    if (!job && update->key->attempt == 0)
        job = find(jobs, update->key, true);
    Refusal *refusal = check_update(job, update);
    if (refusal)
        return refusal;
    if (!job) {
        if (++jobs->made % PRUNE_EVERY == 0)
            prune(jobs, nullptr);
        if (jobs->count >= MAX_JOBS)
            return refusal_new(REFUSAL__REASON__RESOURCES, "check that the scheduler's plugin reports jobs that end",
                               "hydrad already holds %d job records", MAX_JOBS);
        job = message_new(&job__descriptor);
        job->key = message_copy(update->key);
        APPEND(jobs->list, jobs->count, job);
    }
    merge(job, update);
    AUTO_FREE char *name = file_name(jobs, job->key);
    store_put(jobs->store, name, job, false);
    if (!jobs->expected) {
        Job marker = JOB__INIT;
        marker.state = JOB__STATE__ENDED;
        store_put(jobs->store, PLUGIN_MARKER, &marker, false);
        jobs->expected = true;
    }
    *result = job;
    return nullptr;
}

static void take_letter(void *jobs, const Job *update)
{
    const Job *job;
    message_free(jobs_update(jobs, update, &job));
}

void jobs_catch_up(struct jobs *jobs, const char *socket_path)
{
    letters_collect(socket_path, take_letter, jobs);
}
