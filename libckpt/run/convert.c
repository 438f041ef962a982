#include "libckpt/run/operator.h"

#include <math.h>

ckpt_dtype ckpt__working_dtype(ckpt_dtype dtype)
{
    if (dtype == CKPT_FLOAT64 || dtype == CKPT_UINT64)
        return dtype;
    return ckpt_dtype_classify(dtype) == CKPT_CLASS_FLOAT ? CKPT_FLOAT32 : CKPT_INT64;
}

size_t ckpt__working_index(ckpt_dtype dtype)
{
    dtype = ckpt__working_dtype(dtype);
    return dtype == CKPT_FLOAT32   ? CKPT__F32
           : dtype == CKPT_FLOAT64 ? CKPT__F64
           : dtype == CKPT_INT64   ? CKPT__I64
                                   : CKPT__U64;
}

static int64_t saturate(double x)
{
    return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : isnan(x) ? 0 : (int64_t)x;
}

static uint64_t saturate_unsigned(double x)
{
    return x >= 0x1p64 ? UINT64_MAX : x >= 0x1p63 ? (uint64_t)x : (uint64_t)saturate(x);
}

#define EACH(to, from, expression)                                                                 \
    for (size_t i = 0, count = out->count; i < count; i++) {                                       \
        const from x = ((const from *)in)[i];                                                      \
        ((to *)data)[i] = (to)(expression); /* NOLINT(bugprone-macro-parentheses) */               \
    }

static void to_bool(const ckpt__tensor *out, const void *in, ckpt_dtype working)
{
    void *data = out->data;
    if (working == CKPT_FLOAT32) {
        EACH(uint8_t, float, x != 0)
    } else if (working == CKPT_FLOAT64) {
        EACH(uint8_t, double, x != 0)
    } else {
        EACH(uint8_t, uint64_t, x != 0)
    }
}

static void wrap(const ckpt__tensor *out, const void *in)
{
    void *data = out->data;
    size_t size = ckpt_dtype_size(out->dtype);
    if (size == 1) {
        EACH(uint8_t, uint64_t, x)
    } else if (size == 2) {
        EACH(uint16_t, uint64_t, x)
    } else if (size == 4) {
        EACH(uint32_t, uint64_t, x)
    } else {
        EACH(uint64_t, uint64_t, x)
    }
}

static void truncate_doubles(const ckpt__tensor *out, const void *in)
{
    void *data = out->data;
    if (out->dtype == CKPT_UINT64) {
        EACH(uint64_t, double, saturate_unsigned(x))
    } else {
        EACH(int64_t, double, saturate(x))
    }
}

/* The dtype to pass through, where no loop here goes straight; else `from`. */
static ckpt_dtype waypoint(ckpt_dtype from, ckpt_dtype to)
{
    ckpt_dtype working = ckpt__working_dtype(from);
    if (ckpt_dtype_classify(to) == CKPT_CLASS_FLOAT || to == working)
        return from;
    if (to == CKPT_BOOL || ckpt_dtype_classify(from) != CKPT_CLASS_FLOAT)
        return working;
    return ckpt_dtype_size(to) == 8 ? CKPT_FLOAT64 : CKPT_INT64;
}

ckpt__tensor *ckpt__tensor_convert(ckpt__evaluation *call, ckpt__tensor *x, ckpt_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    if (!(x = ckpt__tensor_convert(call, x, waypoint(x->dtype, dtype))))
        return NULL;
    ckpt__tensor *out = ckpt__tensor_new(call, dtype, x->rank, x->shape);
    if (!out)
        return NULL;
    if (ckpt_dtype_classify(dtype) == CKPT_CLASS_FLOAT || dtype == ckpt__working_dtype(x->dtype))
        ckpt__going(call, ckpt_cast(out->data, dtype, x->data, x->dtype, x->count));
    else if (dtype == CKPT_BOOL)
        to_bool(out, x->data, x->dtype);
    else if (x->dtype == CKPT_FLOAT64)
        truncate_doubles(out, x->data);
    else
        wrap(out, x->data);
    return call->status ? NULL : out;
}

static ckpt__tensor *cast_to(ckpt__evaluation *call, ckpt_dtype dtype)
{
    if (!(CKPT__DTYPE_BIT(dtype) & CKPT__ANY))
        return ckpt__refuse(call, CKPT_ERR_UNSUPPORTED, "the evaluator cannot cast to %s",
                            dtype ? ckpt_dtype_name(dtype) : "that type");
    return ckpt__tensor_convert(call, call->inputs[0], dtype);
}

static ckpt__tensor *cast(ckpt__evaluation *call)
{
    return cast_to(call, ckpt__dtype_from_onnx(ckpt__int_attribute(call, "to", 0)));
}

static ckpt__tensor *cast_like(ckpt__evaluation *call)
{
    return cast_to(call, call->inputs[1]->dtype);
}

/* `saturate` and `round_mode` apply only to the 8-bit floats. */
const ckpt__operator ckpt__cast_operators[] = {
    {"Cast", 6, "T", 1, CKPT__ANY, "to:i! saturate:i round_mode:s", CKPT__MOVES(cast)},
    {"CastLike", 15, "Tx", 1, CKPT__ANY, "saturate:i round_mode:s", CKPT__MOVES(cast_like)},
    {0},
};
