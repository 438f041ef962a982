/* Variables as the values that a replica sees. */
#include "base/tiling.h"
#include "libckpt/run/evaluator.h"

#include <string.h>

/* A component, at its place in the value. */
struct piece {
    ckpt__region box;
    ckpt__array array;
};

struct pieces {
    struct piece *items;
    size_t count;
    ckpt__region whole;
};

static int compare_pieces(const void *a, const void *b)
{
    return ckpt__region_compare(&((const struct piece *)a)->box, &((const struct piece *)b)->box);
}

/* Drops the shards that several devices hold, and checks that the rest are all of the value. */
static int check_shards(ckpt__arena *arena, struct pieces *pieces)
{
    ckpt__region *boxes;
    size_t kept = 0;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, boxes, pieces->count));
    ckpt__sort(pieces->items, pieces->count, sizeof *pieces->items, compare_pieces);
    for (size_t i = 0; i < pieces->count; i++) {
        if (kept > 0 && compare_pieces(&pieces->items[kept - 1], &pieces->items[i]) == 0)
            continue;
        boxes[kept] = pieces->items[i].box;
        pieces->items[kept++] = pieces->items[i];
    }
    pieces->count = kept;
    return ckpt__prefix_error(
        ckpt__check_tiling(pieces->whole.rank, pieces->whole.shape, boxes, kept),
        "this process's shards are not its whole value");
}

static int find_pieces(ckpt__arena *arena, const ckpt_variable *variable, size_t replica,
                       struct pieces *out)
{
    ckpt_kind kind = ckpt_variable_kind(variable);
    size_t count = ckpt_variable_component_count(variable);
    *out = (struct pieces){
        .whole = {ckpt_variable_rank(variable), NULL, ckpt_variable_shape(variable)}};
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, out->items, kind == CKPT_SHARDED ? count : 1));
    for (size_t i = 0; i < count; i++) {
        ckpt_component each = {.struct_size = sizeof each};
        CKPT_TRY(ckpt_variable_component(variable, i, &each));
        if (kind != CKPT_SHARDED && kind != CKPT_PLAIN && each.replica != replica)
            continue;
        if (each.read || each.accelerator)
            return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is not in host memory");
        out->items[out->count++] =
            (struct piece){{each.rank, each.offset, each.shape},
                           {each.data, ckpt_variable_dtype(variable), each.strides}};
        if (kind != CKPT_SHARDED) {
            out->whole = out->items->box;
            return CKPT_OK;
        }
    }
    if (kind == CKPT_SHARDED)
        return check_shards(arena, out);
    return ckpt__fail(CKPT_ERR_ARGUMENT, "this process has no component of it for replica %zu",
                      replica);
}

static ckpt__tensor *join(ckpt__evaluation *call, const struct pieces *pieces, ckpt_dtype dtype)
{
    size_t rank = pieces->whole.rank;
    int64_t strides[CKPT_MAX_RANK];
    if (pieces->count == 1 && pieces->items->array.dtype == dtype)
        return ckpt__tensor_borrow(call, pieces->items->array, rank, pieces->whole.shape);
    ckpt__tensor *out = ckpt__tensor_new(call, dtype, rank, pieces->whole.shape);
    if (!out || out->count == 0)
        return out;
    ckpt__tensor_strides(out, rank, strides);
    for (const struct piece *each = pieces->items; each < pieces->items + pieces->count; each++) {
        ckpt__array to =
            ckpt__array_at((ckpt__array){out->data, dtype, strides}, rank, each->box.offset);
        if (!ckpt__going(call, ckpt__array_copy(to, each->array, rank, each->box.shape)))
            return NULL;
    }
    return out;
}

/* An embedding table may be far larger than all else, so it is never joined to look up a few rows.
 */
static ckpt__tensor *look_up(ckpt__evaluation *call, const struct pieces *pieces, ckpt_dtype dtype,
                             ckpt__tensor *rows)
{
    const ckpt__region *whole = &pieces->whole;
    int64_t shape[2 * CKPT_MAX_RANK], strides[CKPT_MAX_RANK];
    size_t rank = whole->rank, axis;
    if (!ckpt__resolve_axis(call, 0, rank, &axis) ||
        !(rows = ckpt__tensor_indices(call, rows, whole->shape[0])))
        return NULL;
    memcpy(shape, rows->shape, rows->rank * sizeof *shape);
    memcpy(shape + rows->rank, whole->shape + 1, (rank - 1) * sizeof *shape);
    ckpt__tensor *out = ckpt__tensor_new(call, dtype, rows->rank + rank - 1, shape);
    if (!out || out->count == 0)
        return out;
    ckpt__dense_strides(rank, whole->shape, ckpt_dtype_size(dtype), strides);
    for (const struct piece *each = pieces->items; each < pieces->items + pieces->count; each++) {
        ckpt__box from, to;
        ckpt__box_set(&from, rank, NULL, each->box.shape);
        ckpt__box_set(&to, rank, each->box.offset, each->box.shape);
        to.shape[0] = 1;
        for (to.offset[0] = 0; to.offset[0] < (int64_t)rows->count; to.offset[0]++) {
            from.offset[0] = ((const int64_t *)rows->data)[to.offset[0]] - each->box.offset[0];
            if (from.offset[0] < 0 || from.offset[0] >= from.shape[0])
                continue;
            ckpt__array row =
                ckpt__array_at((ckpt__array){out->data, dtype, strides}, rank, to.offset);
            if (!ckpt__going(call,
                             ckpt__array_copy(row, ckpt__array_at(each->array, rank, from.offset),
                                              rank, to.shape)))
                return NULL;
        }
    }
    return out;
}

ckpt__tensor *ckpt__tensor_of_variable(ckpt__evaluation *call, const ckpt_variable *variable,
                                       size_t replica, ckpt_dtype dtype, ckpt__tensor *rows)
{
    struct pieces pieces;
    if (!ckpt__going(call, find_pieces(&call->arena, variable, replica, &pieces)))
        return NULL;
    return rows ? look_up(call, &pieces, dtype, rows) : join(call, &pieces, dtype);
}
