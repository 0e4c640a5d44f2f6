/* The deaths that the tracer saw in one run, in bounded memory. */
#pragma once

#include "death_event.h"
#include "message.h"

#define MAX_SIGHTINGS 64
/* In all of a user's runs. Past it each run still keeps enough for a testimony. */
#define MAX_USER_DEATHS 32768

/* Zeroed is empty. */
struct deaths {
    uint32_t shepherd_pid, launcher_pid;
    struct death *list; /* oldest first */
    size_t count;
};

/* `user_count` is how many all the runs of its user hold. */
void deaths_add(struct deaths *deaths, const struct death_event *event, size_t user_count);
void deaths_free(struct deaths *deaths);
/* Adds those that say most, in the order in which they happened. */
void deaths_testify(const struct deaths *deaths, const RunRecord *record, Testimony *testimony);
/* Whether a pid is one of the run's, dead of SIGKILL or started by its shepherd; and if so its rank, or -1. */
bool deaths_identify(const struct deaths *deaths, const RunRecord *record, uint32_t pid, int32_t *rank);
