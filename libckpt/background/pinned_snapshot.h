/* A copy of the components that are in device memory, in pinned memory that is kept from one save
 * to the next. It sets the stats' `snapshot_bytes` and `excess_bytes`, as the other snapshot does.
 */
#pragma once

#include "libckpt/save/device_reads.h"
#include "libckpt/save/writing.h"

#include <ckpt/save.h>

/* Zeroed, it is empty. */
typedef struct ckpt__pinned_snapshot {
    uint64_t budget;     /* as `snapshot_bytes` in ckpt_saver_options */
    ckpt__pinned whole;  /* for all but the variables whose copies are trusted */
    ckpt__pinned shares; /* for the parts of those that this rank writes */
    ckpt__copies copies;
} ckpt__pinned_snapshot;

/* Starts to copy as many components as the budget holds, and points the inventory at the copies.
 * Whatever this returns must go through ckpt__copies_finish() before they are read. `*has_shares`
 * says whether it left any for ckpt__pinned_snapshot_add_shares(). */
int ckpt__pinned_snapshot_start(ckpt__pinned_snapshot *snapshot, ckpt__inventory *inventory,
                                size_t ranks, ckpt_save_stats *stats, bool *has_shares);

/* Copies what the orders need of the variables whose copies are trusted, and waits for that. */
int ckpt__pinned_snapshot_add_shares(ckpt__pinned_snapshot *snapshot, ckpt__inventory *inventory,
                                     size_t ranks, const ckpt__writing *writing,
                                     ckpt_save_stats *stats);

void ckpt__pinned_snapshot_clear(ckpt__pinned_snapshot *snapshot);
