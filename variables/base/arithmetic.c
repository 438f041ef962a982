#include "base/arithmetic.h"

#include "base/error.h"
#include "base/floats.h"

#include <string.h>

enum {
    VECTOR_BYTES = 16,
    HALF_BLOCK = 1024
};

typedef void kernel(char *out, const char *a, const char *b, size_t bytes);

/* Explicit vectors, since the compiler cannot know that operands are either equal or apart. */
#define STEP(type, operator)                                                                       \
    for (; bytes - at >= sizeof(type); at += sizeof(type)) {                                       \
        type x, y;                                                                                 \
        memcpy(&x, a + at, sizeof x);                                                              \
        memcpy(&y, b + at, sizeof y);                                                              \
        x = x operator y;                                                                          \
        memcpy(out + at, &x, sizeof x);                                                            \
    }

#define KERNEL(name, type, operator)                                                               \
    static void name(char *out, const char *a, const char *b, size_t bytes)                        \
    {                                                                                              \
        typedef type vector __attribute__((vector_size(VECTOR_BYTES)));                            \
        size_t at = 0;                                                                             \
        _Pragma("GCC unroll 4") STEP(vector, operator) STEP(type, operator)                        \
    }

#define KERNELS(type)                                                                              \
    KERNEL(add_##type, type, +)                                                                    \
    KERNEL(subtract_##type, type, -)

KERNELS(uint8_t)
KERNELS(uint16_t)
KERNELS(uint32_t)
KERNELS(uint64_t)
KERNELS(float)
KERNELS(double)

/* The two bfloat16 in a word widen by a shift and a mask, so nothing moves between lanes. Rounding
 * needs no test for NaN, since one that comes from such operands has a low half of zero. */
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

static inline floats evens(words pairs)
{
    return (floats)(pairs << 16);
}

static inline floats odds(words pairs)
{
    return (floats)(pairs & 0xffff0000);
}

static inline words round_pairs(floats even, floats odd)
{
    words low = (words)even, high = (words)odd;
    return (low + 0x7fff + (low >> 16 & 1)) >> 16 |
           ((high + 0x7fff + (high >> 16 & 1)) & 0xffff0000);
}

#define BFLOAT16_KERNEL(name, operator)                                                            \
    static inline void name##_step(char *out, const char *a, const char *b, size_t bytes)          \
    {                                                                                              \
        words x = {0}, y = {0};                                                                    \
        memcpy(&x, a, bytes);                                                                      \
        memcpy(&y, b, bytes);                                                                      \
        x = round_pairs(evens(x) operator evens(y), odds(x) operator odds(y));                     \
        memcpy(out, &x, bytes);                                                                    \
    }                                                                                              \
    static void name(char *out, const char *a, const char *b, size_t bytes)                        \
    {                                                                                              \
        size_t at = 0;                                                                             \
        for (; bytes - at >= VECTOR_BYTES; at += VECTOR_BYTES)                                     \
            name##_step(out + at, a + at, b + at, VECTOR_BYTES);                                   \
        if (at < bytes)                                                                            \
            name##_step(out + at, a + at, b + at, bytes - at);                                     \
    }

BFLOAT16_KERNEL(add_bfloat16, +)
BFLOAT16_KERNEL(subtract_bfloat16, -)

enum operation {
    ADD,
    SUBTRACT
};

/* Unsigned arithmetic serves signed integers too, and a complex number is two floats. */
static kernel *const kernels[][2] = {
    [CKPT_INT8] = {add_uint8_t, subtract_uint8_t},
    [CKPT_INT16] = {add_uint16_t, subtract_uint16_t},
    [CKPT_INT32] = {add_uint32_t, subtract_uint32_t},
    [CKPT_INT64] = {add_uint64_t, subtract_uint64_t},
    [CKPT_UINT8] = {add_uint8_t, subtract_uint8_t},
    [CKPT_UINT16] = {add_uint16_t, subtract_uint16_t},
    [CKPT_UINT32] = {add_uint32_t, subtract_uint32_t},
    [CKPT_UINT64] = {add_uint64_t, subtract_uint64_t},
    [CKPT_BFLOAT16] = {add_bfloat16, subtract_bfloat16},
    [CKPT_FLOAT32] = {add_float, subtract_float},
    [CKPT_FLOAT64] = {add_double, subtract_double},
    [CKPT_COMPLEX64] = {add_float, subtract_float},
    [CKPT_COMPLEX128] = {add_double, subtract_double},
};

/* Halves go through float32, which has enough bits that the two roundings act as one. */
static void combine(enum operation operation, ckpt_dtype dtype, char *out, const char *a,
                    const char *b, size_t count)
{
    if (kernels[dtype][operation]) {
        kernels[dtype][operation](out, a, b, count * ckpt_dtype_size(dtype));
        return;
    }
    char x[HALF_BLOCK * sizeof(float)], y[HALF_BLOCK * sizeof(float)];
    for (size_t at = 0; at < count; at += HALF_BLOCK) {
        size_t block = CKPT_MIN(count - at, HALF_BLOCK);
        ckpt__widen_halves(dtype, x, a + 2 * at, block);
        ckpt__widen_halves(dtype, y, b + 2 * at, block);
        kernels[CKPT_FLOAT32][operation](x, x, y, block * sizeof(float));
        ckpt__narrow_to_halves(dtype, out + 2 * at, x, block);
    }
}

void ckpt__add(ckpt_dtype dtype, void *out, const void *a, const void *b, size_t count)
{
    combine(ADD, dtype, out, a, b, count);
}

void ckpt__subtract(ckpt_dtype dtype, void *out, const void *a, const void *b, size_t count)
{
    combine(SUBTRACT, dtype, out, a, b, count);
}

#define DIVIDE(type)                                                                               \
    static void divide_##type(char *values, type divisor, size_t count)                            \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            type value;                                                                            \
            memcpy(&value, values + i * sizeof value, sizeof value);                               \
            value /= divisor;                                                                      \
            memcpy(values + i * sizeof value, &value, sizeof value);                               \
        }                                                                                          \
    }

DIVIDE(float)
DIVIDE(double)

static void divide_halves(ckpt_dtype dtype, char *values, float divisor, size_t count)
{
    char widened[HALF_BLOCK * sizeof(float)];
    for (size_t at = 0; at < count; at += HALF_BLOCK) {
        size_t block = CKPT_MIN(count - at, HALF_BLOCK);
        ckpt__widen_halves(dtype, widened, values + 2 * at, block);
        divide_float(widened, divisor, block);
        ckpt__narrow_to_halves(dtype, values + 2 * at, widened, block);
    }
}

void ckpt__divide(ckpt_dtype dtype, void *values, size_t divisor, size_t count)
{
    if (dtype == CKPT_FLOAT64)
        divide_double(values, (double)divisor, count);
    else if (dtype == CKPT_FLOAT32)
        divide_float(values, (float)divisor, count);
    else
        divide_halves(dtype, values, (float)divisor, count);
}
