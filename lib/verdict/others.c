/* What became of the ranks that are not the cause, in a few lines however many there are. */
#include "trial.h"

#include <stdlib.h>

#define MAX_OTHER_FAILURES 3
/* Every node stores the verdict, and ranks that were dealt in turn can make a range each. */
#define MAX_CASUALTY_RANGES 2048

struct ranks {
    uint32_t *list;
    size_t count;
};

struct other_failure {
    struct fate example;
    struct ranks ranks;
};

struct tally {
    struct ranks stopped, lost;
    struct ranks victims; /* they failed because of the cause, and are never named */
    struct ranks crashed; /* those of the victims that died of SIGSEGV */
    struct ranks alike;
    struct other_failure others[MAX_OTHER_FAILURES];
    size_t other_count, untold;
};

static void add_rank(struct ranks *ranks, uint32_t rank)
{
    APPEND(ranks->list, ranks->count, rank);
}

static bool same_end(const struct fate *a, const struct fate *b)
{
    /* The library's codes differ from rank to rank; only their low byte, the error's class, is the same. */
    int code_mask = a->by_library ? 0xff : ~0;
    return a->signal == b->signal && !((a->code ^ b->code) & code_mask) && a->by_library == b->by_library &&
           (a->kind == CAUSE__KIND__MPI_ABORT) == (b->kind == CAUSE__KIND__MPI_ABORT);
}

static bool is_victim(const struct trial *trial, const struct fate *fate)
{
    if (fate->explained || fate->weight == WEIGHT_COMPLAINT)
        return true;
    bool run_was_signalled =
        trial->cause->kind == CAUSE__KIND__INTERRUPTED || trial->cause->kind == CAUSE__KIND__SHEPHERD_LOST;
    if (run_was_signalled && fate->ending->forwarded_signal && !fate->plainly_own)
        return true;
    if (fate->plainly_own || fate->weight != WEIGHT_EXIT || fate->ending->phase != ENDING__PHASE__INITIALISED)
        return false;
    /* Of two ranks that exit with codes and no complaint, neither is known to follow from the other. */
    return fate->kind != CAUSE__KIND__EXIT || trial->cause->kind != CAUSE__KIND__EXIT ||
           (trial->culprit && trial->culprit->weight == WEIGHT_LIKE_SIGNAL);
}

static void count_failure(const struct trial *trial, struct tally *tally, const struct fate *fate, uint32_t rank)
{
    const struct fate *culprit = trial->culprit;
    if (fate->kind == CAUSE__KIND__SUCCESS || fate->kind == CAUSE__KIND__LAUNCH || *fate->ending->role)
        return;
    if (culprit && !fate->explained && fate->weight == culprit->weight && same_end(fate, culprit)) {
        add_rank(&tally->alike, rank);
        return;
    }
    if (is_victim(trial, fate)) {
        add_rank(&tally->victims, rank);
        if (fate->crashed_after_peer)
            add_rank(&tally->crashed, rank);
        return;
    }
    size_t i = 0;
    while (i < tally->other_count && !same_end(&tally->others[i].example, fate))
        i++;
    if (i == MAX_OTHER_FAILURES) {
        tally->untold++;
        return;
    }
    if (i == tally->other_count)
        tally->others[tally->other_count++].example = *fate;
    add_rank(&tally->others[i].ranks, rank);
}

static void count_node(const struct trial *trial, struct tally *tally, const struct node *node)
{
    const NodeReport *report = node->report;
    for (size_t i = 0; i < node->casualty_count; i++)
        add_rank(report->loss ? &tally->lost : &tally->stopped, node->casualties[i]);

    AUTO_FREE int *statuses = xcalloc(node->fate_count, sizeof *statuses);
    for (size_t i = 0; i < node->fate_count; i++)
        statuses[i] = reported_status(report, rank_index(report, node->fates[i].ending->rank));

    for (size_t i = 0; i < report->n_ranks; i++) {
        uint32_t rank = report->ranks[i];
        int status = reported_status(report, i);
        if ((trial->cause->has_rank && rank == trial->cause->rank) || is_casualty(node, rank))
            continue;
        /* Endings are a sample. A rank without one is taken to have gone like the last with the same status. */
        const struct fate *fate = fate_of(node, rank);
        for (size_t k = node->fate_count; !fate && status && k--;)
            if (statuses[k] == status)
                fate = &node->fates[k];
        if (fate)
            count_failure(trial, tally, fate, rank);
        else if (status > 0)
            tally->untold++;
    }
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void tell_failures(struct trial *trial, const struct tally *tally)
{
    if (trial->undecided) {
        add_detail(trial, "%s crashed, and one crash can bring about the others",
                   ranks_name(trial, tally->alike.list, tally->alike.count));
        add_text(trial, "suspect_ranks", keep(trial, format_ranks(tally->alike.list, tally->alike.count, 0)));
    } else if (tally->alike.count)
        add_detail(trial, "%s ended in the same way", ranks_name(trial, tally->alike.list, tally->alike.count));

    const char *line = "";
    for (size_t i = 0; i < tally->other_count; i++) {
        const struct other_failure *other = &tally->others[i];
        line = phrase(trial, "%s%s%s%s %s", line, i ? "; " : "", other->ranks.count > 1 ? "each of " : "",
                      ranks_name(trial, other->ranks.list, other->ranks.count), fate_phrase(trial, &other->example));
    }
    if (tally->untold)
        line =
            phrase(trial, "%s%s%zu more rank%s failed", line, *line ? "; " : "", tally->untold, plural(tally->untold));
    if (*line)
        add_detail(trial, "also, %s", line);
}

static bool was_lost(const struct node *node)
{
    return node->report->loss;
}

static void tell_casualties(struct trial *trial, const struct tally *tally)
{
    const struct ranks *lost = &tally->lost, *stopped = &tally->stopped;
    size_t victims = tally->victims.count;
    if (lost->count)
        add_detail(trial, "%s %s lost on %s", ranks_name(trial, lost->list, lost->count),
                   lost->count == 1 ? "was" : "were", hosts_where(trial, was_lost));
    if (victims && trial->cause->has_rank)
        add_detail(trial, "%zu other rank%s then failed, probably as a result", victims, plural(victims));
    else if (victims)
        add_detail(trial, "%zu rank%s ended as a result", victims, plural(victims));
    if (tally->crashed.count) {
        add_detail(trial, "%s died of SIGSEGV, as a rank can when its MPI library sends to one that has gone",
                   tally->crashed.count < victims ? phrase(trial, "%zu of them", tally->crashed.count)
                   : victims == 1                 ? "it"
                                                  : "they");
        add_text(trial, "crashed_ranks", keep(trial, format_ranks(tally->crashed.list, tally->crashed.count, 0)));
    }
    if (!stopped->count)
        return;

    const char *who = trial->findings->launcher_gone ? "hydrad" : "hydrun";
    const char *which = keep(trial, format_ranks(stopped->list, stopped->count, 6));
    if (stopped->count == trial->findings->size)
        add_detail(trial, "%s stopped every rank", who);
    else if (trial->cause->has_rank && stopped->count + 1 == trial->findings->size && stopped->count > 1)
        add_detail(trial, "%s stopped the other %zu ranks (%s)", who, stopped->count, which);
    else
        add_detail(trial, "%s stopped %zu %srank%s (%s)", who, stopped->count, trial->cause->has_rank ? "other " : "",
                   plural(stopped->count), which);
}

void tell_other_ranks(struct trial *trial)
{
    struct tally tally = {};
    FOR_EACH_NODE (trial, node)
        count_node(trial, &tally, node);
    if (!trial->one_line) {
        /* Ranks that could not start have no status of their own to tell. */
        if (trial->cause->kind == CAUSE__KIND__LAUNCH)
            tally.untold = 0;
        tell_failures(trial, &tally);
        tell_casualties(trial, &tally);
    }

    struct ranks *casualties = &tally.stopped;
    for (size_t i = 0; i < tally.lost.count; i++)
        add_rank(casualties, tally.lost.list[i]);
    for (size_t i = 0; i < tally.victims.count; i++)
        add_rank(casualties, tally.victims.list[i]);
    if (casualties->count)
        set_text(&trial->verdict->casualties,
                 keep(trial, format_ranks(casualties->list, casualties->count, MAX_CASUALTY_RANGES)));

    free(tally.stopped.list);
    free(tally.lost.list);
    free(tally.victims.list);
    free(tally.crashed.list);
    free(tally.alike.list);
    for (size_t i = 0; i < tally.other_count; i++)
        free(tally.others[i].ranks.list);
}
