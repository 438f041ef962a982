#include "format/storage/object/preloaded.h"

enum {
    LARGEST_JOINED = 1 << 20
};

const void *ckpt__preloaded_find(const ckpt__preloaded *held, ckpt__byte_range range)
{
    size_t low = 0;
    for (size_t high = held->pieces.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (held->pieces.items[middle].range.offset <= range.offset)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return NULL;
    const ckpt__preloaded_piece *piece = &held->pieces.items[low - 1];
    uint64_t at = range.offset - piece->range.offset;
    return at + range.size <= piece->range.size ? piece->bytes + at : NULL;
}

static int compare_ranges(const void *a, const void *b)
{
    return CKPT_COMPARE(((const ckpt__byte_range *)a)->offset,
                        ((const ckpt__byte_range *)b)->offset);
}

/* Returns how many ranges are left. */
static size_t join(const ckpt__preloaded *held, uint64_t file_size, ckpt__byte_range *ranges,
                   size_t count)
{
    size_t kept = 0;
    ckpt__sort(ranges, count, sizeof *ranges, compare_ranges);
    for (size_t i = 0; i < count && ranges[i].offset < file_size; i++) {
        ckpt__byte_range range = ranges[i], *last = kept ? &ranges[kept - 1] : NULL;
        range.size = CKPT_MIN(range.size, file_size - range.offset);
        if (range.size == 0 || ckpt__preloaded_find(held, range))
            continue;
        if (last && range.offset - last->offset <=
                        CKPT_MIN(last->size + CKPT__READ_AHEAD_GAP, LARGEST_JOINED))
            last->size = CKPT_MAX(last->size, range.offset - last->offset + range.size);
        else
            ranges[kept++] = range;
    }
    return kept;
}

int ckpt__preloaded_plan(const ckpt__preloaded *held, uint64_t file_size, ckpt__byte_range *ranges,
                         size_t count, ckpt__preloaded *fresh)
{
    count = join(held, file_size, ranges, count);
    CKPT_TRY(CKPT_RESERVE(&fresh->pieces, count));
    for (size_t i = 0; i < count; i++) {
        ckpt__preloaded_piece piece = {.range = ranges[i]};
        if (held->size + fresh->size + piece.range.size > CKPT__SMALL_TRANSFER)
            continue;
        CKPT_TRY(CKPT_ALLOC(piece.bytes, piece.range.size));
        fresh->pieces.items[fresh->pieces.count++] = piece;
        fresh->size += piece.range.size;
    }
    return CKPT_OK;
}

static int compare_pieces(const void *a, const void *b)
{
    return compare_ranges(&((const ckpt__preloaded_piece *)a)->range,
                          &((const ckpt__preloaded_piece *)b)->range);
}

int ckpt__preloaded_take(ckpt__preloaded *held, ckpt__preloaded *fresh)
{
    CKPT_TRY(CKPT_RESERVE(&held->pieces, fresh->pieces.count));
    for (size_t i = 0; i < fresh->pieces.count; i++)
        held->pieces.items[held->pieces.count++] = fresh->pieces.items[i];
    held->size += fresh->size;
    fresh->pieces.count = fresh->size = 0;
    ckpt__sort(held->pieces.items, held->pieces.count, sizeof *held->pieces.items, compare_pieces);
    return CKPT_OK;
}

void ckpt__preloaded_clear(ckpt__preloaded *held)
{
    for (size_t i = 0; i < held->pieces.count; i++)
        free(held->pieces.items[i].bytes);
    CKPT_CLEAR(&held->pieces);
    held->size = 0;
}
