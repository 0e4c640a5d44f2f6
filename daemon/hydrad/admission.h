/* Who may have a shepherd started here: root, the members of allow_groups, and the owner of a live job. */
#pragma once

#include "daemon.h"
#include "message.h"

/* Returns a refusal, or NULL and the user's job. With no job, admit_user() has yet to find an allowed group. */
Refusal *admit_job(struct daemon *daemon, uid_t uid, const JobKey *named, const Job **job);

struct admission {
    struct daemon *daemon;
    const JobKey *named;
    bool has_job;
    Handover *handover; /* comes with the uid and the gid of the credential, and gets the user's gid and groups */
    int connection;
    Refusal *(*start)(void *context);              /* in a task, if the user is admitted */
    void (*done)(void *context, Refusal *refusal); /* then on the loop; it takes the refusal */
    void *context;

    /* Zeroed by the caller. */
    struct lookup *lookup;
    struct wait turn;
    struct timer patience;
    bool told;
    Refusal *refusal;
};

/* The admission must live until `done`, which may be at once. */
void admit_user(struct admission *admission);
/* After a reload: launches that wait for the name service are held to the new allow_groups. */
void admission_reconsider(void);
/* Looks up a live job's user ahead of time, so that even its first launch can do without the name service. */
void admission_foresee(struct daemon *daemon, const Job *job);
/* The same for every job, now and at intervals. It takes the daemon. */
void admission_foresee_always(void *context);
