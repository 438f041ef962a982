/* Operators that map each element by itself. */
#include "libckpt/run/approximate.h"
#include "libckpt/run/operator.h"

#include <tgmath.h>

#define EXP(x) _Generic(x, float : ckpt__expf, default : (exp))(x)
#define ERF(x) _Generic(x, float : ckpt__erff, default : (erf))(x)
#define TANH(x) _Generic(x, float : ckpt__tanhf, default : (tanh))(x)
#define SOFTPLUS(x) (((x) > 0 ? (x) : 0) + log1p(exp(-fabs(x))))
#define UNIT(x) ((x) < 0 ? 0 : (x) > 1 ? 1 : (x))

typedef void (*loop)(void *out, const void *in, size_t count, const double parameters[2]);

/* The expression may use its type `real`, the element `x`, and the parameters `a` and `b`. */
#define LOOP(name, type, expression)                                                               \
    CKPT_VECTORIZED static void name(void *out, const void *in, size_t count,                      \
                                     const double parameters[2])                                   \
    {                                                                                              \
        typedef type real;                                                                         \
        const real a = (real)parameters[0], b = (real)parameters[1];                               \
        (void)a, (void)b;                                                                          \
        for (size_t i = 0; i < count; i++) {                                                       \
            const real x = ((const real *)in)[i];                                                  \
            ((real *)out)[i] = (real)(expression);                                                 \
        }                                                                                          \
    }

#define FLOAT_LOOPS(name, expression)                                                              \
    LOOP(name##_f32, float, expression) LOOP(name##_f64, double, expression)
#define FLOATS(name) name##_f32, name##_f64

// clang-format off
FLOAT_LOOPS(abs, fabs(x))
FLOAT_LOOPS(negate, -x)
FLOAT_LOOPS(sign, x > 0 ? 1 : x < 0 ? -1 : x)
FLOAT_LOOPS(relu, x < 0 ? 0 : x)
FLOAT_LOOPS(ceil, ceil(x))
FLOAT_LOOPS(floor, floor(x))
FLOAT_LOOPS(round, nearbyint(x))
FLOAT_LOOPS(reciprocal, 1 / x)
FLOAT_LOOPS(sqrt, sqrt(x))
FLOAT_LOOPS(exp, EXP(x))
FLOAT_LOOPS(log, log(x))
FLOAT_LOOPS(log1p, log1p(x))
FLOAT_LOOPS(sin, sin(x))
FLOAT_LOOPS(cos, cos(x))
FLOAT_LOOPS(tanh, TANH(x))
FLOAT_LOOPS(erf, ERF(x))
FLOAT_LOOPS(sigmoid, 1 / (1 + EXP(-x)))
FLOAT_LOOPS(softplus, SOFTPLUS(x))
FLOAT_LOOPS(softsign, x / (1 + fabs(x)))
FLOAT_LOOPS(mish, x * TANH(SOFTPLUS(x)))
FLOAT_LOOPS(hard_swish, x * UNIT(x / 6 + (real)0.5))
FLOAT_LOOPS(gelu, x / 2 * (1 + ERF(x * (real)M_SQRT1_2)))
FLOAT_LOOPS(gelu_tanh,
            x / 2 * (1 + TANH((real)(M_2_SQRTPI * M_SQRT1_2) * (x + (real)0.044715 * x * x * x))))
FLOAT_LOOPS(is_nan, isnan(x) != 0)
FLOAT_LOOPS(is_infinite, isinf(x) && (x > 0 ? a : b) != 0)
FLOAT_LOOPS(leaky_relu, x < 0 ? a * x : x)
FLOAT_LOOPS(elu, x < 0 ? a * expm1(x) : x)
FLOAT_LOOPS(selu, b * (x < 0 ? a * expm1(x) : x))
FLOAT_LOOPS(hard_sigmoid, UNIT(a * x + b))
FLOAT_LOOPS(swish, x / (1 + EXP(-a * x)))
LOOP(abs_i64, uint64_t, x >> 63 ? 0 - x : x)
LOOP(negate_u64, uint64_t, 0 - x)
LOOP(sign_i64, int64_t, (x > 0) - (x < 0))
LOOP(sign_u64, uint64_t, x > 0)
LOOP(relu_i64, int64_t, x < 0 ? 0 : x)
LOOP(same_u64, uint64_t, x)

static const loop loops[][CKPT__WORKING_DTYPES] = {
    [CKPT__ABS] = {FLOATS(abs), abs_i64, same_u64},
    [CKPT__NEGATE] = {FLOATS(negate), negate_u64, negate_u64},
    [CKPT__SIGN] = {FLOATS(sign), sign_i64, sign_u64},
    [CKPT__RELU] = {FLOATS(relu), relu_i64, same_u64},
    [CKPT__CEIL] = {FLOATS(ceil)},
    [CKPT__FLOOR] = {FLOATS(floor)},
    [CKPT__ROUND] = {FLOATS(round)},
    [CKPT__RECIPROCAL] = {FLOATS(reciprocal)},
    [CKPT__SQRT] = {FLOATS(sqrt)},
    [CKPT__EXP] = {FLOATS(exp)},
    [CKPT__LOG] = {FLOATS(log)},
    [CKPT__LOG1P] = {FLOATS(log1p)},
    [CKPT__SIN] = {FLOATS(sin)},
    [CKPT__COS] = {FLOATS(cos)},
    [CKPT__TANH] = {FLOATS(tanh)},
    [CKPT__ERF] = {FLOATS(erf)},
    [CKPT__SIGMOID] = {FLOATS(sigmoid)},
    [CKPT__SOFTPLUS] = {FLOATS(softplus)},
    [CKPT__SOFTSIGN] = {FLOATS(softsign)},
    [CKPT__MISH] = {FLOATS(mish)},
    [CKPT__HARD_SWISH] = {FLOATS(hard_swish)},
    [CKPT__GELU] = {FLOATS(gelu)},
    [CKPT__GELU_TANH] = {FLOATS(gelu_tanh)},
    [CKPT__IS_NAN] = {FLOATS(is_nan)},
    [CKPT__IS_INFINITE] = {FLOATS(is_infinite)},
    [CKPT__LEAKY_RELU] = {FLOATS(leaky_relu)},
    [CKPT__ELU] = {FLOATS(elu)},
    [CKPT__SELU] = {FLOATS(selu)},
    [CKPT__HARD_SIGMOID] = {FLOATS(hard_sigmoid)},
    [CKPT__SWISH] = {FLOATS(swish)},
};
// clang-format on

static ckpt__tensor *map(ckpt__evaluation *call, int operation, ckpt__tensor *x, double a, double b)
{
    ckpt__tensor *out = x ? ckpt__tensor_new(call, x->dtype, x->rank, x->shape) : NULL;
    if (out)
        loops[operation][ckpt__working_index(x->dtype)](out->data, x->data, x->count,
                                                        (const double[]){a, b});
    return out;
}

ckpt__tensor *ckpt__tensor_unary(ckpt__evaluation *call, ckpt__unary operation, ckpt__tensor *x)
{
    return map(call, (int)operation, x, 0, 0);
}

static ckpt__tensor *unary(ckpt__evaluation *call)
{
    return map(call, call->variant, call->inputs[0], 0, 0);
}

static ckpt__tensor *activation(ckpt__evaluation *call)
{
    static const double defaults[][2] = {
        [CKPT__LEAKY_RELU] = {0.01},
        [CKPT__ELU] = {1},
        [CKPT__SELU] = {1.67326319217681884765625, 1.05070102214813232421875},
        [CKPT__HARD_SIGMOID] = {0.2, 0.5},
        [CKPT__SWISH] = {1}};
    const double *fallback = defaults[call->variant];
    const char *second = call->variant == CKPT__SELU ? "gamma" : "beta";
    return map(call, call->variant, call->inputs[0],
               ckpt__float_attribute(call, "alpha", fallback[0]),
               ckpt__float_attribute(call, second, fallback[1]));
}

static ckpt__tensor *gelu(ckpt__evaluation *call)
{
    const char *approximate = ckpt__text_attribute(call, "approximate", "none");
    bool exact = strcmp(approximate, "none") == 0;
    if (!exact && strcmp(approximate, "tanh") != 0)
        return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "unknown approximation '%s'", approximate);
    return ckpt__tensor_unary(call, exact ? CKPT__GELU : CKPT__GELU_TANH, call->inputs[0]);
}

static ckpt__tensor *test(ckpt__evaluation *call)
{
    ckpt__tensor *found = map(call, call->variant, call->inputs[0],
                              ckpt__int_attribute(call, "detect_positive", 1) != 0,
                              ckpt__int_attribute(call, "detect_negative", 1) != 0);
    return ckpt__tensor_convert(call, found, CKPT_BOOL);
}

const ckpt__operator ckpt__unary_operators[] = {
    {"Abs", 6, "T", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(unary, CKPT__ABS)},
    {"Neg", 6, "T", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(unary, CKPT__NEGATE)},
    {"Sign", 9, "T", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(unary, CKPT__SIGN)},
    {"Relu", 6, "T", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(unary, CKPT__RELU)},
    {"Ceil", 6, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__CEIL)},
    {"Floor", 6, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__FLOOR)},
    {"Round", 11, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__ROUND)},
    {"Reciprocal", 6, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__RECIPROCAL)},
    {"Sqrt", 6, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__SQRT)},
    {"Exp", 6, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__EXP)},
    {"Log", 6, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__LOG)},
    {"Sin", 7, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__SIN)},
    {"Cos", 7, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__COS)},
    {"Tanh", 6, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__TANH)},
    {"Erf", 9, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__ERF)},
    {"Sigmoid", 6, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__SIGMOID)},
    {"Softplus", 1, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__SOFTPLUS)},
    {"Softsign", 1, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__SOFTSIGN)},
    {"Mish", 18, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__MISH)},
    {"HardSwish", 14, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(unary, CKPT__HARD_SWISH)},
    {"Gelu", 20, "T", 1, CKPT__FLOATS, "approximate:s", CKPT__COMPUTES(gelu, 0)},
    {"LeakyRelu", 6, "T", 1, CKPT__FLOATS, "alpha:f", CKPT__COMPUTES(activation, CKPT__LEAKY_RELU)},
    {"Elu", 6, "T", 1, CKPT__FLOATS, "alpha:f", CKPT__COMPUTES(activation, CKPT__ELU)},
    {"Selu", 6, "T", 1, CKPT__FLOATS, "alpha:f gamma:f", CKPT__COMPUTES(activation, CKPT__SELU)},
    {"Swish", 24, "T", 1, CKPT__FLOATS, "alpha:f", CKPT__COMPUTES(activation, CKPT__SWISH)},
    {"HardSigmoid", 6, "T", 1, CKPT__FLOATS, "alpha:f beta:f",
     CKPT__COMPUTES(activation, CKPT__HARD_SIGMOID)},
    {"IsNaN", 9, "T", 1, CKPT__FLOATS, "", CKPT__COMPUTES(test, CKPT__IS_NAN)},
    {"IsInf", 10, "T", 1, CKPT__FLOATS, "detect_positive:i detect_negative:i",
     CKPT__COMPUTES(test, CKPT__IS_INFINITE)},
    {0},
};
