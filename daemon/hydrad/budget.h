/* What each user has lately cost us, so that one cannot use up our time, our memory or our log. For the loop's thread.
 */
#pragma once

#include "loop.h"
#include "util.h"

#include <bsd/sys/queue.h>

#define MAX_USER_MIB 64 /* for a user's connections, and again for the reports and verdicts of their live runs */
#define MAX_USER_BYTES ((size_t)MAX_USER_MIB << 20)
#define MAX_USER_LINES 300
#define LINES_PERIOD_SECONDS 30 /* journald's, in which it takes 10,000 from a service */

struct budget {
    uid_t uid;
    LIST_HEAD(, client) clients;
    size_t client_bytes;
    int priority; /* of those clients: the more of the loop's time they have had, the later */
    uint64_t debt_us, charged_us;
    struct timer relief;
    unsigned lines, denials[2]; /* in this period; the latter by whether they were routine */
    uint64_t period_end_us;
};

struct budget *budget_of(uid_t uid);
/* Charges the time since this turn of the loop began, or since the last charge. True if the priority has changed. */
bool budget_charge(struct budget *budget, struct loop *loop);

enum allowance { LINE_ALLOWED, LINE_FIRST_DENIED, LINE_DENIED };
/* Routine lines get only half of the allowance, so that successes do not crowd out a failure. */
enum allowance budget_take_line(uid_t uid, bool routine);
