/* Building and parsing little-endian byte strings. Both sides remember a failure, so a sequence of
 * calls needs one check at its end. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "libckpt needs a little-endian host");

typedef struct ckpt__buffer {
    unsigned char *items;
    size_t count, capacity;
    int status; /* the first failure to grow */
} ckpt__buffer;

void ckpt__put(ckpt__buffer *buffer, const void *bytes, size_t size);
void ckpt__put_u32(ckpt__buffer *buffer, uint32_t value);
void ckpt__put_u64(ckpt__buffer *buffer, uint64_t value);
void ckpt__put_varint(ckpt__buffer *buffer, uint64_t value);

/* The text and its zero byte. */
void ckpt__put_text(ckpt__buffer *buffer, const char *text);

/* Appends text. A zero byte follows it, and is not counted. */
void ckpt__put_format(ckpt__buffer *buffer, const char *format, ...) CKPT_PRINTF(2, 3);
void ckpt__buffer_clear(ckpt__buffer *buffer);

/* After an overrun, every read gives zero, NULL or "". */
typedef struct ckpt__cursor {
    const unsigned char *at;
    size_t left;
    bool overrun;
} ckpt__cursor;

static inline ckpt__cursor ckpt__cursor_over(const void *bytes, size_t size)
{
    return (ckpt__cursor){.at = bytes, .left = size};
}

const void *ckpt__take(ckpt__cursor *cursor, uint64_t size);
void ckpt__take_into(ckpt__cursor *cursor, void *out, size_t size);
uint32_t ckpt__take_u32(ckpt__cursor *cursor);
uint64_t ckpt__take_u64(ckpt__cursor *cursor);
uint64_t ckpt__take_varint(ckpt__cursor *cursor);
const char *ckpt__take_text(ckpt__cursor *cursor);
