/* The hosts that a run may use, and their slots in the order given. */
#pragma once

#include "hostlist.h"
#include "message.h"

/* One machine, however many names it was given. */
struct host {
    char *name;
    const char *fullest_name;
    uint32_t max_ranks; /* from a host file; 0 for no limit */

    uint32_t rank_count;
    uint32_t order; /* among the hosts that have ranks, by their first */
    Node *node;     /* once it has a rank */
};

/* It owns all that is made from it, so that a refusal at any step leaks nothing. */
struct hosts {
    struct host own;
    const char *own_names[4];
    bool own_was_named;
    struct ifaddrs *interfaces;
    void *by_name; /* a tsearch() tree */
    size_t count, mentions;
    struct ring **rings, **part_rings;
    size_t ring_count;
    char *list, *complaint; /* of what is being read */
    struct hostlist names;
};

/* Consecutive mentions of one host with one count. */
struct host_entry {
    struct host *host;
    uint32_t slots; /* 0 if no count was given */
    uint32_t mentions;
};

struct entries {
    struct hosts *hosts;
    struct host_entry *items;
    size_t count;
    bool says_slots; /* it has Open MPI's slots=N */
};

/* hosts.c */
void hosts_init(struct hosts *hosts, const char *own_alias);
void hosts_free(struct hosts *hosts); /* which may be NULL */
void entries_add(struct entries *entries, struct host *host, uint32_t slots);
/* Adds each host of a list such as a,b[1-4]. */
void entries_add_names(struct entries *entries, const char *names, uint32_t slots, uint32_t max_ranks);
/* Asks the name service whether a host that went by no known name of this node is this node. */
bool resolves_to_this_node(struct hosts *hosts, const struct host *host);
/* Records that `name` means this node. */
void name_this_node(struct hosts *hosts, const char *name);

/* hostfile.c */
void read_host_list(struct entries *entries, const char *list);
void read_host_file(struct entries *entries, const char *path);

/* allocation.c: adds nothing outside a job. `scheduler` is NULL for any. */
void read_allocation(struct entries *entries, const char *scheduler);
/* NULL outside a job. */
JobKey *current_job(void);
