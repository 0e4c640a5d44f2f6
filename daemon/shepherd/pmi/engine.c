/* What PMI-1 and PMI-2 have in common: who a session is, the store and the barrier. */
#include "engine.h"

#include "text.h"

#include <argz.h>
#include <envz.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#define MAPPING_KEY "PMI_process_mapping"

static size_t local_index(const struct pmi_session *session)
{
    return session->rank - session->node->ranks;
}

static struct pmi_rank *token_holder(const struct pmi_node *node, uint64_t token)
{
    for (size_t i = 0; i < node->count; i++)
        if (node->ranks[i].token == token)
            return &node->ranks[i];
    return nullptr;
}

/* Clients keep a token in an int. 0 marks a rank that has none yet. */
static void deal_tokens(struct pmi_node *node)
{
    uint32_t random[64];
    for (size_t dealt = 0, left = 0; dealt < node->count;) {
        if (!left) {
            left = MIN(node->count - dealt, COUNT_OF(random));
            if (getrandom(random, left * sizeof *random, 0) != (ssize_t)(left * sizeof *random))
                abort();
        }
        uint32_t token = random[--left] & INT32_MAX;
        if (!token_holder(node, token))
            node->ranks[dealt++].token = token;
    }
}

static void store_puts(struct pmi_node *node, const uint8_t *puts, size_t size)
{
    const char *block = (const char *)puts;
    while (size && block[size - 1])
        size--;
    for (const char *key, *value = nullptr;
         (key = argz_next(block, size, value)) && (value = argz_next(block, size, key));)
        pmi_store_put(&node->store, key, value);
}

void pmi_node_init(struct pmi_node *node, const uint32_t *ranks, const uint32_t *apps, size_t count)
{
    const Launch *launch = node->launch;
    /* MPICH names its shared memory after this, so no two groups may share it. */
    int length = snprintf(node->kvsname, sizeof node->kvsname, "hydrad_" RUN_ID_FORMAT, launch->run);
    if (launch->group)
        snprintf(node->kvsname + length, sizeof node->kvsname - length, "_%" PRIu32, launch->group);
    TAILQ_INIT(&node->sessions);
    node->count = count;
    node->ranks = xcalloc(count, sizeof *node->ranks);
    for (size_t i = 0; i < count; i++)
        node->ranks[i] = (struct pmi_rank){ .number = ranks[i] - launch->first_rank, .app = apps[i] };
    deal_tokens(node);
    store_puts(node, launch->first_puts.data, launch->first_puts.len);
    if (*launch->pmi_mapping)
        pmi_store_put(&node->store, MAPPING_KEY, launch->pmi_mapping);
}

void pmi_node_clear(struct pmi_node *node)
{
    pmi_store_free(&node->store);
    pmi_store_free(&node->attributes);
    buffer_free(&node->puts);
    free(node->ranks);
}

void pmi_node_release(struct pmi_node *node, const uint8_t *puts, size_t size)
{
    store_puts(node, puts, size);
    node->in_barrier = 0;
    for (size_t i = 0; i < node->count; i++)
        node->ranks[i].in_barrier = false;
    struct pmi_session *session;
    TAILQ_FOREACH (session, &node->sessions, entry) {
        if (session->in_barrier) {
            session->in_barrier = false;
            session->protocol->leave_barrier(session);
            node->wake(session);
        }
    }
}

void pmi_node_answer(struct pmi_node *node, const Answer *answer)
{
    AUTO_FREE char *value = xasprintf("%.*s", (int)answer->data.len, answer->data.len ? (char *)answer->data.data : "");
    struct pmi_session *session;
    TAILQ_FOREACH (session, &node->sessions, entry) {
        if (session->ticket && session->ticket == answer->ticket) {
            session->ticket = 0;
            session->protocol->answer(session, answer->failed ? nullptr : value);
            node->wake(session);
        }
    }
}

static void tie_to_rank(struct pmi_session *session, struct pmi_rank *rank)
{
    session->rank = rank;
    if (rank && ++rank->connections > PMI_CONNECTIONS_LIMIT)
        pmi_fail(session, "passed the limit of %d PMI connections at a time", PMI_CONNECTIONS_LIMIT);
}

void pmi_session_open(struct pmi_session *session, struct pmi_node *node, struct pmi_rank *rank)
{
    *session = (struct pmi_session){ .node = node, .protocol = &pmi1_protocol };
    TAILQ_INSERT_TAIL(&node->sessions, session, entry);
    tie_to_rank(session, rank);
}

void pmi_session_serve(struct pmi_session *session)
{
    struct buffer *input = &session->input;
    for (size_t used = 1; used && input->size && !session->failure;) {
        /* The rest of an abort's message may follow it, on lines that are no requests. */
        used = session->aborted ? input->size : session->protocol->serve(session);
        if (!used && input->size >= PMI_REQUEST_LIMIT)
            pmi_fail(session, "sent a PMI request longer than the limit of %zu KiB", PMI_REQUEST_LIMIT >> 10);
        buffer_consume(input, used);
    }
    if (!input->size)
        buffer_free(input);
}

void pmi_session_clear(struct pmi_session *session)
{
    TAILQ_REMOVE(&session->node->sessions, session, entry);
    buffer_free(&session->input);
    buffer_free(&session->output);
    free(session->failure);
    free(session->awaited_attribute);
    free(session->attribute_thread);
    free(session->barrier_thread);
    free(session->asking_thread);
    message_free(session->spawn);
}

void pmi_session_close(struct pmi_session *session)
{
    struct pmi_node *node = session->node;
    AUTO_FREE char *failure = session->failure;
    session->failure = nullptr;
    pmi_session_clear(session);
    if (!session->rank)
        return;
    if (failure && session->refusal)
        node->events->refused(node->context, local_index(session), failure);
    else if (failure)
        node->events->misbehaved(node->context, local_index(session), failure);
    if (--session->rank->connections == 0)
        node->events->disconnected(node->context, local_index(session));
}

const char *pmi_field(const struct buffer *request, const char *name)
{
    return envz_get((const char *)request->data, request->size, name);
}

const char *pmi_required_field(struct pmi_session *session, const struct buffer *request, const char *name)
{
    const char *value = pmi_field(request, name);
    if (!value)
        pmi_fail(session, "sent a PMI request without \"%s\"", name);
    return value;
}

void pmi_dispatch(struct pmi_session *session, const struct pmi_command *commands, const struct buffer *request)
{
    const char *name = pmi_required_field(session, request, "cmd");
    if (!name)
        return;
    const struct pmi_command *command = commands;
    while (command->name && strcmp(command->name, name) != 0)
        command++;
    if (!command->name)
        pmi_fail(session, "sent the PMI command \"%.40s\", which hydrad does not know", name);
    else if (command->access == PMI_RANKS && !session->rank)
        pmi_fail(session, "sent \"%s\" before its PMI_ID", name);
    else
        command->serve(session, request);
}

void pmi_fail(struct pmi_session *session, const char *format, ...)
{
    char why[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    if (!session->failure)
        session->failure = printable(why);
}

bool pmi_join(struct pmi_session *session, const char *token)
{
    struct pmi_node *node = session->node;
    uint64_t number;
    if (!session->rank && token && parse_number(token, 1, INT32_MAX, &number))
        tie_to_rank(session, token_holder(node, number));
    if (!session->rank || session->refusal || session->failure) {
        pmi_fail(session, "%s", session->refusal ?: "has no valid PMI_ID");
        return false;
    }
    if (!session->joined) {
        session->joined = true;
        node->events->initialised(node->context, local_index(session), session->socket);
    }
    return true;
}

bool pmi_put(struct pmi_session *session, const struct buffer *request)
{
    struct pmi_node *node = session->node;
    const char *key = pmi_required_field(session, request, "key");
    const char *value = pmi_required_field(session, request, "value");
    if (!key || !value)
        return false;
    size_t key_size = strlen(key) + 1, value_size = strlen(value) + 1;
    if (node->puts.size + key_size + value_size > PMI_PUTS_LIMIT) {
        pmi_fail(session, "passed its node's limit of %zu MiB of PMI puts between barriers", PMI_PUTS_LIMIT >> 20);
        return false;
    }
    if (node->store.bytes > PMI_STORE_LIMIT) {
        pmi_fail(session, "passed the run's limit of %zu MiB of PMI keys and values", PMI_STORE_LIMIT >> 20);
        return false;
    }
    buffer_append(&node->puts, key, key_size);
    buffer_append(&node->puts, value, value_size);
    pmi_store_put(&node->store, key, value);
    return true;
}

const char *pmi_get(struct pmi_session *session, const char *key)
{
    struct pmi_node *node = session->node;
    if (node->events->topology_file && strcmp(key, "PMI_hwloc_xmlfile") == 0)
        return node->events->topology_file();
    const char *value = pmi_store_get(&node->store, key);
    if (!value && session->rank->number == 0 && !node->told_of_mapping && strcmp(key, MAPPING_KEY) == 0) {
        node->told_of_mapping = true;
        node->events->lacks_mapping(node->context);
    }
    return value;
}

void pmi_enter_barrier(struct pmi_session *session)
{
    struct pmi_node *node = session->node;
    if (session->in_barrier) {
        pmi_fail(session, "entered a PMI barrier while it was in one");
        return;
    }
    session->in_barrier = true;
    if (session->rank->in_barrier)
        return;
    session->rank->in_barrier = true;
    bool full = ++node->in_barrier == node->count;
    node->events->entered_barrier(node->context, local_index(session));
    if (full) {
        struct buffer puts = node->puts;
        node->puts = (struct buffer){};
        node->events->barrier_full(node->context, puts.data, puts.size);
        buffer_free(&puts);
    }
}

void pmi_finalize(struct pmi_session *session)
{
    session->joined = false;
    session->node->events->finalized(session->node->context, local_index(session));
}

void pmi_abort(struct pmi_session *session, const char *code, const char *message)
{
    session->aborted = true;
    session->node->events->aborted(session->node->context, local_index(session),
                                   code ? (int)strtol(code, nullptr, 10) : 1, message ?: "");
}

void pmi_ask(struct pmi_session *session, Ask *ask)
{
    struct pmi_node *node = session->node;
    if (session->ticket) {
        pmi_fail(session, "sent a PMI request for a spawn or a name before its last was answered");
        return;
    }
    session->ticket = ask->ticket = ++node->tickets;
    session->asked = ask->body_case;
    node->events->ask(node->context, ask);
}

void pmi_ask_name(struct pmi_session *session, Ask__BodyCase what, const char *service, const char *port)
{
    Name name = NAME__INIT;
    name.key = (char *)service;
    name.value = (ProtobufCBinaryData){ port ? strlen(port) : 0, (uint8_t *)port };
    Ask *ask = ASK(PUBLISH, publish, &name);
    ask->body_case = what;
    if (!session->failure)
        pmi_ask(session, ask);
}
