/* Memory, descriptors and small files. Running out of memory aborts: every size that a peer controls is capped. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define PRINTF_LIKE(format_index) [[gnu::format(printf, format_index, (format_index) + 1)]]
#define SWAP(a, b)                                                                                                     \
    do {                                                                                                               \
        typeof(a) swapped = (a);                                                                                       \
        (a) = (b);                                                                                                     \
        (b) = swapped;                                                                                                 \
    } while (0)

#define MILLISECOND UINT64_C(1000)
#define SECOND UINT64_C(1000000)

/* The status of a program of ours that ran out of descriptors or memory where it cannot do without. */
#define EXIT_STARVED 126

#define AUTO_FREE [[gnu::cleanup(free_indirect)]]
#define AUTO_CLOSE [[gnu::cleanup(close_fd)]]

void free_indirect(void *pointer_to_pointer);
/* Closes *fd if it is open and sets it to -1. Keeps errno. */
void close_fd(int *fd);
int take_fd(int *fd);

[[gnu::returns_nonnull]] void *xcalloc(size_t count, size_t size);
[[gnu::returns_nonnull]] void *xrealloc(void *old, size_t count, size_t size);
[[gnu::returns_nonnull]] char *xstrdup(const char *text);
[[gnu::returns_nonnull]] void *xmemdup(const void *data, size_t size);
[[gnu::returns_nonnull]] PRINTF_LIKE(1) char *xasprintf(const char *format, ...);

/* Appends to an array that only this macro has grown, such as a repeated field: APPEND(report->ranks, report->n_ranks,
 * 7). */
#define APPEND(array, count, value)                                                                                    \
    do {                                                                                                               \
        if (((count) & ((count) - 1)) == 0)                                                                            \
            (array) = xrealloc((array), (count) ? 2 * (size_t)(count) : 1, sizeof(typeof(*(array))));                  \
        (array)[(count)] = (value);                                                                                    \
        (count)++;                                                                                                     \
    } while (0)

/* A queue of bytes; zeroed is empty. The bytes held are data[0..size). */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t consumed; /* free space before data */
    size_t capacity;
};

/* Returns room for `more` bytes after those held; the caller adds what it used to `size`. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t more);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

/* Reads the start of a small file, such as those of /proc, and ends it with NUL. Returns the length or -errno. */
PRINTF_LIKE(3) ssize_t read_text(char *text, size_t capacity, const char *path_format, ...);
/* Appends a whole file, and a NUL that `size` does not count. -EFBIG past the limit. */
int read_file(int directory_fd, const char *path, size_t limit, struct buffer *content);
/* -1 unless it is ours and closed to others, since they may be able to write where it is. */
int open_private_directory(const char *path, bool make);
/* Writes to a file that exists, in one call, as those of /proc and /sys need. */
int write_text(int directory_fd, const char *path, const char *text);
/* Blocks until all is written, also on a non-blocking descriptor. Returns how much was; errno says why not all. */
size_t write_all(int fd, const void *data, size_t size);
/* The number after `name` where that starts a line of `text`, as in "oom_kill 3" or "Uid:\t1000". */
bool find_number(const char *text, const char *name, uint64_t *number);

/* Whether an errno means that the process or the node has run out of something. */
bool is_shortage(int error);

void sort_ranks(uint32_t *ranks, size_t count);

uint64_t monotonic_us(void);
uint64_t realtime_us(void);
/* This node's name, as the kernel has it. */
const char *own_host(void);
/* Whether two names are one host's, ignoring letter case and a domain that only one of them has. */
bool same_host(const char *a, const char *b);
