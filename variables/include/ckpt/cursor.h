/* A place in a data set, which hands each replica its share of the next batch.
 *
 * The sequence of global batches does not depend on the number of replicas. A cursor's whole state
 * is one variable; track it, and a job resumes on any devices with no sample skipped or repeated.
 * The replicas of a run may share a cursor. */
#ifndef CKPT_CURSOR_H
#define CKPT_CURSOR_H

#include <ckpt/variable.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_cursor ckpt_cursor;

enum {
    CKPT_CURSOR_SHUFFLE = 1 << 0,       /* each epoch has its own order, which `seed` decides */
    CKPT_CURSOR_DROP_REMAINDER = 1 << 1 /* an epoch has no short last batch */
};

typedef struct ckpt_cursor_spec {
    uint64_t struct_size;
    uint64_t sample_count;
    const int64_t *samples; /* their ids, which are copied; NULL: 0, 1, 2 and so on */
    uint64_t batch_size;    /* of all replicas together; 0: one sample for each */
    uint64_t seed;
    ckpt_devices *devices; /* NULL: whoever draws gets the whole batch, and threads take turns */
    const char *name;      /* of the state; NULL: "cursor" */
    uint32_t flags;
    uint32_t reserved; /* 0 */
} ckpt_cursor_spec;

#define CKPT_CURSOR_SPEC(...) CKPT_SIZED(ckpt_cursor_spec, __VA_ARGS__)

typedef struct ckpt_batch {
    uint64_t struct_size;
    uint64_t count;        /* of the samples that the caller got, which may be none */
    uint64_t global_count; /* of the samples in the batch */
    uint64_t epoch;        /* from 0 */
    uint64_t position;     /* of the caller's first sample in the epoch */
    uint64_t remaining;    /* samples in the epoch after this batch; at 0 the next one begins */
} ckpt_batch;

#define CKPT_BATCH() CKPT_SIZED(ckpt_batch, )

/* The state is made as by ckpt_variable_new(). */
CKPT_API int ckpt_cursor_new(const ckpt_cursor_spec *spec, ckpt_cursor **out);
CKPT_API void ckpt_cursor_free(ckpt_cursor *cursor);

/* The variable to track. A restore brings back the shuffle and its seed too. The batch size may
 * change at any time, but the number of samples only between epochs. */
CKPT_API ckpt_variable *ckpt_cursor_state(const ckpt_cursor *cursor);

/* Writes the ids of the current device's share of the next batch, which is split evenly in replica
 * order: 5 over 3 is 2, 2, 1. Every replica must draw each batch, but none waits for another. With
 * no current device, it gives the shares of all this process's replicas. `capacity` is the room in
 * `samples`, and the batch size is always enough. */
CKPT_API int ckpt_cursor_next(ckpt_cursor *cursor, int64_t *samples, size_t capacity,
                              ckpt_batch *batch);

/* Combines cursors that were made without devices, one for each of this process's devices. Each
 * replica that draws from the result uses its own. Its state is a packed handle. */
CKPT_API int ckpt_cursor_pack(ckpt_devices *devices, ckpt_cursor *const *cursors, size_t count,
                              ckpt_cursor **out);

/* A new reference to one of the cursors that were packed, and not a copy of it. */
CKPT_API int ckpt_cursor_unpack(const ckpt_cursor *packed, size_t index, ckpt_cursor **out);

CKPT_END_DECLS

#endif
