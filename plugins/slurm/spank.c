/* The SPANK hooks, each sent on to the part that serves its kind of step. None fails in slurmstepd: that would drain
 * the node. */
#include "plugin.h"

#include <unistd.h>

static bool serves_pmi;
static struct step step = { .job = JOB_KEY__INIT };
static JobEntry entry = JOB_ENTRY__INIT;

static int take_option(int, const char *, int)
{
    serves_pmi = true;
    return 0;
}

static bool runs_script(void)
{
    return step.id == SLURM_BATCH_SCRIPT || step.id == SLURM_INTERACTIVE_STEP;
}

static void read_step(spank_t spank)
{
    uint32_t job = 0;
    step.daemon_pid = getpid();
    spank_get_item(spank, S_JOB_ID, &job);
    spank_get_item(spank, S_JOB_STEPID, &step.id);
    spank_get_item(spank, S_JOB_NODEID, &step.node);
    spank_get_item(spank, S_JOB_UID, &step.uid);
    step.job.scheduler = SCHEDULER;
    step.job.id = xasprintf("%u", job);
}

#pragma GCC visibility push(default)

SPANK_PLUGIN(hydrad, 1)

#define HOOK(name) int slurm_spank_##name(spank_t spank, int, char *[])

HOOK(init)
{
    static struct spank_option option = {
        .name = "hydrad",
        .usage = "Give the tasks PMI from hydrad, and end the step when one of them fails.",
        .cb = take_option,
    };
    if (spank_context() == S_CTX_LOCAL || spank_remote(spank))
        spank_option_register(spank, &option);
    return 0;
}

HOOK(init_post_opt)
{
    if (spank_context() == S_CTX_LOCAL)
        srun_name_run(serves_pmi);
    if (!spank_remote(spank))
        return 0;
    read_step(spank);
    if (step.id == SLURM_EXTERN_CONT)
        entry.mount_namespace = find_mount_namespace(&step);
    else if (!runs_script())
        step_begin(spank, &step, serves_pmi);
    return 0;
}

HOOK(local_user_init)
{
    return srun_launch(spank, serves_pmi);
}

HOOK(task_post_fork)
{
    containment_note(&step);
    if (step.id == SLURM_EXTERN_CONT)
        allocation_begin(spank, &step, &entry);
    else
        step_task_forked(spank);
    return 0;
}

HOOK(task_init)
{
    step_enter_task(spank);
    return 0;
}

HOOK(task_exit)
{
    if (runs_script())
        allocation_script_ended(spank, &step);
    else
        step_task_ended(spank);
    return 0;
}

HOOK(exit)
{
    if (!spank_remote(spank))
        return 0;
    if (step.id == SLURM_EXTERN_CONT)
        allocation_end(&step);
    containment_sweep();
    return 0;
}

#pragma GCC visibility pop
