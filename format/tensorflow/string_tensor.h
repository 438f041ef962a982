/* A string tensor is stored as each element's length, a checksum of those, and all their bytes. */
#pragma once

#include "format/extent.h"

typedef struct ckpt__strings {
    ckpt__extent bytes;
    /* The lengths vary in size, so the places of some are kept, with the checksum up to each. */
    struct ckpt__length_mark *marks;
    uint64_t count;
} ckpt__strings;

/* Reads and checks the lengths of `count` strings. `strings->bytes` comes in as the whole tensor's
 * extent, and is narrowed to the bytes. */
int ckpt__strings_measure(ckpt__strings *strings, uint64_t count, ckpt__stream *stream,
                          ckpt__arena *arena);

/* Reads `count` of the lengths, as int64. */
int ckpt__strings_read_lengths(const ckpt__strings *strings, ckpt__stream *stream, uint64_t first,
                               uint64_t count, void *out);
