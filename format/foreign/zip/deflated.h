/* Reading deflated arrays at any place, from many threads.
 *
 * A deflate stream decodes only from its start, and its checksum covers all of it. So unless an
 * array is read in one piece, the first read inflates it once, to check it and to keep the
 * decoder's state at some places. Later reads start from the nearest of those. */
#pragma once

#include "format/foreign/numpy/arrays.h"

#include <zlib.h>

/* The checksum of zip archives. */
extern const ckpt__crc ckpt__zip_crc;

typedef struct ckpt__deflated {
    ckpt__stored_array array; /* of its extent, the offset means nothing */
    uint64_t packed_offset, packed_size, header_size;

    /* The gate guards the rest. */
    bool surveying, damaged;
    z_stream *marks; /* at each multiple of `spacing` in the data; NULL: not surveyed */
    size_t mark_count;
    uint64_t spacing;
    struct ckpt__deflated *newer; /* the next that was surveyed */
} ckpt__deflated;

typedef struct ckpt__npz {
    ckpt__arrays arrays;
    ckpt__deflated *oldest, *newest; /* of the arrays that have marks */
    size_t mark_count;

    /* The last large array in Fortran order, inflated. The slabs' lock guards it. */
    const ckpt__deflated *spilled;
    ckpt__file spill;
} ckpt__npz;

/* The `read` of a ckpt__deflated in a ckpt__npz. */
int ckpt__deflated_read(ckpt__stored_array *array, ckpt__stream *stream, void *out, size_t size,
                        uint64_t offset);

void ckpt__npz_clear(ckpt__source *source);
