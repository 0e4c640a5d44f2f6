/* The node's health and its live runs. Their usage comes from /proc, where a user can make it slow to find, so a task
 * reads it, and the answer goes without what is late. */
#include "cgroup.h"
#include "clients.h"
#include "fields.h"
#include "jobs.h"
#include "operate.h"
#include "witness/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

#define MAX_SURVEYS 64
#define MAX_USER_SURVEYS 8
#define PATIENCE (400 * MILLISECOND)

struct usage {
    uint64_t cpu_us, memory_bytes;
};

struct survey {
    LIST_ENTRY(survey) entry;
    uid_t uid;
    Status *status;
    RunRecord **places; /* where the processes of each of its runs are */
    struct usage *usages;
    _Atomic size_t measured; /* so many of those are ready */
    _Atomic bool too_late;
    struct wait_queue asker; /* who may leave before it is done */
};

static LIST_HEAD(, survey) surveys;

/* Asking for the ranks' cgroups by name is several times quicker than listing the run's. */
static pid_t *list_rank_cgroups(const LiveRun *run, int cgroup_fd, size_t *count)
{
    pid_t *pids = nullptr;
    *count = 0;
    for (size_t i = 0; cgroup_fd >= 0 && i < run->n_ranks && *count < MAX_RUN_RANKS; i++) {
        char path[64];
        snprintf(path, sizeof path, RANK_CGROUP_PREFIX "%u/cgroup.procs", run->ranks[i]);
        read_pids(cgroup_fd, path, &pids, count);
    }
    return pids;
}

static uint64_t resident_bytes(pid_t pid)
{
    char sizes[128];
    const char *resident = read_text(sizes, sizeof sizes, "/proc/%d/statm", pid) > 0 ? strchr(sizes, ' ') : nullptr;
    return resident ? strtoull(resident, nullptr, 10) * getpagesize() : 0;
}

static pid_t *list_processes(const RunRecord *place, size_t *count)
{
    if (!place->custody)
        return *place->cgroup ? cgroup_processes(place->cgroup, count)
                              : process_descendants((pid_t)place->shepherd_pid, count);
    pid_t *pids = nullptr;
    *count = 0;
    /* The pids are the user's word, and may all be the same. */
    for (size_t i = 0; i < place->n_pids && *count < MAX_RUN_RANKS; i++) {
        size_t size = 0;
        if (!runs_as((pid_t)place->pids[i], place->uid))
            continue;
        AUTO_FREE pid_t *family = process_descendants((pid_t)place->pids[i], &size);
        APPEND(pids, *count, (pid_t)place->pids[i]);
        while (size)
            APPEND(pids, *count, family[--size]);
    }
    return pids;
}

/* Not process_stat(), which can block. */
static uint64_t cpu_time_us(pid_t pid)
{
    clockid_t clock;
    struct timespec used = {};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

static struct usage measure(const LiveRun *run, const RunRecord *place)
{
    struct usage usage = {};
    const char *cgroup = place->custody ? "" : place->cgroup;
    char text[1024];
    AUTO_CLOSE int cgroup_fd = *cgroup ? open(cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    bool has_cpu = *cgroup && read_text(text, sizeof text, "%s/cpu.stat", cgroup) > 0 &&
                   find_number(text, "usage_usec", &usage.cpu_us);
    size_t count;
    AUTO_FREE pid_t *pids = list_rank_cgroups(run, cgroup_fd, &count) ?: list_processes(place, &count);
    for (size_t i = 0; i < count; i++) {
        usage.memory_bytes += resident_bytes(pids[i]);
        usage.cpu_us += has_cpu ? 0 : cpu_time_us(pids[i]);
    }
    return usage;
}

static void measure_in_task(void *context)
{
    struct survey *survey = context;
    for (size_t i = 0; i < survey->status->n_runs && !survey->too_late; i++) {
        survey->usages[i] = measure(survey->status->runs[i], survey->places[i]);
        survey->measured++;
    }
}

static void add_run(struct survey *survey, const RunRecord *record)
{
    LiveRun run = LIVE_RUN__INIT;
    run.key = record->key;
    run.uid = record->uid;
    run.program = record->program;
    run.ranks = record->report->ranks;
    run.n_ranks = record->report->n_ranks;
    run.size = record->size;
    run.job = record->job;
    run.started_us = record->started_us;
    run.shepherd_pid = record->shepherd_pid;
    size_t count = survey->status->n_runs;
    RunRecord place = *record;
    place.report = nullptr;
    place.verdict = nullptr;
    APPEND(survey->places, count, message_copy(&place));
    APPEND(survey->status->runs, survey->status->n_runs, message_copy(&run));
}

static void add_health(Status *status, const struct daemon *daemon)
{
    int error = store_error(records_store(daemon->records));
    status->host = xstrdup(own_host());
    status->version = xstrdup(PACKAGE_VERSION);
    status->started_us = daemon->started_us;
    status->munge = xstrdup(daemon->munge.finding ?: "ok");
    status->cgroups = xstrdup(daemon->cgroup_health);
    status->bpf = xstrdup(witness_bpf_health(daemon->witness));
    status->records = error ? xasprintf("kept in memory only: %s", strerror(error)) : xstrdup("ok");
}

static uint64_t hard_limit(int resource)
{
    struct rlimit limit = {};
    getrlimit(resource, &limit);
    return limit.rlim_max;
}

static Setup *setup_new(const struct daemon *daemon)
{
    Setup *setup = message_new(&setup__descriptor);
    setup->clock_us = realtime_us();
    setup->port = daemon->settings.port;
    setup->locked_memory = hard_limit(RLIMIT_MEMLOCK);
    setup->open_files = hard_limit(RLIMIT_NOFILE);
    setup->admits_users = daemon->settings.allow_group_count || geteuid() != 0;
    setup->heard_of_jobs = jobs_expected(daemon->jobs);
    setup->bad_configuration = xstrdup(reload_complaint() ?: "");
    return setup;
}

static void add_jobs(Status *status, struct daemon *daemon, uid_t asker)
{
    size_t count;
    Job *const *jobs = jobs_list(daemon->jobs, &count);
    for (size_t i = 0; i < count; i++) {
        Job shown = *jobs[i];
        shown.entry = nullptr;
        if (shown.state != JOB__STATE__ENDED && may_see(asker, shown.uid))
            APPEND(status->jobs, status->n_jobs, message_copy(&shown));
    }
}

static void send_status(void *context)
{
    struct client *client = context;
    struct survey *survey = client->survey;
    survey->too_late = true;
    for (size_t i = 0, measured = survey->measured; i < survey->status->n_runs; i++) {
        LiveRun *run = survey->status->runs[i];
        run->unmeasured = i >= measured;
        run->cpu_us = run->unmeasured ? 0 : survey->usages[i].cpu_us;
        run->memory_bytes = run->unmeasured ? 0 : survey->usages[i].memory_bytes;
    }
    CLIENT_ANSWER(client, STATUS, status, survey->status);
}

static void end_survey(void *context)
{
    AUTO_FREE struct survey *survey = context;
    LIST_REMOVE(survey, entry);
    wake_all(&survey->asker);
    for (size_t i = 0; i < survey->status->n_runs; i++)
        message_free(survey->places[i]);
    free(survey->places);
    free(survey->usages);
    message_free(survey->status);
}

static bool has_room(uid_t uid)
{
    size_t all = 0, own = 0;
    const struct survey *survey;
    LIST_FOREACH (survey, &surveys, entry) {
        all++;
        own += survey->uid == uid;
    }
    return all < MAX_SURVEYS && own < MAX_USER_SURVEYS;
}

static void start_survey(struct client *client)
{
    struct daemon *daemon = client->daemon;
    bool may_measure = has_room(client->uid);
    struct survey *survey = client->survey = xcalloc(1, sizeof *survey);
    survey->uid = client->uid;
    survey->status = message_new(&status__descriptor);
    add_health(survey->status, daemon);
    survey->status->drain = message_copy(drain_state());
    survey->status->setup = setup_new(daemon);
    if (probe_overdue(&daemon->munge))
        set_text(&survey->status->munge, "munged does not answer, so launches from other nodes wait; restart munged");
    add_jobs(survey->status, daemon, client->uid);
    const struct run *run;
    TAILQ_FOREACH (run, &daemon->runs, entry)
        if (run->state == RUN_LIVE && may_see(client->uid, run->record->uid))
            add_run(survey, run->record);

    survey->usages = xcalloc(survey->status->n_runs, sizeof *survey->usages);
    LIST_INSERT_HEAD(&surveys, survey, entry);
    TAILQ_INIT(&survey->asker);
    wait_on(&client->wait, &survey->asker, send_status, client);
    if (survey->status->n_runs && may_measure && task_start(daemon->loop, measure_in_task, end_survey, survey) >= 0)
        wait_at_most(&client->wait, daemon->loop, PATIENCE);
    else
        end_survey(survey);
}

void answer_status(struct client *client)
{
    client->next_step = start_survey;
    probe_refresh(&client->daemon->munge, &client->wait, client_resume, client);
}
