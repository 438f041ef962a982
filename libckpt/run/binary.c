/* Operators that combine elements of inputs which broadcast together. */
#include "libckpt/run/approximate.h"
#include "libckpt/run/operator.h"

#include <tgmath.h>

static double floor_modulo(double a, double b)
{
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

/* The one quotient that overflows wraps, as all other integer results do. */
static int64_t quotient(int64_t a, int64_t b)
{
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

static int64_t modulo(int64_t a, int64_t b, bool floored)
{
    int64_t rest = b == -1 ? 0 : a % b;
    return floored && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

static int64_t signed_power(int64_t base, int64_t exponent)
{
    bool vanishes = exponent < 0 && base != 1 && base != -1;
    return vanishes ? 0 : (int64_t)power((uint64_t)base, (uint64_t)exponent);
}

/* An operand either runs along the row, or stays on its first element. */
#define LOOP(name, type, result, expression)                                                       \
    CKPT_VECTORIZED static int name(void *context, char *left, char *right,                        \
                                    const int64_t steps[2], size_t count)                          \
    {                                                                                              \
        typedef type operand;                                                                      \
        typedef result outcome;                                                                    \
        outcome *out = *(void **)context;                                                          \
        const operand *as = (const void *)left, *bs = (const void *)right, a0 = *as, b0 = *bs;     \
        const bool a_runs = steps[0] != 0, b_runs = steps[1] != 0;                                 \
        for (size_t i = 0; i < count; i++) {                                                       \
            const operand a = a_runs ? as[i] : a0, b = b_runs ? bs[i] : b0;                        \
            out[i] = (outcome)(expression);                                                        \
        }                                                                                          \
        *(void **)context = out + count;                                                           \
        return CKPT_OK;                                                                            \
    }

#define FLOATS(name, expression)                                                                   \
    LOOP(name##_f32, float, float, expression) LOOP(name##_f64, double, double, expression)
#define SIGNED(name, expression) LOOP(name##_i64, int64_t, int64_t, expression)
#define UNSIGNED(name, expression) LOOP(name##_u64, uint64_t, uint64_t, expression)
#define COMPARISON(name, expression)                                                               \
    LOOP(name##_f32, float, uint8_t, expression)                                                   \
    LOOP(name##_f64, double, uint8_t, expression)                                                  \
    LOOP(name##_i64, int64_t, uint8_t, expression) LOOP(name##_u64, uint64_t, uint8_t, expression)

#define EACH(name) name##_f32, name##_f64, name##_i64, name##_u64
#define WRAPPING(name) name##_f32, name##_f64, name##_u64, name##_u64

// clang-format off
FLOATS(add, a + b)
UNSIGNED(add, a + b)
FLOATS(subtract, a - b)
UNSIGNED(subtract, a - b)
FLOATS(multiply, a * b)
UNSIGNED(multiply, a * b)
FLOATS(divide, a / b)
SIGNED(divide, quotient(a, b))
UNSIGNED(divide, a / b)
FLOATS(floored, floor_modulo(a, b))
SIGNED(floored, modulo(a, b, true))
UNSIGNED(floored, a % b)
FLOATS(truncated, fmod(a, b))
SIGNED(truncated, modulo(a, b, false))
FLOATS(power, pow(a, b))
SIGNED(power, signed_power(a, b))
UNSIGNED(power, power(a, b))
FLOATS(maximum, a > b || isnan(a) ? a : b)
SIGNED(maximum, a > b ? a : b)
UNSIGNED(maximum, a > b ? a : b)
FLOATS(minimum, a < b || isnan(a) ? a : b)
SIGNED(minimum, a < b ? a : b)
UNSIGNED(minimum, a < b ? a : b)
FLOATS(prelu, a < 0 ? a * b : a)
COMPARISON(equal, a == b)
COMPARISON(unequal, a != b)
COMPARISON(less, a < b)
COMPARISON(less_equal, a <= b)
COMPARISON(greater, a > b)
COMPARISON(greater_equal, a >= b)

static const ckpt__row_fn loops[][CKPT__WORKING_DTYPES] = {
    [CKPT__ADD] = {WRAPPING(add)},
    [CKPT__SUBTRACT] = {WRAPPING(subtract)},
    [CKPT__MULTIPLY] = {WRAPPING(multiply)},
    [CKPT__DIVIDE] = {EACH(divide)},
    [CKPT__FLOOR_MODULO] = {EACH(floored)},
    [CKPT__TRUNCATED_MODULO] = {truncated_f32, truncated_f64, truncated_i64, floored_u64},
    [CKPT__POWER] = {EACH(power)},
    [CKPT__MAXIMUM] = {EACH(maximum)},
    [CKPT__MINIMUM] = {EACH(minimum)},
    [CKPT__PRELU] = {prelu_f32, prelu_f64},
    [CKPT__EQUAL] = {EACH(equal)},
    [CKPT__UNEQUAL] = {EACH(unequal)},
    [CKPT__LESS] = {EACH(less)},
    [CKPT__LESS_EQUAL] = {EACH(less_equal)},
    [CKPT__GREATER] = {EACH(greater)},
    [CKPT__GREATER_EQUAL] = {EACH(greater_equal)},
};
// clang-format on

static bool divides_by_zero(ckpt__binary operation, const ckpt__tensor *divisor)
{
    if (operation < CKPT__DIVIDE || operation > CKPT__TRUNCATED_MODULO ||
        ckpt_dtype_classify(divisor->dtype) == CKPT_CLASS_FLOAT)
        return false;
    for (size_t i = 0; i < divisor->count; i++)
        if (((const int64_t *)divisor->data)[i] == 0)
            return true;
    return false;
}

ckpt__tensor *ckpt__tensor_binary(ckpt__evaluation *call, ckpt__binary operation, ckpt__tensor *a,
                                  ckpt__tensor *b)
{
    int64_t shape[CKPT_MAX_RANK], strides[2][CKPT_MAX_RANK];
    if (!a || !b)
        return NULL;
    size_t rank = a->rank;
    memcpy(shape, a->shape, sizeof shape);
    if (!ckpt__broadcast_into(&rank, shape, b->rank, b->shape))
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shapes %s and %s do not broadcast",
                            CKPT_SHAPE_OF(a), CKPT_SHAPE_OF(b));
    ckpt_dtype dtype = operation >= CKPT__EQUAL ? CKPT_BOOL : a->dtype;
    ckpt__tensor *out = ckpt__tensor_new(call, dtype, rank, shape);
    if (!out || out->count == 0)
        return out;
    if (divides_by_zero(operation, b))
        return ckpt__refuse(call, CKPT_ERR_ARGUMENT, "it divides an integer by zero");
    ckpt__tensor_strides(a, rank, strides[0]);
    ckpt__tensor_strides(b, rank, strides[1]);
    void *next = out->data;
    ckpt__array_rows((ckpt__array){a->data, a->dtype, strides[0]},
                     (ckpt__array){b->data, b->dtype, strides[1]}, rank, shape,
                     loops[operation][ckpt__working_index(a->dtype)], &next);
    return out;
}

ckpt__tensor *ckpt__tensor_by_number(ckpt__evaluation *call, ckpt__binary operation,
                                     ckpt__tensor *a, double b)
{
    return a ? ckpt__tensor_binary(call, operation, a, ckpt__tensor_scalar(call, a->dtype, b))
             : NULL;
}

static ckpt__tensor *fold(ckpt__evaluation *call)
{
    ckpt__tensor *result = call->inputs[0];
    for (size_t i = 1; i < call->node->input_count; i++)
        result = ckpt__tensor_binary(call, (ckpt__binary)call->variant, result, call->inputs[i]);
    return result;
}

static ckpt__tensor *mean(ckpt__evaluation *call)
{
    return ckpt__tensor_by_number(call, CKPT__DIVIDE, fold(call), (double)call->node->input_count);
}

static ckpt__tensor *mod(ckpt__evaluation *call)
{
    if (ckpt__int_attribute(call, "fmod", 0))
        call->variant = CKPT__TRUNCATED_MODULO;
    return fold(call);
}

static ckpt__tensor *negation(ckpt__evaluation *call)
{
    return ckpt__tensor_by_number(call, CKPT__EQUAL, call->inputs[0], 0);
}

static ckpt__tensor *raise_to(ckpt__evaluation *call)
{
    ckpt__tensor *base = call->inputs[0], *exponent = call->inputs[1];
    ckpt_dtype working = base->dtype;
    if (ckpt_dtype_classify(working) != CKPT_CLASS_FLOAT &&
        ckpt_dtype_classify(exponent->dtype) == CKPT_CLASS_FLOAT)
        base = ckpt__tensor_convert(call, base, CKPT_FLOAT64);
    if (!base || !(exponent = ckpt__tensor_convert(call, exponent, base->dtype)))
        return NULL;
    /* Normalizations square, and GELU cubes, far more often than anything else is raised. */
    bool simple = working == CKPT_FLOAT32 && exponent->count == 1 && exponent->rank <= base->rank;
    float times = simple ? *(const float *)exponent->data : 0;
    if (times != 2 && times != 3)
        return ckpt__tensor_convert(call, ckpt__tensor_binary(call, CKPT__POWER, base, exponent),
                                    working);
    ckpt__tensor *square = ckpt__tensor_binary(call, CKPT__MULTIPLY, base, base);
    return times == 2 ? square : ckpt__tensor_binary(call, CKPT__MULTIPLY, square, base);
}

static ckpt__tensor *bound(ckpt__evaluation *call, ckpt__binary operation, ckpt__tensor *x,
                           size_t input, const char *attribute)
{
    if (x && call->inputs[input])
        return ckpt__tensor_binary(call, operation, x, ckpt__scalar_input(call, input, x->dtype));
    if (!ckpt__find_attribute(call, attribute))
        return x;
    return ckpt__tensor_by_number(call, operation, x, ckpt__float_attribute(call, attribute, 0));
}

static ckpt__tensor *clip(ckpt__evaluation *call)
{
    return bound(call, CKPT__MINIMUM, bound(call, CKPT__MAXIMUM, call->inputs[0], 1, "min"), 2,
                 "max");
}

static ckpt__tensor *where(ckpt__evaluation *call)
{
    if (call->inputs[0]->dtype != CKPT_BOOL)
        return ckpt__refuse(call, CKPT_ERR_DTYPE, "its condition is %s, not bool",
                            ckpt_dtype_name(call->inputs[0]->dtype));
    return ckpt__tensor_select(call, call->inputs[0], call->inputs[1], call->inputs[2]);
}

const ckpt__operator ckpt__binary_operators[] = {
    {"Add", 7, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__ADD)},
    {"Sub", 7, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__SUBTRACT)},
    {"Mul", 7, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__MULTIPLY)},
    {"Div", 7, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__DIVIDE)},
    {"Mod", 10, "TT", 1, CKPT__NUMBERS, "fmod:i", CKPT__COMPUTES(mod, CKPT__FLOOR_MODULO)},
    {"Pow", 7, "Tx", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(raise_to, 0)},
    {"PRelu", 7, "TT", 1, CKPT__FLOATS, "", CKPT__COMPUTES(fold, CKPT__PRELU)},
    {"Sum", 6, "T*", 1, CKPT__FLOATS, "", CKPT__COMPUTES(fold, CKPT__ADD)},
    {"Mean", 6, "T*", 1, CKPT__FLOATS, "", CKPT__COMPUTES(mean, CKPT__ADD)},
    {"Max", 6, "T*", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__MAXIMUM)},
    {"Min", 6, "T*", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__MINIMUM)},
    {"Clip", 6, "T|TT", 1, CKPT__NUMBERS, "min:f max:f", CKPT__COMPUTES(clip, 0)},
    {"Equal", 7, "TT", 1, CKPT__ANY, "", CKPT__COMPUTES(fold, CKPT__EQUAL)},
    {"Less", 7, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__LESS)},
    {"LessOrEqual", 12, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__LESS_EQUAL)},
    {"Greater", 7, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__GREATER)},
    {"GreaterOrEqual", 12, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(fold, CKPT__GREATER_EQUAL)},
    {"And", 7, "TT", 1, CKPT__BOOLS, "", CKPT__COMPUTES(fold, CKPT__MINIMUM)},
    {"Or", 7, "TT", 1, CKPT__BOOLS, "", CKPT__COMPUTES(fold, CKPT__MAXIMUM)},
    {"Xor", 7, "TT", 1, CKPT__BOOLS, "", CKPT__COMPUTES(fold, CKPT__UNEQUAL)},
    {"Not", 1, "T", 1, CKPT__BOOLS, "", CKPT__COMPUTES(negation, 0)},
    {"Where", 9, "xTT", 1, CKPT__ANY, "", CKPT__MOVES(where)},
    {0},
};
