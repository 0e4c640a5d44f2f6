/* What is worth telling though it is not the cause. */
#include "trial.h"

#include <sys/param.h>

#define MAX_PROCESSES_NAMED 3
#define MAX_KERNEL_LINES 3

struct processes {
    size_t count, named;
    const char *names;
};

static void add_processes(struct trial *trial, struct processes *processes, const NodeReport *report,
                          RankProcess *const *list, size_t listed, size_t count)
{
    processes->count += MAX(listed, count);
    for (size_t i = 0; i < listed && processes->named < MAX_PROCESSES_NAMED; i++, processes->named++)
        processes->names =
            phrase(trial, "%s%s %s (pid %u%s on %s)", processes->names, processes->named ? "," : ":",
                   clipped(trial, list[i]->command), list[i]->pid,
                   list[i]->rank < 0 ? "" : phrase(trial, " of rank %d", list[i]->rank), host_name(trial, report));
}

static void tell_processes(struct trial *trial, const struct processes *processes, const char *what, const char *remedy)
{
    if (processes->count)
        add_notice(trial, "%zu process%s %s%s%s; %s", processes->count, processes->count == 1 ? "" : "es", what,
                   processes->names, processes->named && processes->named < processes->count ? ", ..." : "", remedy);
}

static void tell_leftovers(struct trial *trial)
{
    struct processes leftovers = { .names = "" }, unkillable = { .names = "" };
    FOR_EACH_NODE (trial, node) {
        const NodeReport *report = node->report;
        add_processes(trial, &leftovers, report, report->leftovers, report->n_leftovers, report->leftover_count);
        add_processes(trial, &unkillable, report, report->unkillable, report->n_unkillable, 0);
    }
    tell_processes(trial, &leftovers, "outlived the ranks and had to be ended",
                   "--grace gives more time, and --leftovers=keep leaves them running");
    tell_processes(trial, &unkillable, "survived SIGKILL", "a file system or a device may be hung");
}

static void tell_unfinalized(struct trial *trial)
{
    FOR_EACH_NODE (trial, node) {
        for (const struct fate *fate = node->fates; fate < node->fates + node->fate_count; fate++) {
            if (fate->unfinalized) {
                add_notice(trial, "%s exited with code 0, but was not seen to call MPI_Finalize",
                           fate_subject(trial, fate));
                return;
            }
        }
    }
}

static bool counted_oom_kill(const struct node *node)
{
    return node->report->oom && node->report->oom->kills;
}

static void attach_kernel_lines(struct trial *trial)
{
    size_t count = 0;
    FOR_EACH_NODE (trial, node) {
        for (size_t i = 0; i < node->testimony->n_hardware && count < MAX_KERNEL_LINES; i++)
            add_text(trial, phrase(trial, "hardware_line_%zu", ++count),
                     phrase(trial, "%s: %s", host_name(trial, node->report),
                            clipped(trial, node->testimony->hardware[i]->line)));
    }
}

const SpawnedGroup *spawned_group(const struct trial *trial, uint32_t rank)
{
    const Findings *findings = trial->findings;
    for (size_t i = 0; i < findings->n_spawned; i++)
        if (rank - findings->spawned[i]->first_rank < findings->spawned[i]->size)
            return findings->spawned[i];
    return nullptr;
}

void tell_spawner(struct trial *trial)
{
    uint32_t rank = trial->cause->rank;
    const SpawnedGroup *group = trial->cause->has_rank ? spawned_group(trial, rank) : nullptr;
    if (!group)
        return;
    add_detail(trial, "rank %u is rank %u of the %u that rank %u spawned (%s)", rank, rank - group->first_rank,
               group->size, group->spawner, clipped(trial, group->program));
    add_text(trial, "spawned_program", group->program);
}

void tell_circumstances(struct trial *trial)
{
    Cause__Kind kind = trial->cause->kind;
    const char *hosts = hosts_where(trial, counted_oom_kill);
    if (hosts && kind != CAUSE__KIND__OOM)
        add_notice(trial, "the kernel killed a process for lack of memory on %s during the run%s", hosts,
                   oom_was_observed(trial) ? "" : "; it may not have been one of the run's");
    if (kind == CAUSE__KIND__SUCCESS)
        tell_unfinalized(trial);
    tell_leftovers(trial);
    attach_kernel_lines(trial);
}
