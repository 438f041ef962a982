/* Turns the ranges that workers write, in any order, into writes of whole blocks. Many disks, and
 * most virtual ones, are slow to write part of a block that is much larger than a page.
 *
 * A range's ragged end waits in memory for the rest of its block. The worker that completes a block
 * writes it along with its own range. */
#pragma once

#include "format/storage/file.h"

#include <pthread.h>

typedef struct ckpt__stitcher {
    pthread_mutex_t mutex; /* held only to copy less than a block */
    struct ckpt__ragged_block *blocks;
} ckpt__stitcher;

#define CKPT_STITCHER ((ckpt__stitcher){.mutex = PTHREAD_MUTEX_INITIALIZER})

typedef struct ckpt__range {
    unsigned char *bytes;
    size_t size;
    uint64_t offset; /* in the file */
} ckpt__range;

/* Changes the range to the whole blocks that are now the caller's to write, which may be none. Its
 * memory must have room to reach the ends of its first and last block. Ranges must not overlap. */
int ckpt__stitch(ckpt__stitcher *stitcher, ckpt__range *range);

/* Writes the blocks that were never completed, with zeros for what they lack, up to the end of the
 * file at `size`. No other thread may be stitching. */
int ckpt__stitcher_finish(ckpt__stitcher *stitcher, ckpt__file *file, uint64_t size);

void ckpt__stitcher_clear(ckpt__stitcher *stitcher);
