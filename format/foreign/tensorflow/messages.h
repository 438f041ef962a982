/* The protobuf messages in a checkpoint's index. Nothing here does I/O. */
#pragma once

#include "base/box.h"
#include "base/bytes.h"

typedef struct ckpt__tf_field {
    uint64_t number;
    uint64_t value;     /* of a number; else 0 */
    ckpt__cursor bytes; /* of a string or message; else empty, with a NULL pointer */
} ckpt__tf_field;

/* False at the message's end, and if it is malformed, which shows as its overrun. */
bool ckpt__next_tf_field(ckpt__cursor *message, ckpt__tf_field *field);

/* The first field of that number; zeroed if there is none. */
ckpt__tf_field ckpt__tf_field_of(ckpt__cursor message, uint64_t number);

typedef struct ckpt__bundle_header {
    uint32_t shards;
    bool big_endian;
} ckpt__bundle_header;

int ckpt__bundle_header_parse(ckpt__cursor message, ckpt__bundle_header *out);

enum {
    CKPT__TF_STRING = 7
};

/* A tensor, or one slice of one. */
typedef struct ckpt__bundle_entry {
    uint64_t type; /* TensorFlow's number */
    ckpt__box box; /* at the origin */
    uint64_t shard, offset, size;
    uint32_t crc;
    size_t slice_count; /* if it is not 0, the bytes are the slices' */
} ckpt__bundle_entry;

int ckpt__bundle_entry_parse(ckpt__cursor message, ckpt__bundle_entry *out);

/* CKPT_ERR_UNSUPPORTED, naming the type, if it holds no numbers that libckpt knows. */
int ckpt__bundle_dtype(uint64_t type, ckpt_dtype *out);

/* Takes the next slice from the message of the entry `whole`, whose key is `name`. Gives its box,
 * and the key of its own entry. */
int ckpt__next_slice(ckpt__cursor *message, const ckpt__bundle_entry *whole, const char *name,
                     ckpt__box *box, ckpt__buffer *key);
