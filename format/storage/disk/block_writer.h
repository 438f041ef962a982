/* Turns the ranges that workers write, in any order, into writes of whole blocks. Many disks, and
 * most virtual ones, are slow to write part of a block that is much larger than a page.
 *
 * A range's ragged end waits in memory for the rest of its block. The worker that completes a block
 * writes it along with its own range. */
#pragma once

#include "format/storage/file.h"

#include <pthread.h>

typedef struct ckpt__block_writer {
    pthread_mutex_t mutex; /* held only to copy less than a block */
    struct ckpt__ragged_block *blocks;
} ckpt__block_writer;

#define CKPT_BLOCK_WRITER ((ckpt__block_writer){.mutex = PTHREAD_MUTEX_INITIALIZER})

typedef struct ckpt__range {
    unsigned char *bytes;
    size_t size;
    uint64_t offset; /* in the file */
} ckpt__range;

/* Changes the range to the whole blocks that are now the caller's to write, which may be none. Its
 * memory must have room to reach the ends of its first and last block. Ranges must not overlap. */
int ckpt__block_writer_add(ckpt__block_writer *blocks, ckpt__range *range);

/* Writes the blocks that were never completed, with zeros for what they lack, up to the end of the
 * file at `size`. No other thread may be adding ranges. */
int ckpt__block_writer_finish(ckpt__block_writer *blocks, const ckpt__file *file, uint64_t size);

void ckpt__block_writer_clear(ckpt__block_writer *blocks);
