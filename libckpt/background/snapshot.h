/* A copy of the variables, in memory that is kept from one save to the next. */
#pragma once

#include "libckpt/save/inventory.h"

#include <ckpt/save.h>

/* Zeroed, it is empty. */
typedef struct ckpt__snapshot {
    uint64_t budget;        /* as `snapshot_bytes` in ckpt_saver_options */
    uint64_t pinned;        /* the size of the device memory's snapshot, which shares it */
    ckpt__scratch distinct; /* for all but the components that should equal another */
    ckpt__scratch diverged; /* for those of them that turned out not to */
} ckpt__snapshot;

/* Copies as many components as the budget holds, and points the inventory at the copies. Sets the
 * stats' `snapshot_bytes` and `excess_bytes`, neither of which counts frozen variables. It passes
 * over device memory. */
int ckpt__snapshot_take(ckpt__snapshot *snapshot, ckpt__inventory *inventory, ckpt__job *job,
                        ckpt_save_stats *stats);

void ckpt__snapshot_clear(ckpt__snapshot *snapshot);
