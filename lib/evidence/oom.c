/* OOM kills, from counters. A kill is counted in the victim's cgroup, but the shortage in the cgroup whose limit it
 * was, which is usually an ancestor. A kill with no shortage at any level means that the node itself ran out. */
#include "cgroup.h"
#include "sources.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct level {
    int length; /* of its directory, which is a prefix of the baseline's */
    uint64_t shortages;
    uint64_t shortages_with_swap; /* v1 has a second limit, on memory and swap together */
};

struct oom_baseline {
    bool v1;
    char *proc;
    char *directory;
    size_t mount_length;
    struct level *levels; /* those with a memory controller, innermost first */
    size_t level_count;
    uint64_t kills;
    uint64_t shortages_within; /* v2: at the innermost level or anywhere below it */
};

/* `name` is NULL for a file that holds one number. */
static bool read_counter(const struct oom_baseline *baseline, int length, const char *file, const char *name,
                         uint64_t *number)
{
    char text[4096], *end;
    if (read_text(text, sizeof text, "%.*s/%s", length, baseline->directory, file) < 0)
        return false;
    if (name)
        return find_number(text, name, number);
    *number = strtoull(text, &end, 10);
    return end != text;
}

static bool read_shortages(const struct oom_baseline *baseline, struct level *level)
{
    int length = level->length;
    if (!baseline->v1) /* memory.events was itself local until memory.events.local came, in Linux 5.2 */
        return read_counter(baseline, length, "memory.events.local", "oom", &level->shortages) ||
               read_counter(baseline, length, "memory.events", "oom", &level->shortages);
    read_counter(baseline, length, "memory.memsw.failcnt", nullptr, &level->shortages_with_swap);
    return read_counter(baseline, length, "memory.failcnt", nullptr, &level->shortages);
}

static bool read_kills(const struct oom_baseline *baseline, uint64_t *kills, uint64_t *shortages_within)
{
    char text[16384];
    if (baseline->level_count)
        read_text(text, sizeof text, "%.*s/%s", baseline->levels[0].length, baseline->directory,
                  baseline->v1 ? "memory.oom_control" : "memory.events");
    else
        read_text(text, sizeof text, "%s/vmstat", baseline->proc);
    find_number(text, "oom", shortages_within);
    return find_number(text, "oom_kill", kills);
}

struct oom_baseline *oom_baseline_from(const char *cgroup, size_t mount_length, bool v1, const char *proc)
{
    struct oom_baseline *baseline = xcalloc(1, sizeof *baseline);
    baseline->v1 = v1;
    baseline->proc = xstrdup(proc);
    baseline->directory = xstrdup(cgroup ?: "");
    baseline->mount_length = mount_length;

    for (const char *end = cgroup ? strchr(cgroup, '\0') : nullptr; end && end >= cgroup + mount_length;
         end = memrchr(cgroup, '/', end - cgroup)) {
        struct level level = { .length = (int)(end - cgroup) };
        if (read_shortages(baseline, &level))
            APPEND(baseline->levels, baseline->level_count, level);
    }
    if (!read_kills(baseline, &baseline->kills, &baseline->shortages_within))
        baseline->kills = UINT64_MAX;
    return baseline;
}

/* Cuts a directory back to the ancestor that it shares with another. */
static void keep_shared(char *directory, const char *other)
{
    size_t length = strlen(directory);
    while (strncmp(directory, other, length) != 0 || (other[length] && other[length] != '/'))
        length = (char *)memrchr(directory, '/', length) - directory;
    directory[length] = '\0';
}

struct oom_baseline *oom_baseline_new(pid_t pid)
{
    return oom_baseline_of_both(pid, pid);
}

struct oom_baseline *oom_baseline_of_both(pid_t pid, pid_t other_pid)
{
    size_t mount_length = 0;
    AUTO_FREE char *v1 = cgroup_of(pid, "memory", &mount_length);
    AUTO_FREE char *v2 = v1 ? nullptr : cgroup_of(pid, nullptr, &mount_length);
    /* Only v2 counts the kills below a cgroup. */
    AUTO_FREE char *other = v2 && other_pid != pid ? cgroup_of(other_pid, nullptr, nullptr) : nullptr;
    if (other)
        keep_shared(v2, other);
    return oom_baseline_from(v1 ?: v2, mount_length, v1 != nullptr, "/proc");
}

void oom_baseline_free(struct oom_baseline *baseline)
{
    if (!baseline)
        return;
    free(baseline->proc);
    free(baseline->directory);
    free(baseline->levels);
    free(baseline);
}

/* v1's counters can be reset. */
static bool has_counted(uint64_t before, uint64_t now)
{
    return now && now != before;
}

/* v1 counts each time that a limit is reached, also when dropping cached files is all that it takes. */
static bool had_cache_to_drop(const struct oom_baseline *baseline, int length, uint64_t limit)
{
    uint64_t inactive = 0, active = 0;
    read_counter(baseline, length, "memory.stat", "total_inactive_file", &inactive);
    read_counter(baseline, length, "memory.stat", "total_active_file", &active);
    return inactive + active > limit / 8;
}

/* Returns whether any limit was reached, even if none can be named as the cause. */
static bool find_limit(const struct oom_baseline *baseline, OomCounters *counters)
{
    bool reached = false;
    for (const struct level *level = baseline->levels; level < baseline->levels + baseline->level_count; level++) {
        struct level now = { .length = level->length };
        read_shortages(baseline, &now);
        bool with_swap = has_counted(level->shortages_with_swap, now.shortages_with_swap);
        if (!with_swap && !has_counted(level->shortages, now.shortages))
            continue;
        reached = true;
        uint64_t limit = 0;
        const char *v1_file = with_swap ? "memory.memsw.limit_in_bytes" : "memory.limit_in_bytes";
        read_counter(baseline, level->length, baseline->v1 ? v1_file : "memory.max", nullptr, &limit);
        if (baseline->v1 && had_cache_to_drop(baseline, level->length, limit))
            continue;
        int name_length = level->length - (int)baseline->mount_length;
        counters->cgroup =
            xasprintf("%.*s", MAX(name_length, 1), name_length ? baseline->directory + baseline->mount_length : "/");
        counters->limit_bytes = limit;
        break;
    }
    return reached;
}

/* In a container, the top of the mount is not the root, and the limit may be above it. */
static bool sees_every_level(const struct oom_baseline *baseline)
{
    char text[16];
    bool exists = read_text(text, sizeof text, "%.*s/%s", (int)baseline->mount_length, baseline->directory,
                            baseline->v1 ? "release_agent" : "memory.events") >= 0;
    return baseline->v1 ? exists : !exists;
}

OomCounters *oom_since(const struct oom_baseline *baseline)
{
    uint64_t kills, shortages_within = 0;
    if (!read_kills(baseline, &kills, &shortages_within) || kills <= baseline->kills)
        return nullptr;

    OomCounters *counters = message_new(&oom_counters__descriptor);
    counters->kills = kills - baseline->kills;
    if (!find_limit(baseline, counters) && shortages_within == baseline->shortages_within &&
        sees_every_level(baseline)) {
        char text[256];
        uint64_t kibibytes = 0;
        read_text(text, sizeof text, "%s/meminfo", baseline->proc);
        find_number(text, "MemTotal:", &kibibytes);
        counters->node_wide = true;
        counters->limit_bytes = kibibytes * 1024;
    }
    return counters;
}
