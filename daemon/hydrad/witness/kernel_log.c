#include "kernel_log.h"
#include "kernel_lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#define HISTORY 512
#define MAX_RECORD 8192
/* More than the kernel's buffer holds, but an end to reading during a storm. */
#define MAX_RECORDS_AT_ONCE 200000

struct history {
    struct log_entry entries[HISTORY];
    size_t total;
};

struct kernel_log {
    int fd;
    struct source *source;
    bool only_root_writes;
    bool in_backlog;
    struct oom_preamble preamble;
    struct history histories[LOG_TOPICS];
};

static void keep(struct kernel_log *log, enum log_topic topic, struct log_entry entry)
{
    struct history *history = &log->histories[topic];
    struct log_entry *slot = &history->entries[history->total++ % HISTORY];
    message_free(slot->message);
    *slot = entry;
}

/* Root may write a line, to rehearse a fault. But the journal may copy anyone's there, always after "name[pid]: ". */
static bool trusted(const struct kernel_log *log, unsigned long priority, const char *line)
{
    if (priority >> 3 == LOG_KERN)
        return true;
    for (const char *tag = line; (tag = strchr(tag, '[')); tag++) {
        size_t digits = strspn(tag + 1, "0123456789");
        if (digits && strncmp(tag + 1 + digits, "]:", 2) == 0)
            return false;
    }
    return log->only_root_writes;
}

/* "priority,sequence,microseconds,flags;text", and then lines that we do not need. */
static void take_record(struct kernel_log *log, char *record)
{
    char *line = record, *header = strsep(&line, ";");
    const char *priority = strsep(&header, ",");
    strsep(&header, ",");
    if (!line || !header)
        return;
    line[strcspn(line, "\n")] = '\0';
    if (!trusted(log, strtoul(priority, nullptr, 10), line))
        return;

    /* The log's clock drifts from ours, so its times serve only for lines that came before we listened. */
    struct log_entry entry = { .time_us = monotonic_us() };
    uint64_t logged_us = strtoull(header, nullptr, 10);
    if (log->in_backlog)
        entry.time_us = MIN(entry.time_us, logged_us);

    entry.message = parse_oom_line(line, &log->preamble, &entry.uid);
    if (entry.message) {
        keep(log, LOG_OOM_KILLS, entry);
        return;
    }
    HardwareError *error = entry.message = parse_hardware_line(line);
    if (error)
        keep(log, error->fatal ? LOG_FATAL_ERRORS : LOG_OTHER_ERRORS, entry);
}

void kernel_log_catch_up(struct kernel_log *log)
{
    char record[MAX_RECORD + 1];
    for (int i = 0; log->fd >= 0 && i < MAX_RECORDS_AT_ONCE; i++) {
        ssize_t length = read(log->fd, record, MAX_RECORD);
        if (length > 0) {
            record[length] = '\0';
            take_record(log, record);
        } else if (length < 0 && errno == EAGAIN) {
            return;
        } else if (length == 0 || errno != EPIPE) { /* EPIPE: records were overwritten, and reading goes on */
            source_drop(&log->source);
            close_fd(&log->fd);
        }
    }
}

static void on_readable(void *log, int)
{
    kernel_log_catch_up(log);
}

struct kernel_log *kernel_log_new(struct loop *loop, int fd)
{
    struct kernel_log *log = xcalloc(1, sizeof *log);
    struct stat file;
    log->fd = fd;
    log->only_root_writes = fstat(fd, &file) == 0 && file.st_uid == 0 && !(file.st_mode & (S_IWGRP | S_IWOTH));
    log->in_backlog = true;
    kernel_log_catch_up(log);
    log->in_backlog = false;
    /* A container may have put something there that cannot be polled. */
    if (log->fd >= 0 && source_read(loop, &log->source, log->fd, on_readable, log) < 0)
        close_fd(&log->fd);
    return log;
}

void kernel_log_free(struct kernel_log *log)
{
    source_drop(&log->source);
    close_fd(&log->fd);
    for (int topic = 0; topic < LOG_TOPICS; topic++)
        for (size_t i = 0; i < HISTORY; i++)
            message_free(log->histories[topic].entries[i].message);
    free(log);
}

const struct log_entry *kernel_log_entry(const struct kernel_log *log, enum log_topic topic, size_t age)
{
    const struct history *history = &log->histories[topic];
    return age < MIN(history->total, HISTORY) ? &history->entries[(history->total - 1 - age) % HISTORY] : nullptr;
}
