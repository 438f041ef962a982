/* Operations that move elements of any dtype. */
#include "libckpt/run/tensor.h"

#include <inttypes.h>
#include <string.h>

void ckpt__tensor_strides(const ckpt__tensor *x, size_t rank, int64_t *strides)
{
    size_t added = rank - x->rank;
    ckpt__dense_strides(x->rank, x->shape, ckpt_dtype_size(x->dtype), strides + added);
    for (size_t i = 0; i < rank; i++)
        if (i < added || x->shape[i - added] == 1)
            strides[i] = 0;
}

bool ckpt__broadcast_into(size_t *rank, int64_t *shape, size_t other_rank, const int64_t *other)
{
    if (other_rank > *rank) {
        memmove(shape + (other_rank - *rank), shape, *rank * sizeof *shape);
        for (size_t i = 0; i < other_rank - *rank; i++)
            shape[i] = 1;
        *rank = other_rank;
    }
    int64_t *last = shape + (*rank - other_rank);
    for (size_t i = 0; i < other_rank; i++) {
        if (last[i] == 1)
            last[i] = other[i];
        else if (other[i] != 1 && other[i] != last[i])
            return false;
    }
    return true;
}

/* Copies to the box at `start` bytes in `to`. */
static void put(ckpt__tensor *to, int64_t start, ckpt__array from, const int64_t *shape)
{
    int64_t strides[CKPT_MAX_RANK];
    ckpt__tensor_strides(to, to->rank, strides);
    ckpt__array_copy((ckpt__array){(char *)to->data + start, to->dtype, strides}, from, to->rank,
                     shape);
}

ckpt__tensor *ckpt__tensor_pick(ckpt__evaluation *call, ckpt__tensor *x, size_t rank,
                                const int64_t *shape, int64_t start, const int64_t *strides)
{
    if (!x || !ckpt__going(call, ckpt__shape_check(rank, shape, ckpt_dtype_size(x->dtype), NULL)))
        return NULL;
    ckpt__array from = {x->data, x->dtype, strides};
    if (ckpt__shape_elements(rank, shape) == x->count && ckpt__array_is_dense(from, rank, shape))
        return ckpt__tensor_reshape(call, x, rank, shape);
    ckpt__tensor *out = ckpt__tensor_new(call, x->dtype, rank, shape);
    if (out && out->count > 0) {
        from.data = (char *)x->data + start;
        put(out, 0, from, shape);
    }
    return out;
}

ckpt__tensor *ckpt__tensor_copy(ckpt__evaluation *call, ckpt__tensor *x)
{
    ckpt__tensor *out = x ? ckpt__tensor_new(call, x->dtype, x->rank, x->shape) : NULL;
    if (out)
        memcpy(out->data, x->data, x->count * ckpt_dtype_size(x->dtype));
    return out;
}

ckpt__tensor *ckpt__tensor_transpose(ckpt__evaluation *call, ckpt__tensor *x, const int64_t *order)
{
    int64_t before[CKPT_MAX_RANK], strides[CKPT_MAX_RANK], shape[CKPT_MAX_RANK];
    if (!x)
        return NULL;
    ckpt__tensor_strides(x, x->rank, before);
    for (size_t i = 0; i < x->rank; i++) {
        shape[i] = x->shape[order[i]];
        strides[i] = before[order[i]];
    }
    return ckpt__tensor_pick(call, x, x->rank, shape, 0, strides);
}

ckpt__tensor *ckpt__tensor_slice(ckpt__evaluation *call, ckpt__tensor *x, size_t axis,
                                 int64_t start, int64_t extent)
{
    int64_t strides[CKPT_MAX_RANK], shape[CKPT_MAX_RANK];
    if (!x)
        return NULL;
    ckpt__tensor_strides(x, x->rank, strides);
    memcpy(shape, x->shape, sizeof shape);
    shape[axis] = extent;
    return ckpt__tensor_pick(call, x, x->rank, shape, start * strides[axis], strides);
}

static bool joins(const ckpt__tensor *a, const ckpt__tensor *b, size_t axis)
{
    for (size_t i = 0; i < a->rank; i++)
        if (i != axis && a->shape[i] != b->shape[i])
            return false;
    return a->rank == b->rank;
}

ckpt__tensor *ckpt__tensor_concat(ckpt__evaluation *call, ckpt__tensor *const *parts, size_t count,
                                  size_t axis)
{
    int64_t shape[CKPT_MAX_RANK], strides[CKPT_MAX_RANK];
    if (call->status)
        return NULL;
    memcpy(shape, parts[0]->shape, sizeof shape);
    for (size_t i = 1; i < count; i++)
        if (!joins(parts[0], parts[i], axis) ||
            __builtin_add_overflow(shape[axis], parts[i]->shape[axis], &shape[axis]))
            return ckpt__refuse(call, CKPT_ERR_SHAPE,
                                "the shapes %s and %s do not join on axis %zu",
                                CKPT_SHAPE_OF(parts[0]), CKPT_SHAPE_OF(parts[i]), axis);
    ckpt__tensor *out = ckpt__tensor_new(call, parts[0]->dtype, parts[0]->rank, shape);
    if (!out || out->count == 0)
        return out;
    int64_t step =
        ckpt__tensor_extent(out, axis + 1, out->rank) * (int64_t)ckpt_dtype_size(out->dtype);
    int64_t start = 0;
    for (size_t i = 0; i < count; start += parts[i++]->shape[axis] * step) {
        ckpt__tensor_strides(parts[i], out->rank, strides);
        put(out, start, (ckpt__array){parts[i]->data, out->dtype, strides}, parts[i]->shape);
    }
    return out;
}

ckpt__tensor *ckpt__tensor_fitting(ckpt__evaluation *call, ckpt__tensor *x, size_t rank,
                                   const int64_t *shape)
{
    for (size_t i = 0; x && i < x->rank; i++)
        if (x->rank > rank || (x->shape[i] != 1 && x->shape[i] != shape[rank - x->rank + i]))
            return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shape %s does not broadcast to %s",
                                CKPT_SHAPE_OF(x), ckpt__shape_text(rank, shape).text);
    return x;
}

ckpt__tensor *ckpt__tensor_expand(ckpt__evaluation *call, ckpt__tensor *x, size_t rank,
                                  const int64_t *shape)
{
    int64_t strides[CKPT_MAX_RANK];
    if (!(x = ckpt__tensor_fitting(call, x, rank, shape)))
        return NULL;
    ckpt__tensor_strides(x, rank, strides);
    return ckpt__tensor_pick(call, x, rank, shape, 0, strides);
}

struct overlay {
    char *out;
    size_t size;
};

static inline void overlay_each(char *out, const char *condition, const char *from,
                                const int64_t steps[2], size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++, condition += steps[0], from += steps[1])
        if (*condition)
            memcpy(out + i * size, from, size);
}

static int overlay_row(void *context, char *condition, char *from, const int64_t steps[2],
                       size_t count)
{
    struct overlay *overlay = context;
    if (overlay->size == sizeof(float))
        overlay_each(overlay->out, condition, from, steps, count, sizeof(float));
    else
        overlay_each(overlay->out, condition, from, steps, count, overlay->size);
    overlay->out += count * overlay->size;
    return CKPT_OK;
}

ckpt__tensor *ckpt__tensor_select(ckpt__evaluation *call, ckpt__tensor *condition,
                                  ckpt__tensor *yes, ckpt__tensor *no)
{
    int64_t shape[CKPT_MAX_RANK], strides[2][CKPT_MAX_RANK];
    size_t rank = 0;
    if (!condition || !yes || !no)
        return NULL;
    const ckpt__tensor *all[] = {condition, yes, no};
    for (size_t i = 0; i < CKPT_COUNT(all); i++)
        if (!ckpt__broadcast_into(&rank, shape, all[i]->rank, all[i]->shape))
            return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shapes %s, %s and %s do not broadcast",
                                CKPT_SHAPE_OF(condition), CKPT_SHAPE_OF(yes), CKPT_SHAPE_OF(no));
    ckpt__tensor *out = ckpt__tensor_new(call, yes->dtype, rank, shape);
    if (!out)
        return NULL;
    ckpt__tensor_strides(no, rank, strides[0]);
    put(out, 0, (ckpt__array){no->data, no->dtype, strides[0]}, shape);
    ckpt__tensor_strides(condition, rank, strides[0]);
    ckpt__tensor_strides(yes, rank, strides[1]);
    struct overlay overlay = {out->data, ckpt_dtype_size(out->dtype)};
    ckpt__array_rows((ckpt__array){condition->data, CKPT_BOOL, strides[0]},
                     (ckpt__array){yes->data, yes->dtype, strides[1]}, rank, shape, overlay_row,
                     &overlay);
    return out;
}

ckpt__tensor *ckpt__tensor_indices(ckpt__evaluation *call, ckpt__tensor *indices, int64_t extent)
{
    if (indices && ckpt_dtype_classify(indices->dtype) != CKPT_CLASS_SIGNED)
        return ckpt__refuse(call, CKPT_ERR_DTYPE, "its indices are %s, not signed integers",
                            ckpt_dtype_name(indices->dtype));
    ckpt__tensor *out = ckpt__tensor_copy(call, ckpt__tensor_convert(call, indices, CKPT_INT64));
    for (size_t i = 0; out && i < out->count; i++) {
        int64_t *index = (int64_t *)out->data + i;
        if (*index < -extent || *index >= extent)
            return ckpt__refuse(call, CKPT_ERR_SHAPE,
                                "the index %" PRId64 " is out of range for an axis of %" PRId64,
                                *index, extent);
        *index += *index < 0 ? extent : 0;
    }
    return out;
}

ckpt__tensor *ckpt__tensor_gather(ckpt__evaluation *call, ckpt__tensor *x, size_t axis,
                                  ckpt__tensor *indices)
{
    int64_t shape[2 * CKPT_MAX_RANK];
    if (!x || !(indices = ckpt__tensor_indices(call, indices, x->shape[axis])))
        return NULL;
    memcpy(shape, x->shape, axis * sizeof *shape);
    memcpy(shape + axis, indices->shape, indices->rank * sizeof *shape);
    memcpy(shape + axis + indices->rank, x->shape + axis + 1, (x->rank - axis - 1) * sizeof *shape);
    ckpt__tensor *out = ckpt__tensor_new(call, x->dtype, x->rank - 1 + indices->rank, shape);
    if (!out || out->count == 0)
        return out;
    int64_t size = ckpt__tensor_extent(x, axis + 1, x->rank) * (int64_t)ckpt_dtype_size(x->dtype);
    const int64_t *positions = indices->data;
    const char *from = x->data;
    char *to = out->data;
    for (int64_t left = ckpt__tensor_extent(x, 0, axis); left-- > 0; from += x->shape[axis] * size)
        for (size_t i = 0; i < indices->count; i++, to += size)
            memcpy(to, from + positions[i] * size, (size_t)size);
    return out;
}
