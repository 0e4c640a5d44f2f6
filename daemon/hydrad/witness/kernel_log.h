/* The OOM kills and hardware errors in the kernel log, with a bounded history. */
#pragma once

#include "loop.h"
#include "message.h"

/* Each has a history of its own, so that a storm of corrected errors pushes out nothing else. */
enum log_topic { LOG_OOM_KILLS, LOG_FATAL_ERRORS, LOG_OTHER_ERRORS, LOG_TOPICS };

struct log_entry {
    uint64_t time_us; /* on the monotonic clock */
    uint32_t uid;     /* of an OOM kill's victim */
    void *message;    /* an OomKill or a HardwareError */
};

struct kernel_log;

/* Takes over `fd`, which gives records as /dev/kmsg does, and reads its backlog. With -1 the log stays empty. */
struct kernel_log *kernel_log_new(struct loop *loop, int fd);
void kernel_log_free(struct kernel_log *log);
void kernel_log_catch_up(struct kernel_log *log);
/* The latest entry has age 0. NULL past the oldest. */
const struct log_entry *kernel_log_entry(const struct kernel_log *log, enum log_topic topic, size_t age);
