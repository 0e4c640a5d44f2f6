/* The PMI protocols, apart from any I/O: bytes come into a session's `input` and replies leave by its `output`. */
#pragma once

#include "server.h"
#include "store.h"

#include <sys/queue.h>

/* What clients are told. They split longer values themselves. */
#define PMI_KVSNAME_MAX 256
#define PMI_KEY_MAX 64
#define PMI_VALUE_MAX 1024

/* What clients are held to. */
#define PMI_REQUEST_LIMIT ((size_t)16 << 10)
#define PMI_CONNECTIONS_LIMIT 256           /* of one rank, at a time */
#define PMI_PUTS_LIMIT ((size_t)16 << 20)   /* of one node, between two barriers */
#define PMI_STORE_LIMIT ((size_t)512 << 20) /* of the whole run */

struct pmi_rank {
    uint32_t number; /* within its group */
    uint32_t app, token;
    uint32_t connections;
    bool in_barrier;
};

/* One connection's conversation. A rank may have several, at once or in turn. */
struct pmi_session {
    TAILQ_ENTRY(pmi_session) entry;
    struct pmi_node *node;
    struct pmi_rank *rank; /* NULL until it has shown a token */
    ino_t socket;
    const struct pmi_protocol *protocol;
    struct buffer input, output;
    const char *refusal; /* why it is to be turned away once its rank is known */
    char *failure;       /* why it must be closed now; reads after "rank N " */
    bool joined;         /* from init to finalize */
    bool aborted;
    bool in_barrier;

    uint64_t ticket; /* of what it has asked of hydrun; 0 if nothing */
    Ask__BodyCase asked;

    /* The spawn request being read. PMI-1's takes many lines. */
    Spawn *spawn;
    size_t spawn_bytes;
    bool in_spawn, in_arguments;
    uint64_t spawn_parts;
    /* PMI-2's requests that wait, and the threads that sent them. */
    char *awaited_attribute, *attribute_thread, *barrier_thread, *asking_thread;
};

/* What this node's sessions share. */
struct pmi_node {
    const Launch *launch;
    char kvsname[48];
    struct pmi_rank *ranks;
    size_t count, in_barrier;
    TAILQ_HEAD(, pmi_session) sessions; /* oldest first */
    struct pmi_store store, attributes;
    struct buffer puts;
    uint64_t tickets;
    bool told_of_mapping;
    const struct pmi_events *events;
    void *context;
    /* A session has output that its own input did not prompt. It must not be closed from here. */
    void (*wake)(struct pmi_session *session);
};

struct pmi_protocol {
    /* Serves the first request of `input` and returns its size, or 0 if it is incomplete. */
    size_t (*serve)(struct pmi_session *session);
    void (*leave_barrier)(struct pmi_session *session);
    /* `value` is what a lookup has found, and NULL after any failure. */
    void (*answer)(struct pmi_session *session, const char *value);
};

extern const struct pmi_protocol pmi1_protocol, pmi2_protocol;

/* The caller has set `launch`, `events`, `context` and `wake`. */
void pmi_node_init(struct pmi_node *node, const uint32_t *ranks, const uint32_t *apps, size_t count);
void pmi_node_clear(struct pmi_node *node);
void pmi_node_release(struct pmi_node *node, const uint8_t *puts, size_t size);
void pmi_node_answer(struct pmi_node *node, const Answer *answer);

/* `rank` is NULL unless the connection is an inherited one. */
void pmi_session_open(struct pmi_session *session, struct pmi_node *node, struct pmi_rank *rank);
/* Serves every whole request in `input`, unless one sets `failure`. */
void pmi_session_serve(struct pmi_session *session);
/* Tells the node's owner what the end of this session means, and clears it. */
void pmi_session_close(struct pmi_session *session);
void pmi_session_clear(struct pmi_session *session);

/* For the protocols. */

enum pmi_access { PMI_ANYONE, PMI_RANKS };

struct pmi_command {
    const char *name;
    enum pmi_access access;
    void (*serve)(struct pmi_session *session, const struct buffer *request);
};

/* A request is a block of NAME=VALUE. NULL if it has no such field. */
const char *pmi_field(const struct buffer *request, const char *name);
/* Fails the session if it has none. */
const char *pmi_required_field(struct pmi_session *session, const struct buffer *request, const char *name);
/* `commands` ends with an unnamed one. */
void pmi_dispatch(struct pmi_session *session, const struct pmi_command *commands, const struct buffer *request);
PRINTF_LIKE(2) void pmi_fail(struct pmi_session *session, const char *format, ...);

/* `token` is not needed on an inherited descriptor. Those that return false have failed the session. */
bool pmi_join(struct pmi_session *session, const char *token);
bool pmi_put(struct pmi_session *session, const struct buffer *request);
/* NULL if there is no such key. */
const char *pmi_get(struct pmi_session *session, const char *key);
void pmi_enter_barrier(struct pmi_session *session);
void pmi_finalize(struct pmi_session *session);
void pmi_abort(struct pmi_session *session, const char *code, const char *message);
void pmi_ask(struct pmi_session *session, Ask *ask);
/* Publishes, looks up or unpublishes. */
void pmi_ask_name(struct pmi_session *session, Ask__BodyCase what, const char *service, const char *port);

/* spawn.c */
void pmi_spawn_add(struct pmi_session *session, const char *field);
void pmi_spawn_ask(struct pmi_session *session);
