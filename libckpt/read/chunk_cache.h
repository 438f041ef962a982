/* Decoded chunks that several batches each need a part of, as when rows become columns. The first
 * thread to want a chunk reads it, and it is kept until all its bytes have been taken. Past the
 * limit, the one that was wanted longest ago goes, and is read again if it must be. */
#pragma once

#include "format/source/stream.h"

enum {
    /* Two chunks of each of 64 column shards, as threads pass from one to the next, and some more.
     */
    CKPT__CHUNK_CACHE_BYTES = 136 << 20
};

typedef struct ckpt__chunk_cache ckpt__chunk_cache;

/* It takes memory only as it fills. The sources of its chunks must outlast it. */
int ckpt__chunk_cache_new(uint64_t limit, ckpt__chunk_cache **out);
void ckpt__chunk_cache_free(ckpt__chunk_cache *cache);

/* How many of a chunk's bytes the sink takes. */
typedef uint64_t (*ckpt__taken_fn)(void *context, const ckpt__chunk_ref *ref);

/* Like ckpt__stream_read() for distinct chunks, but those that another thread is reading come last.
 * Threads may call it at once. */
int ckpt__chunk_cache_read(ckpt__chunk_cache *cache, ckpt__stream *stream,
                           const ckpt__chunk_ref *refs, size_t count, ckpt__taken_fn taken,
                           ckpt__sink_fn sink, void *context);
