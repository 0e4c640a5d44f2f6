/* Connections that send requests: who may ask what, and the answers' way back. */
#pragma once

#include "budget.h"
#include "link.h"
#include "runs.h"

#define MAX_BACKLOG ((size_t)1 << 20)

struct client {
    TAILQ_ENTRY(client) entry; /* unless it is a shepherd */
    LIST_ENTRY(client) of_user;
    struct budget *budget;
    size_t bytes, request_bytes; /* all that it is charged for, and that part of it */
    struct daemon *daemon;
    struct link *link;
    uid_t uid;
    pid_t pid;               /* 0 on another node */
    struct run *run;         /* the one whose shepherd it is */
    struct run *taken_by;    /* the one that is starting in the place that it offered */
    Request *request;        /* the one that it awaits an answer to */
    uint64_t asked_us;       /* monotonic */
    struct wait wait;        /* for that answer */
    struct wait tie;         /* to its run */
    struct survey *survey;   /* its answer, while a task completes it */
    size_t testimonies_owed; /* asked for while it awaited another answer */
    Terminated terminated;   /* the runs that it has had signalled */
    uint64_t turn;           /* of the loop, when it last asked */
    unsigned answers_in_turn;
    void (*next_step)(struct client *client);
    struct timer lifetime, postponement;
};

/* Takes a new connection to the Unix socket. */
void client_accept(struct daemon *daemon, int fd);
void client_add(struct daemon *daemon, struct link *link, uid_t uid, pid_t pid);
/* From now on it is that run's shepherd, and lasts no longer than the run. */
void client_tie(struct client *client, struct run *run);

/* Frees it, and returns its socket. */
int client_release(struct client *client);

/* To resume a wait with: takes the client's `next_step` in its user's turn, since hundreds may be woken at once. */
void client_resume(void *context);

/* Each ends the request in hand. */
void client_reply(struct client *client, const Reply *reply);
void client_refuse(struct client *client, Refusal *refusal); /* frees it */
#define CLIENT_ANSWER(client, BODY, field, value)                                                                      \
    client_reply(client, &(Reply){ PROTOBUF_C_MESSAGE_INIT(&reply__descriptor), .body_case = REPLY__BODY_##BODY,       \
                                   .field = (value) })

/* Requests that are answered, now or later; each finds its message in `request`. */
void answer_enrol(struct client *client);
void answer_claim(struct client *client);
void answer_testify(struct client *client);
void answer_conclude(struct client *client);
void answer_inquest(struct client *client);
void answer_why(struct client *client);
void answer_status(struct client *client);
void answer_list(struct client *client);
void answer_events(struct client *client);
void answer_metrics(struct client *client);
void answer_order(struct client *client);
void answer_drain(struct client *client);
void answer_reload(struct client *client);
void answer_about_job(struct client *client);
void answer_job(struct client *client);
void answer_offer(struct client *client);
void answer_terminate(struct client *client);
void answer_watch(struct client *client);

/* What a shepherd tells, with no answer. */
void hear_started(struct client *shepherd, const Request *request);
void hear_finished(struct client *shepherd, const Request *request);
void hear_conclude(struct client *shepherd, const Request *request);
void hear_fallback(struct client *shepherd, const Request *request);
void hear_outcome(struct client *shepherd, const Request *request);
