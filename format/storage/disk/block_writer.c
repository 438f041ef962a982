#include "format/storage/disk/block_writer.h"

#include <string.h>

struct ckpt__ragged_block {
    struct ckpt__ragged_block *next;
    uint64_t offset;
    size_t filled;
    unsigned char bytes[CKPT__BLOCK];
};

/* Part of one block. */
struct piece {
    ckpt__range range;
    struct ckpt__ragged_block *completed; /* the rest of the block, if all that has come */
};

static int hand_in(ckpt__block_writer *blocks, struct piece *piece)
{
    size_t at = piece->range.offset % CKPT__BLOCK;
    struct ckpt__ragged_block **link = &blocks->blocks;
    while (*link && (*link)->offset != piece->range.offset - at)
        link = &(*link)->next;
    if (!*link) {
        CKPT_TRY(CKPT_ALLOC(*link, 1));
        (*link)->offset = piece->range.offset - at;
    }
    struct ckpt__ragged_block *block = *link;
    if ((block->filled += piece->range.size) < CKPT__BLOCK) {
        memcpy(block->bytes + at, piece->range.bytes, piece->range.size);
    } else {
        piece->completed = block;
        *link = block->next;
    }
    return CKPT_OK;
}

/* Either leaves the piece with the block writer, or surrounds it with the rest of its block. */
static int settle(ckpt__block_writer *blocks, ckpt__range range, bool *whole)
{
    struct piece piece = {.range = range};
    *whole = false;
    if (range.size == 0)
        return CKPT_OK;
    pthread_mutex_lock(&blocks->mutex);
    int status = hand_in(blocks, &piece);
    pthread_mutex_unlock(&blocks->mutex);
    if (!piece.completed)
        return status;
    size_t start = range.offset % CKPT__BLOCK, end = start + range.size;
    memcpy(range.bytes - start, piece.completed->bytes, start);
    memcpy(range.bytes + range.size, piece.completed->bytes + end, CKPT__BLOCK - end);
    free(piece.completed);
    *whole = true;
    return CKPT_OK;
}

int ckpt__block_writer_add(ckpt__block_writer *blocks, ckpt__range *range)
{
    uint64_t first = ckpt__round_up(range->offset, CKPT__BLOCK);
    size_t head = CKPT_MIN(first - range->offset, range->size);
    size_t tail = (range->size - head) % CKPT__BLOCK, before_tail = range->size - tail;
    bool has_head, has_tail;
    CKPT_TRY(settle(blocks, (ckpt__range){range->bytes, head, range->offset}, &has_head));
    CKPT_TRY(settle(blocks,
                    (ckpt__range){range->bytes + before_tail, tail, range->offset + before_tail},
                    &has_tail));
    uint64_t start = has_head ? first - CKPT__BLOCK : first;
    range->bytes += (ptrdiff_t)(start - range->offset);
    range->size = before_tail - head + (size_t)(has_head + has_tail) * CKPT__BLOCK;
    range->offset = start;
    return CKPT_OK;
}

int ckpt__block_writer_finish(ckpt__block_writer *blocks, const ckpt__file *file, uint64_t size)
{
    for (const struct ckpt__ragged_block *block = blocks->blocks; block; block = block->next)
        CKPT_TRY(ckpt__file_write(file, block->bytes, CKPT_MIN(size - block->offset, CKPT__BLOCK),
                                  block->offset));
    return CKPT_OK;
}

void ckpt__block_writer_clear(ckpt__block_writer *blocks)
{
    for (struct ckpt__ragged_block *block; (block = blocks->blocks); free(block))
        blocks->blocks = block->next;
}
