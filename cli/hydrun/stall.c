/* A rank that exits quietly ends the run only if others turn out to wait for it: in a PMI barrier, or inside MPI. */
#include "run.h"

#include <sys/param.h>

#define FIRST_CENSUS_INTERVAL SECOND
#define LONGEST_CENSUS_INTERVAL (30 * SECOND)
#define CENSUSES_TO_AGREE 3

/* Each group of ranks has barriers of its own. */
struct barriers {
    bool any_ended;
    uint32_t earliest_rank, earliest_barriers; /* the ended rank that had entered the fewest barriers */
    uint64_t awaited_barrier;
    bool any_absent, any_joined;
    uint32_t absent_rank; /* it ended before init */
};

struct stall {
    struct barriers *groups;
    size_t group_count;

    uint32_t unfinalized_rank;
    struct timer next_census;
    uint64_t census_interval_us;
    size_t inside, outside, agreeing;
};

static struct stall *stall_of(struct run *run)
{
    return run->stall = run->stall ?: xcalloc(1, sizeof *run->stall);
}

static void declare(struct run *run, Findings__Stuck stuck, uint32_t rank)
{
    if (run->failed || run->ending_signal)
        return;
    run->findings.stuck = stuck;
    run->findings.stuck_rank = rank;
    run_fail(run);
}

static struct barriers *barriers_of(const struct node *node)
{
    struct stall *stall = stall_of(node->run);
    while (stall->group_count <= node->group)
        APPEND(stall->groups, stall->group_count, (struct barriers){});
    return &stall->groups[node->group];
}

static void check_barrier(struct run *run, const struct barriers *group)
{
    if (group->any_ended && group->earliest_barriers < group->awaited_barrier)
        declare(run, FINDINGS__STUCK__IN_BARRIER, group->earliest_rank);
    /* On one node, MPICH 5 waits for the others in shared memory and enters no barrier. */
    else if (group->any_absent && group->any_joined)
        declare(run, FINDINGS__STUCK__IN_BARRIER, group->absent_rank);
}

static void take_census(void *context)
{
    struct run *run = context;
    struct stall *stall = run->stall;
    if (run->failed || run->ending_signal || !run->awaited)
        return;
    for (size_t i = 0; i < run->node_count; i++) {
        if (run->nodes[i].owes_census && !run->nodes[i].report) {
            timer_start(&stall->next_census, run->loop, FIRST_CENSUS_INTERVAL / 4, take_census, run);
            return;
        }
    }
    bool all_wait = stall->inside && !stall->outside;
    stall->agreeing = all_wait ? stall->agreeing + 1 : 0;
    if (stall->agreeing == CENSUSES_TO_AGREE) {
        declare(run, FINDINGS__STUCK__IN_LIBRARY, stall->unfinalized_rank);
        return;
    }
    /* Ranks that work on are looked at less and less often. */
    stall->census_interval_us =
        all_wait ? FIRST_CENSUS_INTERVAL : MIN(stall->census_interval_us * 5 / 4, LONGEST_CENSUS_INTERVAL);
    stall->inside = stall->outside = 0;
    for (size_t i = 0; i < run->node_count; i++)
        run->nodes[i].owes_census = true;
    tree_broadcast(run->tree, DOWN(CENSUS, census, &nothing));
    timer_start(&stall->next_census, run->loop, stall->census_interval_us, take_census, run);
}

void stall_note_census(struct node *node, const Census *census)
{
    struct stall *stall = stall_of(node->run);
    node->owes_census = false;
    stall->inside += census->inside;
    stall->outside += census->outside;
}

void stall_note_end(const struct node *node, const RankEnded *ended)
{
    struct run *run = node->run;
    struct stall *stall = stall_of(run);
    struct barriers *group = barriers_of(node);
    if (!group->any_ended || ended->barriers < group->earliest_barriers) {
        group->any_ended = true;
        group->earliest_rank = ended->rank;
        group->earliest_barriers = ended->barriers;
    }
    if (ended->uninitialised && !group->any_absent) {
        group->any_absent = true;
        group->absent_rank = ended->rank;
    }
    if (ended->unfinalized && !stall->census_interval_us) {
        stall->unfinalized_rank = ended->rank;
        stall->census_interval_us = FIRST_CENSUS_INTERVAL;
        timer_start(&stall->next_census, run->loop, FIRST_CENSUS_INTERVAL, take_census, run);
    }
    check_barrier(run, group);
}

void stall_note_waiting(const struct node *node, uint64_t barrier)
{
    struct barriers *group = barriers_of(node);
    group->awaited_barrier = MAX(group->awaited_barrier, barrier);
    check_barrier(node->run, group);
}

void stall_note_joined(const struct node *node)
{
    struct barriers *group = barriers_of(node);
    group->any_joined = true;
    check_barrier(node->run, group);
}
