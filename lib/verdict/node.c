/* Causes that lie in a node: a lost shepherd or launcher, a reboot, silence, a hardware error. */
#include "hostlist.h"
#include "trial.h"

#include <string.h>
#include <sys/wait.h>

/* What befell a node, the most telling first. */
enum event { CRASHED, REBOOTED, SILENT, SHEPHERD_DIED, SHEPHERD_SIGNALLED, LINK_BROKE, UNEXPLAINED, NO_EVENT };

static bool has_orphan(const struct trial *trial)
{
    FOR_EACH_NODE (trial, node) {
        if (node->report->orphaning)
            return true;
    }
    return false;
}

static enum event event_of(const struct trial *trial, const struct node *node)
{
    const Loss *loss = node->report->loss;
    if (loss && loss->fate == LOSS__FATE__CRASHED)
        return CRASHED;
    if (loss && loss->fate == LOSS__FATE__UNREACHABLE)
        return SILENT;
    if (trial->losses_explained || oom_took_shepherd(node))
        return NO_EVENT;
    if (loss && loss->fate == LOSS__FATE__REBOOTED)
        return REBOOTED;
    if (loss && loss->fate == LOSS__FATE__SHEPHERD_DIED)
        return SHEPHERD_DIED;
    if (node->report->interruption && !trial->all_succeeded)
        return SHEPHERD_SIGNALLED;
    if (!loss || (loss->before_launch && loss->fate == LOSS__FATE__UNEXPLAINED && has_orphan(trial)))
        return NO_EVENT;
    return loss->fate == LOSS__FATE__LINK_BROKE ? LINK_BROKE : UNEXPLAINED;
}

/* One of our own processes died on `host`; `node` is the one whose hydrad may have seen it. */
static void conclude_death(struct trial *trial, Cause__Kind kind, const char *who, const struct node *node,
                           const char *host, uint32_t pid, int status)
{
    const Sighting *sighting = sighting_of(node->testimony, pid);
    if (status == UNKNOWN_STATUS && sighting)
        status = sighting->wait_status;
    bool known = status != UNKNOWN_STATUS;
    conclude(trial, kind, known ? CAUSE__CERTAINTY__OBSERVED : CAUSE__CERTAINTY__INFERRED, "%s on %s %s", who,
             clipped(trial, host),
             known ? status_phrase(trial, status) : "went away while the run was live; how it ended was not seen");
    trial->cause->pid = pid;
    set_text(&trial->cause->host, host);
    set_wait_status(trial, status);
    if (signal_of(status))
        tell_sender(trial, node->testimony, sighting, signal_of(status));
    advise(trial, is_crash(signal_of(status)) ? "this is probably a fault in hydrad: report it, and run again"
                                              : "find out what ended it, then run again");
}

static void conclude_starved(struct trial *trial, const NodeReport *report, uint32_t pid)
{
    conclude(trial, CAUSE__KIND__SHEPHERD_LOST, CAUSE__CERTAINTY__OBSERVED,
             "%s on %s ran out of file descriptors or memory", shepherd_name(trial, pid), host_name(trial, report));
    trial->cause->pid = pid;
    set_text(&trial->cause->host, report->host);
    set_text(&trial->cause->reason, "resources");
    advise(trial, "raise the hard limit on open files there (ulimit -Hn), or run fewer ranks per node");
}

static void conclude_signalled(struct trial *trial, const NodeReport *report)
{
    const Interruption *interruption = report->interruption;
    conclude(trial, CAUSE__KIND__SHEPHERD_LOST, CAUSE__CERTAINTY__OBSERVED, "%s on %s was sent %s%s",
             shepherd_name(trial, 0), host_name(trial, report), signal_name(trial, (int)interruption->signal),
             interruption->sender ? phrase(trial, " by %s", sender_name(trial, interruption->sender)) : "");
    set_signal(trial, interruption->signal, interruption->sender);
    set_text(&trial->cause->host, report->host);
    advise(trial, "find out why it was sent, then run again");
}

static void conclude_event(struct trial *trial, enum event event, const struct node *node, const char *folded)
{
    const Loss *loss = node->report->loss;
    const char *hosts = clipped(trial, folded);
    uint32_t pid = loss && loss->shepherd ? loss->shepherd->pid : 0;
    set_text(&trial->cause->host, folded);
    advise(trial, "run again on other nodes, and tell the administrators");
    switch (event) {
    case CRASHED:
        conclude(trial, CAUSE__KIND__NODE_REBOOTED, CAUSE__CERTAINTY__OBSERVED,
                 "%s rebooted without shutting down: a power cut, a reset or a kernel panic", hosts);
        set_text(&trial->cause->reason, "crash");
        break;
    case REBOOTED:
        conclude(trial, CAUSE__KIND__NODE_REBOOTED, CAUSE__CERTAINTY__OBSERVED, "%s was shut down and rebooted", hosts);
        set_text(&trial->cause->reason, "shutdown");
        break;
    case SILENT:
        conclude(trial, CAUSE__KIND__NODE_UNREACHABLE, CAUSE__CERTAINTY__OBSERVED, "%s could not be reached%s", hosts,
                 loss->silent_us ? phrase(trial, " for %s", keep(trial, format_duration(loss->silent_us))) : "");
        add_detail(trial, "whether the node or the network failed is not known");
        add_number(trial, "silent_us", loss->silent_us);
        break;
    case SHEPHERD_DIED:
        if (death_status(loss->shepherd) == W_EXITCODE(EXIT_STARVED, 0))
            conclude_starved(trial, node->report, pid);
        else
            conclude_death(trial, CAUSE__KIND__SHEPHERD_LOST, shepherd_name(trial, pid), node, node->report->host, pid,
                           death_status(loss->shepherd));
        break;
    case SHEPHERD_SIGNALLED:
        conclude_signalled(trial, node->report);
        break;
    case LINK_BROKE:
        conclude(trial, CAUSE__KIND__SHEPHERD_LOST, CAUSE__CERTAINTY__OBSERVED,
                 "the run's connection to %s broke while both ends were alive", hosts);
        set_text(&trial->cause->reason, "link-broke");
        advise(trial, "run again; if it recurs, look for a firewall that resets connections");
        break;
    default:
        conclude(trial, CAUSE__KIND__SHEPHERD_LOST, CAUSE__CERTAINTY__UNCERTAIN,
                 "%s on %s went away, and why is not known", shepherd_name(trial, 0), hosts);
        advise(trial, "look at that node's system log, then run again");
    }
    if (loss && *loss->detail)
        add_detail(trial, "%s", clipped(trial, loss->detail));
}

bool judge_lost_nodes(struct trial *trial)
{
    enum event worst = NO_EVENT;
    const struct node *first = nullptr;
    FOR_EACH_NODE (trial, node) {
        enum event event = event_of(trial, node);
        if (event < worst) {
            worst = event;
            first = node;
        }
    }
    if (!first)
        return false;

    AUTO_FREE const char **hosts = xcalloc(trial->node_count, sizeof *hosts);
    size_t count = 0;
    FOR_EACH_NODE (trial, node) {
        enum event event = event_of(trial, node);
        if (event == worst)
            hosts[count++] = node->report->host;
        if (event <= SILENT)
            exclude_host(trial, node->report->host);
    }
    conclude_event(trial, worst, first, keep(trial, hostlist_fold(hosts, count)));
    return true;
}

/* A shepherd that lost its parent tells of a consequence, unless hydrun is gone and nothing else is on record. */
bool judge_orphans(struct trial *trial)
{
    if (!trial->findings->launcher_gone || trial->all_succeeded ||
        (trial->failure_count && trial->failures[0]->weight != WEIGHT_COMPLAINT))
        return false;
    const struct node *orphan = nullptr;
    FOR_EACH_NODE (trial, node) {
        const Orphaning *orphaning = node->report->orphaning;
        if (orphaning && (!orphan || (orphaning->launcher_pid && !orphan->report->orphaning->launcher_pid)))
            orphan = node;
    }
    if (!orphan)
        return false;

    const Orphaning *orphaning = orphan->report->orphaning;
    const char *parent = *orphaning->parent_host ? orphaning->parent_host : trial->findings->first_host;
    if (orphaning->launcher_pid && !orphaning->unreachable) {
        /* Only the launcher's own node can have seen it, and a pid means nothing on another. */
        static const Testimony no_testimony = TESTIMONY__INIT;
        const struct node *witness = &(struct node){ .testimony = &no_testimony };
        FOR_EACH_NODE (trial, node) {
            if (same_host(node->report->host, parent))
                witness = node;
        }
        conclude_death(trial, CAUSE__KIND__LAUNCHER_LOST, phrase(trial, "hydrun (pid %u)", orphaning->launcher_pid),
                       witness, parent, orphaning->launcher_pid, UNKNOWN_STATUS);
        return true;
    }
    conclude(trial, orphaning->unreachable ? CAUSE__KIND__NODE_UNREACHABLE : CAUSE__KIND__SHEPHERD_LOST,
             CAUSE__CERTAINTY__INFERRED,
             orphaning->unreachable ? "%s could not be reached from %s"
                                    : "the run's part on %s went away, as seen from %s",
             clipped(trial, parent), host_name(trial, orphan->report));
    set_text(&trial->cause->host, parent);
    if (orphaning->unreachable)
        exclude_host(trial, parent);
    advise(trial, phrase(trial, "ask that node what happened: hydractl why -w %s", clipped(trial, parent)));
    return true;
}

static bool names_rank(const HardwareError *error, const struct fate *fate)
{
    const Ending *ending = fate->ending;
    if (error->pid && (error->pid == fate->pid || (ending->process && error->pid == ending->process->pid) ||
                       (ending->program && error->pid == ending->program->pid)))
        return true;
    for (size_t i = 0; *error->device && i < ending->n_devices; i++)
        if (strcasecmp(error->device, ending->devices[i]) == 0)
            return true;
    return false;
}

static void conclude_hardware(struct trial *trial, const HardwareError *error, const struct fate *fate)
{
    const char *what = "a machine check", *reason = "machine-check";
    if (error->kind == HARDWARE_ERROR__KIND__MEMORY) {
        what = "an uncorrected memory error";
        reason = "memory";
    } else if (error->kind == HARDWARE_ERROR__KIND__GPU) {
        what = "a GPU error";
        reason = "gpu";
    }
    conclude(trial, CAUSE__KIND__HARDWARE, CAUSE__CERTAINTY__OBSERVED, "%s was hit by a hardware fault: %s",
             fate_subject(trial, fate), what);
    blame(trial, fate);
    set_text(&trial->cause->reason, reason);
    add_detail(trial, "the kernel logged: %s", clipped(trial, error->line));
    if (fate->kind != CAUSE__KIND__SUCCESS)
        add_detail(trial, "the rank %s", fate_phrase(trial, fate));
    add_text(trial, "kernel_log", error->line);
    add_text(trial, "device", error->device);
    exclude_host(trial, fate->node->host);
    advise(trial, phrase(trial, "run again without %s, and tell the administrators", host_name(trial, fate->node)));
}

static bool find_fault(struct trial *trial, const struct fate *fate)
{
    const Testimony *testimony = fate->node->testimony;
    for (size_t i = 0; testimony && i < testimony->n_hardware; i++) {
        if (testimony->hardware[i]->fatal && names_rank(testimony->hardware[i], fate)) {
            conclude_hardware(trial, testimony->hardware[i], fate);
            return true;
        }
    }
    return false;
}

bool judge_hardware(struct trial *trial)
{
    for (size_t i = 0; i < trial->failure_count; i++)
        if (find_fault(trial, trial->failures[i]))
            return true;
    /* A wrapper may have hidden the failure. */
    FOR_EACH_NODE (trial, node) {
        for (const struct fate *fate = node->fates; fate < node->fates + node->fate_count; fate++)
            if (fate->vanished && fate->unfinalized && find_fault(trial, fate))
                return true;
    }
    return false;
}
