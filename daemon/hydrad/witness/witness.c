/* Joins the kernel log and the tracer to the runs that they tell of. */
#include "witness.h"
#include "deaths.h"
#include "kernel_lines.h"
#include "kernel_log.h"
#include "tracer.h"

#include <bsd/sys/queue.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

/* By pid, as those with no cgroup are. The kernel's table of those is for all users. */
#define MAX_USER_RANKS_FOLLOWED 4096
#define MAX_OOM_KILLS 32
#define MAX_FATAL_ERRORS 32
#define MAX_OTHER_ERRORS 4

struct watch {
    LIST_ENTRY(watch) entry;
    struct witness *witness;
    uint32_t id, uid;
    uint64_t since_us;  /* on the monotonic clock */
    uint64_t cgroup_id; /* 0 if it has none */
    uint32_t *rank_pids;
    size_t rank_count;
    struct deaths deaths;
};

/* Loading takes too long to wait for, so it has a thread, which touches only this. */
struct loading {
    struct witness *witness;
    bool abandoned;
    struct tracer *tracer;
    char *problem;
};

struct witness {
    struct loop *loop;
    struct kernel_log *log;
    struct loading *loading;
    struct tracer *tracer;
    struct source *tracer_source;
    char *problem;
    LIST_HEAD(, watch) watches;
    uint32_t last_id;
};

struct holdings {
    size_t deaths, ranks;
};

static struct holdings holdings_of(const struct witness *witness, uint32_t uid)
{
    struct holdings holdings = {};
    const struct watch *watch;
    LIST_FOREACH (watch, &witness->watches, entry) {
        if (watch->uid == uid) {
            holdings.deaths += watch->deaths.count;
            holdings.ranks += watch->rank_count;
        }
    }
    return holdings;
}

static void on_death(void *context, const struct death_event *event)
{
    struct witness *witness = context;
    struct watch *watch;
    LIST_FOREACH (watch, &witness->watches, entry)
        if (watch->id == event->watch)
            deaths_add(&watch->deaths, event, holdings_of(witness, watch->uid).deaths);
}

static void on_tracer_readable(void *tracer, int)
{
    tracer_drain(tracer);
}

/* These pids are the user's word, and must not open a window on somebody else. */
static void follow_if_owned(const struct watch *watch, uint32_t pid, bool with_descendants)
{
    AUTO_FREE char *path = xasprintf("/proc/%u", pid);
    struct stat process;
    if (stat(path, &process) == 0 && process.st_uid == watch->uid)
        tracer_follow_process(watch->witness->tracer, watch->id, pid, with_descendants);
}

static void follow_ranks(const struct watch *watch)
{
    for (size_t i = 0; watch->witness->tracer && i < watch->rank_count; i++)
        follow_if_owned(watch, watch->rank_pids[i], true);
}

static void follow(const struct watch *watch)
{
    struct tracer *tracer = watch->witness->tracer;
    if (!tracer)
        return;
    if (watch->cgroup_id)
        tracer_follow_cgroup(tracer, watch->id, watch->cgroup_id);
    /* Following the shepherd's descendants covers a rank that dies before we are told its pid. */
    tracer_follow_process(tracer, watch->id, watch->deaths.shepherd_pid, !watch->cgroup_id);
    follow_if_owned(watch, watch->deaths.launcher_pid, false);
    follow_ranks(watch);
}

static void load(void *context)
{
    struct loading *loading = context;
    loading->tracer = tracer_load(on_death, loading->witness, &loading->problem);
}

static void loaded(void *context)
{
    AUTO_FREE struct loading *loading = context;
    if (loading->abandoned) {
        tracer_free(loading->tracer);
        free(loading->problem);
        return;
    }
    struct witness *witness = loading->witness;
    witness->loading = nullptr;
    witness->tracer = loading->tracer;
    witness->problem = loading->problem;
    if (witness->tracer)
        must(source_read(witness->loop, &witness->tracer_source, tracer_fd(witness->tracer), on_tracer_readable,
                         witness->tracer));
    struct watch *watch;
    LIST_FOREACH (watch, &witness->watches, entry)
        follow(watch);
}

static void start_loading(struct witness *witness)
{
    witness->loading = xcalloc(1, sizeof *witness->loading);
    witness->loading->witness = witness;
    int error = task_start(witness->loop, load, loaded, witness->loading);
    if (error < 0) {
        witness->loading->problem = xasprintf("no thread could be started to load it: %s", strerror(-error));
        loaded(witness->loading);
    }
}

struct witness *witness_new(struct loop *loop, bool use_bpf)
{
    struct witness *witness = xcalloc(1, sizeof *witness);
    witness->loop = loop;
    if (use_bpf)
        start_loading(witness);
    else
        witness->problem = xstrdup("turned off in the configuration");
    witness->log = kernel_log_new(loop, open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    return witness;
}

void witness_free(struct witness *witness)
{
    if (!witness)
        return;
    struct watch *watch, *next;
    LIST_FOREACH_SAFE (watch, &witness->watches, entry, next)
        witness_forget(watch);
    if (witness->loading)
        witness->loading->abandoned = true;
    source_drop(&witness->tracer_source);
    tracer_free(witness->tracer);
    kernel_log_free(witness->log);
    free(witness->problem);
    free(witness);
}

const char *witness_bpf_health(const struct witness *witness)
{
    return witness->loading ? "still loading" : witness->problem ?: "ok";
}

struct watch *witness_watch(struct witness *witness, const RunRecord *record)
{
    struct watch *watch = xcalloc(1, sizeof *watch);
    watch->witness = witness;
    watch->id = ++witness->last_id;
    watch->uid = record->uid;
    watch->deaths.shepherd_pid = record->shepherd_pid;
    watch->deaths.launcher_pid = record->launcher_pid;

    uint64_t now_us = monotonic_us(), date_us = realtime_us();
    uint64_t age_us = date_us > record->started_us ? date_us - record->started_us : 0;
    watch->since_us = now_us - MIN(age_us, now_us);
    struct stat directory;
    if (stat(record->cgroup, &directory) == 0)
        watch->cgroup_id = directory.st_ino;

    LIST_INSERT_HEAD(&witness->watches, watch, entry);
    follow(watch);
    witness_update(watch, record);
    return watch;
}

void witness_update(struct watch *watch, const RunRecord *record)
{
    if ((watch->cgroup_id && !record->custody) || watch->rank_count || !record->n_pids)
        return;
    watch->rank_count = MIN(record->n_pids, MAX_USER_RANKS_FOLLOWED - holdings_of(watch->witness, watch->uid).ranks);
    watch->rank_pids = watch->rank_count ? xmemdup(record->pids, watch->rank_count * sizeof *record->pids) : nullptr;
    follow_ranks(watch);
}

void witness_forget(struct watch *watch)
{
    if (!watch)
        return;
    if (watch->witness->tracer)
        tracer_forget(watch->witness->tracer, watch->id);
    LIST_REMOVE(watch, entry);
    deaths_free(&watch->deaths);
    free(watch->rank_pids);
    free(watch);
}

static size_t count_since_start(const struct watch *watch, enum log_topic topic)
{
    for (size_t age = 0;; age++) {
        const struct log_entry *entry = kernel_log_entry(watch->witness->log, topic, age);
        if (!entry || entry->time_us < watch->since_us)
            return age;
    }
}

/* Adds the kills that are known to be the run's, or else those that only may be. */
static void add_oom_kills(const struct watch *watch, const RunRecord *record, bool ours, Testimony *testimony)
{
    for (size_t age = count_since_start(watch, LOG_OOM_KILLS); age-- > 0 && testimony->n_oom_kills < MAX_OOM_KILLS;) {
        const struct log_entry *entry = kernel_log_entry(watch->witness->log, LOG_OOM_KILLS, age);
        const OomKill *logged = entry->message;
        int32_t rank;
        bool identified = deaths_identify(&watch->deaths, record, logged->process->pid, &rank);
        if (identified != ours || (entry->uid != watch->uid && !(ours && entry->uid == UNKNOWN_UID)))
            continue;
        OomKill *kill = message_copy(logged);
        kill->ours = ours;
        kill->process->rank = rank;
        APPEND(testimony->oom_kills, testimony->n_oom_kills, kill);
    }
}

static void add_hardware_errors(const struct watch *watch, enum log_topic topic, size_t most, Testimony *testimony)
{
    size_t count = count_since_start(watch, topic);
    for (size_t age = MIN(count, most); age-- > 0;)
        APPEND(testimony->hardware, testimony->n_hardware,
               message_copy(kernel_log_entry(watch->witness->log, topic, age)->message));
}

Testimony *witness_testify(struct watch *watch, const RunRecord *record)
{
    struct witness *witness = watch->witness;
    /* The kernel has written to both before a parent hears of a death, but the loop may not have come to them. */
    kernel_log_catch_up(witness->log);
    if (witness->tracer)
        tracer_drain(witness->tracer);

    Testimony *testimony = message_new(&testimony__descriptor);
    testimony->sees_senders = witness->tracer != nullptr;
    deaths_testify(&watch->deaths, record, testimony);
    add_oom_kills(watch, record, true, testimony);
    add_oom_kills(watch, record, false, testimony);
    add_hardware_errors(watch, LOG_FATAL_ERRORS, MAX_FATAL_ERRORS, testimony);
    add_hardware_errors(watch, LOG_OTHER_ERRORS, MAX_OTHER_ERRORS, testimony);
    return testimony;
}
