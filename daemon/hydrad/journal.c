#include "journal.h"

#include "budget.h"
#include "text.h"
#include "verdict.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#define VERDICT_MESSAGE_ID "6f1c0b7e52a94d3c8e07b5d9a4c3f218"
#define MAX_FIELD_SIZE 1024
#define MAX_QUEUED 4096
#define FLUSH_SECONDS 10
#define MESSAGE "MESSAGE="

struct entry {
    STAILQ_ENTRY(entry) next;
    struct iovec *fields; /* the message first */
    size_t count;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, entry) entries; /* the first is being written */
    size_t count, dropped;
    bool has_writer;
} queue = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .entries = STAILQ_HEAD_INITIALIZER(queue.entries) };

static bool has_journal(void)
{
    static _Atomic int known = -1;
    if (known < 0) {
        struct stat stream;
        const char *named = getenv("JOURNAL_STREAM");
        AUTO_FREE char *actual = named && fstat(STDERR_FILENO, &stream) == 0
                                     ? xasprintf("%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino)
                                     : nullptr;
        known = actual && strcmp(actual, named) == 0;
    }
    return known;
}

static char *cut_text(const char *format, va_list arguments)
{
    char text[MAX_FIELD_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    return xstrdup(text);
}

PRINTF_LIKE(2) static void add(struct entry *entry, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = cut_text(format, arguments);
    va_end(arguments);
    char *field = printable(text);
    APPEND(entry->fields, entry->count, ((struct iovec){ field, strlen(field) }));
}

static struct entry *entry_new(int priority, const char *message)
{
    struct entry *entry = xcalloc(1, sizeof *entry);
    add(entry, MESSAGE "%s", message);
    add(entry, "PRIORITY=%d", priority);
    return entry;
}

static void entry_free(struct entry *entry)
{
    for (size_t i = 0; i < entry->count; i++)
        free(entry->fields[i].iov_base);
    free(entry->fields);
    free(entry);
}

static void write_entry(const struct entry *entry)
{
    if (has_journal()) {
        sd_journal_sendv(entry->fields, (int)entry->count);
        return;
    }
    AUTO_FREE char *line = xasprintf("hydrad: %s\n", (char *)entry->fields[0].iov_base + strlen(MESSAGE));
    write_all(STDERR_FILENO, line, strlen(line));
}

static void append(struct entry *entry)
{
    STAILQ_INSERT_TAIL(&queue.entries, entry, next);
    queue.count++;
}

static void *write_entries(void *)
{
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (!queue.count)
            pthread_cond_wait(&queue.changed, &queue.lock);
        struct entry *entry = STAILQ_FIRST(&queue.entries);
        pthread_mutex_unlock(&queue.lock);
        write_entry(entry);
        pthread_mutex_lock(&queue.lock);
        STAILQ_REMOVE_HEAD(&queue.entries, next);
        entry_free(entry);
        if (--queue.count == 0 && queue.dropped) {
            AUTO_FREE char *text = xasprintf("%zu lines were lost while the log took no more", queue.dropped);
            append(entry_new(LOG_WARNING, text));
            queue.dropped = 0;
        }
        pthread_cond_broadcast(&queue.changed);
    }
    return nullptr;
}

static void flush(void)
{
    const struct timespec deadline = { .tv_sec = time(nullptr) + FLUSH_SECONDS };
    pthread_mutex_lock(&queue.lock);
    while (queue.count && pthread_cond_timedwait(&queue.changed, &queue.lock, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&queue.lock);
}

static void submit(struct entry *entry)
{
    pthread_t writer;
    pthread_mutex_lock(&queue.lock);
    if (!queue.has_writer && (queue.has_writer = thread_start(&writer, write_entries, nullptr) == 0))
        atexit(flush);
    if (queue.count < MAX_QUEUED) {
        append(entry);
    } else {
        queue.dropped++;
        entry_free(entry);
    }
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
}

void journal_print(int priority, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = cut_text(format, arguments);
    va_end(arguments);
    submit(entry_new(priority, text));
}

void fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = cut_text(format, arguments);
    va_end(arguments);
    flush();
    struct entry *entry = entry_new(LOG_ERR, text);
    write_entry(entry);
    entry_free(entry);
    _exit(EXIT_FAILURE);
}

static bool is_allowed(uid_t uid, bool routine)
{
    enum allowance allowance = budget_take_line(uid, routine);
    if (allowance == LINE_FIRST_DENIED)
        journal_print(LOG_NOTICE, "the %s of uid %u are too many to log, for up to %d s; hydractl runs lists them",
                      routine ? "successes" : "runs", uid, LINES_PERIOD_SECONDS);
    return allowance == LINE_ALLOWED;
}

void journal_for_user(uid_t uid, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = cut_text(format, arguments);
    va_end(arguments);
    if (is_allowed(uid, false))
        submit(entry_new(LOG_NOTICE, text));
}

void journal_verdict(const RunRecord *record)
{
    const Cause *cause = record->verdict->cause;
    bool failed = cause->kind != CAUSE__KIND__SUCCESS;
    if (!(failed || has_journal()) || !is_allowed(record->uid, !failed))
        return;
    AUTO_FREE char *summary = xasprintf("run " RUN_ID_FORMAT " of uid %u (%s): %s", record->key->run, record->uid,
                                        record->program, failed ? cause->message : "success");
    struct entry *entry = entry_new(failed ? LOG_NOTICE : LOG_INFO, summary);
    add(entry, "MESSAGE_ID=" VERDICT_MESSAGE_ID);
    add(entry, "HYDRAD_RUN=" RUN_ID_FORMAT, record->key->run);
    add(entry, "HYDRAD_UID=%u", record->uid);
    add(entry, "HYDRAD_PROGRAM=%s", record->program);
    add(entry, "HYDRAD_CAUSE=%s", cause_kind_name(cause->kind));
    add(entry, "HYDRAD_EXIT_STATUS=%u", record->verdict->exit_status);
    if (record->node_fault)
        add(entry, "HYDRAD_NODE_FAULT=%s", cause_kind_name(record->node_fault));
    if (cause->has_rank)
        add(entry, "HYDRAD_RANK=%u", cause->rank);
    if (*cause->host)
        add(entry, "HYDRAD_HOST=%s", cause->host);
    if (cause->signal)
        add(entry, "HYDRAD_SIGNAL=%u", cause->signal);
    if (record->job) {
        add(entry, "HYDRAD_SCHEDULER=%s", record->job->scheduler);
        add(entry, "HYDRAD_JOB=%s", record->job->id);
    }
    submit(entry);
}
