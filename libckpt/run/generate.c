/* Operators that make tensors from attributes, shapes and a few numbers. */
#include "libckpt/run/operator.h"

#include <math.h>
#include <string.h>

static ckpt__tensor *constant(ckpt__evaluation *call)
{
    if (call->node->attribute_count != 1)
        return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "it must have exactly one value");
    const ckpt__attribute *value = call->node->attributes;
    if (value->type == CKPT__ATTRIBUTE_TENSOR)
        return ckpt__tensor_constant(call, value->values);
    bool floats = value->type == CKPT__ATTRIBUTE_FLOAT || value->type == CKPT__ATTRIBUTE_FLOATS;
    bool list = value->type == CKPT__ATTRIBUTE_FLOATS || value->type == CKPT__ATTRIBUTE_INTS;
    ckpt__array array = {(void *)value->values, floats ? CKPT_FLOAT32 : CKPT_INT64, NULL};
    return ckpt__tensor_borrow(call, array, list, CKPT_AXES((int64_t)value->count));
}

static ckpt__tensor *constant_of_shape(ckpt__evaluation *call)
{
    const ckpt__attribute *given = ckpt__find_attribute(call, "value");
    ckpt__integers shape = ckpt__integers_of(call, 0, NULL);
    ckpt__tensor *value = given ? ckpt__tensor_constant(call, given->values)
                                : ckpt__tensor_scalar(call, CKPT_FLOAT32, 0);
    if (!ckpt__going(call, ckpt__shape_check(shape.count, shape.items, 1, NULL)))
        return NULL;
    return ckpt__tensor_expand(call, ckpt__tensor_reshape(call, value, 0, NULL), shape.count,
                               shape.items);
}

static ckpt__tensor *integers(ckpt__evaluation *call, const int64_t *numbers, size_t rank,
                              int64_t count)
{
    ckpt__tensor *out = ckpt__tensor_new(call, CKPT_INT64, rank, &count);
    if (out)
        memcpy(out->data, numbers, out->count * sizeof *numbers);
    return out;
}

static int64_t clamp_axis(int64_t axis, int64_t rank)
{
    return CKPT_MIN(CKPT_MAX(axis < 0 ? axis + rank : axis, 0), rank);
}

static ckpt__tensor *shape_of(ckpt__evaluation *call)
{
    const ckpt__tensor *x = call->inputs[0];
    int64_t rank = (int64_t)x->rank;
    int64_t start = clamp_axis(ckpt__int_attribute(call, "start", 0), rank);
    int64_t end = clamp_axis(ckpt__int_attribute(call, "end", rank), rank);
    return integers(call, x->shape + start, 1, CKPT_MAX(end - start, 0));
}

static ckpt__tensor *size_of(ckpt__evaluation *call)
{
    return integers(call, CKPT_AXES((int64_t)call->inputs[0]->count), 0, 1);
}

/* 0, 1, 2 and so on. */
static ckpt__tensor *count_up(ckpt__evaluation *call, int64_t count)
{
    ckpt__tensor *out = ckpt__tensor_new(call, CKPT_INT64, 1, &count);
    for (int64_t i = 0; out && i < count; i++)
        ((int64_t *)out->data)[i] = i;
    return out;
}

/* Negative if there is no such number, or it is too large for any tensor. */
static int64_t count_steps(ckpt__tensor *const ends[3])
{
    if (ends[0]->dtype == CKPT_FLOAT64) {
        double steps =
            ceil((*(double *)ends[1]->data - *(double *)ends[0]->data) / *(double *)ends[2]->data);
        return !isfinite(steps) || steps > 0x1p62 ? -1 : steps > 0 ? (int64_t)steps : 0;
    }
    int64_t start = *(int64_t *)ends[0]->data, limit = *(int64_t *)ends[1]->data;
    int64_t delta = *(int64_t *)ends[2]->data;
    if (delta == 0 || (delta > 0 ? limit <= start : limit >= start))
        return delta == 0 ? -1 : 0;
    uint64_t distance = (uint64_t)CKPT_MAX(start, limit) - (uint64_t)CKPT_MIN(start, limit);
    return (int64_t)((distance - 1) / (delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta) + 1);
}

static ckpt__tensor *range(ckpt__evaluation *call)
{
    ckpt_dtype working = call->inputs[0]->dtype;
    ckpt_dtype exact = ckpt_dtype_classify(working) == CKPT_CLASS_FLOAT ? CKPT_FLOAT64 : CKPT_INT64;
    ckpt__tensor *ends[3];
    for (size_t i = 0; i < CKPT_COUNT(ends); i++)
        if (!(ends[i] = ckpt__scalar_input(call, i, exact)))
            return NULL;
    int64_t count = count_steps(ends);
    if (count < 0)
        return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "its delta does not reach its limit");
    ckpt__tensor *out = ckpt__tensor_convert(call, count_up(call, count), exact);
    out = ckpt__tensor_binary(call, CKPT__ADD,
                              ckpt__tensor_binary(call, CKPT__MULTIPLY, out, ends[2]), ends[0]);
    return ckpt__tensor_convert(call, out, working);
}

static ckpt__tensor *one_hot(ckpt__evaluation *call)
{
    ckpt__tensor *indices = ckpt__tensor_convert(call, call->inputs[0], CKPT_INT64);
    ckpt__tensor *depth = ckpt__scalar_input(call, 1, CKPT_INT64);
    ckpt__tensor *values = ckpt__tensor_reshape(call, call->inputs[2], 1, CKPT_AXES(2));
    int64_t shape[CKPT_MAX_RANK + 1];
    size_t axis;
    if (!indices || !depth || !values || !ckpt__axis_attribute(call, -1, indices->rank + 1, &axis))
        return NULL;
    int64_t classes = *(int64_t *)depth->data;
    for (size_t i = 0; i <= indices->rank; i++)
        shape[i] = i == axis ? classes : indices->shape[i - (i > axis)];
    ckpt__tensor *hot = ckpt__tensor_new(call, CKPT_BOOL, indices->rank + 1, shape);
    if (!hot)
        return NULL;
    memset(hot->data, 0, hot->count);
    int64_t inner = ckpt__tensor_extent(indices, axis, indices->rank);
    for (int64_t i = 0; i < (int64_t)indices->count; i++) {
        int64_t at = ((const int64_t *)indices->data)[i];
        at += at < 0 ? classes : 0;
        if (at >= 0 && at < classes)
            ((uint8_t *)hot->data)[(i / inner * classes + at) * inner + i % inner] = 1;
    }
    return ckpt__tensor_select(call, hot, ckpt__tensor_slice(call, values, 0, 1, 1),
                               ckpt__tensor_slice(call, values, 0, 0, 1));
}

const ckpt__operator ckpt__generating_operators[] = {
    {"Constant", 1, "", 1, CKPT__ANY,
     "value:t value_float:f value_floats:F value_int:i value_ints:I", CKPT__MOVES(constant)},
    {"ConstantOfShape", 9, "x", 1, CKPT__ANY, "value:t", CKPT__MOVES(constant_of_shape)},
    {"Shape", 1, "T", 1, CKPT__ANY, "start:i end:i", CKPT__MOVES(shape_of)},
    {"Size", 1, "T", 1, CKPT__ANY, "", CKPT__MOVES(size_of)},
    {"Range", 11, "TTT", 1, CKPT__NUMBERS, "stash_type:i", CKPT__COMPUTES(range, 0)},
    {"OneHot", 9, "xxT", 1, CKPT__ANY, "axis:i", CKPT__MOVES(one_hot)},
    {0},
};
