/* Operators that fold axes. */
#include "libckpt/run/approximate.h"
#include "libckpt/run/operator.h"

enum {
    LANES = 16 /* partial results side by side, in a fixed order, so that the loop is vector code */
};

typedef void (*loop)(void *out, const void *in, size_t rows, size_t length);

#define LOOP(name, type, total, start, expression)                                                 \
    static inline total name##_step(total a, total b)                                              \
    {                                                                                              \
        return expression;                                                                         \
    }                                                                                              \
    CKPT_VECTORIZED static void name(void *out, const void *in, size_t rows, size_t length)        \
    {                                                                                              \
        typedef type element;                                                                      \
        const element *row = in;                                                                   \
        for (size_t r = 0; r < rows; r++, row += length) {                                         \
            total lanes[LANES], result = (start);                                                  \
            size_t i = 0;                                                                          \
            for (size_t lane = 0; lane < LANES; lane++)                                            \
                lanes[lane] = (start);                                                             \
            for (; i + LANES <= length; i += LANES)                                                \
                _Pragma("GCC unroll 1") for (size_t lane = 0; lane < LANES; lane++) lanes[lane] =  \
                    name##_step(lanes[lane], row[i + lane]);                                       \
            for (size_t lane = 0; i > 0 && lane < LANES; lane++)                                   \
                result = name##_step(result, lanes[lane]);                                         \
            for (; i < length; i++)                                                                \
                result = name##_step(result, row[i]);                                              \
            ((element *)out)[r] = (element)result;                                                 \
        }                                                                                          \
    }

// clang-format off
LOOP(sum_f32, float, double, 0, a + b)
LOOP(sum_f64, double, double, 0, a + b)
LOOP(sum_u64, uint64_t, uint64_t, 0, a + b)
LOOP(product_f32, float, double, 1, a * b)
LOOP(product_f64, double, double, 1, a * b)
LOOP(product_u64, uint64_t, uint64_t, 1, a * b)
LOOP(maximum_f32, float, float, -INFINITY, (a > b) | isnan(a) ? a : b)
LOOP(maximum_f64, double, double, -INFINITY, (a > b) | isnan(a) ? a : b)
LOOP(maximum_i64, int64_t, int64_t, INT64_MIN, a > b ? a : b)
LOOP(maximum_u64, uint64_t, uint64_t, 0, a > b ? a : b)
LOOP(minimum_f32, float, float, INFINITY, (a < b) | isnan(a) ? a : b)
LOOP(minimum_f64, double, double, INFINITY, (a < b) | isnan(a) ? a : b)
LOOP(minimum_i64, int64_t, int64_t, INT64_MAX, a < b ? a : b)
LOOP(minimum_u64, uint64_t, uint64_t, UINT64_MAX, a < b ? a : b)

static const loop loops[][CKPT__WORKING_DTYPES] = {
    [CKPT__ADD] = {sum_f32, sum_f64, sum_u64, sum_u64},
    [CKPT__MULTIPLY] = {product_f32, product_f64, product_u64, product_u64},
    [CKPT__MAXIMUM] = {maximum_f32, maximum_f64, maximum_i64, maximum_u64},
    [CKPT__MINIMUM] = {minimum_f32, minimum_f64, minimum_i64, minimum_u64},
};
// clang-format on

/* Moves the axes to the end, so that what each result is made of is one row. */
static ckpt__tensor *as_rows(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes)
{
    int64_t order[CKPT_MAX_RANK];
    size_t placed = 0;
    for (unsigned folded = 0; x && folded <= 1; folded++)
        for (size_t i = 0; i < x->rank; i++)
            if ((axes >> i & 1) == folded)
                order[placed++] = (int64_t)i;
    return ckpt__tensor_transpose(call, x, order);
}

static ckpt__tensor *new_folded(ckpt__evaluation *call, const ckpt__tensor *x, uint64_t axes,
                                ckpt_dtype dtype)
{
    int64_t shape[CKPT_MAX_RANK];
    for (size_t i = 0; i < x->rank; i++)
        shape[i] = axes >> i & 1 ? 1 : x->shape[i];
    return ckpt__tensor_new(call, dtype, x->rank, shape);
}

ckpt__tensor *ckpt__tensor_reduce(ckpt__evaluation *call, ckpt__binary operation, ckpt__tensor *x,
                                  uint64_t axes)
{
    ckpt__tensor *rows = as_rows(call, x, axes);
    ckpt__tensor *out = rows ? new_folded(call, x, axes, x->dtype) : NULL;
    if (out && out->count > 0)
        loops[operation][ckpt__working_index(x->dtype)](out->data, rows->data, out->count,
                                                        x->count / out->count);
    return out;
}

ckpt__tensor *ckpt__tensor_mean(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes)
{
    ckpt__tensor *sum = ckpt__tensor_reduce(call, CKPT__ADD, x, axes);
    if (!sum || sum->count == 0)
        return sum;
    size_t terms = x->count / sum->count;
    return ckpt__tensor_by_number(call, CKPT__DIVIDE, sum, (double)terms);
}

static ckpt__tensor *keep_axes_if_asked(ckpt__evaluation *call, ckpt__tensor *folded, uint64_t axes)
{
    int64_t shape[CKPT_MAX_RANK];
    size_t rank = 0;
    if (!folded || ckpt__int_attribute(call, "keepdims", 1))
        return folded;
    for (size_t i = 0; i < folded->rank; i++)
        if (!(axes >> i & 1))
            shape[rank++] = folded->shape[i];
    return ckpt__tensor_reshape(call, folded, rank, shape);
}

/* The extreme of nothing is the end of the range of the dtype, not of the working one. */
static ckpt__tensor *narrow_extreme(ckpt__evaluation *call, ckpt__tensor *extreme)
{
    ckpt_dtype_class class = ckpt_dtype_classify(call->dtype);
    int bits = class == CKPT_CLASS_BOOL ? 1 : 8 * (int)ckpt_dtype_size(call->dtype);
    if (class == CKPT_CLASS_FLOAT || bits == 64)
        return extreme;
    double lowest = class == CKPT_CLASS_SIGNED ? -ldexp(1, bits - 1) : 0;
    extreme = ckpt__tensor_by_number(call, CKPT__MAXIMUM, extreme, lowest);
    return ckpt__tensor_by_number(call, CKPT__MINIMUM, extreme, lowest + ldexp(1, bits) - 1);
}

enum {
    MEAN = -1,
    L1 = -2,
    L2 = -3,
    SUM_OF_SQUARES = -4
};

static ckpt__tensor *fold(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes)
{
    int variant = call->variant;
    if (variant == MEAN)
        return ckpt__tensor_mean(call, x, axes);
    if (variant == L1)
        x = ckpt__tensor_unary(call, CKPT__ABS, x);
    if (variant == L2 || variant == SUM_OF_SQUARES)
        x = ckpt__tensor_binary(call, CKPT__MULTIPLY, x, x);
    x = ckpt__tensor_reduce(call, variant < 0 ? CKPT__ADD : (ckpt__binary)variant, x, axes);
    if (variant == CKPT__MAXIMUM || variant == CKPT__MINIMUM)
        return narrow_extreme(call, x);
    return variant == L2 ? ckpt__tensor_unary(call, CKPT__SQRT, x) : x;
}

static ckpt__tensor *reduce(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    uint64_t axes;
    if (!ckpt__resolve_axes(call, ckpt__integers_of(call, 1, "axes"), x->rank, &axes))
        return NULL;
    if (!axes && !ckpt__int_attribute(call, "noop_with_empty_axes", 0))
        axes = ckpt__axis_bits(0, x->rank);
    return keep_axes_if_asked(call, fold(call, x, axes), axes);
}

static ckpt__tensor *average_pool(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    return ckpt__tensor_mean(call, x, ckpt__axis_bits(CKPT_MIN(x->rank, 2), x->rank));
}

/* A NaN is the extreme of its row, as in NumPy. */
static ckpt__tensor *find_extreme(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    size_t axis;
    if (!ckpt__axis_attribute(call, 0, x->rank, &axis))
        return NULL;
    int64_t length = x->shape[axis];
    if (length == 0)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "axis %zu of %s is empty", axis,
                            CKPT_SHAPE_OF(x));
    uint64_t axes = ckpt__axis_bit(axis);
    ckpt__tensor *extreme = ckpt__tensor_reduce(call, (ckpt__binary)call->variant, x, axes);
    ckpt__tensor *nans = ckpt__tensor_binary(call, CKPT__UNEQUAL, x, x);
    ckpt__tensor *equal = ckpt__tensor_binary(call, CKPT__EQUAL, x, extreme);
    ckpt__tensor *hits = as_rows(call, ckpt__tensor_select(call, nans, nans, equal), axes);
    ckpt__tensor *out = hits ? new_folded(call, x, axes, CKPT_INT64) : NULL;
    bool last = ckpt__int_attribute(call, "select_last_index", 0);
    for (size_t i = 0; out && i < out->count; i++) {
        const uint8_t *row = (const uint8_t *)hits->data + (int64_t)i * length;
        int64_t at = last ? length - 1 : 0;
        while (!row[at])
            at += last ? -1 : 1;
        ((int64_t *)out->data)[i] = at;
    }
    call->settled = 1;
    return keep_axes_if_asked(call, out, axes);
}

static void add_lines(ckpt__tensor *sums, int64_t to, int64_t from, const ckpt__tensor *x,
                      int64_t term, int64_t count)
{
    float *floats = sums->data;
    double *doubles = sums->data;
    uint64_t *integers = sums->data;
    for (int64_t i = 0; i < count; i++) {
        if (x->dtype == CKPT_FLOAT32)
            floats[to + i] = floats[from + i] + ((const float *)x->data)[term + i];
        else if (x->dtype == CKPT_FLOAT64)
            doubles[to + i] = doubles[from + i] + ((const double *)x->data)[term + i];
        else
            integers[to + i] = integers[from + i] + ((const uint64_t *)x->data)[term + i];
    }
}

static ckpt__tensor *running_sum(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0], *given = ckpt__scalar_input(call, 1, CKPT_INT64);
    size_t axis;
    if (!given || !ckpt__resolve_axis(call, *(const int64_t *)given->data, x->rank, &axis))
        return NULL;
    ckpt__tensor *out = ckpt__tensor_copy(call, x);
    if (!out || out->count == 0)
        return out;
    bool exclusive = ckpt__int_attribute(call, "exclusive", 0);
    bool reverse = ckpt__int_attribute(call, "reverse", 0);
    int64_t line = ckpt__tensor_extent(x, axis + 1, x->rank), span = line * x->shape[axis];
    int64_t step = reverse ? -line : line, size = (int64_t)ckpt_dtype_size(x->dtype);
    for (int64_t start = 0; start < (int64_t)x->count; start += span) {
        int64_t at = reverse ? start + span - line : start;
        if (exclusive)
            memset((char *)out->data + at * size, 0, (size_t)(line * size));
        for (int64_t left = x->shape[axis]; --left > 0; at += step)
            add_lines(out, at + step, at, x, exclusive ? at : at + step, line);
    }
    return out;
}

#define REDUCTION "axes:I keepdims:i noop_with_empty_axes:i"
#define SEARCH "axis:i keepdims:i select_last_index:i"

const ckpt__operator ckpt__reduction_operators[] = {
    {"ReduceSum", 1, "T|x", 1, CKPT__NUMBERS, REDUCTION, CKPT__COMPUTES(reduce, CKPT__ADD)},
    {"ReduceProd", 1, "T|x", 1, CKPT__NUMBERS, REDUCTION, CKPT__COMPUTES(reduce, CKPT__MULTIPLY)},
    {"ReduceMax", 1, "T|x", 1, CKPT__ANY, REDUCTION, CKPT__COMPUTES(reduce, CKPT__MAXIMUM)},
    {"ReduceMin", 1, "T|x", 1, CKPT__ANY, REDUCTION, CKPT__COMPUTES(reduce, CKPT__MINIMUM)},
    {"ReduceMean", 1, "T|x", 1, CKPT__NUMBERS, REDUCTION, CKPT__COMPUTES(reduce, MEAN)},
    {"ReduceL1", 1, "T|x", 1, CKPT__NUMBERS, REDUCTION, CKPT__COMPUTES(reduce, L1)},
    {"ReduceL2", 1, "T|x", 1, CKPT__FLOATS, REDUCTION, CKPT__COMPUTES(reduce, L2)},
    {"ReduceSumSquare", 1, "T|x", 1, CKPT__NUMBERS, REDUCTION,
     CKPT__COMPUTES(reduce, SUM_OF_SQUARES)},
    {"GlobalAveragePool", 1, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(average_pool, 0)},
    {"ArgMax", 1, "T", 1, CKPT__NUMBERS, SEARCH, CKPT__COMPUTES(find_extreme, CKPT__MAXIMUM)},
    {"ArgMin", 1, "T", 1, CKPT__NUMBERS, SEARCH, CKPT__COMPUTES(find_extreme, CKPT__MINIMUM)},
    {"CumSum", 11, "Tx", 1, CKPT__NUMBERS, "exclusive:i reverse:i", CKPT__COMPUTES(running_sum, 0)},
    {0},
};
