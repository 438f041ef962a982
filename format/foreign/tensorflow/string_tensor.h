/* A string tensor is stored as each element's length, a checksum of those, and all their bytes. */
#pragma once

#include "format/foreign/common/extent.h"

typedef struct ckpt__strings {
    ckpt__extent bytes;
    /* The lengths vary in size, so the places of some are kept, with the checksum up to each. */
    struct ckpt__length_mark *marks;
    uint64_t count;
    bool damaged; /* the lengths are, so the size of the bytes is only an upper bound */
} ckpt__strings;

/* Reads and checks the lengths of `count` strings. `strings->bytes` comes in as the whole tensor's
 * extent, and is narrowed to the bytes. Damaged lengths are only noted, so that they do not hide
 * the rest of a checkpoint. */
int ckpt__strings_measure(ckpt__strings *strings, uint64_t count, ckpt__stream *stream,
                          ckpt__arena *arena);

/* Call before reading the lengths or the bytes. */
int ckpt__strings_check(const ckpt__strings *strings);

/* Reads `count` of the lengths, as int64. */
int ckpt__strings_read_lengths(const ckpt__strings *strings, ckpt__stream *stream, uint64_t first,
                               uint64_t count, void *out);
