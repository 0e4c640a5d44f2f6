/* PMI-2: a length in six columns, then NAME=VALUE; fields in which ";;" stands for ";". */
#include "engine.h"

#include "text.h"

#include <argz.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HEADER_SIZE 6

static void append_field(struct buffer *body, const char *name, const char *value)
{
    buffer_append(body, name, strlen(name));
    buffer_append(body, "=", 1);
    for (const char *at = value; *at; at++)
        buffer_append(body, *at == ';' ? ";;" : at, *at == ';' ? 2 : 1);
    buffer_append(body, ";", 1);
}

/* `fields` are names and values in turn, up to a NULL. `thread` is the request's thrid, if it had one. */
static void respond(struct pmi_session *session, const char *command, const char *thread, const char *const *fields)
{
    struct buffer body = {};
    AUTO_FREE char *name = xasprintf("%s-response", command);
    append_field(&body, "cmd", name);
    if (thread)
        append_field(&body, "thrid", thread);
    for (; *fields; fields += 2)
        append_field(&body, fields[0], fields[1]);
    AUTO_FREE char *header = xasprintf("%*zu", HEADER_SIZE, body.size);
    buffer_append(&session->output, header, HEADER_SIZE);
    buffer_append(&session->output, body.data, body.size);
    buffer_free(&body);
}

#define FIELDS(...) ((const char *const[]){ __VA_ARGS__, nullptr })
#define SUCCESS "rc", "0"

static void reply(struct pmi_session *session, const struct buffer *request, const char *const *fields)
{
    respond(session, pmi_field(request, "cmd"), pmi_field(request, "thrid"), fields);
}

static void reply_with_value(struct pmi_session *session, const struct buffer *request, const char *value)
{
    reply(session, request,
          value ? FIELDS("found", "TRUE", "value", value, SUCCESS) : FIELDS("found", "FALSE", SUCCESS));
}

static void keep(char **kept, const char *text)
{
    free(*kept);
    *kept = text ? xstrdup(text) : nullptr;
}

static void on_fullinit(struct pmi_session *session, const struct buffer *request)
{
    /* Slurm's client has the token in srcid, and MPICH's in pmirank. */
    if (!pmi_join(session, pmi_field(request, "srcid") ?: pmi_field(request, "pmirank")))
        return;
    AUTO_FREE char *rank = xasprintf("%" PRIu32, session->rank->number);
    AUTO_FREE char *size = xasprintf("%" PRIu32, session->node->launch->size);
    AUTO_FREE char *app = xasprintf("%" PRIu32, session->rank->app);
    /* Clients only ask whether there is a spawner. Without one, the NULL ends the fields. */
    const char *spawner = session->node->launch->group ? "spawner-jobid" : nullptr;
    reply(session, request,
          FIELDS("pmi-version", "2", "pmi-subversion", "0", "rank", rank, "size", size, "appnum", app, "debugged",
                 "FALSE", "pmiverbose", "FALSE", SUCCESS, spawner, "hydrad"));
}

static void on_job_getid(struct pmi_session *session, const struct buffer *request)
{
    reply(session, request, FIELDS("jobid", session->node->kvsname, SUCCESS));
}

static void on_kvs_put(struct pmi_session *session, const struct buffer *request)
{
    if (pmi_put(session, request))
        reply(session, request, FIELDS(SUCCESS));
}

static void on_kvs_get(struct pmi_session *session, const struct buffer *request)
{
    const char *key = pmi_required_field(session, request, "key");
    if (key)
        reply_with_value(session, request, pmi_get(session, key));
}

static void on_kvs_fence(struct pmi_session *session, const struct buffer *request)
{
    keep(&session->barrier_thread, pmi_field(request, "thrid"));
    pmi_enter_barrier(session);
}

static void leave_barrier(struct pmi_session *session)
{
    respond(session, "kvs-fence", session->barrier_thread, FIELDS(SUCCESS));
}

static void on_getjobattr(struct pmi_session *session, const struct buffer *request)
{
    if (strcmp(pmi_field(request, "key") ?: "", "universeSize") == 0) {
        AUTO_FREE char *size = xasprintf("%d", (int)session->node->launch->universe_size ?: -1);
        reply_with_value(session, request, size);
    } else {
        on_kvs_get(session, request);
    }
}

static void on_getnodeattr(struct pmi_session *session, const struct buffer *request)
{
    const char *key = pmi_required_field(session, request, "key");
    if (!key)
        return;
    const char *value = pmi_store_get(&session->node->attributes, key);
    if (value || strcasecmp(pmi_field(request, "wait") ?: "", "TRUE") != 0) {
        reply_with_value(session, request, value);
    } else if (session->awaited_attribute) {
        pmi_fail(session, "waited for two PMI node attributes at once");
    } else {
        keep(&session->awaited_attribute, key);
        keep(&session->attribute_thread, pmi_field(request, "thrid"));
    }
}

static void on_putnodeattr(struct pmi_session *session, const struct buffer *request)
{
    struct pmi_node *node = session->node;
    const char *key = pmi_required_field(session, request, "key");
    const char *value = pmi_required_field(session, request, "value");
    if (node->attributes.bytes > PMI_PUTS_LIMIT)
        pmi_fail(session, "passed its node's limit of %zu MiB of PMI node attributes", PMI_PUTS_LIMIT >> 20);
    if (!key || !value || session->failure)
        return;
    pmi_store_put(&node->attributes, key, value);
    reply(session, request, FIELDS(SUCCESS));

    struct pmi_session *other;
    TAILQ_FOREACH (other, &node->sessions, entry) {
        if (other->awaited_attribute && strcmp(other->awaited_attribute, key) == 0) {
            keep(&other->awaited_attribute, nullptr);
            respond(other, "info-getnodeattr", other->attribute_thread,
                    FIELDS("found", "TRUE", "value", value, SUCCESS));
            node->wake(other);
        }
    }
}

static void on_finalize(struct pmi_session *session, const struct buffer *request)
{
    pmi_finalize(session);
    reply(session, request, FIELDS(SUCCESS));
    /* The next program on an inherited descriptor starts with a line of PMI-1. */
    session->protocol = &pmi1_protocol;
}

static void on_abort(struct pmi_session *session, const struct buffer *request)
{
    pmi_abort(session, pmi_field(request, "exitcode"), pmi_field(request, "msg") ?: pmi_field(request, "message"));
}

static const char *const asking_commands[] = { [ASK__BODY_PUBLISH] = "name-publish",
                                               [ASK__BODY_LOOKUP] = "name-lookup",
                                               [ASK__BODY_UNPUBLISH] = "name-unpublish",
                                               [ASK__BODY_SPAWN] = "spawn" };

static void on_name(struct pmi_session *session, const struct buffer *request)
{
    Ask__BodyCase what = ASK__BODY_PUBLISH;
    while (strcmp(asking_commands[what], pmi_field(request, "cmd")) != 0)
        what++;
    keep(&session->asking_thread, pmi_field(request, "thrid"));
    pmi_ask_name(session, what, pmi_required_field(session, request, "name"), pmi_field(request, "port"));
}

static void on_spawn(struct pmi_session *session, const struct buffer *request)
{
    keep(&session->asking_thread, pmi_field(request, "thrid"));
    for (const char *field = nullptr; (field = argz_next((const char *)request->data, request->size, field));)
        if (*field)
            pmi_spawn_add(session, field);
    pmi_spawn_ask(session);
}

static void answer(struct pmi_session *session, const char *value)
{
    /* PMIx can publish more than six digits can count. */
    if (value && strlen(value) > PMI_REQUEST_LIMIT)
        value = nullptr;
    /* Slurm's client reads what a lookup found from "value", and MPICH's from "port". */
    respond(session, asking_commands[session->asked], session->asking_thread,
            !value                               ? FIELDS("rc", "1", "errmsg", "refused")
            : session->asked == ASK__BODY_LOOKUP ? FIELDS("found", "TRUE", "port", value, "value", value, SUCCESS)
                                                 : FIELDS(SUCCESS));
}

static void on_unsupported(struct pmi_session *session, const struct buffer *request)
{
    reply(session, request, FIELDS("rc", "1", "errmsg", "hydrad does not support this request"));
}

static const struct pmi_command commands[] = {
    { "kvs-get", PMI_RANKS, on_kvs_get },
    { "kvs-put", PMI_RANKS, on_kvs_put },
    { "kvs-fence", PMI_RANKS, on_kvs_fence },
    { "fullinit", PMI_ANYONE, on_fullinit },
    { "job-getid", PMI_RANKS, on_job_getid },
    { "info-getjobattr", PMI_RANKS, on_getjobattr },
    { "info-getnodeattr", PMI_RANKS, on_getnodeattr },
    { "info-putnodeattr", PMI_RANKS, on_putnodeattr },
    { "finalize", PMI_RANKS, on_finalize },
    { "abort", PMI_RANKS, on_abort },
    { "spawn", PMI_RANKS, on_spawn },
    { "name-publish", PMI_RANKS, on_name },
    { "name-unpublish", PMI_RANKS, on_name },
    { "name-lookup", PMI_RANKS, on_name },
    { "job-connect", PMI_RANKS, on_unsupported },
    { "job-disconnect", PMI_RANKS, on_unsupported },
    { "ring", PMI_RANKS, on_unsupported },
    { 0 },
};

/* Clients pad the length on either side. */
static bool parse_header(const uint8_t *header, uint64_t *length)
{
    char text[HEADER_SIZE + 1] = "";
    memcpy(text, header, HEADER_SIZE);
    char *digits = text + strspn(text, " ");
    return parse_number(strsep(&digits, " "), 1, UINT32_MAX, length);
}

static void serve_body(struct pmi_session *session, const uint8_t *body, size_t size)
{
    struct buffer request = {};
    uint8_t *out = buffer_reserve(&request, size + 1);
    for (size_t i = 0; i < size; i++) {
        bool escaped = body[i] == ';' && i + 1 < size && body[i + 1] == ';';
        out[request.size++] = body[i] == ';' && !escaped ? '\0' : body[i];
        i += escaped;
    }
    out[request.size++] = '\0';
    pmi_dispatch(session, commands, &request);
    buffer_free(&request);
}

static size_t serve(struct pmi_session *session)
{
    const struct buffer *input = &session->input;
    uint64_t length;
    if (input->size < HEADER_SIZE)
        return 0;
    if (!parse_header(input->data, &length)) {
        pmi_fail(session, "sent a PMI-2 request that does not start with its length");
        return 0;
    }
    if (HEADER_SIZE + length > input->size || HEADER_SIZE + length > PMI_REQUEST_LIMIT)
        return 0;
    serve_body(session, input->data + HEADER_SIZE, length);
    return HEADER_SIZE + length;
}

const struct pmi_protocol pmi2_protocol = { serve, leave_barrier, answer };
