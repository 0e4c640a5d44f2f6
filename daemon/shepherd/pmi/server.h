/* A node's PMI server. `local` counts this node's ranks from 0. */
#pragma once

#include "loop.h"
#include "message.h"
#include "text.h"
#include "variables.h"

/* What every rank gets with --pmi=fd. */
#define PMI_DESCRIPTOR 6

/* A request for hydrun, built in place. */
#define ASK(CASE, field, value)                                                                                        \
    (&(Ask){ PROTOBUF_C_MESSAGE_INIT(&ask__descriptor), .body_case = ASK__BODY_##CASE, .field = (value) })
/* PMIx's names for a group, from the run and the group's number plus one, and for its servers. */
#define NAMESPACE_FORMAT "hydrad_" RUN_ID_FORMAT "@%" PRIu32
#define SERVER_NAMESPACE "hydrad"

struct pmi_server;

struct pmi_events {
    /* A process has joined as this rank, perhaps not the first. Its socket has this inode. */
    void (*initialised)(void *context, size_t local, ino_t socket);
    void (*finalized)(void *context, size_t local);
    /* The rank's last open connection has closed. */
    void (*disconnected)(void *context, size_t local);
    void (*aborted)(void *context, size_t local, int code, const char *message);
    void (*entered_barrier)(void *context, size_t local);
    /* All local ranks are in the barrier. `puts` is Barrier.puts. */
    void (*barrier_full)(void *context, const uint8_t *puts, size_t size);
    /* The value of PMI_hwloc_xmlfile, or NULL. */
    const char *(*topology_file)(void);
    /* A rank's request cannot be served, and its connection is closed; `why` reads after "rank N ". */
    void (*misbehaved)(void *context, size_t local, const char *why);
    /* The same, for no fault of the rank's. `local` is SIZE_MAX if it is not known which rank that is. */
    void (*refused)(void *context, size_t local, const char *why);
    /* For hydrun, whose answer goes to pmi_server_answer(). */
    void (*ask)(void *context, Ask *ask);
    /* The first rank has asked for a process mapping that is too long to give. */
    void (*lacks_mapping)(void *context);
    /* The run's user has connected to speak PMIx. The receiver takes `fd`, of which nothing has been read.
     * With a `refusal`, which reads after "rank N ", the user is not known and must not be served. */
    void (*spoke_pmix)(void *context, int fd, ino_t socket, const char *refusal);
};

/* `launch` outlives the server. `ranks` are numbered in the run. `apps` gives each local rank's index in launch->apps.
 */
int pmi_server_new(struct loop *loop, const Launch *launch, const uint32_t *ranks, const uint32_t *apps, size_t count,
                   const struct pmi_events *events, void *context, struct pmi_server **server);
void pmi_server_free(struct pmi_server *server);

/* Appends the rank's variables to a block of NAME=VALUE. */
void pmi_server_environment(const struct pmi_server *server, size_t local, struct buffer *block);
/* With launch->pmi_descriptor: returns the rank's end of its connection, for the caller to close, or -errno. */
int pmi_server_open_descriptor(struct pmi_server *server, size_t local);

/* Ends the barrier, with every node's puts. */
void pmi_server_release(struct pmi_server *server, const uint8_t *puts, size_t size);
void pmi_server_answer(struct pmi_server *server, const Answer *answer);
/* Serves what a rank has already sent: its abort or finalize must be known before its end is weighed.
 * `server` may be NULL. */
void pmi_server_catch_up(struct pmi_server *server, size_t local);
