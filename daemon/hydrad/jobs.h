/* What the scheduler's plugins have said about jobs on this node. A Job returned here lives until the next call. */
#pragma once

#include "store.h"

struct jobs;

struct jobs *jobs_open(struct loop *loop, const char *state_directory, const char *boot_id);
/* Learns of the jobs that began while no hydrad was there. The socket must be listening by now. */
void jobs_catch_up(struct jobs *jobs, const char *socket_path);
struct store *jobs_store(const struct jobs *jobs);
/* Merges an update. Returns a refusal for the caller to free, or NULL and the job as it now stands. */
Refusal *jobs_update(struct jobs *jobs, const Job *update, const Job **result);
const Job *jobs_get(struct jobs *jobs, const JobKey *key);
/* The job that a launch means: attempt 0 stands for the latest. */
const Job *jobs_named(struct jobs *jobs, const JobKey *key);
Job *const *jobs_list(struct jobs *jobs, size_t *count);

/* Whether a plugin has ever told this node of a job. */
bool jobs_expected(const struct jobs *jobs);

uint64_t job_time_used(const Job *job);
bool job_key_valid(const JobKey *key);
bool same_job_id(const JobKey *a, const JobKey *b); /* whatever the attempt */
bool same_job(const JobKey *a, const JobKey *b);
bool job_belongs_to(const Job *job, uid_t uid);
