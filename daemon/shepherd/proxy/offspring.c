#include "offspring.h"

#include "text.h"

#include <envz.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#define FIRST_LOOK (4 * MILLISECOND) /* less than an MPI library takes to load */
#define LONGEST_LOOK SECOND
#define MAX_ENVIRONMENT (8 << 20)

struct offspring {
    struct proxy *proxy;
    struct process process;
    pid_t pid;
    int32_t rank;
    char command[16];
    bool is_live_rank, end_noted;
    struct timer look;
    uint64_t look_us;
};

static uint64_t longer(uint64_t interval_us)
{
    return MIN(interval_us + interval_us / 4, LONGEST_LOOK);
}

static int32_t rank_in(const struct buffer *environment)
{
    /* Hydra's -pmi-port sets only the last. */
    static const char *const names[] = { "PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_ID" };
    uint64_t rank;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (parse_number(envz_get((char *)environment->data, environment->size, names[i]) ?: "", 0, INT32_MAX, &rank))
            return (int32_t)rank;
    return -1;
}

/* The Hydras wait for their remote shells, so only for Open MPI's is it worth telling. */
void offspring_tell_if_idle(struct proxy *proxy)
{
    const struct shepherd *shepherd = proxy->shepherd;
    bool idle = !proxy->hydra_pid && !proxy->live_ranks && !proxy->has_lost_rank && !shepherd->ending_signal &&
                !shepherd->stopping;
    if (idle != proxy->idle)
        send_up(proxy->shepherd, UP(PROXY_IDLE, proxy_idle, idle));
    proxy->idle = idle;
}

static void discount(struct offspring *child)
{
    child->proxy->live_ranks -= child->is_live_rank;
    child->is_live_rank = false;
}

/* Its exec is polled for: one that is traced through it would lose a set-uid program's privileges. */
static void read_identity(void *context)
{
    struct offspring *child = context;
    struct process_stat stat;
    if (process_stat(child->pid, &stat) < 0)
        return;
    memcpy(child->command, stat.command, sizeof child->command);
    if (strcmp(stat.command, "hydrad-rsh") == 0)
        discount(child);
    AUTO_FREE char *path = xasprintf("/proc/%d/environ", child->pid);
    struct buffer environment = {};
    if (is_proxy_name(stat.command) ||
        (read_file(AT_FDCWD, path, MAX_ENVIRONMENT, &environment) == 0 && !environment.size)) {
        child->look_us = longer(child->look_us);
        timer_start(&child->look, child->proxy->shepherd->loop, child->look_us, read_identity, child);
    } else {
        child->rank = rank_in(&environment);
    }
    buffer_free(&environment);
}

static void note_end(struct offspring *child, int wait_status)
{
    child->end_noted = true;
    process_close(&child->process);
    timer_stop(&child->look);
    incident_note_child(child->proxy, child->pid, is_proxy_name(child->command) ? "" : child->command, wait_status);
    discount(child);
    child->proxy->has_lost_rank |= wait_status != 0;
    offspring_tell_if_idle(child->proxy);
}

static void on_ended(void *context)
{
    struct offspring *child = context;
    int wait_status;
    timer_stop(&child->look);
    if (process_exit_status(&child->process, &wait_status)) {
        note_end(child, wait_status);
    } else {
        discount(child);
        offspring_tell_if_idle(child->proxy);
    }
}

/* The latest, since pids are used again. */
static struct offspring *find(const struct proxy *proxy, pid_t pid)
{
    for (size_t i = proxy->offspring_count; i--;)
        if (proxy->offspring[i]->pid == pid)
            return proxy->offspring[i];
    return nullptr;
}

void offspring_watch(struct proxy *proxy, pid_t pid, bool before_exec)
{
    struct offspring *child = find(proxy, pid);
    if (child && process_alive(&child->process))
        return;
    child = xcalloc(1, sizeof *child);
    *child = (struct offspring){ .proxy = proxy, .pid = pid, .rank = -1, .look_us = FIRST_LOOK };
    APPEND(proxy->offspring, proxy->offspring_count, child);
    if (process_hold(&child->process, pid) < 0)
        return;
    child->is_live_rank = true;
    proxy->live_ranks++;
    offspring_tell_if_idle(proxy);
    process_watch(&child->process, proxy->shepherd->loop, on_ended, child);
    if (before_exec)
        timer_start(&child->look, proxy->shepherd->loop, child->look_us, read_identity, child);
    else
        read_identity(child);
}

static bool watch_if_new(struct proxy *proxy, pid_t pid)
{
    bool is_new = !find(proxy, pid);
    if (is_new)
        offspring_watch(proxy, pid, false);
    return is_new;
}

static void search(void *context)
{
    struct proxy *proxy = context;
    size_t count;
    AUTO_FREE pid_t *children = thread_children(proxy->search.parent, proxy->search.parent, &count);
    bool found = false;
    for (size_t i = 0; i < count; i++)
        found |= watch_if_new(proxy, children[i]);
    proxy->search.interval_us = found ? FIRST_LOOK : longer(proxy->search.interval_us);
    timer_start(&proxy->search.timer, proxy->shepherd->loop, proxy->search.interval_us, search, proxy);
}

void offspring_search(struct proxy *proxy, pid_t parent)
{
    proxy->search.parent = parent;
    proxy->search.interval_us = FIRST_LOOK;
    timer_start(&proxy->search.timer, proxy->shepherd->loop, FIRST_LOOK, search, proxy);
}

void offspring_note_signal(struct proxy *proxy, pid_t receiver, const siginfo_t *info)
{
    int wait_status = wait_status_of(info);
    /* One signal may stand for several, and the one that it names may have been reaped already. */
    if (receiver == proxy->search.parent && wait_status >= 0) {
        search(proxy);
        watch_if_new(proxy, info->si_pid);
    }
    struct offspring *child = find(proxy, info->si_pid);
    if (child && !child->end_noted && wait_status >= 0)
        note_end(child, wait_status);
}

int32_t offspring_rank(const struct proxy *proxy, pid_t pid)
{
    const struct offspring *child = find(proxy, pid);
    return child ? child->rank : -1;
}
