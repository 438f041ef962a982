#include "base/floats.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

static const struct small_float {
    int mantissa_bits, bias;
    unsigned sign;     /* its bit, or 0 */
    unsigned largest;  /* the code of the largest finite value */
    unsigned infinity; /* 0 if there is none */
    unsigned nan;      /* where this is the sign bit alone, there is no negative zero */
} formats[] = {
    [CKPT_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [CKPT_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [CKPT_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, 0, 0x7f},
    [CKPT_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0, 0x80},
    [CKPT_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [CKPT_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0, 0x80},
    [CKPT_FLOAT8_E8M0FNU] = {0, 127, 0, 0xfe, 0, 0xff},
};

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double ckpt__small_float_decode(ckpt_dtype dtype, unsigned bits)
{
    const struct small_float *format = &formats[dtype];
    unsigned code = bits & ~format->sign, one = 1U << format->mantissa_bits;
    double sign = bits & format->sign ? -1 : 1;
    if (bits == format->nan || code > format->largest)
        return copysign(code && code == format->infinity ? INFINITY : NAN, sign);
    int exponent = (int)(code >> format->mantissa_bits);
    bool subnormal = exponent == 0 && format->mantissa_bits > 0;
    return sign * (subnormal ? code : one + code % one) *
           power_of_two(exponent + subnormal - format->bias - format->mantissa_bits);
}

/* The code of the nearest magnitude, which is past the largest if it overflows. */
static unsigned round_magnitude(const struct small_float *format, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023 + format->bias;
    if (format->mantissa_bits == 0) /* there are no subnormals, and a tie goes up */
        return (unsigned)CKPT_MAX(exponent + (int)(bits >> 51 & 1), 0);
    int dropped = 52 - format->mantissa_bits + CKPT_MAX(1 - exponent, 0);
    if (dropped > 53)
        return 0;
    uint64_t significand = bits << 12 >> 12 | (uint64_t)1 << 52;
    uint64_t below_half = ((uint64_t)1 << (dropped - 1)) - 1;
    uint64_t rounded = (significand + below_half + (significand >> dropped & 1)) >> dropped;
    return ((unsigned)CKPT_MAX(exponent - 1, 0) << format->mantissa_bits) + (unsigned)rounded;
}

unsigned ckpt__small_float_encode(ckpt_dtype dtype, double value)
{
    const struct small_float *format = &formats[dtype];
    unsigned sign = signbit(value) ? format->sign : 0;
    if (isnan(value) || (!format->sign && value <= 0))
        return sign | format->nan;
    unsigned code = round_magnitude(format, value);
    if (code > format->largest)
        return sign | (format->infinity ? format->infinity : format->nan);
    return code == 0 && format->nan == format->sign ? 0 : sign | code;
}

static inline __attribute__((always_inline)) void widen_bfloat16(char *to, const char *from,
                                                                 size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, from + 2 * i, sizeof half);
        uint32_t bits = (uint32_t)half << 16;
        memcpy(to + 4 * i, &bits, sizeof bits);
    }
}

static inline __attribute__((always_inline)) void narrow_bfloat16(char *to, const char *from,
                                                                  size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, from + 4 * i, sizeof bits);
        bool nan = (int32_t)(bits & 0x7fffffff) > 0x7f800000;
        uint16_t half =
            (uint16_t)((nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
        memcpy(to + 2 * i, &half, sizeof half);
    }
}

static inline float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The portable float16 loops select with masks, so that they vectorise. Subnormals are multiples
 * of 2^-24, which is also the spacing of the floats just above one half. */
static void widen_float16(char *to, const char *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, from + 2 * i, sizeof half);
        uint32_t code = half & 0x7fffU, is_small = -(uint32_t)(code < 0x400);
        uint32_t bits = (code << 13) + (code >= 0x7c00 ? 224U << 23 : 112U << 23);
        bits |= code > 0x7c00 ? 0x400000 : 0;
        bits = (bits & ~is_small) | (bits_of((float)(int32_t)code * 0x1p-24F) & is_small);
        bits |= (half & 0x8000U) << 16;
        memcpy(to + 4 * i, &bits, sizeof bits);
    }
}

static void narrow_float16(char *to, const char *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, from + 4 * i, sizeof bits);
        uint32_t size = bits & 0x7fffffff, is_small = -(uint32_t)(size < 113U << 23);
        uint32_t code = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
        code = size > 0x7f800000 ? 0x7e00 | (size >> 13 & 0x3ff) : CKPT_MIN(code, 0x7c00);
        code = (code & ~is_small) | ((bits_of(float_of(size) + 0.5F) - bits_of(0.5F)) & is_small);
        uint16_t half = (uint16_t)(code | (bits >> 16 & 0x8000));
        memcpy(to + 2 * i, &half, sizeof half);
    }
}

#ifdef __x86_64__
/* Each of these returns how many elements it did. Every processor with AVX2 has F16C. */
__attribute__((target("avx2,f16c"))) static size_t widen_avx2(ckpt_dtype dtype, char *to,
                                                              const char *from, size_t count)
{
    if (dtype == CKPT_BFLOAT16) {
        widen_bfloat16(to, from, count);
        return count;
    }
    for (size_t i = 0; i < count / 8; i++)
        _mm256_storeu_ps((void *)(to + 32 * i),
                         _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + 16 * i))));
    return count / 8 * 8;
}

__attribute__((target("avx2,f16c"))) static size_t narrow_avx2(ckpt_dtype dtype, char *to,
                                                               const char *from, size_t count)
{
    if (dtype == CKPT_BFLOAT16) {
        narrow_bfloat16(to, from, count);
        return count;
    }
    for (size_t i = 0; i < count / 8; i++)
        _mm_storeu_si128((void *)(to + 16 * i),
                         _mm256_cvtps_ph(_mm256_loadu_ps((const void *)(from + 32 * i)),
                                         _MM_FROUND_TO_NEAREST_INT));
    return count / 8 * 8;
}
#endif

void ckpt__widen_halves(ckpt_dtype dtype, void *floats, const void *halves, size_t count)
{
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        done = widen_avx2(dtype, floats, halves, count);
#endif
    if (dtype == CKPT_BFLOAT16)
        widen_bfloat16((char *)floats + 4 * done, (const char *)halves + 2 * done, count - done);
    else
        widen_float16((char *)floats + 4 * done, (const char *)halves + 2 * done, count - done);
}

void ckpt__narrow_to_halves(ckpt_dtype dtype, void *halves, const void *floats, size_t count)
{
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        done = narrow_avx2(dtype, halves, floats, count);
#endif
    if (dtype == CKPT_BFLOAT16)
        narrow_bfloat16((char *)halves + 2 * done, (const char *)floats + 4 * done, count - done);
    else
        narrow_float16((char *)halves + 2 * done, (const char *)floats + 4 * done, count - done);
}
