/* exp, erf and tanh in float32, written without calls or branches so that loops over them become
 * vector code. Each is within a few units in the last place. The polynomials of erf and tanh are
 * least-squares fits on Chebyshev nodes. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Makes a loop for processors with AVX2 too, where the loader can choose between them. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define CKPT_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define CKPT_VECTORIZED
#endif

static inline float ckpt__float_from_bits(uint32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static inline float ckpt__expf(float x)
{
    const float shifter = 0x1.8p23F; /* adding it leaves a rounded integer in the low bits */
    float bounded = x > 89.0F ? 89.0F : x < -104.0F ? -104.0F : x;
    float shifted = bounded * 1.44269504F + shifter, n = shifted - shifter;
    float r = bounded - n * 0x1.62ep-1F - n * 0x1.0bfbe8p-15F;
    float p = ((1.0F / 5040 * r + 1.0F / 720) * r + 1.0F / 120) * r + 1.0F / 24;
    p = (((p * r + 1.0F / 6) * r + 0.5F) * r + 1) * r + 1;
    /* 2 to the n, as two factors, since it may be outside the range of a float itself. */
    uint32_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    uint32_t exponents = bits - 0x4b400000 + 2 * 127, half = exponents / 2;
    return (x < -104.0F ? 0 : p) * ckpt__float_from_bits(half << 23) *
           ckpt__float_from_bits((exponents - half) << 23);
}

static inline float ckpt__erff(float x)
{
    float size = fabsf(x) > 4 ? 4 : fabsf(x), s = size * size, t = size - 1;
    float near = ((7.88249712e-05F * s - 0.0008018855F) * s + 0.00518931194F) * s - 0.0268543288F;
    near = ((near * s + 0.112835975F) * s - 0.376126269F) * s + 1.12837917F;
    /* The logarithm of 1 - erf. */
    float far = ((-1.9585673e-05F * t + 0.000278634545F) * t - 0.00199137087F) * t + 0.0100285382F;
    far = (((far * t - 0.0415560883F) * t - 0.843108413F) * t - 2.63896743F) * t - 1.84960551F;
    return copysignf(size < 1 ? size * near : 1 - ckpt__expf(far), x);
}

static inline float ckpt__tanhf(float x)
{
    float size = fabsf(x) > 10 ? 10 : fabsf(x), s = size * size;
    float near = (-0.00623884551F * s + 0.0210421678F) * s - 0.0538433695F;
    near = ((near * s + 0.133324679F) * s - 0.333333112F) * s + 1;
    return copysignf(size < 0.55F ? size * near : 1 - 2 / (ckpt__expf(2 * size) + 1), x);
}
