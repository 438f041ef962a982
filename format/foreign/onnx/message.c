#include "format/foreign/onnx/message.h"

#include <string.h>

enum {
    MAX_DEPTH = 100, /* where Google's parsers stop, so no runtime reads more */
    MAX_UNPACKED_BYTES = 1 << 30,
    FIELD_OVERHEAD = 96 /* what protobuf-c allocates for a field, beside its value */
};

bool ckpt__field_take(ckpt__cursor *cursor, ckpt__field *out)
{
    uint64_t tag = ckpt__take_varint(cursor);
    *out = (ckpt__field){(uint32_t)(tag >> 3), (ProtobufCWireType)(tag & 7), 0};
    ckpt__cursor value = *cursor;
    switch (out->wire) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        ckpt__take_varint(&value);
        out->size = cursor->left - value.left;
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        out->size = ckpt__take_varint(cursor);
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        out->size = 4;
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        out->size = 8;
        break;
    default:
        return false;
    }
    return !cursor->overrun && !value.overrun && out->number != 0 && tag <= UINT32_MAX;
}

void ckpt__field_put(ckpt__buffer *buffer, uint32_t number, uint64_t size)
{
    ckpt__put_varint(buffer, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    ckpt__put_varint(buffer, size);
}

static int malformed(const ProtobufCMessageDescriptor *type, const char *how)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "invalid ONNX: a %s message %s", type->short_name, how);
}

/* Adds to `*cost` the memory that unpacking will take. */
static int vet(const ProtobufCMessageDescriptor *type, ckpt__cursor cursor, unsigned depth,
               uint64_t *cost)
{
    if (depth > MAX_DEPTH)
        return ckpt__fail(CKPT_ERR_LIMIT, "ONNX messages are nested more than %d deep", MAX_DEPTH);
    *cost += type->sizeof_message;
    for (uint64_t seen = 0; cursor.left > 0;) {
        ckpt__field field;
        const void *value;
        if (!ckpt__field_take(&cursor, &field) || !(value = ckpt__take(&cursor, field.size)))
            return malformed(type, "is malformed or cut short");
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, field.number);
        ProtobufCType kind = known ? known->type : PROTOBUF_C_TYPE_BYTES;
        bool varints = kind == PROTOBUF_C_TYPE_INT32 || kind == PROTOBUF_C_TYPE_INT64 ||
                       kind == PROTOBUF_C_TYPE_UINT64;
        *cost +=
            FIELD_OVERHEAD + (kind == PROTOBUF_C_TYPE_MESSAGE ? 0 : field.size * (varints ? 8 : 1));
        if (*cost > MAX_UNPACKED_BYTES)
            return ckpt__fail(CKPT_ERR_LIMIT, "the ONNX graph would unpack to more than %d MiB",
                              MAX_UNPACKED_BYTES >> 20);
        if (kind == PROTOBUF_C_TYPE_STRING && memchr(value, 0, field.size))
            return malformed(type, "has a zero byte in a text");
        if (kind != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        /* protobuf-c would merge the two, in quadratic time and without their unknown fields. */
        uint64_t bit = known->label == PROTOBUF_C_LABEL_REPEATED ? 0 : 1U << (known - type->fields);
        if (seen & bit)
            return malformed(type, "repeats a field that it may have once");
        seen |= bit;
        CKPT_TRY(vet(known->descriptor, ckpt__cursor_over(value, field.size), depth + 1, cost));
    }
    return CKPT_OK;
}

struct allocation {
    ckpt__arena *arena;
    bool failed;
};

static void *allocate(void *context, size_t size)
{
    struct allocation *allocation = context;
    void *memory = ckpt__arena_alloc(allocation->arena, size, 1);
    allocation->failed |= !memory;
    return memory;
}

static void leave(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

int ckpt__message_unpack(ckpt__arena *arena, const ProtobufCMessageDescriptor *type,
                         const void *bytes, size_t size, ProtobufCMessage **out)
{
    uint64_t cost = 0;
    CKPT_TRY(vet(type, ckpt__cursor_over(bytes, size), 0, &cost));
    struct allocation allocation = {arena, false};
    ProtobufCAllocator allocator = {allocate, leave, &allocation};
    if ((*out = protobuf_c_message_unpack(type, &allocator, size, bytes)))
        return CKPT_OK;
    if (allocation.failed)
        return CKPT_ERR_MEMORY;
    return ckpt__fail(CKPT_ERR_DAMAGED, "invalid ONNX: a field has the wrong type");
}

int ckpt__message_unpack_model(ckpt__arena *arena, const void *bytes, size_t size,
                               Ckpt__Onnx__Model **out)
{
    if (size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the ONNX graph has %zu bytes; the limit is %d", size,
                          CKPT_MAX_HEADER_BYTES);
    ProtobufCMessage *message;
    CKPT_TRY(ckpt__message_unpack(arena, &ckpt__onnx__model__descriptor, bytes, size, &message));
    *out = (Ckpt__Onnx__Model *)message;
    if (!(*out)->graph)
        return ckpt__fail(CKPT_ERR_DAMAGED, "invalid ONNX: the model has no graph");
    return CKPT_OK;
}

void ckpt__message_put(ckpt__buffer *buffer, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    if (buffer->status == CKPT_OK && (buffer->status = CKPT_RESERVE(buffer, size)) == CKPT_OK)
        buffer->count += protobuf_c_message_pack(message, buffer->items + buffer->count);
}

void *ckpt__message_new(ckpt__arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = ckpt__arena_alloc(arena, 1, type->sizeof_message);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

int ckpt__message_tensors(ProtobufCMessage *message, ckpt__onnx_tensor_fn visit, void *context)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type == &ckpt__onnx__tensor__descriptor)
        return visit(context, (Ckpt__Onnx__Tensor *)message);
    for (const ProtobufCFieldDescriptor *field = type->fields;
         field < type->fields + type->n_fields; field++) {
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        const char *members = (char *)message + field->offset;
        size_t count = 1;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            memcpy(&count, (char *)message + field->quantifier_offset, sizeof count);
            memcpy(&members, members, sizeof(const char *));
        }
        for (size_t i = 0; i < count; i++) {
            ProtobufCMessage *member;
            memcpy(&member, members + i * sizeof member, sizeof member);
            if (member)
                CKPT_TRY(ckpt__message_tensors(member, visit, context));
        }
    }
    return CKPT_OK;
}

static Ckpt__Onnx__Pair *find_pair(Ckpt__Onnx__Pair *const *pairs, size_t count, const char *key)
{
    while (count-- > 0)
        if (strcmp(ckpt__text_or_empty(pairs[count]->key), key) == 0)
            return pairs[count];
    return NULL;
}

const char *ckpt__pairs_get(Ckpt__Onnx__Pair *const *pairs, size_t count, const char *key)
{
    const Ckpt__Onnx__Pair *pair = find_pair(pairs, count, key);
    return pair ? ckpt__text_or_empty(pair->value) : NULL;
}

int ckpt__pairs_set(ckpt__arena *arena, Ckpt__Onnx__Pair ***pairs, size_t *count, const char *key,
                    const char *value)
{
    Ckpt__Onnx__Pair *pair = find_pair(*pairs, *count, key), **longer;
    if (!pair) {
        CKPT_TRY(CKPT_ARENA_ALLOC(arena, longer, *count + 1));
        if (!(pair = ckpt__message_new(arena, &ckpt__onnx__pair__descriptor)))
            return CKPT_ERR_MEMORY;
        for (size_t i = 0; i < *count; i++)
            longer[i] = (*pairs)[i];
        longer[(*count)++] = pair;
        *pairs = longer;
    }
    pair->key = (char *)key;
    pair->value = (char *)value;
    return CKPT_OK;
}
