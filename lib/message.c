#include "message.h"

#include <argz.h>
#include <stdio.h>
#include <stdlib.h>

void message_pack(const void *message, struct buffer *out)
{
    uint8_t *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    out->size += protobuf_c_message_pack(message, room);
}

/* protobuf-c takes a field numbered 0 if the number is padded, then packs it in a form that it refuses to read. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema, which has no cycle
static bool has_field_zero(const ProtobufCMessage *message)
{
    for (size_t i = 0; i < message->n_unknown_fields; i++)
        if (!message->unknown_fields[i].tag)
            return true;
    const char *base = (const char *)message;
    for (size_t i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const void *member = base + field->offset, *quantifier = base + field->quantifier_offset;
        if (field->type != PROTOBUF_C_TYPE_MESSAGE ||
            (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(const uint32_t *)quantifier != field->id))
            continue;
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage *const *parts = repeated ? *(ProtobufCMessage * *const *)member : member;
        for (size_t k = 0; k < (repeated ? *(const size_t *)quantifier : 1); k++)
            if (parts[k] && has_field_zero(parts[k]))
                return true;
    }
    return false;
}

void *message_unpack(const ProtobufCMessageDescriptor *type, ProtobufCAllocator *allocator, const void *packed,
                     size_t size)
{
    ProtobufCMessage *message = protobuf_c_message_unpack(type, allocator, size, packed);
    if (!message || !has_field_zero(message))
        return message;
    message_free(message);
    return nullptr;
}

void *message_copy(const void *message)
{
    if (!message)
        return nullptr;
    struct buffer packed = {};
    message_pack(message, &packed);
    const ProtobufCMessage *base = message;
    void *copy = protobuf_c_message_unpack(base->descriptor, nullptr, packed.size, packed.data);
    buffer_free(&packed);
    if (!copy)
        abort();
    return copy;
}

void message_free(void *message)
{
    if (message)
        protobuf_c_message_free_unpacked(message, nullptr);
}

void message_free_indirect(void *pointer_to_message)
{
    message_free(*(void **)pointer_to_message);
}

void *message_new(const ProtobufCMessageDescriptor *type)
{
    void *message = xcalloc(1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void set_text(char **field, const char *text)
{
    char *copy = xstrdup(text);
    if (*field != protobuf_c_empty_string)
        free(*field);
    *field = copy;
}

Refusal *refusal_new(Refusal__Reason reason, const char *remedy, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    Refusal *refusal = message_new(&refusal__descriptor);
    refusal->reason = reason;
    refusal->message = xstrdup(message);
    refusal->remedy = xstrdup(remedy);
    return refusal;
}

char **block_words(ProtobufCBinaryData block, size_t free_slots)
{
    size_t size = block.len && !block.data[block.len - 1] ? block.len : 0;
    char **words = xcalloc(free_slots + argz_count((char *)block.data, size) + 1, sizeof *words);
    argz_extract((char *)block.data, size, words + free_slots);
    return words;
}

uint32_t *node_ranks(const Node *node, size_t *count)
{
    uint32_t *ranks = nullptr;
    *count = 0;
    for (size_t i = 0; i < node->n_ranks; i++) {
        const RankSpan *span = node->ranks[i];
        for (uint32_t group = 0; group < span->repeat; group++)
            for (uint32_t k = 0; k < span->count; k++)
                APPEND(ranks, *count, span->first + group * span->stride + k);
    }
    sort_ranks(ranks, *count);
    return ranks;
}

NodeReport *node_report_new(const Node *node)
{
    NodeReport *report = message_new(&node_report__descriptor);
    report->node = node->index;
    report->host = xstrdup(node->host);
    report->ranks = node_ranks(node, &report->n_ranks);
    return report;
}

bool node_has_rank(const Node *node, uint32_t rank)
{
    for (size_t i = 0; i < node->n_ranks; i++) {
        const RankSpan *span = node->ranks[i];
        if (rank < span->first)
            continue;
        uint32_t offset = rank - span->first;
        uint32_t group = span->stride && span->repeat > 1 ? offset / span->stride : 0;
        if (group < span->repeat && offset - group * span->stride < span->count)
            return true;
    }
    return false;
}
