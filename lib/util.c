#include "util.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void free_indirect(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

void close_fd(int *fd)
{
    int error = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = error;
}

int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static void *allocated(void *memory)
{
    if (!memory) {
        warnx("out of memory");
        abort();
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return allocated(calloc(count ?: 1, size ?: 1));
}

void *xrealloc(void *old, size_t count, size_t size)
{
    return allocated(reallocarray(old, count ?: 1, size ?: 1));
}

char *xstrdup(const char *text)
{
    return allocated(strdup(text));
}

void *xmemdup(const void *data, size_t size)
{
    void *copy = xrealloc(nullptr, size, 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *xasprintf(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? nullptr : text);
}

static uint8_t *buffer_start(const struct buffer *buffer)
{
    return buffer->data ? buffer->data - buffer->consumed : nullptr;
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (!buffer->data || buffer->consumed + buffer->size + more > buffer->capacity) {
        uint8_t *start = buffer_start(buffer);
        /* Growing unless as much was consumed as must be moved keeps the copying linear. */
        bool grow = !start || buffer->size + more > buffer->capacity || buffer->consumed < buffer->size;
        if (start && buffer->consumed)
            memmove(start, buffer->data, buffer->size);
        if (grow) {
            buffer->capacity = MAX(buffer->capacity, 2 * buffer->size + more);
            start = xrealloc(start, buffer->capacity, 1);
        }
        buffer->data = start;
        buffer->consumed = 0;
    }
    return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (buffer->size) {
        buffer->data += size;
        buffer->consumed += size;
    } else {
        buffer->data = buffer_start(buffer);
        buffer->consumed = 0;
    }
}

void buffer_free(struct buffer *buffer)
{
    free(buffer_start(buffer));
    *buffer = (struct buffer){};
}

ssize_t read_text(char *text, size_t capacity, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    int path_length = vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    text[0] = '\0';
    if (path_length >= (int)sizeof path)
        return -ENAMETOOLONG;

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, capacity - 1);
    if (length < 0)
        return -errno;
    text[length] = '\0';
    return length;
}

int read_file(int directory_fd, const char *path, size_t limit, struct buffer *content)
{
    AUTO_CLOSE int fd = openat(directory_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (size_t total = 0; total <= limit;) {
        size_t step = MAX(total, 4096);
        uint8_t *room = buffer_reserve(content, step);
        ssize_t got = read(fd, room, step);
        if (got < 0)
            return -errno;
        if (got == 0) {
            *room = '\0';
            return 0;
        }
        content->size += got;
        total += got;
    }
    return -EFBIG;
}

int open_private_directory(const char *path, bool make)
{
    if (make)
        mkdir(path, 0700);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    bool is_ours = fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 077);
    return is_ours ? take_fd(&fd) : -1;
}

int write_text(int directory_fd, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(directory_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

size_t write_all(int fd, const void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written >= 0)
            done += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}

bool find_number(const char *text, const char *name, uint64_t *number)
{
    size_t length = strlen(name);
    for (const char *at = text; (at = strstr(at, name)); at++) {
        if ((at == text || at[-1] == '\n') && isblank((unsigned char)at[length])) {
            char *end;
            *number = strtoull(at + length, &end, 10);
            return end != at + length;
        }
    }
    return false;
}

static int compare_ranks(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

bool is_shortage(int error)
{
    return error == EAGAIN || error == ENOMEM || error == ENOBUFS || error == EMFILE || error == ENFILE;
}

void sort_ranks(uint32_t *ranks, size_t count)
{
    if (count)
        qsort(ranks, count, sizeof *ranks, compare_ranks);
}

static uint64_t clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

uint64_t monotonic_us(void)
{
    return clock_us(CLOCK_MONOTONIC);
}

uint64_t realtime_us(void)
{
    return clock_us(CLOCK_REALTIME);
}

const char *own_host(void)
{
    static thread_local char name[HOST_NAME_MAX + 1];
    gethostname(name, sizeof name - 1);
    return name;
}

bool same_host(const char *a, const char *b)
{
    size_t length = MIN(strlen(a), strlen(b));
    if (strncasecmp(a, b, length) != 0)
        return false;
    const char *rest = a[length] ? a + length : b + length;
    return !*rest || (*rest == '.' && !memchr(a, '.', length));
}
