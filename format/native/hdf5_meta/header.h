/* Object headers of version 2, and the messages that describe values. */
#pragma once

#include "format/native/hdf5_meta/blocks.h"

#include <ckpt/types.h>

typedef enum ckpt__message_type {
    CKPT__MESSAGE_DATASPACE = 0x01,
    CKPT__MESSAGE_LINK_INFO = 0x02,
    CKPT__MESSAGE_DATATYPE = 0x03,
    CKPT__MESSAGE_FILL_VALUE = 0x05,
    CKPT__MESSAGE_LINK = 0x06,
    CKPT__MESSAGE_LAYOUT = 0x08,
    CKPT__MESSAGE_GROUP_INFO = 0x0a,
    CKPT__MESSAGE_FILTERS = 0x0b,
    CKPT__MESSAGE_ATTRIBUTE = 0x0c,
    CKPT__MESSAGE_ATTRIBUTE_INFO = 0x15,
    CKPT__MESSAGE_REFERENCE_COUNT = 0x16
} ckpt__message_type;

/* Nothing but its messages may be appended to the tail until it ends. */
typedef struct ckpt__header {
    ckpt__tail *tail;
    uint64_t address;
    uint64_t message; /* the address of the last one's body; 0 before the first */
} ckpt__header;

ckpt__header ckpt__header_begin(ckpt__tail *tail);

/* Ends the last message, and starts one whose body, of under 64 KiB, goes to the result. */
ckpt__buffer *ckpt__header_message(ckpt__header *header, ckpt__message_type type);

/* Returns its address. */
uint64_t ckpt__header_end(ckpt__header *header);

/* The bodies of messages. The types are those of docs/format.md. */
void ckpt__put_dataspace(ckpt__buffer *out, size_t rank, const int64_t *shape);
void ckpt__put_datatype(ckpt__buffer *out, ckpt_dtype dtype);

/* UTF-8 text of any length, which is kept in the global heap. */
void ckpt__put_text_type(ckpt__buffer *out);

enum {
    CKPT__SCALAR_SPACE_BYTES = 4,
    CKPT__TEXT_TYPE_BYTES = 20
};
