/* The engine executes plans. It reads each chunk that any copy touches once, and hands its parts to
 * all the targets that want them, decoding straight into a target where it can. */
#pragma once

#include "base/array.h"
#include "format/source/stream.h"
#include "libckpt/read/chunk_cache.h"
#include "variables/accelerator/bus.h"

#include <ckpt/variable.h>

/* Memory to fill. It must not move, and may be completed at any time before the engine runs. */
typedef struct ckpt__target {
    ckpt__array array;
    ckpt_write_fn write; /* in place of the array's data and strides */
    void *context;
    ckpt__port *port;    /* if the array is in device memory */
    atomic_bool touched; /* set once it may have changed */
} ckpt__target;

/* Zeroed, it has nothing to do. */
typedef struct ckpt__engine {
    CKPT_VECTOR(struct ckpt__touch) touches;
    ckpt__chunk_refs refs;
    ckpt__arena arena;
    ckpt__chunk_cache *cache; /* optional: for chunks of which other engines want the rest */
} ckpt__engine;

/* Plans to copy a box of `from`, a component or any entry's CKPT__VALUE, to the place `at` in the
 * target; NULL is the origin. This prepares the stored components, and writes nothing. */
int ckpt__engine_add(ckpt__engine *engine, ckpt__part from, const ckpt__box *box,
                     ckpt__target *target, const int64_t *at);

/* Optional, between planning and running: ckpt__base_check() for the planned chunks of a delta. */
int ckpt__engine_check_base(ckpt__engine *engine, ckpt__source *delta, ckpt__job *job);

/* Runs on the job's threads, and sets its total. */
int ckpt__engine_run(ckpt__engine *engine, ckpt__job *job);

/* Runs on the caller's thread. */
int ckpt__engine_run_on(ckpt__engine *engine, ckpt__stream *stream);

void ckpt__engine_clear(ckpt__engine *engine);

/* Makes a target of this shape zero. */
int ckpt__target_zero(ckpt__target *target, const ckpt__box *box);
