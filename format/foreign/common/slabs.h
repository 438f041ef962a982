/* For tensors that are not stored in C order, where reading one chunk costs as much as reading
 * many. They are loaded a large box at a time, and chunks are copied out of the last two such
 * slabs. */
#pragma once

#include "format/source/source.h"

#include <pthread.h>

enum {
    CKPT__SLAB_BYTES = 48 << 20,
    /* Threads that read different slabs push out each other's. That costs little in tensors up to
     * this size; a source with a larger one must be `sequential`. */
    CKPT__SHARED_SLAB_BYTES = 4 << 20
};

/* Reads a box of a part into `out`, in C order. One thread at a time is in it. */
typedef int (*ckpt__slab_fn)(ckpt__stream *stream, ckpt__part part, const ckpt__box *box,
                             void *out);

typedef struct ckpt__slab {
    ckpt__part part;
    uint64_t offset, size; /* a size of 0: it holds nothing */
    uint64_t served;
    ckpt__scratch memory;
} ckpt__slab;

typedef struct ckpt__slabs {
    pthread_mutex_t mutex;
    ckpt__slab_fn load;
    ckpt__slab newer, older;
} ckpt__slabs;

#define CKPT_SLABS(loader) ((ckpt__slabs){.mutex = PTHREAD_MUTEX_INITIALIZER, .load = (loader)})

/* Reads a chunk of a component. The chunks of `cut` are the slabs. */
int ckpt__slabs_read(ckpt__slabs *slabs, const ckpt__chunking *cut, ckpt__stream *stream,
                     const ckpt__chunk_ref *ref, void *out);

/* The same, with slabs that are as large as they may be. */
int ckpt__slabs_read_evenly(ckpt__slabs *slabs, ckpt__stream *stream, const ckpt__chunk_ref *ref,
                            void *out);
void ckpt__slabs_clear(ckpt__slabs *slabs);
