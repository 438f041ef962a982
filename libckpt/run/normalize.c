/* Softmax, the normalizations, and dropout. */
#include "libckpt/run/operator.h"

static ckpt__tensor *less_maximum(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes)
{
    return ckpt__tensor_binary(call, CKPT__SUBTRACT, x,
                               ckpt__tensor_reduce(call, CKPT__MAXIMUM, x, axes));
}

ckpt__tensor *ckpt__tensor_softmax(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes)
{
    ckpt__tensor *powers = ckpt__tensor_unary(call, CKPT__EXP, less_maximum(call, x, axes));
    return ckpt__tensor_binary(call, CKPT__DIVIDE, powers,
                               ckpt__tensor_reduce(call, CKPT__ADD, powers, axes));
}

/* The largest term of the sum is 1. It is kept apart, or it would round away the small ones. */
static ckpt__tensor *log_softmax(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes)
{
    if (!(x = less_maximum(call, x, axes)))
        return NULL;
    ckpt__tensor *ones =
        ckpt__tensor_convert(call, ckpt__tensor_by_number(call, CKPT__EQUAL, x, 0), x->dtype);
    ckpt__tensor *small =
        ckpt__tensor_binary(call, CKPT__SUBTRACT, ckpt__tensor_unary(call, CKPT__EXP, x), ones);
    ckpt__tensor *ties = ckpt__tensor_by_number(
        call, CKPT__SUBTRACT, ckpt__tensor_reduce(call, CKPT__ADD, ones, axes), 1);
    ckpt__tensor *rest = ckpt__tensor_binary(
        call, CKPT__ADD, ckpt__tensor_reduce(call, CKPT__ADD, small, axes), ties);
    return ckpt__tensor_binary(call, CKPT__SUBTRACT, x,
                               ckpt__tensor_unary(call, CKPT__LOG1P, rest));
}

/* Before opset 13, all the axes from `axis` on are taken as one. */
static ckpt__tensor *softmax(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    bool old = call->opset < 13;
    size_t axis;
    if (!ckpt__axis_attribute(call, old ? 1 : -1, x->rank, &axis))
        return NULL;
    uint64_t axes = ckpt__axis_bits(axis, old ? x->rank : axis + 1);
    return (call->variant == CKPT__LOG ? log_softmax : ckpt__tensor_softmax)(call, x, axes);
}

static ckpt__tensor *mean_square(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes)
{
    return ckpt__tensor_mean(call, ckpt__tensor_binary(call, CKPT__MULTIPLY, x, x), axes);
}

static ckpt__tensor *inverse_deviation(ckpt__evaluation *call, ckpt__tensor *variance)
{
    double epsilon = ckpt__float_attribute(call, "epsilon", 1e-5);
    variance = ckpt__tensor_by_number(call, CKPT__ADD, variance, epsilon);
    return ckpt__tensor_unary(call, CKPT__RECIPROCAL,
                              ckpt__tensor_unary(call, CKPT__SQRT, variance));
}

/* Applies a parameter that must not change the shape. NULL is one that is left out. */
static ckpt__tensor *apply(ckpt__evaluation *call, ckpt__binary operation, ckpt__tensor *x,
                           ckpt__tensor *parameter)
{
    if (!x || !parameter)
        return call->status ? NULL : x;
    parameter = ckpt__tensor_convert(call, parameter, x->dtype);
    return ckpt__tensor_binary(call, operation, x,
                               ckpt__tensor_fitting(call, parameter, x->rank, x->shape));
}

static ckpt__tensor *layer_normalization(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    ckpt_dtype stash = ckpt__dtype_from_onnx(ckpt__int_attribute(call, "stash_type", 1));
    size_t axis;
    if (!ckpt__axis_attribute(call, -1, x->rank, &axis))
        return NULL;
    if (!(CKPT__DTYPE_BIT(stash) & CKPT__FLOATS))
        return ckpt__refuse(call, CKPT_ERR_DTYPE, "its stash_type is not a float");
    uint64_t axes = ckpt__axis_bits(axis, x->rank);
    ckpt__tensor *mean = ckpt__tensor_mean(call, x, axes);
    x = ckpt__tensor_binary(call, CKPT__SUBTRACT, x, mean);
    ckpt__tensor *factor = inverse_deviation(call, mean_square(call, x, axes));
    call->outputs[1] = ckpt__tensor_convert(call, mean, stash);
    call->outputs[2] = ckpt__tensor_convert(call, factor, stash);
    call->settled = 1 << 1 | 1 << 2;
    x = apply(call, CKPT__MULTIPLY, apply(call, CKPT__MULTIPLY, x, factor), call->inputs[1]);
    return apply(call, CKPT__ADD, x, call->inputs[2]);
}

/* The result has the dtype of the scale, which may not be that of the data. */
static ckpt__tensor *rms_normalization(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0], *scale = call->inputs[1];
    size_t axis;
    if (!ckpt__axis_attribute(call, -1, x->rank, &axis))
        return NULL;
    ckpt__tensor *factor =
        inverse_deviation(call, mean_square(call, x, ckpt__axis_bits(axis, x->rank)));
    call->settled = 1;
    x = apply(call, CKPT__MULTIPLY, apply(call, CKPT__MULTIPLY, x, factor), scale);
    return ckpt__tensor_convert(call, x, scale->dtype);
}

/* An input with one element for each channel, shaped to broadcast along axis 1 of the data. */
static ckpt__tensor *per_channel(ckpt__evaluation *call, size_t input)
{
    const ckpt__tensor *x = call->inputs[0];
    int64_t shape[CKPT_MAX_RANK];
    for (size_t i = 0; i < x->rank; i++)
        shape[i] = i == 1 ? x->shape[1] : 1;
    return ckpt__tensor_reshape(call, ckpt__tensor_convert(call, call->inputs[input], x->dtype),
                                x->rank, shape);
}

static ckpt__tensor *scale_channels(ckpt__evaluation *call, ckpt__tensor *centred,
                                    ckpt__tensor *variance)
{
    ckpt__tensor *x = apply(call, CKPT__MULTIPLY, centred, inverse_deviation(call, variance));
    return apply(call, CKPT__ADD, apply(call, CKPT__MULTIPLY, x, per_channel(call, 1)),
                 per_channel(call, 2));
}

static ckpt__tensor *instance_normalization(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    uint64_t axes = ckpt__axis_bits(CKPT_MIN(x->rank, 2), x->rank);
    x = ckpt__tensor_binary(call, CKPT__SUBTRACT, x, ckpt__tensor_mean(call, x, axes));
    return scale_channels(call, x, mean_square(call, x, axes));
}

static ckpt__tensor *moving_average(ckpt__evaluation *call, size_t input, ckpt__tensor *current)
{
    const ckpt__tensor *old = call->inputs[input];
    double momentum = ckpt__float_attribute(call, "momentum", 0.9);
    ckpt__tensor *kept =
        ckpt__tensor_by_number(call, CKPT__MULTIPLY, per_channel(call, input), momentum);
    ckpt__tensor *sum = ckpt__tensor_binary(
        call, CKPT__ADD, kept, ckpt__tensor_by_number(call, CKPT__MULTIPLY, current, 1 - momentum));
    return ckpt__tensor_convert(call, ckpt__tensor_reshape(call, sum, old->rank, old->shape),
                                old->dtype);
}

static ckpt__tensor *batch_normalization(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    if (!ckpt__int_attribute(call, "spatial", 1))
        return ckpt__refuse(call, CKPT_ERR_UNSUPPORTED, "the evaluator lacks spatial=0");
    if (!ckpt__int_attribute(call, "training_mode", 0))
        return scale_channels(call, apply(call, CKPT__SUBTRACT, x, per_channel(call, 3)),
                              per_channel(call, 4));
    uint64_t axes = ckpt__axis_bits(0, x->rank) & ~ckpt__axis_bit(1);
    ckpt__tensor *mean = ckpt__tensor_mean(call, x, axes);
    x = ckpt__tensor_binary(call, CKPT__SUBTRACT, x, mean);
    ckpt__tensor *variance = mean_square(call, x, axes);
    call->outputs[1] = moving_average(call, 3, mean);
    call->outputs[2] = moving_average(call, 4, variance);
    call->settled = 1 << 1 | 1 << 2;
    return scale_channels(call, x, variance);
}

static ckpt__tensor *lp_normalization(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0];
    int64_t p = ckpt__int_attribute(call, "p", 2);
    size_t axis;
    if (!ckpt__axis_attribute(call, -1, x->rank, &axis))
        return NULL;
    if (p != 1 && p != 2)
        return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "its p is neither 1 nor 2");
    ckpt__tensor *terms = p == 1 ? ckpt__tensor_unary(call, CKPT__ABS, x)
                                 : ckpt__tensor_binary(call, CKPT__MULTIPLY, x, x);
    ckpt__tensor *norm = ckpt__tensor_reduce(call, CKPT__ADD, terms, ckpt__axis_bit(axis));
    norm = p == 1 ? norm : ckpt__tensor_unary(call, CKPT__SQRT, norm);
    return ckpt__tensor_select(call, ckpt__tensor_by_number(call, CKPT__EQUAL, norm, 0), norm,
                               ckpt__tensor_binary(call, CKPT__DIVIDE, x, norm));
}

static ckpt__tensor *dropout(ckpt__evaluation *call)
{
    ckpt__tensor *x = call->inputs[0], *ratio = ckpt__scalar_input(call, 1, CKPT_FLOAT64);
    ckpt__tensor *training = ckpt__scalar_input(call, 2, CKPT_BOOL);
    if (training && *(const uint8_t *)training->data && (!ratio || *(double *)ratio->data != 0))
        return ckpt__refuse(call, CKPT_ERR_UNSUPPORTED,
                            "it is in training mode, and the evaluator draws no random numbers");
    ckpt_dtype mask = call->opset < 10 ? x->dtype : CKPT_BOOL;
    if (call->node->output_count > 1)
        call->outputs[1] =
            ckpt__tensor_expand(call, ckpt__tensor_scalar(call, mask, 1), x->rank, x->shape);
    return x;
}

const ckpt__operator ckpt__normalization_operators[] = {
    {"Softmax", 1, "T", 1, CKPT__FLOATS, "axis:i", CKPT__COMPUTES(softmax, CKPT__EXP)},
    {"LogSoftmax", 1, "T", 1, CKPT__FLOATS, "axis:i", CKPT__COMPUTES(softmax, CKPT__LOG)},
    /* ONNX Runtime and its exporters had this one before opset 17 made it standard. */
    {"LayerNormalization", 1, "TT|T", 3, CKPT__FLOATS, "axis:i epsilon:f stash_type:i",
     CKPT__COMPUTES(layer_normalization, 0)},
    {"RMSNormalization", 23, "Tx", 1, CKPT__FLOATS, "axis:i epsilon:f stash_type:i",
     CKPT__COMPUTES(rms_normalization, 0)},
    {"InstanceNormalization", 6, "TTT", 1, CKPT__FLOATS, "epsilon:f",
     CKPT__COMPUTES(instance_normalization, 0)},
    {"BatchNormalization", 7, "Txxxx", 3, CKPT__FLOATS,
     "epsilon:f momentum:f spatial:i training_mode:i", CKPT__COMPUTES(batch_normalization, 0)},
    {"LpNormalization", 1, "T", 1, CKPT__FLOATS, "axis:i p:i", CKPT__COMPUTES(lp_normalization, 0)},
    {"Dropout", 7, "T|xx", 2, CKPT__FLOATS, "ratio:f seed:i", CKPT__MOVES(dropout)},
    {0},
};
