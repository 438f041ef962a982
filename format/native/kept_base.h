/* A base's values, compressed in memory, so that saving a delta need not fetch them. */
#pragma once

#include "base/index.h"
#include "format/native/manifest/table.h"

/* Until it is filled, `bytes` is NULL. Only the thread that writes the chunk touches it. */
typedef struct ckpt__kept_chunk {
    void *bytes;
    uint32_t size, filter_mask;
    ckpt__hash hash; /* of the values */
} ckpt__kept_chunk;

struct ckpt__kept_run {
    ckpt__kept_chunk *chunks;
    size_t count;
};

/* Zeroed, it is empty. */
typedef struct ckpt__kept_base {
    CKPT_VECTOR(struct ckpt__kept_run) runs;
    ckpt__index keys;
    ckpt__arena arena;
} ckpt__kept_base;

/* The `count` chunks under a key, which start empty. `key` must tell which values these are, and
 * how they are cut. */
int ckpt__kept_base_find(ckpt__kept_base *kept, ckpt__hash key, size_t count,
                         ckpt__kept_chunk **out);

/* Copies a chunk that is stored plain or compressed. */
int ckpt__kept_chunk_fill(ckpt__kept_chunk *kept, const ckpt__chunk *chunk, const void *stored);

void ckpt__kept_base_clear(ckpt__kept_base *kept);
