/* Operators that change a tensor's shape, or join and cut tensors. */
#include "libckpt/run/operator.h"

#include <inttypes.h>
#include <string.h>

static ckpt__tensor *identity(ckpt__evaluation *call)
{
    return call->inputs[0];
}

static ckpt__tensor *refuse_rank(ckpt__evaluation *call, size_t rank)
{
    return ckpt__refuse(call, CKPT_ERR_LIMIT, "%zu axes; the limit is %d", rank, CKPT_MAX_RANK);
}

static ckpt__tensor *reshape(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    ckpt__integers wanted = ckpt__integers_of(call, 1, NULL);
    if (wanted.count > CKPT_MAX_RANK)
        return refuse_rank(call, wanted.count);
    int64_t shape[CKPT_MAX_RANK], *inferred = NULL, known = 1;
    bool keeps = !ckpt__int_attribute(call, "allowzero", 0), valid = true;
    for (size_t i = 0; valid && i < wanted.count; i++) {
        bool kept = wanted.items[i] == 0 && keeps;
        shape[i] = !kept ? wanted.items[i] : i < x->rank ? x->shape[i] : -2;
        if (shape[i] == -1 && !inferred)
            inferred = &shape[i];
        else
            valid = shape[i] >= 0 && !__builtin_mul_overflow(known, shape[i], &known);
    }
    if (!valid || (inferred && (known == 0 || (int64_t)x->count % known != 0)))
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shape %s cannot become %s", CKPT_SHAPE_OF(x),
                            ckpt__shape_text(wanted.count, wanted.items).text);
    if (inferred)
        *inferred = (int64_t)x->count / known;
    return ckpt__tensor_reshape(call, x, wanted.count, shape);
}

static ckpt__tensor *flatten(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    size_t axis = x->rank;
    if (ckpt__int_attribute(call, "axis", 1) != (int64_t)x->rank &&
        !ckpt__axis_attribute(call, 1, x->rank, &axis))
        return NULL;
    return ckpt__tensor_reshape(
        call, x, 2,
        CKPT_AXES(ckpt__tensor_extent(x, 0, axis), ckpt__tensor_extent(x, axis, x->rank)));
}

static ckpt__tensor *squeeze(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    int64_t shape[CKPT_MAX_RANK];
    size_t rank = 0;
    uint64_t axes;
    if (!ckpt__resolve_axes(call, ckpt__integers_of(call, 1, "axes"), x->rank, &axes))
        return NULL;
    for (size_t i = 0; i < x->rank; i++) {
        if (axes ? !(axes >> i & 1) : x->shape[i] != 1)
            shape[rank++] = x->shape[i];
        else if (x->shape[i] != 1)
            return ckpt__refuse(call, CKPT_ERR_SHAPE, "axis %zu of %s cannot be squeezed", i,
                                CKPT_SHAPE_OF(x));
    }
    return ckpt__tensor_reshape(call, x, rank, shape);
}

static ckpt__tensor *unsqueeze(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    ckpt__integers given = ckpt__integers_of(call, 1, "axes");
    int64_t shape[CKPT_MAX_RANK];
    size_t rank = x->rank + given.count;
    uint64_t axes;
    if (!given.given)
        return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "its axes are missing");
    if (rank > CKPT_MAX_RANK)
        return refuse_rank(call, rank);
    if (!ckpt__resolve_axes(call, given, rank, &axes))
        return NULL;
    for (size_t i = 0, from = 0; i < rank; i++)
        shape[i] = axes >> i & 1 ? 1 : x->shape[from++];
    return ckpt__tensor_reshape(call, x, rank, shape);
}

static ckpt__tensor *transpose(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    ckpt__integers given = ckpt__integers_of(call, 1, "perm");
    int64_t order[CKPT_MAX_RANK], rank = (int64_t)x->rank;
    uint64_t axes;
    if (given.given && given.count != x->rank)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "its perm has %zu axes, but its input is %s",
                            given.count, CKPT_SHAPE_OF(x));
    if (!ckpt__resolve_axes(call, given, x->rank, &axes))
        return NULL;
    for (int64_t i = 0; i < rank; i++)
        order[i] = given.given ? (given.items[i] + rank) % rank : rank - 1 - i;
    return ckpt__tensor_transpose(call, x, order);
}

static ckpt__tensor *expand(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    ckpt__integers wanted = ckpt__integers_of(call, 1, NULL);
    int64_t shape[CKPT_MAX_RANK];
    size_t rank = x->rank;
    if (wanted.count > CKPT_MAX_RANK)
        return refuse_rank(call, wanted.count);
    memcpy(shape, x->shape, sizeof shape);
    if (!ckpt__broadcast_into(&rank, shape, wanted.count, wanted.items))
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shapes %s and %s do not broadcast",
                            CKPT_SHAPE_OF(x), ckpt__shape_text(wanted.count, wanted.items).text);
    return ckpt__tensor_expand(call, x, rank, shape);
}

static ckpt__tensor *tile(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    ckpt__integers repeats = ckpt__integers_of(call, 1, NULL);
    int64_t shape[CKPT_MAX_RANK];
    if (repeats.count != x->rank)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "it has %zu repeats, but its input is %s",
                            repeats.count, CKPT_SHAPE_OF(x));
    memcpy(shape, x->shape, sizeof shape);
    for (size_t i = 0; x && i < repeats.count; i++) {
        int64_t outer = ckpt__tensor_extent(x, 0, i), inner = ckpt__tensor_extent(x, i, x->rank);
        if (__builtin_mul_overflow(shape[i], repeats.items[i], &shape[i]))
            return ckpt__refuse(call, CKPT_ERR_LIMIT, "its result is too large");
        x = ckpt__tensor_reshape(call, x, 3, CKPT_AXES(outer, 1, inner));
        x = ckpt__tensor_expand(call, x, 3, CKPT_AXES(outer, repeats.items[i], inner));
        x = ckpt__tensor_reshape(call, x, repeats.count, shape);
    }
    return x;
}

static ckpt__tensor *concat(ckpt__evaluation *call)
{
    size_t axis;
    if (!ckpt__axis_attribute(call, 0, call->inputs[0]->rank, &axis))
        return NULL;
    return ckpt__tensor_concat(call, call->inputs, call->node->input_count, axis);
}

/* Without sizes the parts are equal, except that the last may be shorter. */
static ckpt__tensor *split(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    ckpt__integers sizes = ckpt__integers_of(call, 1, "split");
    int64_t parts = (int64_t)call->node->output_count, start = 0;
    size_t axis;
    if (!ckpt__axis_attribute(call, 0, x->rank, &axis))
        return NULL;
    int64_t length = x->shape[axis], even = (length + parts - 1) / parts;
    bool valid = sizes.count ? sizes.count == (size_t)parts
                             : ckpt__int_attribute(call, "num_outputs", parts) == parts;
    for (int64_t i = 0; valid && i < parts; i++) {
        int64_t size = sizes.count ? sizes.items[i] : CKPT_MIN(even, length - start);
        if (!(valid = size >= 0 && size <= length - start))
            break;
        call->outputs[i] = ckpt__tensor_slice(call, x, axis, start, size);
        start += size;
    }
    if (!valid || start != length)
        return ckpt__refuse(call, CKPT_ERR_SHAPE,
                            "its sizes do not split axis %zu of %s into its %" PRId64 " outputs",
                            axis, CKPT_SHAPE_OF(x), parts);
    return call->outputs[0];
}

const ckpt__operator ckpt__shape_operators[] = {
    {"Identity", 1, "T", 1, CKPT__ANY, "", CKPT__MOVES(identity)},
    {"Reshape", 5, "Tx", 1, CKPT__ANY, "allowzero:i", CKPT__MOVES(reshape)},
    {"Flatten", 1, "T", 1, CKPT__ANY, "axis:i", CKPT__MOVES(flatten)},
    {"Squeeze", 1, "T|x", 1, CKPT__ANY, "axes:I", CKPT__MOVES(squeeze)},
    {"Unsqueeze", 1, "T|x", 1, CKPT__ANY, "axes:I", CKPT__MOVES(unsqueeze)},
    {"Transpose", 1, "T", 1, CKPT__ANY, "perm:I", CKPT__MOVES(transpose)},
    {"Expand", 8, "Tx", 1, CKPT__ANY, "", CKPT__MOVES(expand)},
    {"Tile", 6, "Tx", 1, CKPT__ANY, "", CKPT__MOVES(tile)},
    {"Concat", 4, "T*", 1, CKPT__ANY, "axis:i!", CKPT__MOVES(concat)},
    {"Split", 2, "T|x", CKPT__MANY, CKPT__ANY, "axis:i split:I num_outputs:i", CKPT__MOVES(split)},
    {0},
};
