#include "memory.h"

#include "thread.h"
#include "util.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Only the start of a large mapping is watched. That is where MPI_Init's allocations are in the heap. */
#define MAPPING_SPAN ((size_t)1 << 30)
#define MAPPING_BYTES ((size_t)16 << 20)
#define KIND_BYTES ((size_t)48 << 20)
/* A private mapping larger than that holds the program's arrays, which must not crowd out a fabric's queues. */
#define ARRAY_BYTES ((size_t)256 << 10)

#define PAGE_PRESENT (UINT64_C(1) << 63)

enum kind { SHARED, HEAP, OTHER, KINDS };

/* A library that waits in vain changes up to 5 words of the heap and 5 of other private memory. The rest is for the
 * program's own counters. */
static const size_t allowed_words[KINDS] = { [SHARED] = 1, [HEAP] = 8, [OTHER] = 8 };

struct page {
    uintptr_t address;
    enum kind kind;
    uint64_t digest;
    /* From when it was first seen to change: */
    uint64_t *copy;
    bool *differed; /* by word */
    size_t differences;
};

/* Valid until the next call. A page that has gone reads as zeros. */
static const uint64_t *read_page(pid_t pid, uintptr_t address)
{
    static uint64_t *words;
    words = words ?: xcalloc(1, getpagesize());
    if (!remote_read(pid, address, words, getpagesize()))
        memset(words, 0, getpagesize());
    return words;
}

static size_t words_per_page(void)
{
    return getpagesize() / sizeof(uint64_t);
}

static uint64_t digest(const uint64_t *words)
{
    uint64_t sum = 0;
    for (size_t i = 0, count = words_per_page(); i < count; i++)
        sum = (sum << 5 | sum >> 59) * 0x9e3779b97f4a7c15 + words[i];
    return sum;
}

/* Reading a page that is not resident would bring it in, at the job's expense. Returns the bytes watched. */
static size_t watch_mapping(struct memory *memory, int pagemap_fd, uintptr_t start, uintptr_t end, enum kind kind)
{
    size_t page_size = getpagesize(), count = MIN(end - start, MAPPING_SPAN) / page_size, watched = 0;
    size_t budget = kind == OTHER && end - start > KIND_BYTES ? ARRAY_BYTES : MAPPING_BYTES;
    AUTO_FREE uint64_t *entries = xcalloc(count, sizeof *entries);
    if (pread(pagemap_fd, entries, count * sizeof *entries, (off_t)(start / page_size * sizeof *entries)) < 0)
        return 0;
    for (size_t i = 0; i < count && watched < budget; i++) {
        if (entries[i] & PAGE_PRESENT) {
            struct page page = { .address = start + i * page_size, .kind = kind };
            page.digest = digest(read_page(memory->pid, page.address));
            APPEND(memory->pages, memory->page_count, page);
            watched += page_size;
        }
    }
    return watched;
}

bool memory_watch(struct memory *memory, pid_t pid)
{
    *memory = (struct memory){ .pid = pid };
    AUTO_FREE char *maps_path = xasprintf("/proc/%d/maps", pid);
    AUTO_FREE char *pagemap_path = xasprintf("/proc/%d/pagemap", pid);
    AUTO_CLOSE int pagemap_fd = open(pagemap_path, O_RDONLY | O_CLOEXEC);
    FILE *maps = pagemap_fd < 0 ? nullptr : fopen(maps_path, "re");
    if (!maps)
        return false;

    size_t watched[KINDS] = {}, capacity = 0;
    AUTO_FREE char *line = nullptr;
    while (getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        const char *permissions = rest + 1;
        enum kind kind = permissions[3] == 's' ? SHARED : strstr(rest, " [heap]\n") ? HEAP : OTHER;
        if (strstr(rest, " [stack]\n")) {
            memory->stack_start = start;
            memory->stack_end = end;
        } else if (permissions[1] == 'w' && watched[kind] < KIND_BYTES) {
            watched[kind] += watch_mapping(memory, pagemap_fd, start, end, kind);
        }
    }
    fclose(maps);
    return memory->page_count > 0;
}

static void compare_page(pid_t pid, struct page *page)
{
    const uint64_t *words = read_page(pid, page->address);
    if (page->copy) {
        for (size_t i = 0, count = words_per_page(); i < count; i++) {
            if (words[i] != page->copy[i] && !page->differed[i]) {
                page->differed[i] = true;
                page->differences++;
            }
        }
    } else if (digest(words) != page->digest) {
        page->copy = xmemdup(words, getpagesize());
        page->differed = xcalloc(words_per_page(), sizeof *page->differed);
    }
}

static bool compare_pages(struct memory *memory, bool all)
{
    size_t changed[KINDS] = {};
    for (struct page *page = memory->pages; page < memory->pages + memory->page_count; page++) {
        if (all || page->copy)
            compare_page(memory->pid, page);
        if (page->copy && (changed[page->kind] += page->differences ?: 1) > allowed_words[page->kind])
            return false;
    }
    return true;
}

bool memory_still(struct memory *memory)
{
    return compare_pages(memory, true);
}

bool memory_glance(struct memory *memory)
{
    return compare_pages(memory, false);
}
