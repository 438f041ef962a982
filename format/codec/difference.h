/* Coding a chunk as its differences from a base's values. docs/format.md specifies the bytes. */
#pragma once

#include "base/bytes.h"
#include "format/codec/codec.h"

/* One thread's working memory. Zeroed, it is ready. */
typedef struct ckpt__differ {
    ckpt__codec codec;
    ckpt__scratch bytes, changes, frame; /* the first is of gaps, or of narrowed differences */
    ckpt__buffer best, other;
} ckpt__differ;

/* Replaces `size` bytes of the base's values by their differences from `values`, and returns how
 * many of those are not zero. */
size_t ckpt__subtract_bits(unsigned char *base, const unsigned char *values, size_t size,
                           size_t element_size);

/* Codes what ckpt__subtract_bits() made of a chunk, and leaves the result in the differ's `best`.
 */
int ckpt__differences_encode(ckpt__differ *differ, int compression,
                             const unsigned char *differences, size_t size, size_t element_size,
                             size_t changed);

/* Turns the base's values into the chunk's. After a failure, some of them may have changed. */
int ckpt__differences_apply(ckpt__differ *differ, const void *stored, size_t stored_size,
                            unsigned char *values, size_t size, size_t element_size);

void ckpt__differ_clear(ckpt__differ *differ);
