#include "budget.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

/* A user who takes no more than a tenth of the loop runs up no debt. Nobody waits while the loop is free. */
#define FREE_SHARE 10
#define DEBT_PER_PRIORITY (50 * MILLISECOND)
#define MAX_DEBT (DEBT_PER_PRIORITY * 41 / 2)

static int compare_uids(const void *a, const void *b)
{
    uid_t left = ((const struct budget *)a)->uid, right = ((const struct budget *)b)->uid;
    return (left > right) - (left < right);
}

struct budget *budget_of(uid_t uid)
{
    static void *budgets;
    struct budget fresh = { .uid = uid }, **found = tfind(&fresh, &budgets, compare_uids);
    if (!found && !(found = tsearch(xmemdup(&fresh, sizeof fresh), &budgets, compare_uids)))
        abort();
    return *found;
}

bool budget_charge(struct budget *budget, struct loop *loop)
{
    static uint64_t last_charge_us;
    uint64_t now = monotonic_us(), cost = now - MAX(loop_turn(loop).began_us, last_charge_us);
    uint64_t forgiven = (now - budget->charged_us) / FREE_SHARE;
    budget->debt_us = MIN(budget->debt_us - MIN(forgiven, budget->debt_us) + cost, MAX_DEBT);
    budget->charged_us = last_charge_us = now;

    int before = budget->priority;
    budget->priority = (int)(budget->debt_us / DEBT_PER_PRIORITY);
    return budget->priority != before;
}

enum allowance budget_take_line(uid_t uid, bool routine)
{
    struct budget *budget = budget_of(uid);
    if (monotonic_us() >= budget->period_end_us) {
        budget->period_end_us = monotonic_us() + LINES_PERIOD_SECONDS * SECOND;
        budget->lines = budget->denials[false] = budget->denials[true] = 0;
    }
    if (budget->lines < (routine ? MAX_USER_LINES / 2 : MAX_USER_LINES)) {
        budget->lines++;
        return LINE_ALLOWED;
    }
    return budget->denials[routine]++ ? LINE_DENIED : LINE_FIRST_DENIED;
}
