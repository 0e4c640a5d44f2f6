/* What the parts of the SPANK plugin share. Each slurmstepd serves one step, and each srun one launch. */
#pragma once

#include "talk.h"

#include <slurm/slurm.h>
#pragma GCC visibility push(default)
#include <slurm/spank.h>
#pragma GCC visibility pop

/* Has no public header. The only other way to KillWait is to ask the controller, which may be stalled. */
extern slurm_conf_t slurm_conf;

/* Takes a run's id from srun to its step. Slurm passes on names that begin so, whatever --export says. */
#define RUN_VARIABLE "SLURM_HYDRAD_RUN"
/* hydrad may ask the controller before it testifies, and then a verdict has to be made. */
#define VERDICT_TIMEOUT (6 * SECOND)

struct step {
    pid_t daemon_pid; /* slurmstepd's */
    uint32_t id, node;
    uid_t uid;
    JobKey job;
};

/* allocation.c: the job's record, and the end of its runs */
void allocation_begin(spank_t spank, struct step *step, JobEntry *entry);
void allocation_script_ended(spank_t spank, struct step *step);
void allocation_end(struct step *step);

/* containment.c: Slurm's cgroups and namespace */
/* Must be called outside that namespace. "" if the job has none. */
char *find_mount_namespace(const struct step *step);
/* Once the step has a task, or is the extern step. */
void containment_note(const struct step *step);
/* For the extern step. False if the job cannot be joined. */
bool containment_open(const struct step *step, JobEntry *entry);
/* Kills what runs have left in the step, and removes their cgroups. */
void containment_sweep(void);

/* step.c: srun's tasks, on their node */
void step_begin(spank_t spank, struct step *step, bool serves_pmi);
void step_task_forked(spank_t spank);
void step_enter_task(spank_t spank);
void step_task_ended(spank_t spank);

/* srun.c */
void srun_name_run(bool serves_pmi);
int srun_launch(spank_t spank, bool serves_pmi);

/* Appends hydrad's explanation of a failure that nobody has told yet. The rest names a run or a job to `hydractl why`.
 */
#define EXPLAIN(text, ...)                                                                                             \
    command_run((char *[]){ (BINDIR "/hydractl"), "why", "--settle", __VA_ARGS__, nullptr }, VERDICT_TIMEOUT, text)
