/* How a component is cut into chunks of shape (1, ..., 1, rows, whole trailing axes). Each chunk is
 * both a box and a run of bytes in C order, and they are numbered in that order. */
#pragma once

#include "base/box.h"

enum {
    CKPT__CHUNK_BYTES = 1 << 20,    /* the most that this library puts in one */
    CKPT__MAX_CHUNK_BYTES = 1 << 26 /* the most that it reads */
};

typedef struct ckpt__chunking {
    size_t rank;
    int64_t shape[CKPT_MAX_RANK];
    size_t element_size;
    size_t axis;        /* the one that is cut */
    int64_t rows;       /* a chunk's extent on it; less at the edge */
    uint64_t row_bytes; /* of one step along it */
    uint64_t per_line;  /* chunks along it */
    uint64_t count;     /* 0 for an empty component */
} ckpt__chunking;

/* Chunks as equal as they can be, of at most `limit` bytes, which is at least one element. */
void ckpt__chunking_choose(ckpt__chunking *out, const ckpt__box *component, size_t element_size,
                           uint64_t limit);

/* A given cut. False if the axis or the rows do not fit, or a chunk would be too large. */
bool ckpt__chunking_set(ckpt__chunking *out, const ckpt__box *component, size_t element_size,
                        size_t axis, int64_t rows);

/* A chunk's place in the component, as bytes and as a box. */
void ckpt__chunk_run(const ckpt__chunking *chunking, uint64_t chunk, uint64_t *offset,
                     uint64_t *size);
void ckpt__chunk_box(const ckpt__chunking *chunking, uint64_t chunk, ckpt__box *out);

/* The chunk that holds a byte. */
uint64_t ckpt__chunk_at(const ckpt__chunking *chunking, uint64_t offset);

/* Visits in order the chunks that share an element with a box that is not empty. */
int ckpt__chunks_touching(const ckpt__chunking *chunking, const ckpt__box *box,
                          int (*visit)(void *context, uint64_t chunk), void *context);

/* The box of a run that is a chunk in some chunking of the component. */
void ckpt__chunk_box_at(const ckpt__box *component, size_t element_size, uint64_t offset,
                        uint64_t size, ckpt__box *out);
