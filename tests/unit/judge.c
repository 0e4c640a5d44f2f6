/* Runs the judge's table. */
#include "judge_cases.h"
#include "judge_support.h"
#include "verdict.h"

#include <jansson.h>
#include <string.h>

static void add_node(Findings *findings, uint32_t index, const char *text, bool others_finish)
{
    NodeReport *report = message_new(&node_report__descriptor);
    report->node = index;
    report->host = xasprintf("node%u", index + 1);
    fill_from_text(report, text ?: "");
    for (uint32_t rank = 2 * index; rank < 2 * index + 2; rank++) {
        const Death *death = nullptr;
        for (size_t i = 0; i < report->n_endings; i++)
            if (report->endings[i]->rank == rank)
                death = report->endings[i]->process;
        APPEND(report->ranks, report->n_ranks, rank);
        if (report->refusal)
            continue;
        int status = others_finish ? 0 : -1;
        if (death)
            status = death->status_known ? death->wait_status : -1;
        else if (!others_finish)
            APPEND(report->casualties, report->n_casualties, rank);
        APPEND(report->wait_statuses, report->n_wait_statuses, status);
    }
    APPEND(findings->nodes, findings->n_nodes, report);
}

/* Goes by the JSON, so that the contract's names are tested too. */
static char *summarise(const Verdict *verdict)
{
    AUTO_FREE char *text = verdict_json(verdict);
    json_t *record = json_loads(text, 0, nullptr);
    const char *kind, *certainty, *retry, *host = "", *reason = "";
    int status, rank = -1;
    assert_int_equal(json_unpack(record, "{s:i s:s s:{s:s s:s s?i s?s s?s}}", "exit_status", &status, "retry", &retry,
                                 "cause", "kind", &kind, "certainty", &certainty, "rank", &rank, "host", &host,
                                 "reason", &reason),
                     0);
    AUTO_FREE char *who = rank < 0 ? xstrdup("") : xasprintf(" rank %d", rank);
    char *summary = xasprintf("%s %s %d %s%s%s%s%s%s", kind, certainty, status, retry, who, *host ? " " : "", host,
                              *reason ? " " : "", reason);
    json_decref(record);
    return summary;
}

static void run_case(void **state)
{
    const struct trial_case *test = *state;
    AUTO_MESSAGE Findings *findings = message_new(&findings__descriptor);
    fill_from_text(findings, "run:0x7f3a9c2164d0b8e5 size:4 first_host:'node1'");
    fill_from_text(findings, test->run ?: "");
    add_node(findings, 0, test->node1, test->others_finish);
    add_node(findings, 1, test->node2, test->others_finish);

    AUTO_MESSAGE Verdict *verdict = judge(findings);
    AUTO_FREE char *summary = summarise(verdict);
    AUTO_FREE char *text = verdict_text(verdict, "hydrun");
    assert_string_equal(summary, test->verdict);

    AUTO_FREE char *parts = xstrdup(test->says);
    for (char *rest = parts, *part; (part = strsep(&rest, "|"));)
        if (*part == '!' ? strstr(text, part + 1) != nullptr : !strstr(text, part))
            fail_msg("'%s' does not hold for:\n%s", part, text);

    bool elsewhere = verdict->retry == VERDICT__RETRY__ELSEWHERE;
    assert_int_equal(verdict->n_exclude_hosts, elsewhere);
    if (elsewhere)
        assert_string_equal(verdict->exclude_hosts[0], verdict->cause->host);
}

int main(void)
{
    size_t count = rank_case_count + run_case_count;
    AUTO_FREE struct CMUnitTest *tests = xcalloc(count, sizeof *tests);
    for (size_t i = 0; i < count; i++) {
        const struct trial_case *test = i < rank_case_count ? &rank_cases[i] : &run_cases[i - rank_case_count];
        tests[i] = (struct CMUnitTest){ .name = test->name, .test_func = run_case, .initial_state = (void *)test };
    }
    return _cmocka_run_group_tests("judge", tests, count, nullptr, nullptr) != 0;
}
