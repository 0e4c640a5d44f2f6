/* What the parts of hydrun's service to the ranks share: names, exchanges between chosen ranks, and spawn. */
#pragma once

#include "cli/hydrun/run.h"

#include <sys/queue.h>

/* Who is owed an answer. */
struct asker {
    struct node *node;
    uint64_t ticket;
    bool pmix;
};

/* Ranks that were started together. */
struct group {
    struct run *run;
    const Launch *launch;
    struct tree *tree;
    struct node *nodes;
    size_t node_count;
    Layout *layout;       /* made when it is first wanted */
    uint32_t *rank_hosts; /* likewise */
    bool knows_layout;    /* its nodes have been sent it */

    struct asker spawner;
    uint32_t spawner_rank; /* within its own group */
    bool drained, dismissed;
};

struct service {
    struct run *run;
    struct group **groups;
    size_t group_count;

    void *names; /* a tsearch() tree */
    size_t name_bytes;
    LIST_HEAD(, lookup) lookups;
    TAILQ_HEAD(, gathering) gatherings;
    TAILQ_HEAD(, fetch) fetches;
    uint64_t fetch_count;
    uint32_t gathering_count;
    size_t gathered_bytes;
};

/* service.c. `answer` may be NULL for a plain success. */
void answer_asker(const struct asker *asker, const Answer *answer);
/* PMIx servers of different nodes, with one message for each link. It sorts them. */
void answer_askers(struct asker *askers, size_t count, const Answer *answer);
void refuse_asker(const struct asker *asker);
Layout *group_layout(struct group *group);

/* names.c */
void names_publish(struct service *service, const struct asker *asker, const Name *name);
void names_look_up(struct service *service, const struct asker *asker, const Name *name);
void names_unpublish(struct service *service, const struct asker *asker, const Name *name);

/* exchange.c */
void exchange_gather(struct service *service, const struct asker *asker, const Gather *gather);
void exchange_fetch(struct service *service, const struct asker *asker, const Member *member);
void exchange_supply(struct service *service, const Answer *supply);
void exchange_forget_node(struct service *service, const struct node *node);

/* spawn.c */
void spawn_group(struct service *service, const struct asker *asker, const Spawn *spawn);
