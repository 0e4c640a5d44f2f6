/* Whether a process's memory stands still. Reading it disturbs nothing.
 *
 * A rank that waits in vain changes only a few counters. Computing changes more, and so do messages that pass through
 * queues in shared memory or an adapter's. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct memory {
    pid_t pid;
    uintptr_t stack_start, stack_end; /* the main thread's, which is not watched */
    struct page *pages;
    size_t page_count;
};

/* Takes a digest of each page, of as many as can be read quickly. */
bool memory_watch(struct memory *memory, pid_t pid);
/* Whether, since then, no more words have been seen to change than in a rank that waits. */
bool memory_still(struct memory *memory);
/* Likewise, but it reads only the pages that have changed before. */
bool memory_glance(struct memory *memory);
