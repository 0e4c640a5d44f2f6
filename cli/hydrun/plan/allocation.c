/* The job that hydrun runs in, and its hosts and slots, from the scheduler's variables. */
#include "hostlist.h"
#include "hosts.h"
#include "input.h"
#include "plan.h"

#include <stdlib.h>
#include <string.h>

/* Reads counts such as 4(x2),3. False unless there is one for each node. */
static bool read_slurm_counts(const char *name, uint32_t *counts, size_t node_count)
{
    if (!variable(name))
        return false;
    now_reading(name);
    AUTO_FREE char *copy = xstrdup(variable(name));
    size_t filled = 0;
    for (char *rest = copy; rest;) {
        char *repeat = strsep(&rest, ",");
        uint32_t count = number_or_refuse("a count", strsep(&repeat, "("), 0, MAX_RANKS), nodes = 1;
        if (repeat) {
            repeat += *repeat == 'x';
            nodes = number_or_refuse("a count of nodes", strsep(&repeat, ")"), 1, MAX_HOSTS);
        }
        if (filled + nodes > node_count)
            return false;
        while (nodes--)
            counts[filled++] = count;
    }
    return filled == node_count;
}

static void read_slurm(struct entries *entries, const char *nodes)
{
    struct hostlist list = {};
    const char *complaint = hostlist_expand(&list, nodes);
    if (complaint)
        refuse("%s", complaint);
    AUTO_FREE uint32_t *counts = xcalloc(list.count, sizeof *counts);
    /* Inside a step, such as srun --pty bash, the tasks cover only that step's nodes. */
    bool counted = read_slurm_counts("SLURM_TASKS_PER_NODE", counts, list.count) ||
                   read_slurm_counts("SLURM_JOB_CPUS_PER_NODE", counts, list.count);
    if (!counted && (variable("SLURM_TASKS_PER_NODE") || variable("SLURM_JOB_CPUS_PER_NODE")))
        refuse("the counts do not match the job's %zu nodes; name the hosts with -hosts or -f", list.count);
    for (size_t i = 0; i < list.count; i++)
        if (!counted || counts[i])
            entries_add_names(entries, list.names[i], counted ? counts[i] : 1, 0);
    hostlist_free(&list);
}

/* Takes "host count" from words; false at their end. */
static bool take_pair(struct entries *entries, char **words)
{
    const char *host = strtok_r(*words, BLANKS, words);
    if (host)
        entries_add_names(entries, host,
                          number_or_refuse("the count of slots", strtok_r(*words, BLANKS, words) ?: "", 1, MAX_RANKS),
                          0);
    return host;
}

static void read_lsf_pairs(struct entries *entries, const char *pairs)
{
    AUTO_FREE char *copy = xstrdup(pairs);
    for (char *rest = copy; take_pair(entries, &rest);)
        continue;
}

static void read_lsf_slots(struct entries *entries, const char *names)
{
    AUTO_FREE char *copy = xstrdup(names);
    for (char *rest = copy, *name; (name = strtok_r(rest, BLANKS, &rest));)
        entries_add_names(entries, name, 1, 0);
}

static void take_grid_engine_line(void *entries, char *line)
{
    take_pair(entries, &line);
}

static void read_grid_engine(struct entries *entries, const char *path)
{
    read_lines("host file", path, take_grid_engine_line, entries);
}

void read_allocation(struct entries *entries, const char *scheduler)
{
    static const struct {
        const char *scheduler, *variable;
        void (*read)(struct entries *entries, const char *value);
    } sources[] = {
        { "slurm", "SLURM_JOB_NODELIST", read_slurm },   { "slurm", "SLURM_NODELIST", read_slurm },
        { "pbs", "PBS_NODEFILE", read_host_file },       { "lsf", "LSB_MCPU_HOSTS", read_lsf_pairs },
        { "lsf", "LSB_DJOB_HOSTFILE", read_host_file },  { "lsf", "LSB_HOSTS", read_lsf_slots },
        { "sge", "PE_HOSTFILE", read_grid_engine },      { "ll", "LOADL_HOSTFILE", read_host_file },
        { "cobalt", "COBALT_NODEFILE", read_host_file },
    };
    for (size_t i = 0; i < COUNT_OF(sources) && !entries->count; i++) {
        const char *value = variable(sources[i].variable);
        if (value && (!scheduler || strcmp(scheduler, sources[i].scheduler) == 0)) {
            now_reading(sources[i].variable);
            sources[i].read(entries, value);
            now_reading(nullptr);
        }
    }
}

static JobKey *job_new(const char *scheduler, const char *id)
{
    JobKey *job = message_new(&job_key__descriptor);
    job->scheduler = xstrdup(scheduler);
    job->id = xstrdup(id);
    const char *restarts = variable("SLURM_RESTART_COUNT");
    if (restarts && strcmp(scheduler, "slurm") == 0)
        job->attempt = number_or_refuse("SLURM_RESTART_COUNT", restarts, 0, UINT32_MAX);
    return job;
}

JobKey *current_job(void)
{
    const char *value = variable("HYDRAD_JOB");
    if (value) {
        AUTO_FREE char *scheduler = xstrdup(value);
        char *id = scheduler;
        if (!*strsep(&id, ":") || !id || !*id)
            refuse("HYDRAD_JOB must be SCHEDULER:ID, such as slurm:1234, not '%s'", value);
        return job_new(scheduler, id);
    }
    if ((value = variable("SLURM_JOB_ID")))
        return job_new("slurm", value);
    if ((value = variable("PBS_JOBID")))
        return job_new("pbs", value);
    if (!(value = variable("LSB_JOBID")))
        return nullptr;
    const char *index = variable("LSB_JOBINDEX") ?: "0";
    AUTO_FREE char *element = strcmp(index, "0") != 0 ? xasprintf("%s[%s]", value, index) : nullptr;
    return job_new("lsf", element ?: value);
}
