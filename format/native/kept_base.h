/* A base's values, compressed in memory or in a local file, so that saving a delta need not fetch
 * them. */
#pragma once

#include "base/index.h"
#include "format/native/manifest/table.h"
#include "format/storage/file.h"

/* Only the thread that writes the chunk touches it. */
typedef struct ckpt__kept_chunk {
    struct ckpt__kept_base *owner;
    bool filled;
    void *bytes;        /* NULL if they are in the file */
    ckpt__chunk stored; /* its offset is in that file */
} ckpt__kept_chunk;

struct ckpt__kept_run {
    ckpt__kept_chunk *chunks;
    size_t count;
};

/* Zeroed, it is empty, and keeps its chunks in memory. */
typedef struct ckpt__kept_base {
    CKPT_VECTOR(struct ckpt__kept_run) runs;
    ckpt__index keys;
    ckpt__arena arena;
    ckpt__hash source; /* for the caller to tell whose values these are */
    ckpt__file file;
    _Atomic uint64_t end; /* of what is used of the file */
} ckpt__kept_base;

/* Makes an empty one keep its chunks in a file in `folder`. The file has no name, so it goes with
 * the process. */
int ckpt__kept_base_use_folder(ckpt__kept_base *kept, const char *folder);

/* The `count` chunks under a key, which start empty. `key` must tell which values these are, and
 * how they are cut. */
int ckpt__kept_base_find(ckpt__kept_base *kept, ckpt__hash key, size_t count,
                         ckpt__kept_chunk **out);

/* Copies a chunk that is stored plain or compressed into an empty one. If the file cannot take it,
 * it stays empty, with a warning. */
int ckpt__kept_chunk_fill(ckpt__kept_chunk *kept, const ckpt__chunk *chunk, const void *stored);

/* Points `*out` at the stored bytes, which may be in `room`. A chunk that cannot be read back
 * becomes empty. */
int ckpt__kept_chunk_load(ckpt__kept_chunk *kept, ckpt__scratch *room, const void **out);

/* Drops the chunks, and keeps the file. */
void ckpt__kept_base_empty(ckpt__kept_base *kept);

void ckpt__kept_base_clear(ckpt__kept_base *kept);
