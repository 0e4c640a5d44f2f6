/* The verdict for programs, as docs/verdict.schema.json describes it. Like the text, it trusts nothing. */
#include "verdict.h"

#include "text.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SCHEMA 1

static json_t *safe_string(const char *text)
{
    AUTO_FREE char *safe = printable(text);
    return json_string(safe);
}

static void put_text(json_t *object, const char *name, const char *text)
{
    if (*text)
        json_object_set_new(object, name, safe_string(text));
}

static void put_number(json_t *object, const char *name, bool applies, json_int_t number)
{
    if (applies)
        json_object_set_new(object, name, json_integer(number));
}

static void put_list(json_t *object, const char *name, char *const *texts, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, safe_string(texts[i]));
    json_object_set_new(object, name, list);
}

/* Its line breaks are kept, since JSON has an escape of its own for them. */
static json_t *tail_json(const ProtobufCBinaryData *tail)
{
    struct buffer text = {};
    for (const uint8_t *at = tail->data, *end = at + tail->len; at < end;) {
        const uint8_t *newline = memchr(at, '\n', end - at);
        AUTO_FREE char *line = printable_bytes(at, (newline ?: end) - at);
        buffer_append(&text, line, strlen(line));
        buffer_append(&text, "\n", newline != nullptr);
        at = newline ? newline + 1 : end;
    }
    json_t *string = json_stringn((const char *)text.data, text.size);
    buffer_free(&text);
    return string;
}

static json_t *evidence_json(const Cause *cause)
{
    json_t *evidence = json_object();
    for (size_t i = 0; i < cause->n_evidence; i++) {
        const Fact *fact = cause->evidence[i];
        AUTO_FREE char *name = printable(fact->name);
        if (fact->value_case == FACT__VALUE_TEXT)
            put_text(evidence, name, fact->text);
        else if (fact->value_case == FACT__VALUE_NUMBER)
            put_number(evidence, name, true, (json_int_t)MIN(fact->number, INT64_MAX));
    }
    return evidence;
}

static json_t *cause_json(const Cause *cause)
{
    static const char *const certainties[] = {
        [CAUSE__CERTAINTY__UNCERTAIN] = "unknown",
        [CAUSE__CERTAINTY__INFERRED] = "inferred",
        [CAUSE__CERTAINTY__OBSERVED] = "observed",
    };
    json_t *object = json_object();
    put_text(object, "kind", cause_kind_name(cause->kind));
    put_text(object, "certainty", certainties[(size_t)cause->certainty < COUNT_OF(certainties) ? cause->certainty : 0]);
    put_number(object, "rank", cause->has_rank, cause->rank);
    put_text(object, "host", cause->host);
    put_number(object, "pid", cause->pid, cause->pid);
    if (cause->signal) {
        AUTO_FREE char *name = format_signal((int)cause->signal);
        put_text(object, "signal", name);
    }
    put_number(object, "exit_code", cause->has_exit_code, cause->exit_code);
    put_number(object, "wait_status", cause->has_wait_status, cause->wait_status);
    put_text(object, "reason", cause->reason);
    if (cause->sender) {
        json_t *sender = json_object();
        put_number(sender, "pid", cause->sender->pid, cause->sender->pid);
        put_number(sender, "uid", true, cause->sender->uid);
        put_text(sender, "command", cause->sender->command);
        json_object_set_new(object, "sender", sender);
    }
    json_object_set_new(object, "message", safe_string(cause->message));
    if (cause->n_evidence)
        json_object_set_new(object, "evidence", evidence_json(cause));
    if (cause->stderr_tail.len)
        json_object_set_new(object, "stderr_tail", tail_json(&cause->stderr_tail));
    return object;
}

char *verdict_json(const Verdict *verdict)
{
    static const Cause no_cause = CAUSE__INIT;
    static const char *const retries[] = {
        [VERDICT__RETRY__NO] = "no",
        [VERDICT__RETRY__WITH_CHANGES] = "with-changes",
        [VERDICT__RETRY__YES] = "yes",
        [VERDICT__RETRY__ELSEWHERE] = "elsewhere",
    };
    AUTO_FREE char *run = xasprintf(RUN_ID_FORMAT, verdict->run);
    json_t *record = json_object();
    put_number(record, "schema", true, SCHEMA);
    put_text(record, "run", run);
    put_number(record, "exit_status", true, verdict->exit_status);
    json_object_set_new(record, "cause", cause_json(verdict->cause ?: &no_cause));
    put_text(record, "casualties", verdict->casualties);
    put_text(record, "retry", retries[(size_t)verdict->retry < COUNT_OF(retries) ? verdict->retry : 0]);
    put_list(record, "exclude_hosts", verdict->exclude_hosts, verdict->n_exclude_hosts);
    if (verdict->n_details)
        put_list(record, "details", verdict->details, verdict->n_details);
    put_text(record, "advice", verdict->advice);
    if (verdict->n_notices)
        put_list(record, "notices", verdict->notices, verdict->n_notices);

    char *text = json_dumps(record, JSON_PRESERVE_ORDER);
    json_decref(record);
    if (!text)
        abort();
    return text;
}
