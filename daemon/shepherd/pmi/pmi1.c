/* PMI-1.1: lines of NAME=VALUE words, with no escapes. Every reply has an rc, or MPICH 4.0 and Intel MPI abort. */
#include "engine.h"

#include "text.h"

#include <stdlib.h>
#include <string.h>

static void say(struct pmi_session *session, const char *text)
{
    buffer_append(&session->output, text, strlen(text));
}

#define REPLY(session, ...)                                                                                            \
    do {                                                                                                               \
        AUTO_FREE char *reply = xasprintf(__VA_ARGS__);                                                                \
        say(session, reply);                                                                                           \
    } while (0)

static void on_initack(struct pmi_session *session, const struct buffer *request)
{
    if (pmi_join(session, pmi_field(request, "pmiid")))
        REPLY(session, "cmd=initack\ncmd=set size=%" PRIu32 "\ncmd=set rank=%" PRIu32 "\ncmd=set debug=0\n",
              session->node->launch->size, session->rank->number);
}

static void on_init(struct pmi_session *session, const struct buffer *request)
{
    if (strcmp(pmi_field(request, "pmi_version") ?: "1", "2") == 0) {
        session->protocol = &pmi2_protocol;
        say(session, "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n");
    } else if (pmi_join(session, nullptr)) {
        say(session, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
    }
}

static void on_get_maxes(struct pmi_session *session, const struct buffer *)
{
    REPLY(session, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0\n", PMI_KVSNAME_MAX, PMI_KEY_MAX,
          PMI_VALUE_MAX);
}

static void on_get_appnum(struct pmi_session *session, const struct buffer *)
{
    REPLY(session, "cmd=appnum appnum=%" PRIu32 " rc=0\n", session->rank->app);
}

static void on_get_my_kvsname(struct pmi_session *session, const struct buffer *)
{
    REPLY(session, "cmd=my_kvsname kvsname=%s rc=0\n", session->node->kvsname);
}

static void on_get_universe_size(struct pmi_session *session, const struct buffer *)
{
    REPLY(session, "cmd=universe_size size=%d rc=0\n", (int)session->node->launch->universe_size ?: -1);
}

static void on_put(struct pmi_session *session, const struct buffer *request)
{
    if (pmi_put(session, request))
        say(session, "cmd=put_result rc=0\n");
}

static void on_get(struct pmi_session *session, const struct buffer *request)
{
    const char *key = pmi_required_field(session, request, "key");
    if (!key)
        return;
    const char *value = pmi_get(session, key);
    if (value && strchr(value, '\n')) /* from a rank that speaks PMI-2 */
        say(session, "cmd=get_result rc=1 msg=value_has_a_newline\n");
    else if (value)
        REPLY(session, "cmd=get_result rc=0 value=%s\n", value);
    else
        say(session, "cmd=get_result rc=1 msg=not_found\n");
}

static void on_barrier_in(struct pmi_session *session, const struct buffer *)
{
    pmi_enter_barrier(session);
}

static void leave_barrier(struct pmi_session *session)
{
    say(session, "cmd=barrier_out rc=0\n");
}

static void on_finalize(struct pmi_session *session, const struct buffer *)
{
    pmi_finalize(session);
    say(session, "cmd=finalize_ack rc=0\n");
}

static void on_abort(struct pmi_session *session, const struct buffer *request)
{
    pmi_abort(session, pmi_field(request, "exitcode"), pmi_field(request, "message"));
}

static void on_publish(struct pmi_session *session, const struct buffer *request)
{
    pmi_ask_name(session, ASK__BODY_PUBLISH, pmi_required_field(session, request, "service"),
                 pmi_required_field(session, request, "port"));
}

static void on_lookup(struct pmi_session *session, const struct buffer *request)
{
    pmi_ask_name(session, ASK__BODY_LOOKUP, pmi_required_field(session, request, "service"), nullptr);
}

static void on_unpublish(struct pmi_session *session, const struct buffer *request)
{
    pmi_ask_name(session, ASK__BODY_UNPUBLISH, pmi_required_field(session, request, "service"), nullptr);
}

static void answer(struct pmi_session *session, const char *value)
{
    static const struct {
        const char *command, *complaint;
    } replies[] = { [ASK__BODY_PUBLISH] = { "publish", "not_published" },
                    [ASK__BODY_LOOKUP] = { "lookup", "not_found" },
                    [ASK__BODY_UNPUBLISH] = { "unpublish", "not_found" },
                    [ASK__BODY_SPAWN] = { "spawn", "not_spawned" } };
    if (!value)
        REPLY(session, "cmd=%s_result rc=1 msg=%s\n", replies[session->asked].command,
              replies[session->asked].complaint);
    else if (session->asked == ASK__BODY_LOOKUP)
        REPLY(session, "cmd=lookup_result rc=0 port=%.*s\n", (int)strcspn(value, "\n"), value);
    else
        REPLY(session, "cmd=%s_result rc=0\n", replies[session->asked].command);
}

static const struct pmi_command commands[] = {
    { "get", PMI_RANKS, on_get },
    { "put", PMI_RANKS, on_put },
    { "barrier_in", PMI_RANKS, on_barrier_in },
    { "initack", PMI_ANYONE, on_initack },
    { "init", PMI_ANYONE, on_init },
    { "get_maxes", PMI_RANKS, on_get_maxes },
    { "get_appnum", PMI_RANKS, on_get_appnum },
    { "get_my_kvsname", PMI_RANKS, on_get_my_kvsname },
    { "get_universe_size", PMI_RANKS, on_get_universe_size },
    { "finalize", PMI_RANKS, on_finalize },
    { "abort", PMI_RANKS, on_abort },
    { "publish_name", PMI_RANKS, on_publish },
    { "unpublish_name", PMI_RANKS, on_unpublish },
    { "lookup_name", PMI_RANKS, on_lookup },
    { 0 },
};

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : nullptr;
}

/* Each program of a spawn is a part of its own, from mcmd to endcmd, and only the last is answered. */
static void serve_spawn_line(struct pmi_session *session, const char *line)
{
    const char *number = after_prefix(line, "totspawns=");
    session->in_spawn = strcmp(line, "endcmd") != 0;
    if (number)
        parse_number(number, 0, INT32_MAX, &session->spawn_parts);
    else if (session->in_spawn)
        pmi_spawn_add(session, line);
    else if (session->spawn->n_parts >= session->spawn_parts)
        pmi_spawn_ask(session);
}

/* Some values may hold spaces. They come last, or in a known order. */
static size_t field_length(const char *field)
{
    const char *port = after_prefix(field, "service=") ? strstr(field, " port=") : nullptr;
    if (port)
        return port - field;
    static const char *const last[] = { "value=", "message=", "service=", "port=" };
    for (size_t i = 0; i < COUNT_OF(last); i++)
        if (after_prefix(field, last[i]))
            return strlen(field);
    return strcspn(field, " ");
}

static void serve_command_line(struct pmi_session *session, const char *line)
{
    struct buffer request = {};
    for (const char *word = line; *(word += strspn(word, " "));) {
        size_t length = field_length(word);
        buffer_append(&request, word, length);
        buffer_append(&request, "", 1);
        word += length;
    }
    if (request.size)
        pmi_dispatch(session, commands, &request);
    buffer_free(&request);
}

static size_t serve(struct pmi_session *session)
{
    char *line = (char *)session->input.data;
    char *end = memchr(line, '\n', session->input.size);
    if (!end || (size_t)(end - line) >= PMI_REQUEST_LIMIT)
        return 0;
    *end = '\0';
    if (session->in_spawn || (session->rank && after_prefix(line, "mcmd=spawn")))
        serve_spawn_line(session, line);
    else
        serve_command_line(session, line);
    return end + 1 - line;
}

const struct pmi_protocol pmi1_protocol = { serve, leave_barrier, answer };
