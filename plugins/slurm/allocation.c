/* The job's record, and the end of its runs. Slurm sends no SIGTERM to a child of the batch script, and kills it as
 * soon as the script is gone; so our hooks hold the job for as long as Slurm allows its own tasks. */
#include "call.h"
#include "plugin.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

/* The ranks have their signal by then, and are using their grace. */
#define INQUIRY_TIMEOUT (10 * SECOND)
/* For a launcher whose ranks have ended to say why, and for a `tee` to write that down. */
#define LAST_WORDS (2 * SECOND)
#define CHECK_INTERVAL_MS 10
#define FIRST_ATTEMPT 100000

static bool recorded;

static void append_word(struct buffer *block, const char *word)
{
    buffer_append(block, word, strlen(word) + 1);
}

static struct buffer inquiry_command(const JobKey *key)
{
    struct buffer block = {};
    AUTO_FREE char *attempt = xasprintf("%u", key->attempt);
    append_word(&block, CONTROLLER_PROGRAM);
    append_word(&block, "inquire");
    append_word(&block, key->id);
    append_word(&block, attempt);
    const char *configuration = getenv("SLURM_CONF");
    if (configuration)
        append_word(&block, configuration);
    return block;
}

static Job update_of(struct step *step, Job__State state)
{
    Job job = JOB__INIT;
    job.key = &step->job;
    job.state = state;
    return job;
}

void allocation_begin(spank_t spank, struct step *step, JobEntry *entry)
{
    /* The extern step is not told how often the job was requeued. This rises, and stays clear of that count. */
    step->job.attempt = FIRST_ATTEMPT + monotonic_us() / (100 * MILLISECOND);
    if (!containment_open(step, entry))
        return;
    uint64_t mebibytes = 0;
    spank_get_item(spank, S_JOB_ALLOC_MEM, &mebibytes);
    struct buffer inquiry = inquiry_command(&step->job);

    Job job = update_of(step, JOB__STATE__RUNNING);
    job.unnumbered = job.has_uid = true;
    job.uid = step->uid;
    job.entry = entry;
    job.memory_limit_bytes = mebibytes << 20;
    job.inquiry_command = (ProtobufCBinaryData){ inquiry.size, inquiry.data };
    recorded = true;
    if (!tell_daemon(&job))
        slurm_info(
            "hydrad: no answer about job %s, so hydrun is refused here until it is back; check `hydractl status`",
            step->job.id);
    buffer_free(&inquiry);
}

/* Has the ranks sent SIGTERM, on all nodes. Returns how many runs are still here after the wait. */
static uint32_t terminate_runs(struct step *step, uint64_t wait_us)
{
    Terminate terminate = TERMINATE__INIT;
    terminate.key = &step->job;
    terminate.wait_us = wait_us;
    AUTO_MESSAGE Reply *reply = ask_daemon(REQUEST(TERMINATE, terminate, &terminate), wait_us + ANSWER_TIMEOUT);
    return reply && reply->body_case == REPLY__BODY_TERMINATED ? reply->terminated->remaining : 0;
}

static bool set_state(struct step *step, Job__State state)
{
    Job job = update_of(step, state);
    return tell_daemon(&job);
}

void allocation_end(struct step *step)
{
    if (!recorded)
        return;
    if (set_state(step, JOB__STATE__ENDING))
        terminate_runs(step, slurm_conf.kill_wait * SECOND);
    set_state(step, JOB__STATE__ENDED);
}

/* A controller that does not answer gets the benefit of the doubt. */
static bool slurm_ends_job(const struct step *step, uint64_t timeout_us)
{
    struct buffer inquiry = inquiry_command(&step->job), output = {};
    AUTO_FREE char **words = block_words((ProtobufCBinaryData){ inquiry.size, inquiry.data }, 0);
    int status = command_run(words, timeout_us, &output);
    buffer_free(&inquiry);
    buffer_free(&output);
    return status != INQUIRY_JOB_GOES_ON;
}

static void await_group(pid_t group)
{
    for (uint64_t deadline = monotonic_us() + LAST_WORDS; kill(-group, 0) == 0 && monotonic_us() < deadline;)
        poll(nullptr, 0, CHECK_INTERVAL_MS);
}

/* Only this hook can still write to the job's output. */
static void tell_untold_failure(const struct step *step)
{
    struct buffer text = {};
    EXPLAIN(&text, "--job", step->job.id);
    buffer_append(&text, "", 1);
    for (char *rest = (char *)text.data, *line; (line = strtok_r(rest, "\n", &rest));)
        slurm_spank_log("%s", line);
    buffer_free(&text);
}

void allocation_script_ended(spank_t spank, struct step *step)
{
    pid_t script = 0;
    int status = 0;
    spank_get_item(spank, S_TASK_PID, &script);
    spank_get_item(spank, S_TASK_EXIT_STATUS, &status);
    /* Slurm's own SIGKILL, at KillWait, would catch hydrun in mid-sentence. */
    uint64_t grace_us = MAX(slurm_conf.kill_wait - 1, 1) * SECOND, deadline = monotonic_us() + grace_us;
    bool out_of_time = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;

    if (terminate_runs(step, 0) && script > 1) {
        set_state(step, JOB__STATE__ENDING);
        if (!slurm_ends_job(step, MIN(grace_us, INQUIRY_TIMEOUT))) {
            /* The script has only left something in the background, which Slurm gives no grace. */
            await_group(script);
            return;
        }
        uint64_t now = monotonic_us();
        if (!out_of_time && !terminate_runs(step, deadline - MIN(now, deadline)))
            await_group(script);
        kill(-script, SIGKILL);
        if (set_state(step, JOB__STATE__ENDED))
            terminate_runs(step, VERDICT_TIMEOUT); /* to wait for their records */
    } else if (!WIFSIGNALED(status)) {
        return;
    }
    tell_untold_failure(step);
}
