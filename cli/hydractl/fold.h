/* Hosts that gave the same answer. */
#pragma once

#include "util.h"

struct alike {
    char *text;
    const char **hosts;
    size_t count;
    void *data; /* the caller's: NULL at first, and freed with the fold */
};

/* Zeroed is empty. The groups are in the order of their first hosts. */
struct fold {
    struct alike **groups;
    size_t count;
    void *index;
};

#define AUTO_FOLD [[gnu::cleanup(fold_free)]]

/* Copies `text`; `host` must outlive the fold. */
struct alike *fold_add(struct fold *fold, const char *host, const char *text);
void fold_free(struct fold *fold);
/* "node[01-16]". The caller frees it. */
char *alike_hosts(const struct alike *alike);
