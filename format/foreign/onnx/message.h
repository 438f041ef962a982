/* ONNX messages in and out of protobuf-c. Unpacked messages live in an arena. */
#pragma once

#include "base/bytes.h"

#include <ckpt/types.h>
#include <onnx.pb-c.h>

/* Field numbers, for the code that walks a file or writes one piece by piece. */
enum {
    CKPT__MODEL_GRAPH = 7,
    CKPT__GRAPH_INITIALIZER = 5,
    CKPT__TENSOR_FLOATS = 4,
    CKPT__TENSOR_INT32S = 5,
    CKPT__TENSOR_INT64S = 7,
    CKPT__TENSOR_RAW = 9,
    CKPT__TENSOR_DOUBLES = 10,
    CKPT__TENSOR_UINT64S = 11
};

enum {
    CKPT__FIELD_HEAD_BYTES = 20 /* the most that ckpt__field_take() looks at */
};

typedef struct ckpt__field {
    uint32_t number;
    ProtobufCWireType wire;
    uint64_t size; /* of its value */
} ckpt__field;

/* Moves the cursor to the start of the next field's value. False if the bytes are no field. */
bool ckpt__field_take(ckpt__cursor *cursor, ckpt__field *out);

/* Starts a field of `size` bytes. */
void ckpt__field_put(ckpt__buffer *buffer, uint32_t number, uint64_t size);

/* First refuses what protobuf-c would overflow the stack on, take undue memory or time for, or
 * silently cut short. */
int ckpt__message_unpack(ckpt__arena *arena, const ProtobufCMessageDescriptor *type,
                         const void *bytes, size_t size, ProtobufCMessage **out);

/* The same for a model, which must have a graph. */
int ckpt__message_unpack_model(ckpt__arena *arena, const void *bytes, size_t size,
                               Ckpt__Onnx__Model **out);

void ckpt__message_put(ckpt__buffer *buffer, const ProtobufCMessage *message);

/* An empty message. NULL if memory ran out. */
void *ckpt__message_new(ckpt__arena *arena, const ProtobufCMessageDescriptor *type);

/* Visits every tensor within a message, at any depth. */
typedef int (*ckpt__onnx_tensor_fn)(void *context, Ckpt__Onnx__Tensor *tensor);
int ckpt__message_tensors(ProtobufCMessage *message, ckpt__onnx_tensor_fn visit, void *context);

/* Lists of key and value. Setting replaces the key's value if it has one, and copies neither. */
const char *ckpt__pairs_get(Ckpt__Onnx__Pair *const *pairs, size_t count, const char *key);
int ckpt__pairs_set(ckpt__arena *arena, Ckpt__Onnx__Pair ***pairs, size_t *count, const char *key,
                    const char *value);

static inline const char *ckpt__text_or_empty(const char *text)
{
    return text ? text : "";
}
