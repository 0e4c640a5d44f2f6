/* Folding what nodes saw, and what the verdict makes of it. */
#include "sight.h"

#include "call.h"
#include "verdict.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void see(Sight *sight, uint32_t rank, const char *host, const char *where)
{
    Place place = PLACE__INIT;
    place.where = (char *)where;
    place.ranks = &rank;
    place.hosts = (char **)&host;
    place.n_ranks = place.n_hosts = 1;
    sight_add_place(sight, &place);
}

static char *hang_verdict(Sight *sight)
{
    sight_sort(sight);
    Findings findings = FINDINGS__INIT;
    findings.hang_us = 60 * SECOND;
    findings.places = sight->places;
    findings.n_places = sight->n_places;
    AUTO_MESSAGE Verdict *verdict = judge(&findings);
    return verdict_text(verdict, "hydrun");
}

static void nodes_fold_in_any_order(void **)
{
    AUTO_MESSAGE Sight *all = message_new(&sight__descriptor);
    for (uint32_t node = 4; node--;) {
        AUTO_MESSAGE Sight *part = message_new(&sight__descriptor);
        AUTO_FREE char *host = xasprintf("node%02u", node + 1);
        for (uint32_t rank = 32 * node; rank < 32 * (node + 1); rank++)
            see(part, rank, host, rank == 37 ? "in write from checkpoint.c:41" : "in MPI_Allreduce from solve.c:88");
        sight_add(all, part);
    }
    AUTO_FREE char *text = hang_verdict(all);
    assert_non_null(strstr(text, "\n  ranks 0-36,38-127 on node[01-04] in MPI_Allreduce from solve.c:88\n"
                                 "  rank 37 on node02 in write from checkpoint.c:41\n"
                                 "  rank 37 is the odd one out\n"));
}

static void without_a_majority_no_rank_is_odd_and_the_verdict_stays_short(void **)
{
    AUTO_MESSAGE Sight *sight = message_new(&sight__descriptor);
    for (uint32_t rank = 0; rank < 100; rank++) {
        AUTO_FREE char *where = xasprintf("in f%u\nforged", rank);
        see(sight, rank, "node1", where);
    }
    AUTO_FREE char *text = hang_verdict(sight);
    assert_null(strstr(text, "odd"));
    assert_null(strstr(text, "\nforged"));
    assert_non_null(strstr(text, "94 more groups"));
}

static void an_answer_that_hydrad_would_not_take_is_not_sent(void **)
{
    AUTO_MESSAGE Sight *sight = message_new(&sight__descriptor);
    AUTO_FREE char *where = memset(xcalloc(REQUEST_MAX_FRAME + 1, 1), 'x', REQUEST_MAX_FRAME);
    see(sight, 0, "node1", where);
    AUTO_MESSAGE Outcome *outcome = outcome_new(1, 0, sight);
    assert_true(outcome->too_large);
    assert_int_equal(outcome->sight.len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_fold_in_any_order),
        cmocka_unit_test(without_a_majority_no_rank_is_odd_and_the_verdict_stays_short),
        cmocka_unit_test(an_answer_that_hydrad_would_not_take_is_not_sent),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
