#include "libckpt/read/columns.h"

#include "libckpt/read/chunk_cache.h"
#include "libckpt/read/plan.h"

enum {
    BAND_BYTES = 32 << 20,
    LARGEST_KEPT_WHOLE = CKPT__CHUNK_CACHE_BYTES / 2, /* as threads may be in two values at once */
    SHORTEST_TURN = 32 << 10
};

struct cutting {
    const ckpt__entry *stored;
    size_t element_size; /* the largest among the stored rows that are cut; 0 if none is */
};

static int note_cut(void *context, const ckpt__copy *copy)
{
    struct cutting *cutting = context;
    ckpt__box stored;
    ckpt__entry_box(cutting->stored, copy->component, &stored);
    for (size_t axis = 1; axis < stored.rank; axis++)
        if (copy->box.shape[axis] < stored.shape[axis])
            cutting->element_size =
                CKPT_MAX(cutting->element_size, ckpt_dtype_size(cutting->stored->dtype));
    return CKPT_OK;
}

static size_t cut_element_size(const ckpt__box *column, const ckpt__feed *feeds, size_t count)
{
    struct cutting cutting = {0};
    ckpt__box whole, share;
    int64_t at[CKPT_MAX_RANK];
    ckpt__box_set(&whole, column->rank, NULL, column->shape);
    for (const ckpt__feed *feed = feeds; feed < feeds + count; feed++) {
        cutting.stored = ckpt__part_entry(feed->part);
        if (ckpt__feed_share(feed, &whole, &share, at))
            (void)ckpt__plan_copies(cutting.stored, feed->part.component, &share, note_cut,
                                    &cutting);
    }
    return cutting.element_size;
}

uint64_t ckpt__column_turn_bytes(ckpt__part column, const ckpt__feed *feeds, size_t count)
{
    const ckpt__entry *entry = ckpt__part_entry(column);
    const ckpt__layout *layout = &entry->layout;
    ckpt__box box;
    if (!layout->tiled || layout->rank < 2)
        return 0;
    ckpt__entry_box(entry, column.component, &box);
    size_t stored_size = cut_element_size(&box, feeds, count);
    uint64_t row = ckpt__shape_elements(layout->rank - 1, layout->shape + 1);
    if (stored_size == 0 || row * (uint64_t)layout->shape[0] <= LARGEST_KEPT_WHOLE / stored_size)
        return 0;
    uint64_t side_by_side = row / ckpt__shape_elements(box.rank - 1, box.shape + 1);
    uint64_t elements = BAND_BYTES / stored_size / side_by_side;
    return CKPT_MAX(elements * ckpt_dtype_size(entry->dtype), SHORTEST_TURN);
}

uint64_t ckpt__column_position(const ckpt__chunk_ref *ref)
{
    const ckpt__entry *entry = ckpt__part_entry(ref->part);
    ckpt__box column, chunk;
    uint64_t position = 0;
    ckpt__entry_box(entry, ref->part.component, &column);
    ckpt__chunk_ref_box(ref, &chunk);
    for (size_t axis = 0; axis < column.rank; axis++)
        position = position * (uint64_t)entry->layout.shape[axis] +
                   (uint64_t)(column.offset[axis] + chunk.offset[axis]);
    return position;
}
