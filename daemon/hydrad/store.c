#include "store.h"

#include "journal.h"

#include <bsd/sys/queue.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file is a checksum and then the message, since a message that was cut short may still parse. */
#define CHECKSUM_SIZE 16
#define MAX_FILE_SIZE (8 << 20)
#define MAX_STRANDED_BYTES (64 << 20)
#define PARTIAL_FILE ".partial"

TAILQ_HEAD(changes, change);

struct change {
    char *name;
    TAILQ_ENTRY(change) entry;
    struct changes *list;
    struct buffer content; /* empty to remove the file */
    bool durable, superseded;
    bool tried; /* the writer's, like `error` */
    int error;
};

struct store {
    struct loop *loop;
    char *path;
    void *latest; /* a tree of the changes that are not on disk, by name */
    struct changes queued, writing, stranded;
    size_t stranded_bytes;
    pthread_mutex_t writer;
    int directory_fd; /* the writer's */
    bool busy;
    int error;
};

int make_directories(const char *path, mode_t mode)
{
    AUTO_FREE char *partial = xstrdup(path);
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, 0755);
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? -errno : 0;
}

static int open_directory(struct store *store)
{
    if (store->directory_fd >= 0)
        return 0;
    int result = make_directories(store->path, 0700);
    if (result < 0)
        return result;
    store->directory_fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return store->directory_fd < 0 ? -errno : 0;
}

static void note_error(struct store *store, int error)
{
    if (error && !store->error)
        journal_print(LOG_WARNING, "cannot write in %s: %s; until that is mended, what belongs there is kept in memory",
                      store->path, strerror(error));
    store->error = error;
}

struct store *store_open(struct loop *loop, const char *parent, const char *name)
{
    struct store *store = xcalloc(1, sizeof *store);
    *store = (struct store){
        .loop = loop, .path = xasprintf("%s/%s", parent, name), .writer = PTHREAD_MUTEX_INITIALIZER, .directory_fd = -1
    };
    TAILQ_INIT(&store->queued);
    TAILQ_INIT(&store->writing);
    TAILQ_INIT(&store->stranded);
    note_error(store, open_directory(store) < 0 || access(store->path, W_OK) < 0 ? errno : 0);
    return store;
}

static int compare_ages(const void *a, const void *b)
{
    const struct stored_file *left = a, *right = b;
    return (left->written_us > right->written_us) - (left->written_us < right->written_us);
}

void store_scan(struct store *store, void (*found)(void *context, const struct stored_file *file), void *context)
{
    DIR *directory = opendir(store->path);
    if (!directory)
        return;
    AUTO_FREE struct stored_file *files = nullptr;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct stat status;
        if (entry->d_name[0] == '.' || fstatat(dirfd(directory), entry->d_name, &status, 0) < 0)
            continue;
        uint64_t written_us = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000;
        APPEND(files, count, ((struct stored_file){ xstrdup(entry->d_name), status.st_size, written_us }));
    }
    closedir(directory);
    if (count)
        qsort(files, count, sizeof *files, compare_ages);
    for (size_t i = 0; i < count; i++) {
        found(context, &files[i]);
        free(files[i].name);
    }
}

static void checksum(const struct buffer *content, uint8_t sum[CHECKSUM_SIZE])
{
    crypto_generichash(sum, CHECKSUM_SIZE, content->data + CHECKSUM_SIZE, content->size - CHECKSUM_SIZE, nullptr, 0);
}

/* Returns errno. */
static int apply(int directory_fd, const struct change *change)
{
    if (!change->content.size)
        return unlinkat(directory_fd, change->name, 0) < 0 && errno != ENOENT ? errno : 0;
    AUTO_CLOSE int fd = openat(directory_fd, PARTIAL_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || write_all(fd, change->content.data, change->content.size) < change->content.size ||
        (change->durable && fsync(fd) < 0) || renameat(directory_fd, PARTIAL_FILE, directory_fd, change->name) < 0 ||
        (change->durable && fsync(directory_fd) < 0))
        return errno;
    return 0;
}

static void write_changes(struct store *store, struct changes *changes)
{
    struct change *change;
    pthread_mutex_lock(&store->writer);
    int error = -open_directory(store);
    TAILQ_FOREACH (change, changes, entry) {
        if (!change->tried)
            change->error = error ?: apply(store->directory_fd, change);
        change->tried = true;
    }
    pthread_mutex_unlock(&store->writer);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->name, ((const struct change *)b)->name);
}

static struct change *find_change(struct store *store, const char *name)
{
    struct change **found = tfind(&(struct change){ .name = (char *)name }, &store->latest, compare_names);
    return found ? *found : nullptr;
}

static size_t footprint(const struct change *change)
{
    return sizeof *change + change->content.capacity;
}

/* To no list, if `list` is NULL. */
static void move_change(struct store *store, struct change *change, struct changes *list)
{
    if (change->list == &store->stranded)
        store->stranded_bytes -= footprint(change);
    if (list == &store->stranded)
        store->stranded_bytes += footprint(change);
    if (change->list)
        TAILQ_REMOVE(change->list, change, entry);
    if (list)
        TAILQ_INSERT_TAIL(list, change, entry);
    change->list = list;
}

static void move_changes(struct store *store, struct changes *from, struct changes *to)
{
    struct change *change, *next;
    TAILQ_FOREACH_SAFE (change, from, entry, next) {
        change->tried = false;
        move_change(store, change, to);
    }
}

static void change_free(struct store *store, struct change *change)
{
    if (!change->superseded)
        tdelete(change, &store->latest, compare_names);
    move_change(store, change, nullptr);
    buffer_free(&change->content);
    free(change->name);
    free(change);
}

static void start_writing(struct store *store);

static void write_in_task(void *context)
{
    struct store *store = context;
    write_changes(store, &store->writing);
}

static void written(void *context)
{
    struct store *store = context;
    struct change *change, *next;
    bool wrote = false;
    int error = 0;
    TAILQ_FOREACH_SAFE (change, &store->writing, entry, next) {
        error = error ?: change->error;
        wrote |= change->content.size > 0;
        if (change->error && !change->superseded)
            move_change(store, change, &store->stranded);
        else
            change_free(store, change);
    }
    TAILQ_FOREACH_SAFE (change, &store->stranded, entry, next) {
        if (store->stranded_bytes <= MAX_STRANDED_BYTES)
            break;
        change_free(store, change);
    }
    if (wrote)
        note_error(store, error);
    if (wrote && !error)
        move_changes(store, &store->stranded, &store->queued);
    store->busy = false;
    start_writing(store);
}

static void start_writing(struct store *store)
{
    if (store->busy || TAILQ_EMPTY(&store->queued))
        return;
    move_changes(store, &store->queued, &store->writing);
    store->busy = task_start(store->loop, write_in_task, written, store) >= 0;
    if (!store->busy)
        move_changes(store, &store->writing, &store->queued);
}

void store_put(struct store *store, const char *name, const void *message, bool durable)
{
    struct change *older = find_change(store, name), *change = xcalloc(1, sizeof *change);
    if (older && older->list == &store->writing) {
        tdelete(older, &store->latest, compare_names);
        older->superseded = true;
    } else if (older) {
        change_free(store, older);
    }
    change->name = xstrdup(name);
    change->durable = durable;
    if (message) {
        buffer_append(&change->content, (uint8_t[CHECKSUM_SIZE]){}, CHECKSUM_SIZE);
        message_pack(message, &change->content);
        checksum(&change->content, change->content.data);
    }
    if (!tsearch(change, &store->latest, compare_names))
        abort();
    move_change(store, change, &store->queued);
    start_writing(store);
}

void store_remove(struct store *store, const char *name)
{
    store_put(store, name, nullptr, false);
}

static void *unpack(const struct buffer *content, const ProtobufCMessageDescriptor *type)
{
    uint8_t sum[CHECKSUM_SIZE];
    if (content->size < CHECKSUM_SIZE)
        return nullptr;
    checksum(content, sum);
    if (memcmp(sum, content->data, CHECKSUM_SIZE) != 0)
        return nullptr;
    return message_unpack(type, nullptr, content->data + CHECKSUM_SIZE, content->size - CHECKSUM_SIZE);
}

void *store_get(struct store *store, const char *name, const ProtobufCMessageDescriptor *type)
{
    const struct change *change = find_change(store, name);
    if (change)
        return unpack(&change->content, type);
    AUTO_FREE char *path = xasprintf("%s/%s", store->path, name);
    struct buffer content = {};
    void *message = read_file(AT_FDCWD, path, MAX_FILE_SIZE, &content) == 0 ? unpack(&content, type) : nullptr;
    buffer_free(&content);
    return message;
}

int store_error(const struct store *store)
{
    return store->error;
}

void store_flush(struct store *store)
{
    move_changes(store, &store->stranded, &store->queued);
    write_changes(store, &store->writing);
    write_changes(store, &store->queued);
}

bool store_busy(const struct store *store)
{
    return store->busy;
}
