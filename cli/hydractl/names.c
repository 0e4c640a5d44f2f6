/* Users, jobs, runs and times, as they are shown and as they are typed. */
#include "hydractl.h"
#include "process.h"
#include "text.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LOOKUP_PATIENCE (400 * MILLISECOND)

static struct {
    uid_t uid;
    char *name;
    _Atomic pid_t thread_id;
    bool stalled; /* the thread still has the rest */
} lookup;

static void *look_up(void *)
{
    char room[16384];
    struct passwd user, *found;
    lookup.thread_id = (pid_t)syscall(SYS_gettid);
    getpwuid_r(lookup.uid, &user, room, sizeof room, &found);
    lookup.name = found ? xstrdup(user.pw_name) : nullptr;
    return nullptr;
}

/* NULL if there is none, and from the time that the name service has stalled: that is when operators need answers. */
static char *find_user_name(uid_t uid)
{
    pthread_t thread;
    if (lookup.stalled)
        return nullptr;
    lookup.uid = uid;
    lookup.thread_id = 0;
    if (thread_start(&thread, look_up, nullptr) < 0)
        return nullptr;
    while (!lookup.stalled) {
        uint64_t end = realtime_us() + LOOKUP_PATIENCE;
        if (pthread_timedjoin_np(thread, nullptr,
                                 &(struct timespec){ (time_t)(end / SECOND), (long)(end % SECOND * 1000) }) == 0)
            return lookup.name;
        /* One that only waits for a CPU or the disk is given more time. */
        struct process_stat stat;
        lookup.stalled = lookup.thread_id && process_stat(lookup.thread_id, &stat) == 0 && stat.state == 'S';
    }
    return nullptr;
}

/* Runs of one user come in streaks, and a look-up may cross the network. */
const char *user_name(uid_t uid)
{
    static char *name;
    static uid_t named;
    if (!name || uid != named) {
        free(name);
        name = find_user_name(uid) ?: xasprintf("%u", uid);
        named = uid;
    }
    return name;
}

char *job_label(const JobKey *key)
{
    return key ? xasprintf("%s:%s", key->scheduler, key->id) : xstrdup("");
}

char *run_name(uint64_t run)
{
    return xasprintf(RUN_ID_FORMAT, run);
}

char *format_span(uint64_t from_us, uint64_t to_us)
{
    return format_duration(to_us > from_us ? to_us - from_us : 0);
}

char *format_moment(uint64_t us)
{
    char text[64] = "";
    struct tm parts;
    if (localtime_r(&(time_t){ (time_t)(us / SECOND) }, &parts))
        strftime(text, sizeof text, "%F %T", &parts);
    return xstrdup(text);
}

uid_t user_or_refuse(const char *text)
{
    const struct passwd *user = getpwnam(text);
    uint64_t uid = user ? user->pw_uid : 0;
    if (!user && !parse_number(text, 0, UINT32_MAX - 1, &uid))
        usage_error("there is no user '%s' here; give a name or a uid", text);
    return (uid_t)uid;
}

uint64_t moment_or_refuse(const char *option, const char *text)
{
    static const char *const forms[] = { "%F %T", "%FT%T", "%F %R", "%FT%R", "%F" };
    uint64_t ago, now = realtime_us();
    if (parse_duration(text, &ago))
        return ago < now ? now - ago : 1;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct tm parts = { .tm_isdst = -1 };
        const char *rest = strptime(text, forms[i], &parts);
        int day = parts.tm_mday;
        time_t moment = rest && !*rest ? mktime(&parts) : -1;
        if (moment > 0 && parts.tm_mday == day)
            return moment * SECOND;
    }
    usage_error("%s takes a time ago, such as 90m or 2d, or a date such as '2026-03-01 14:30', not '%s'", option, text);
}
