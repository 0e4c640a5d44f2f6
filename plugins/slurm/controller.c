/* hydrad-slurm: the questions for Slurm's controller. One that is stalled holds its caller for minutes, so they are
 * asked in a process that can be killed.
 *
 *   inquire JOB ATTEMPT [SLURM_CONF]      tells hydrad the job's time limit, and why it is ending
 *   adopt JOB STEP RUN GRACE PROGRAM      becomes the hydrun of that step's tasks */
#define SLURM_BACKWARD_COMPAT /* from 26.05, a job is otherwise named by a struct */

#include "hostlist.h"
#include "talk.h"
#include "text.h"

#include <err.h>
#include <errno.h>
#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXIT_NOT_LAUNCHED 125

static void refuse_usage(void)
{
    errx(2, "only hydrad's Slurm plugin starts this program");
}

static uint32_t number(const char *text)
{
    uint64_t value = 0;
    if (!parse_number(text, 0, UINT32_MAX, &value))
        refuse_usage();
    return value;
}

static Job__Reason reason_of(const slurm_job_info_t *info)
{
    switch (info->job_state & JOB_STATE_BASE) {
    case JOB_PENDING:
        return info->preempt_time ? JOB__REASON__PREEMPTED : JOB__REASON__REQUEUED;
    case JOB_TIMEOUT:
    case JOB_DEADLINE:
        return JOB__REASON__WALLTIME;
    case JOB_CANCELLED:
        return JOB__REASON__CANCELLED;
    case JOB_PREEMPTED:
        return JOB__REASON__PREEMPTED;
    case JOB_OOM:
        return JOB__REASON__MEMORY;
    case JOB_COMPLETE:
    case JOB_FAILED:
        return JOB__REASON__COMPLETED;
    default:
        return JOB__REASON__UNKNOWN;
    }
}

/* Without the time for which it was suspended. A requeued job has lost its start, and hydrad's own count stands. */
static uint64_t time_used_us(const slurm_job_info_t *info)
{
    time_t since = info->suspend_time ?: info->start_time;
    if ((info->job_state & JOB_STATE_BASE) <= JOB_SUSPENDED || !since || info->end_time < since)
        return 0;
    return (info->pre_sus_time + info->end_time - since) * SECOND;
}

/* The id of an array's last element also names the whole array. */
static const slurm_job_info_t *find_job(const job_info_msg_t *jobs, uint32_t id)
{
    for (const slurm_job_info_t *info = jobs->job_array; info < jobs->job_array + jobs->record_count; info++)
        if (info->job_id == id)
            return info;
    errx(1, "Slurm does not know job %u", id);
}

static int inquire(char *id, const char *attempt, const char *configuration)
{
    JobKey key = JOB_KEY__INIT;
    key.scheduler = SCHEDULER;
    key.id = id;
    key.attempt = number(attempt);
    uint32_t job_id = number(id);
    job_info_msg_t *jobs;
    slurm_init(configuration);
    if (slurm_load_job(&jobs, job_id, SHOW_ALL) != SLURM_SUCCESS)
        errx(1, "cannot ask Slurm about job %u: %s", job_id, slurm_strerror(errno));
    const slurm_job_info_t *info = find_job(jobs, job_id);
    uint32_t state = info->job_state & JOB_STATE_BASE;
    bool goes_on = state == JOB_RUNNING || state == JOB_SUSPENDED;

    Job job = JOB__INIT;
    job.key = &key;
    job.state = goes_on ? JOB__STATE__UNCHANGED : JOB__STATE__ENDING;
    job.reason = reason_of(info);
    job.time_limit_us = info->time_limit < NO_VAL ? (uint64_t)info->time_limit * 60 * SECOND : 0;
    job.time_used_us = time_used_us(info);
    if (state == JOB_DEADLINE)
        job.detail = "its deadline had come";
    else if (state == JOB_PENDING && info->preempt_time)
        job.detail = "it was requeued";
    if (!tell_daemon(&job))
        errx(1, "hydrad did not take the news of job %u", job_id);
    return goes_on ? INQUIRY_JOB_GOES_ON : INQUIRY_JOB_ENDS;
}

/* A host file with a line for each stretch of consecutive tasks. */
static void write_layout(int fd, const slurm_step_layout_t *layout)
{
    struct hostlist hosts = {};
    const char *complaint = hostlist_expand(&hosts, layout->node_list);
    if (complaint || hosts.count != layout->node_cnt)
        errx(EXIT_NOT_LAUNCHED, "cannot read the step's nodes: %s", complaint ?: "their number is wrong");
    AUTO_FREE uint32_t *node_of = xcalloc(layout->task_cnt, sizeof *node_of);
    for (uint32_t node = 0; node < layout->node_cnt; node++)
        for (uint32_t i = 0; i < layout->tasks[node]; i++)
            if (layout->tids[node][i] < layout->task_cnt)
                node_of[layout->tids[node][i]] = node;
    for (uint32_t first = 0, next = 1; next <= layout->task_cnt; next++) {
        if (next == layout->task_cnt || node_of[next] != node_of[first]) {
            dprintf(fd, "%s:%u\n", hosts.names[node_of[first]], next - first);
            first = next;
        }
    }
    hostlist_free(&hosts);
}

/* Variables that steer mpiexec must not move or time srun's tasks. */
static char **hydrun_environment(const char *job_id)
{
    char **variables = nullptr;
    size_t count = 0;
    APPEND(variables, count, xasprintf("HYDRAD_JOB=" SCHEDULER ":%s", job_id));
    APPEND(variables, count, xasprintf(CUSTODY_VARIABLE "=%s", getenv(SECRET_VARIABLE) ?: ""));
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "HYDRAD_", 7) == 0 && strncmp(*variable, "HYDRAD_JOB=", 11) != 0)
            APPEND(variables, count, *variable);
    APPEND(variables, count, nullptr);
    return variables;
}

static int adopt(char *job_id, const char *step_id, char *run, char *grace, char *program)
{
    slurm_step_id_t step = { .job_id = number(job_id), .step_id = number(step_id), .step_het_comp = NO_VAL };
    slurm_init(nullptr);
    const slurm_step_layout_t *layout = slurm_job_step_layout_get(&step);
    if (!layout)
        errx(EXIT_NOT_LAUNCHED, "cannot ask Slurm where the step's tasks are: %s; try again", slurm_strerror(errno));
    int fd = memfd_create("layout", 0);
    if (fd < 0)
        err(EXIT_NOT_LAUNCHED, "cannot write down where the step's tasks are");
    write_layout(fd, layout);

    AUTO_FREE char *hosts = xasprintf("/proc/self/fd/%d", fd), *size = xasprintf("%u", layout->task_cnt);
    AUTO_FREE char **environment = hydrun_environment(job_id);
    char *words[] = { "hydrun", "--adopt", run, "--grace", grace, "-f", hosts, "-n", size, program, nullptr };
    execve(BINDIR "/hydrun", words, environment);
    err(EXIT_NOT_LAUNCHED, "cannot run " BINDIR "/hydrun");
}

int main(int argc, char **argv)
{
    if ((argc == 4 || argc == 5) && strcmp(argv[1], "inquire") == 0)
        return inquire(argv[2], argv[3], argv[4]);
    if (argc != 7 || strcmp(argv[1], "adopt") != 0)
        refuse_usage();
    return adopt(argv[2], argv[3], argv[4], argv[5], argv[6]);
}
