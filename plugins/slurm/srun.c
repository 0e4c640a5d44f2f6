/* srun's side of a step: the one place where its failure is told. */
#include "loop.h"
#include "plugin.h"
#include "text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* How long srun has to return by itself after a failed run, before the step is taken to have tasks left. */
#define STEP_PATIENCE_S 2

static char *run;
static pid_t srun_pid;

static struct {
    pid_t pid;
    _Atomic bool ended, awaited;
    int wait_status;
} hydrun;

void srun_name_run(bool serves_pmi)
{
    static bool named;
    uint64_t random[3];
    /* srun comes here once for each part of a heterogeneous step, whose tasks are numbered apart. */
    run =
        !named && getrandom(random, sizeof random, 0) == sizeof random ? xasprintf(RUN_ID_FORMAT, random[0]) : nullptr;
    named = true;
    if (run) {
        AUTO_FREE char *secret = xasprintf(RUN_ID_FORMAT RUN_ID_FORMAT, random[1], random[2]);
        setenv(RUN_VARIABLE, run, true);
        if (serves_pmi)
            setenv(SECRET_VARIABLE, secret, true);
        return;
    }
    unsetenv(RUN_VARIABLE);
    if (serves_pmi) {
        slurm_error("--hydrad cannot serve a heterogeneous step; use hydrun, with a colon between the programs");
        exit(EXIT_FAILURE); /* Slurm would overlook the failure of an optional plugin */
    }
}

/* Only the controller could say which of the job's nodes were the step's, and it has forgotten. */
static void explain_failure(int status, void *)
{
    char *nodes = getenv("SLURM_NODELIST");
    if (!status || !nodes || getpid() != srun_pid)
        return;
    struct buffer text = {};
    EXPLAIN(&text, "-w", nodes, run);
    write_all(STDERR_FILENO, text.data, text.size);
    buffer_free(&text);
}

/* hydrun stops the tasks through their shepherds. Where it has lost one, or was killed itself, srun has to. */
static void *follow_hydrun(void *)
{
    TEMP_FAILURE_RETRY(waitpid(hydrun.pid, &hydrun.wait_status, 0));
    hydrun.ended = true;
    if (hydrun.wait_status) {
        sleep(STEP_PATIENCE_S);
        if (!hydrun.awaited)
            kill(srun_pid, SIGTERM);
    }
    return nullptr;
}

static void await_verdict(int status, void *)
{
    if (getpid() != srun_pid)
        return;
    hydrun.awaited = true;
    for (uint64_t deadline = monotonic_us() + VERDICT_TIMEOUT; !hydrun.ended && monotonic_us() < deadline;)
        usleep(MILLISECOND);
    if (!hydrun.ended) {
        kill(hydrun.pid, SIGKILL);
        if (status)
            slurm_error("hydrad: the step ended before all its nodes had reported; `hydractl status -w NODES` shows "
                        "whether hydrad runs on each");
    } else if (WIFSIGNALED(hydrun.wait_status)) {
        AUTO_FREE char *signal = format_signal(WTERMSIG(hydrun.wait_status));
        slurm_error("hydrad: the step's hydrun (pid %d) was killed by %s, which ended the step", hydrun.pid, signal);
    } else if (hydrun.wait_status) {
        /* srun would return the highest code, which is usually that of a task that we stopped. An exit handler may
         * change it only so; Slurm's other handlers still run. */
        exit(WEXITSTATUS(hydrun.wait_status));
    }
}

static int start_hydrun(spank_t spank)
{
    uint32_t job_id = 0, step_id = 0;
    char **arguments = nullptr;
    int count = 0;
    spank_get_item(spank, S_JOB_ID, &job_id);
    spank_get_item(spank, S_JOB_STEPID, &step_id);
    spank_get_item(spank, S_JOB_ARGV, &count, &arguments);
    AUTO_FREE char *job = xasprintf("%u", job_id), *step = xasprintf("%u", step_id);
    /* As with --kill-on-bad-exit. The first to end may have ended of Slurm's warning, while the others checkpoint. */
    AUTO_FREE char *grace = xasprintf("%u", slurm_conf.kill_wait);
    char *words[] = { CONTROLLER_PROGRAM, "adopt", job, step, run, grace, count ? arguments[0] : "srun", nullptr };

    pthread_t thread;
    int result = hydrun.pid = command_start(words, STDERR_FILENO);
    if (result > 0)
        result = thread_start(&thread, follow_hydrun, nullptr);
    if (result < 0) {
        slurm_error("--hydrad cannot start %s: %s", CONTROLLER_PROGRAM, strerror(-result));
        return -1;
    }
    return on_exit(await_verdict, nullptr);
}

int srun_launch(spank_t spank, bool serves_pmi)
{
    srun_pid = getpid();
    if (!run)
        return 0;
    return serves_pmi ? start_hydrun(spank) : on_exit(explain_failure, nullptr);
}
