#include "pmi.h"

#include "daemon/shepherd/pmi/engine.h"

#include <argz.h>
#include <sys/param.h>

enum { RANKS = 2, CONNECTIONS = 3 };

struct conversation {
    struct pmi_node node;
    struct pmi_session sessions[CONNECTIONS];
    struct buffer told; /* events and replies */
    bool barrier_full;
    uint64_t ticket;
};

static void note(void *context, const char *event, size_t local)
{
    REQUIRE(local < RANKS);
    buffer_append(&((struct conversation *)context)->told, event, strlen(event));
    buffer_append(&((struct conversation *)context)->told, &local, sizeof local);
}

static void on_initialised(void *context, size_t local, ino_t)
{
    note(context, "init", local);
}

static void on_progress(void *context, size_t local)
{
    note(context, "progress", local);
}

static void on_aborted(void *context, size_t local, int, const char *message)
{
    note(context, message, local);
}

static void on_misbehaved(void *context, size_t local, const char *why)
{
    require_text(why, false);
    note(context, why, local);
}

static size_t count_words(const uint8_t *block, size_t size)
{
    REQUIRE(!size || !block[size - 1]);
    return argz_count((const char *)block, size);
}

static void on_barrier_full(void *context, const uint8_t *puts, size_t size)
{
    struct conversation *conversation = context;
    REQUIRE(!conversation->barrier_full && count_words(puts, size) % 2 == 0);
    conversation->barrier_full = true;
}

static void on_ask(void *context, Ask *ask)
{
    struct conversation *conversation = context;
    message_pack(ask, &conversation->told);
    conversation->ticket = ask->ticket;
    if (ask->body_case != ASK__BODY_SPAWN)
        return;
    REQUIRE(ask->spawn->rank < RANKS);
    count_words(ask->spawn->puts.data, ask->spawn->puts.len);
    for (size_t i = 0; i < ask->spawn->n_parts; i++)
        count_words(ask->spawn->parts[i]->arguments.data, ask->spawn->parts[i]->arguments.len);
}

static void on_lacks_mapping(void *)
{
}

/* Each reply is one line of PMI-1, or as long as its PMI-2 header says: no value can pass for another reply. */
static void take_replies(struct pmi_session *session)
{
    struct buffer *output = &session->output;
    buffer_append(&((struct conversation *)session->node->context)->told, output->data, output->size);
    while (output->size) {
        size_t size;
        if (*output->data == ' ') {
            AUTO_FREE char *header = strndup((char *)output->data, MIN(output->size, 6));
            size = 6 + strtoul(header, nullptr, 10);
            REQUIRE(size <= output->size && !memcmp(output->data + 6, "cmd=", 4) && output->data[size - 1] == ';');
        } else {
            const uint8_t *end = memchr(output->data, '\n', output->size);
            REQUIRE(end && !memcmp(output->data, "cmd=", 4));
            size = end + 1 - output->data;
        }
        buffer_consume(output, size);
    }
}

static void say(struct pmi_session *session, struct input text, size_t step)
{
    for (size_t done = 0; done < text.size && !session->failure; done += step) {
        buffer_append(&session->input, text.data + done, MIN(step, text.size - done));
        pmi_session_serve(session);
        REQUIRE(session->failure || session->input.size < PMI_REQUEST_LIMIT);
    }
    take_replies(session);
}

static void open_session(struct conversation *conversation, size_t index, const char *greeting)
{
    struct pmi_session *session = &conversation->sessions[index];
    pmi_session_open(session, &conversation->node, index ? nullptr : conversation->node.ranks);
    say(session, (struct input){ (const uint8_t *)greeting, strlen(greeting) }, strlen(greeting));
}

/* Does what hydrun would, between two turns. */
static void answer(struct conversation *conversation)
{
    if (conversation->barrier_full)
        pmi_node_release(&conversation->node, (const uint8_t *)"far\0a\nb;c", sizeof "far\0a\nb;c");
    conversation->barrier_full = false;
    Answer reply = ANSWER__INIT;
    reply.ticket = conversation->ticket;
    reply.failed = reply.ticket % 3 == 0;
    reply.data = (ProtobufCBinaryData){ 5, (uint8_t *)"a;b\nc" };
    pmi_node_answer(&conversation->node, &reply);
}

static struct buffer converse(struct input input, const char *greeting, size_t step)
{
    static const struct pmi_events events = { .initialised = on_initialised,
                                              .finalized = on_progress,
                                              .disconnected = on_progress,
                                              .entered_barrier = on_progress,
                                              .aborted = on_aborted,
                                              .barrier_full = on_barrier_full,
                                              .misbehaved = on_misbehaved,
                                              .refused = on_misbehaved,
                                              .ask = on_ask,
                                              .lacks_mapping = on_lacks_mapping };
    Launch launch = LAUNCH__INIT;
    launch.size = RANKS;
    struct conversation conversation = {
        .node = { .launch = &launch, .events = &events, .context = &conversation, .wake = take_replies }
    };
    pmi_node_init(&conversation.node, (uint32_t[]){ 0, 1 }, (uint32_t[]){ 0, 0 }, RANKS);
    for (size_t i = 0; i < RANKS; i++)
        conversation.node.ranks[i].token = i + 1;
    for (size_t i = 0; i < CONNECTIONS; i++)
        open_session(&conversation, i, greeting);

    for (size_t turn = 0; input.size; turn = (turn + 1) % CONNECTIONS) {
        struct pmi_session *session = &conversation.sessions[turn];
        size_t stored = conversation.node.store.bytes + conversation.node.attributes.bytes;
        say(session, take_until(&input, "\f"), step);
        REQUIRE(session->rank || stored == conversation.node.store.bytes + conversation.node.attributes.bytes);
        REQUIRE(conversation.node.in_barrier <= RANKS);
        if (session->failure) {
            pmi_session_close(session);
            open_session(&conversation, turn, greeting);
        }
        answer(&conversation);
    }
    for (size_t i = 0; i < CONNECTIONS; i++)
        pmi_session_close(&conversation.sessions[i]);
    pmi_node_clear(&conversation.node);
    return conversation.told;
}

void converse_in_pmi(struct input input, const char *greeting)
{
    struct buffer whole = converse(input, greeting, input.size), cut = converse(input, greeting, 1 + input.size % 13);
    REQUIRE(whole.size == cut.size);
    buffer_free(&whole);
    buffer_free(&cut);
}
