/* Operators that pick or place elements by their positions. */
#include "libckpt/run/operator.h"

#include <inttypes.h>
#include <string.h>

static ckpt__tensor *gather(ckpt__evaluation *call)
{
    size_t axis;
    if (!ckpt__axis_attribute(call, 0, call->inputs[0]->rank, &axis))
        return NULL;
    return ckpt__tensor_gather(call, call->inputs[0], axis, call->inputs[1]);
}

/* How many positions a slice has on an axis. It also clamps the start, as Python does. */
static int64_t count_slice(int64_t length, int64_t *start, int64_t end, int64_t step)
{
    int64_t last = step > 0 ? length : length - 1;
    *start = CKPT_MIN(CKPT_MAX(*start < 0 ? *start + length : *start, 0), last);
    end = CKPT_MIN(CKPT_MAX(end < 0 ? end + length : end, step > 0 ? 0 : -1), last);
    if (step > 0)
        return end > *start ? (end - *start - 1) / step + 1 : 0;
    return end < *start ? (end - *start + 1) / step + 1 : 0;
}

static ckpt__tensor *slice(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    ckpt__integers starts = ckpt__integers_of(call, 1, "starts");
    ckpt__integers ends = ckpt__integers_of(call, 2, "ends");
    ckpt__integers axes = ckpt__integers_of(call, 3, "axes"),
                   steps = ckpt__integers_of(call, 4, NULL);
    int64_t shape[CKPT_MAX_RANK], strides[CKPT_MAX_RANK], offset = 0;
    uint64_t distinct;
    if (!starts.given || ends.count != starts.count || (axes.given && axes.count != starts.count) ||
        (steps.given && steps.count != starts.count))
        return ckpt__refuse(call, CKPT_ERR_SHAPE,
                            "its starts, ends, axes and steps do not pair up");
    if (!ckpt__resolve_axes(call, axes, x->rank, &distinct))
        return NULL;
    memcpy(shape, x->shape, sizeof shape);
    ckpt__tensor_strides(x, x->rank, strides);
    for (size_t i = 0, axis; i < starts.count; i++) {
        int64_t start = starts.items[i], step = steps.given ? steps.items[i] : 1;
        if (!ckpt__resolve_axis(call, axes.given ? axes.items[i] : (int64_t)i, x->rank, &axis))
            return NULL;
        if (step == 0)
            return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "its step on axis %zu is zero", axis);
        shape[axis] = count_slice(x->shape[axis], &start, ends.items[i], step);
        offset += shape[axis] > 0 ? start * strides[axis] : 0;
        strides[axis] *= shape[axis] > 1 ? step : 0;
    }
    return ckpt__tensor_pick(call, x, x->rank, shape, offset, strides);
}

struct picking {
    char *out;
    int64_t step;
    size_t size;
};

static int pick_row(void *context, char *index, char *from, const int64_t steps[2], size_t count)
{
    struct picking *picking = context;
    for (int64_t i = 0; i < (int64_t)count; i++, picking->out += picking->size) {
        int64_t at = *(const int64_t *)(const void *)(index + i * steps[0]);
        memcpy(picking->out, from + i * steps[1] + at * picking->step, picking->size);
    }
    return CKPT_OK;
}

static ckpt__tensor *gather_elements(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0], *indices = call->inputs[1];
    int64_t strides[2][CKPT_MAX_RANK];
    size_t axis;
    if (!ckpt__axis_attribute(call, 0, x->rank, &axis))
        return NULL;
    for (size_t i = 0; i < x->rank; i++)
        if (indices->rank != x->rank || (i != axis && indices->shape[i] > x->shape[i]))
            return ckpt__refuse(call, CKPT_ERR_SHAPE, "indices of the shape %s do not fit %s",
                                CKPT_SHAPE_OF(indices), CKPT_SHAPE_OF(x));
    indices = ckpt__tensor_indices(call, indices, x->shape[axis]);
    ckpt__tensor *out = indices ? ckpt__tensor_new(call, x->dtype, x->rank, indices->shape) : NULL;
    if (!out)
        return NULL;
    ckpt__tensor_strides(indices, x->rank, strides[0]);
    ckpt__tensor_strides(x, x->rank, strides[1]);
    struct picking picking = {out->data, strides[1][axis], ckpt_dtype_size(x->dtype)};
    strides[1][axis] = 0;
    ckpt__array_rows((ckpt__array){indices->data, CKPT_INT64, strides[0]},
                     (ckpt__array){x->data, x->dtype, strides[1]}, x->rank, out->shape, pick_row,
                     &picking);
    return out;
}

/* What a list of index tuples addresses: rows of the data, once its first axes are one. */
struct addressed {
    ckpt__tensor *rows;    /* the data, as a matrix */
    ckpt__tensor *numbers; /* of the row of each tuple */
    size_t rank;           /* of the tensor that holds those rows */
    int64_t shape[2 * CKPT_MAX_RANK];
};

static ckpt__tensor *address(ckpt__evaluation *call, int64_t batch_axes, struct addressed *out)
{
    ckpt__tensor *x = call->inputs[0], *indices = call->inputs[1];
    size_t batch = (size_t)batch_axes, last = indices->rank - 1;
    if (batch >= CKPT_MIN(x->rank, indices->rank) ||
        indices->shape[last] > (int64_t)(x->rank - batch) ||
        !ckpt__shape_equal(batch, x->shape, batch, indices->shape))
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "indices of the shape %s do not fit %s",
                            CKPT_SHAPE_OF(indices), CKPT_SHAPE_OF(x));
    size_t end = batch + (size_t)indices->shape[last];
    int64_t tuples = ckpt__tensor_extent(indices, 0, last);
    int64_t per_batch = ckpt__tensor_extent(indices, batch, last);
    out->rank = last + x->rank - end;
    memcpy(out->shape, indices->shape, last * sizeof *out->shape);
    memcpy(out->shape + last, x->shape + end, (x->rank - end) * sizeof *out->shape);
    out->rows = ckpt__tensor_reshape(
        call, x, 2,
        CKPT_AXES(ckpt__tensor_extent(x, 0, end), ckpt__tensor_extent(x, end, x->rank)));
    if (!(out->numbers = ckpt__tensor_new(call, CKPT_INT64, 1, &tuples)))
        return NULL;
    int64_t *numbers = out->numbers->data;
    for (int64_t i = 0; i < tuples; i++)
        numbers[i] = i / per_batch;
    for (size_t axis = batch; axis < end; axis++) {
        ckpt__tensor *column = ckpt__tensor_slice(call, indices, last, (int64_t)(axis - batch), 1);
        if (!(column = ckpt__tensor_indices(call, column, x->shape[axis])))
            return NULL;
        for (int64_t i = 0; i < tuples; i++)
            numbers[i] = numbers[i] * x->shape[axis] + ((const int64_t *)column->data)[i];
    }
    return out->rows;
}

static ckpt__tensor *gather_nd(ckpt__evaluation *call)
{
    struct addressed at;
    if (!address(call, ckpt__int_attribute(call, "batch_dims", 0), &at))
        return NULL;
    return ckpt__tensor_reshape(call, ckpt__tensor_gather(call, at.rows, 0, at.numbers), at.rank,
                                at.shape);
}

/* Combines each row of `updates` into its row of `out`, in order. A negative operation replaces. */
static ckpt__tensor *scatter_rows(ckpt__evaluation *call, int operation, ckpt__tensor *rows,
                                  const ckpt__tensor *numbers, const ckpt__tensor *updates)
{
    ckpt__tensor *out = updates ? ckpt__tensor_copy(call, rows) : NULL;
    for (size_t i = 0; out && updates->count > 0 && i < numbers->count; i++) {
        size_t size = (size_t)out->shape[1] * ckpt_dtype_size(out->dtype);
        ckpt__tensor row = {out->dtype, 1, (size_t)out->shape[1], NULL, NULL, {out->shape[1]}};
        ckpt__tensor update = row;
        row.data = (char *)out->data + ((const size_t *)numbers->data)[i] * size;
        update.data = (char *)updates->data + i * size;
        ckpt__evaluation step = {.pool = call->pool};
        const ckpt__tensor *result =
            operation < 0 ? &update
                          : ckpt__tensor_binary(&step, (ckpt__binary)operation, &row, &update);
        if (result)
            memcpy(row.data, result->data, size);
        out = ckpt__going(call, step.status) ? out : NULL;
        ckpt__evaluation_end(&step);
    }
    return out;
}

/* Each row is the mean of its old value and its updates, rounded down for integers. */
static ckpt__tensor *divide_by_terms(ckpt__evaluation *call, ckpt__tensor *sums,
                                     const ckpt__tensor *numbers)
{
    ckpt__tensor *one = ckpt__tensor_scalar(call, sums->dtype, 1);
    ckpt__tensor *terms = scatter_rows(
        call, CKPT__ADD, ckpt__tensor_expand(call, one, 2, CKPT_AXES(sums->shape[0], 1)), numbers,
        ckpt__tensor_expand(call, one, 1, numbers->shape));
    if (ckpt_dtype_classify(sums->dtype) != CKPT_CLASS_FLOAT)
        sums = ckpt__tensor_binary(call, CKPT__SUBTRACT, sums,
                                   ckpt__tensor_binary(call, CKPT__FLOOR_MODULO, sums, terms));
    return ckpt__tensor_binary(call, CKPT__DIVIDE, sums, terms);
}

static ckpt__tensor *scatter_nd(ckpt__evaluation *call)
{
    static const struct {
        const char *name;
        int operation;
    } reductions[] = {{"none", -1},           {"add", CKPT__ADD},     {"mul", CKPT__MULTIPLY},
                      {"max", CKPT__MAXIMUM}, {"min", CKPT__MINIMUM}, {"mean", CKPT__ADD}};
    const ckpt__tensor *x = call->inputs[0], *updates = call->inputs[2];
    const char *name = ckpt__text_attribute(call, "reduction", "none");
    struct addressed at;
    size_t chosen = 0;
    while (strcmp(name, reductions[chosen].name) != 0)
        if (++chosen == CKPT_COUNT(reductions))
            return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "unknown reduction '%s'", name);
    if (!address(call, 0, &at))
        return NULL;
    if (!ckpt__shape_equal(at.rank, at.shape, updates->rank, updates->shape))
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "updates of the shape %s do not fit its indices",
                            CKPT_SHAPE_OF(updates));
    ckpt__tensor *out =
        scatter_rows(call, reductions[chosen].operation, at.rows, at.numbers, updates);
    if (out && strcmp(name, "mean") == 0)
        out = divide_by_terms(call, out, at.numbers);
    return ckpt__tensor_reshape(call, out, x->rank, x->shape);
}

static ckpt__tensor *triangle(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0], *given = ckpt__scalar_input(call, 1, CKPT_INT64);
    if (x->rank < 2)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shape %s is not of matrices",
                            CKPT_SHAPE_OF(x));
    if (x->count == 0)
        return x;
    const int64_t *sides = x->shape + x->rank - 2, diagonal = given ? *(int64_t *)given->data : 0;
    bool upper = ckpt__int_attribute(call, "upper", 1);
    ckpt__tensor *kept = ckpt__tensor_new(call, CKPT_BOOL, 2, sides);
    for (int64_t row = 0; kept && row < sides[0]; row++)
        for (int64_t column = 0; column < sides[1]; column++)
            ((uint8_t *)kept->data)[row * sides[1] + column] =
                upper ? column - row >= diagonal : column - row <= diagonal;
    return ckpt__tensor_select(call, kept, x, ckpt__tensor_scalar(call, x->dtype, 0));
}

const ckpt__operator ckpt__indexing_operators[] = {
    {"Gather", 1, "Tx", 1, CKPT__ANY, "axis:i", CKPT__MOVES(gather)},
    {"GatherElements", 11, "Tx", 1, CKPT__ANY, "axis:i", CKPT__MOVES(gather_elements)},
    {"GatherND", 11, "Tx", 1, CKPT__ANY, "batch_dims:i", CKPT__MOVES(gather_nd)},
    {"ScatterND", 11, "TxT", 1, CKPT__ANY, "reduction:s", CKPT__COMPUTES(scatter_nd, 0)},
    {"Slice", 1, "T|xxxx", 1, CKPT__ANY, "starts:I ends:I axes:I", CKPT__MOVES(slice)},
    {"Trilu", 14, "T|x", 1, CKPT__ANY, "upper:i", CKPT__MOVES(triangle)},
    {0},
};
