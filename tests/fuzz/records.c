/* 'f' and packed findings, or 'r' and a packed record, through the judge to text and JSON. */
#include "fuzz.h"
#include "tests/unit/judge_support.h"
#include "verdict.h"

#include <jansson.h>

#define SPEAKER "hydrun"

// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static void check_json(json_t *value, const char *name)
{
    size_t i;
    const char *key;
    json_t *item;
    require_text(name, false);
    if (json_is_string(value))
        require_text(json_string_value(value), strcmp(name, "stderr_tail") == 0);
    json_array_foreach (value, i, item)
        check_json(item, "");
    json_object_foreach (value, key, item)
        check_json(item, key);
}

static void check_rendering(const Verdict *verdict)
{
    /* Each line is one that the verdict has, and none is of a string's own making. */
    AUTO_FREE char *text = verdict_text(verdict, SPEAKER);
    require_text(text, true);
    size_t lines = 0, spoken = 0;
    for (const char *line = text; *line; line = strchr(line, '\n') + 1, lines++) {
        spoken += strncmp(line, "  ", 2) != 0;
        REQUIRE(strchr(line, '\n') && (!strncmp(line, "  ", 2) || !strncmp(line, SPEAKER ": ", strlen(SPEAKER) + 2)));
    }
    REQUIRE(spoken <= 1 + verdict->n_notices && lines - spoken <= 1 + verdict->n_details);

    AUTO_FREE char *json = verdict_json(verdict);
    require_text(json, false);
    json_t *record = json_loads(json, JSON_REJECT_DUPLICATES, nullptr);
    REQUIRE(json_is_string(json_object_get(json_object_get(record, "cause"), "message")));
    check_json(record, "");
    json_decref(record);
}

static void check_judge(const Findings *findings)
{
    AUTO_MESSAGE Verdict *verdict = judge(findings);
    REQUIRE(*verdict->cause->message && verdict->exit_status <= 255);
    REQUIRE((verdict->exit_status == 0) == (verdict->cause->kind == CAUSE__KIND__SUCCESS));
    AUTO_MESSAGE Verdict *stored = message_copy(verdict);
    check_rendering(stored);
}

static void check_record(RunRecord *record)
{
    if (record->verdict)
        check_rendering(record->verdict);
    Findings findings = FINDINGS__INIT;
    findings.size = record->size;
    findings.first_host = record->first_host;
    findings.watched = record->custody == CUSTODY__WATCHED;
    findings.launcher_gone = !findings.watched;
    findings.nodes = &record->report;
    findings.n_nodes = record->report != nullptr;
    check_judge(&findings);
}

static const ProtobufCMessageDescriptor *type_named(uint8_t letter)
{
    return letter == 'r' ? &run_record__descriptor : &findings__descriptor;
}

void try_input(struct input input)
{
    const ProtobufCMessageDescriptor *type = type_named(take_byte(&input));
    AUTO_MESSAGE void *message = message_unpack(type, nullptr, input.data, input.size);
    if (message && type == &findings__descriptor)
        check_judge(message);
    else if (message)
        check_record(message);
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* Changes to bytes seldom give a message a new part, so now and then one is made afresh. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (!size || seed % 32)
        return LLVMFuzzerMutate(data, size, max_size);
    AUTO_MESSAGE void *message = message_new(type_named(*data));
    fill_at_random(message, &(uint64_t){ seed });
    return protobuf_c_message_get_packed_size(message) < max_size ? 1 + protobuf_c_message_pack(message, data + 1)
                                                                  : size;
}
// NOLINTEND(readability-identifier-naming)
