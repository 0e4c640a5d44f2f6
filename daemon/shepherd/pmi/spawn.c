/* A spawn request, put together from the fields of either protocol in the order in which they come. */
#include "engine.h"

#include "text.h"

#include <string.h>

#define DIGITS "0123456789"

static void extend(ProtobufCBinaryData *block, const char *text, char end)
{
    size_t length = strlen(text);
    block->data = xrealloc(block->data, block->len + length + 1, 1);
    *(char *)mempcpy(block->data + block->len, text, length) = end;
    block->len += length + 1;
}

/* Whether the field's name, less the number that ends it, is PMI-1's or PMI-2's. */
static bool is_named(const char *field, const char *pmi1_name, const char *pmi2_name)
{
    size_t length = strcspn(field, "=" DIGITS);
    if (field[length + strspn(field + length, DIGITS)] != '=')
        return false;
    return (length == strlen(pmi1_name) && memcmp(field, pmi1_name, length) == 0) ||
           (length == strlen(pmi2_name) && memcmp(field, pmi2_name, length) == 0);
}

static void add_to_part(struct pmi_session *session, SpawnPart *part, const char *field, const char *value)
{
    bool in_arguments = session->in_arguments;
    uint64_t count;
    session->in_arguments = false;
    if (is_named(field, "nprocs", "maxprocs")) {
        part->rank_count = parse_number(value, 1, INT32_MAX, &count) ? count : 0;
    } else if (is_named(field, "execname", "subcmd")) {
        extend(&part->arguments, value, '\0');
    } else if (is_named(field, "arg", "argv")) {
        extend(&part->arguments, value, '\0');
        session->in_arguments = true;
    } else if (is_named(field, "info_key_", "infokey")) {
        extend(&part->info, value, '=');
    } else if (is_named(field, "info_val_", "infoval")) {
        extend(&part->info, value, '\0');
    } else if (in_arguments && !is_named(field, "argcnt", "argc") && !is_named(field, "preput_num", "preputcount") &&
               !is_named(field, "info_num", "infokeycount")) {
        /* PMI-1 has no escape for a newline in an argument. */
        part->arguments.data[part->arguments.len - 1] = '\n';
        extend(&part->arguments, field, '\0');
        session->in_arguments = true;
    }
}

void pmi_spawn_add(struct pmi_session *session, const char *field)
{
    Spawn *spawn = session->spawn = session->spawn ?: message_new(&spawn__descriptor);
    const char *value = strchrnul(field, '=');
    value += *value != '\0';
    session->spawn_bytes += strlen(field) + sizeof(SpawnPart);
    if (session->spawn_bytes > PMI_PUTS_LIMIT) {
        pmi_fail(session, "sent a spawn request longer than the limit of %zu MiB", PMI_PUTS_LIMIT >> 20);
        return;
    }
    if (is_named(field, "mcmd", "subcmd")) {
        APPEND(spawn->parts, spawn->n_parts, message_new(&spawn_part__descriptor));
        session->in_arguments = false;
    }
    if (is_named(field, "preput_key_", "ppkey") || is_named(field, "preput_val_", "ppval"))
        extend(&spawn->puts, value, '\0');
    else if (spawn->n_parts)
        add_to_part(session, spawn->parts[spawn->n_parts - 1], field, value);
}

void pmi_spawn_ask(struct pmi_session *session)
{
    AUTO_MESSAGE Spawn *spawn = session->spawn;
    session->spawn = nullptr;
    session->spawn_bytes = 0;
    if (session->failure)
        return;
    spawn->rank = session->rank->number;
    pmi_ask(session, ASK(SPAWN, spawn, spawn));
}
