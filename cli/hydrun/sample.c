/* A report may hold half a megabyte of endings and sightings. When thousands of nodes fail, hydrun keeps the first
 * reports whole, and of each later one only what could be the cause. Every rank's wait status is still there. */
#include "crowd.h"

#include "verdict.h"

#include <sys/wait.h>

#define KEPT_WHOLE ((size_t)16 << 20)
/* About what the structures of an ending, or of a sighting, take. */
#define ITEM_BYTES 256

static size_t weight_of(const NodeReport *report)
{
    size_t bytes = report->testimony ? report->testimony->n_sightings * ITEM_BYTES : 0;
    for (size_t i = 0; i < report->n_endings; i++)
        bytes += ITEM_BYTES + ending__get_packed_size(report->endings[i]);
    return bytes;
}

/* The rank that the judge would blame if this were the only node; UINT32_MAX if none. */
static uint32_t likeliest_culprit(const struct run *run, NodeReport *report)
{
    Findings findings = FINDINGS__INIT;
    findings.size = report->n_ranks;
    findings.nodes = &report;
    findings.n_nodes = 1;
    findings.stuck = run->findings.stuck;
    findings.stuck_rank = run->findings.stuck_rank;
    AUTO_MESSAGE Verdict *verdict = judge(&findings);
    return verdict->cause->has_rank ? verdict->cause->rank : UINT32_MAX;
}

/* The judge weighs on how many nodes ranks crashed. */
static bool shows_crash(const Ending *ending)
{
    const Death *death = ending->program ?: ending->process;
    return death && WIFSIGNALED(death->wait_status) && WTERMSIG(death->wait_status) == SIGSEGV;
}

static bool was_uneventful(const Ending *ending)
{
    return ending->phase != ENDING__PHASE__INITIALISED && !ending->aborted && !ending->launch_failure &&
           !ending->program && ending->process && !ending->process->wait_status;
}

/* The culprit's, the first that is not clean, and the first crash. */
static void thin_endings(NodeReport *report, uint32_t culprit)
{
    size_t count = report->n_endings, eventful = 0, crashes = 0;
    report->n_endings = 0;
    for (size_t i = 0; i < count; i++) {
        Ending *ending = report->endings[i];
        bool first = !was_uneventful(ending) && !eventful++, first_crash = shows_crash(ending) && !crashes++;
        if (ending->rank == culprit || first || first_crash)
            report->endings[report->n_endings++] = ending;
        else
            message_free(ending);
    }
}

static bool is_needed(const NodeReport *report, const Sighting *sighting)
{
    const RankProcess *process = sighting->process;
    const Death *shepherd = report->loss ? report->loss->shepherd : nullptr;
    bool needed = !process || (shepherd && shepherd->pid == process->pid);
    for (size_t i = 0; i < report->n_endings && !needed; i++) {
        const Ending *ending = report->endings[i];
        needed = (int64_t)ending->rank == process->rank || (ending->process && ending->process->pid == process->pid) ||
                 (ending->program && ending->program->pid == process->pid);
    }
    return needed;
}

static void thin_sightings(const NodeReport *report, Testimony *testimony)
{
    size_t count = testimony->n_sightings, oom_victims = 0;
    testimony->n_sightings = 0;
    for (size_t i = 0; i < count; i++) {
        Sighting *sighting = testimony->sightings[i];
        if ((sighting->oom_victim && !oom_victims++) || is_needed(report, sighting))
            testimony->sightings[testimony->n_sightings++] = sighting;
        else
            message_free(sighting);
    }
}

NodeReport *sample_report(const struct run *run, NodeReport *report)
{
    static size_t bytes_seen;
    bytes_seen += weight_of(report);
    if (bytes_seen <= KEPT_WHOLE)
        return report;
    if (report->n_endings > 1)
        thin_endings(report, likeliest_culprit(run, report));
    if (report->testimony)
        thin_sightings(report, report->testimony);
    /* What is kept would lie scattered among the holes. */
    NodeReport *compact = message_copy(report);
    message_free(report);
    return compact;
}
