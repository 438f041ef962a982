/* Compiling the codec's inner loops twice: for any processor, and for x86-64 with AVX2 and BMI2. */
#pragma once

#include <stdbool.h>

/* Takes on the instruction set of its caller. */
#define CKPT_KERNEL static inline __attribute__((always_inline))

#ifdef __x86_64__
#define CKPT_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#else
#define CKPT_AVX2
#endif

static inline bool ckpt__has_avx2(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2");
#else
    return false;
#endif
}
