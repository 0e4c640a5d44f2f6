/* What holds for any findings, and for any verdict. */
#include "judge_support.h"
#include "verdict.h"

#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS 20000

static json_t *schema;

/* Stricter than the schema: every field must also be described there. */
static void assert_described(json_t *value, const json_t *description)
{
    static const char *const types[] = {
        [JSON_OBJECT] = "object", [JSON_ARRAY] = "array", [JSON_STRING] = "string", [JSON_INTEGER] = "integer"
    };
    assert_non_null(description);
    assert_in_range(json_typeof(value), JSON_OBJECT, JSON_INTEGER);
    assert_string_equal(json_string_value(json_object_get(description, "type")), types[json_typeof(value)]);

    size_t i;
    json_t *item, *choices = json_object_get(description, "enum");
    bool listed = !choices;
    json_array_foreach (choices, i, item)
        listed |= json_equal(item, value);
    assert_true(listed);
    json_array_foreach (json_object_get(description, "required"), i, item)
        assert_non_null(json_object_get(value, json_string_value(item)));
    json_array_foreach (value, i, item)
        assert_described(item, json_object_get(description, "items"));

    const char *name;
    const json_t *properties = json_object_get(description, "properties");
    json_object_foreach (properties ? value : nullptr, name, item)
        assert_described(item, json_object_get(properties, name));
}

static void assert_renders(const Verdict *verdict)
{
    AUTO_FREE char *text = verdict_text(verdict, "hydrun");
    AUTO_FREE char *json = verdict_json(verdict);
    assert_harmless_lines(text);
    assert_null(strchr(json, '\n'));
    json_t *record = json_loads(json, 0, nullptr);
    assert_non_null(record);
    assert_described(record, schema);
    json_decref(record);
}

/* Gives each node four ranks of its own, and each rank one ending at most. Returns the casualties, as bits. */
static uint32_t make_coherent(Findings *findings, uint64_t *seed)
{
    uint32_t casualties = 0;
    findings->size = 4 * findings->n_nodes;
    for (uint32_t index = 0; index < findings->n_nodes; index++) {
        NodeReport *report = findings->nodes[index];
        report->node = index;
        report->n_ranks = report->n_casualties = 0;
        for (uint32_t local = 0, rank = 4 * index; local < 4; local++, rank++) {
            APPEND(report->ranks, report->n_ranks, rank);
            if (local < report->n_endings) {
                report->endings[local]->rank = rank;
            } else if (random_below(seed, 2)) {
                APPEND(report->casualties, report->n_casualties, rank);
                casualties |= 1U << rank;
            }
        }
    }
    return casualties;
}

/* Under hydrad-rsh the command is no rank, and its status is its own all the same. */
static bool has_command(const Findings *findings)
{
    for (size_t i = 0; i < findings->n_nodes; i++)
        for (size_t k = 0; k < findings->nodes[i]->n_endings; k++)
            if (*findings->nodes[i]->endings[k]->role)
                return true;
    return false;
}

static void any_findings_give_a_sound_verdict(void **)
{
    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        AUTO_MESSAGE Findings *findings = message_new(&findings__descriptor);
        fill_at_random(findings, &seed);
        AUTO_MESSAGE Verdict *verdict = judge(findings);
        const Cause *cause = verdict->cause;
        assert_renders(verdict);
        assert_true(*cause->message);
        assert_in_range(verdict->exit_status, 0, 255);
        assert_int_equal(verdict->exit_status == 0, cause->kind == CAUSE__KIND__SUCCESS);
        if (verdict->exit_status == 255) {
            assert_true(cause->has_rank || has_command(findings));
            assert_true(cause->has_exit_code && (cause->exit_code & 0xff) == 255);
            assert_non_null(strstr(cause->message, "own choice"));
        }
    }
}

static void casualties_are_not_blamed_and_order_does_not_matter(void **)
{
    for (uint64_t round = 0, seed = 2; round < ROUNDS; round++) {
        AUTO_MESSAGE Findings *findings = message_new(&findings__descriptor);
        fill_at_random(findings, &seed);
        uint32_t casualties = make_coherent(findings, &seed);
        AUTO_MESSAGE Verdict *verdict = judge(findings);
        if (verdict->cause->has_rank) {
            assert_true(verdict->cause->rank < findings->size);
            assert_false(casualties >> verdict->cause->rank & 1);
        }

        for (size_t i = 1; i < findings->n_nodes; i++) {
            NodeReport **other = &findings->nodes[random_below(&seed, i)], *moved = *other;
            *other = findings->nodes[i];
            findings->nodes[i] = moved;
        }
        AUTO_MESSAGE Verdict *again = judge(findings);
        AUTO_FREE char *first = verdict_json(verdict);
        AUTO_FREE char *second = verdict_json(again);
        assert_string_equal(first, second);
    }
}

static void any_verdict_renders_safely(void **)
{
    for (uint64_t round = 0, seed = 3; round < ROUNDS; round++) {
        AUTO_MESSAGE Verdict *verdict = message_new(&verdict__descriptor);
        fill_at_random(verdict, &seed);
        assert_renders(verdict);
    }
}

static void a_million_failures_make_a_short_message(void **)
{
    enum { NODES = 10000, RANKS_PER_NODE = 128 };
    AUTO_MESSAGE Findings *findings = message_new(&findings__descriptor);
    findings->size = NODES * RANKS_PER_NODE;
    for (uint32_t index = 0; index < NODES; index++) {
        NodeReport *report = message_new(&node_report__descriptor);
        report->node = index;
        report->host = xasprintf("node%05u", index);
        for (uint32_t local = 0; local < RANKS_PER_NODE; local++) {
            uint32_t rank = local * NODES + index;
            int status = index % 2 ? SIGSEGV : (int)(1 + index % 100) << 8;
            APPEND(report->ranks, report->n_ranks, rank);
            APPEND(report->wait_statuses, report->n_wait_statuses, status);
            if (local < 4) {
                AUTO_FREE char *ending =
                    xasprintf("endings{rank:%u process{status_known:1 wait_status:%d}}", rank, status);
                fill_from_text(report, ending);
            }
        }
        APPEND(findings->nodes, findings->n_nodes, report);
    }
    AUTO_MESSAGE Verdict *verdict = judge(findings);
    AUTO_FREE char *text = verdict_text(verdict, "hydrun");
    assert_non_null(strstr(text, "hydrun: rank 1 on node00001 was killed by SIGSEGV"));
    assert_in_range(strlen(text), 1, 700);
}

static void the_record_has_the_contracts_fields(void **)
{
    AUTO_MESSAGE Verdict *verdict = message_new(&verdict__descriptor);
    fill_from_text(verdict, "run:0xab exit_status:137 casualties:'1-3' retry:WITH_CHANGES advice:'do' cause{kind:OOM "
                            "certainty:OBSERVED message:'m' has_rank:1 host:'n' signal:9 has_wait_status:1 "
                            "evidence{name:'limit_bytes' number:64} stderr_tail:'a\n\033\xff'}");
    AUTO_FREE char *json = verdict_json(verdict);
    assert_string_equal(json, "{\"schema\": 1, \"run\": \"00000000000000ab\", \"exit_status\": 137, \"cause\": "
                              "{\"kind\": \"oom\", \"certainty\": \"observed\", \"rank\": 0, \"host\": \"n\", "
                              "\"signal\": \"SIGKILL\", \"wait_status\": 0, \"message\": \"m\", \"evidence\": "
                              "{\"limit_bytes\": 64}, \"stderr_tail\": \"a\\n\\\\x1b\\\\xff\"}, \"casualties\": "
                              "\"1-3\", \"retry\": \"with-changes\", \"exclude_hosts\": [], \"advice\": \"do\"}");
}

static void every_kind_has_a_name_in_the_schema(void **)
{
    json_t *names;
    assert_int_equal(
        json_unpack(schema, "{s:{s:{s:{s:{s:o}}}}}", "properties", "cause", "properties", "kind", "enum", &names), 0);
    assert_int_equal(json_array_size(names), cause__kind__descriptor.n_values);
    for (unsigned kind = CAUSE__KIND__SUCCESS; kind < cause__kind__descriptor.n_values; kind++)
        assert_string_equal(cause_kind_name(kind), json_string_value(json_array_get(names, kind - 1)));
    assert_string_equal(cause_kind_name(cause__kind__descriptor.n_values), "unknown");
}

int main(void)
{
    AUTO_FREE char *path = xasprintf("%s/docs/verdict.schema.json", getenv("srcdir") ?: ".");
    schema = json_load_file(path, 0, nullptr);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_findings_give_a_sound_verdict),
        cmocka_unit_test(casualties_are_not_blamed_and_order_does_not_matter),
        cmocka_unit_test(any_verdict_renders_safely),
        cmocka_unit_test(a_million_failures_make_a_short_message),
        cmocka_unit_test(the_record_has_the_contracts_fields),
        cmocka_unit_test(every_kind_has_a_name_in_the_schema),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
