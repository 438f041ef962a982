#include "base/arithmetic.h"
#include "base/floats.h"
#include "helpers.h"

#include <float.h>

static double through(ckpt_dtype dtype, double value)
{
    double element[2];
    CHECK_OK(ckpt_cast(element, dtype, &value, CKPT_FLOAT64, 1));
    CHECK_OK(ckpt_cast(&value, CKPT_FLOAT64, element, dtype, 1));
    return value;
}

TEST(floats_round_to_even_and_overflow_to_infinity_or_nan)
{
    CHECK(through(CKPT_BFLOAT16, 257) == 256 && through(CKPT_BFLOAT16, 259) == 260);
    CHECK(through(CKPT_BFLOAT16, 257 + 0x1p-30) == 258);
    CHECK(through(CKPT_FLOAT16, 65519) == 65504 && isinf(through(CKPT_FLOAT16, 65520)));
    CHECK(through(CKPT_FLOAT16, 0x1p-25) == 0 && through(CKPT_FLOAT16, 0x1.01p-25) == 0x1p-24);
    CHECK(through(CKPT_FLOAT8_E4M3FN, 464) == 448 && isnan(through(CKPT_FLOAT8_E4M3FN, 465)));
    CHECK(!signbit(through(CKPT_FLOAT8_E5M2FNUZ, -0.0)) && isnan(through(CKPT_FLOAT8_E8M0FNU, 0)));
    CHECK(isinf(through(CKPT_FLOAT32, DBL_MAX)));
}

TEST(a_large_integer_is_rounded_only_once)
{
    int64_t just_past_a_tie = ((int64_t)1 << 60) + ((int64_t)1 << 36) + 1;
    float rounded;
    CHECK_OK(ckpt_cast(&rounded, CKPT_FLOAT32, &just_past_a_tie, CKPT_INT64, 1));
    CHECK(rounded == 0x1p60F + 0x1p37F);
}

TEST(a_value_that_an_integer_cannot_hold_is_refused)
{
    int64_t out[2];
    CHECK(through(CKPT_INT8, -128.9) == -128 && through(CKPT_UINT8, -0.9) == 0);
    CHECK(through(CKPT_INT64, -0x1p63) == -0x1p63 && through(CKPT_UINT64, 0x1.8p63) == 0x1.8p63);
    CHECK_FAILS(ckpt_cast(out, CKPT_INT64, &(double){0x1p63}, CKPT_FLOAT64, 1), CKPT_ERR_DTYPE,
                "int64 cannot hold");
    CHECK_FAILS(ckpt_cast(out, CKPT_INT32, &(float){NAN}, CKPT_FLOAT32, 1), CKPT_ERR_DTYPE, "nan");
    CHECK_FAILS(ckpt_cast(out, CKPT_UINT64, &(int8_t){-1}, CKPT_INT8, 1), CKPT_ERR_DTYPE,
                "cannot hold -1");
    CHECK_FAILS(ckpt_cast(out, CKPT_INT64, &(uint64_t){UINT64_MAX}, CKPT_UINT64, 1), CKPT_ERR_DTYPE,
                "18446744073709551615");
    CHECK_FAILS(ckpt_cast(NULL, CKPT_FLOAT64, NULL, CKPT_COMPLEX64, 0), CKPT_ERR_DTYPE,
                "imaginary");
}

/* One element at a time takes the portable loops, and many take the processor's own, if any. */
TEST(the_vector_and_portable_conversions_agree_with_the_scalar_one)
{
    enum {
        COUNT = 3 << 19
    };
    static float floats[COUNT], widened[COUNT];
    static uint16_t halves[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        memcpy(&floats[i], &(uint32_t){(i / 3 << 13) + (i / 3 % 2 << 12) + i % 3 - 1},
               sizeof(float));
    for (ckpt_dtype dtype = CKPT_FLOAT16; dtype <= CKPT_BFLOAT16; dtype++) {
        size_t wrong = 0;
        ckpt__narrow_to_halves(dtype, halves, floats, COUNT);
        ckpt__widen_halves(dtype, widened, halves, COUNT);
        for (size_t i = 0; i < COUNT; i++) {
            uint16_t half;
            uint32_t bits;
            ckpt__narrow_to_halves(dtype, &half, &floats[i], 1);
            ckpt__widen_halves(dtype, &bits, &half, 1);
            wrong += half != halves[i] || memcmp(&bits, (char *)&widened[i], sizeof bits) != 0;
            wrong += isnan(floats[i]) ? !isnan(widened[i])
                                      : half != ckpt__small_float_encode(dtype, floats[i]) ||
                                            widened[i] != ckpt__small_float_decode(dtype, half);
        }
        CHECK_INT(wrong, 0);
    }
}

TEST(arithmetic_works_at_any_length_and_alignment)
{
    enum {
        COUNT = 1100
    };
    static double a[COUNT], b[COUNT], result[2 * COUNT];
    static char x[16 * COUNT + 1], y[16 * COUNT + 3];
    for (size_t i = 0; i < COUNT; i++)
        a[i] = (double)(50 + i % 40), b[i] = (double)(i % 31);
    for (ckpt_dtype dtype = CKPT_INT8; dtype <= CKPT_COMPLEX128; dtype++) {
        for (size_t count = 0; count < COUNT; count += count < 70 ? 1 : 1003) {
            bool is_float = ckpt_dtype_classify(dtype) == CKPT_CLASS_FLOAT;
            CHECK_OK(ckpt_cast(x + 1, dtype, a, CKPT_FLOAT64, COUNT));
            CHECK_OK(ckpt_cast(y + 3, dtype, b, CKPT_FLOAT64, COUNT));
            ckpt__add(dtype, x + 1, x + 1, y + 3, count);
            ckpt__subtract(dtype, x + 1, x + 1, y + 3, count / 2);
            if (is_float)
                ckpt__divide(dtype, x + 1, 4, count);
            CHECK_OK(ckpt_cast(result, CKPT_COMPLEX128, x + 1, dtype, COUNT));
            size_t wrong = 0;
            for (size_t i = 0; i < COUNT; i++)
                wrong += result[2 * i] != (a[i] + (i >= count / 2 && i < count ? b[i] : 0)) /
                                              (is_float && i < count ? 4 : 1);
            CHECK_INT(wrong, 0);
        }
    }
}

TEST(sums_of_halves_are_the_exact_sums_rounded_once)
{
    enum {
        COUNT = 1 << 16
    };
    static uint16_t a[COUNT], b[COUNT], sums[COUNT];
    uint64_t seed = 1;
    for (ckpt_dtype dtype = CKPT_FLOAT16; dtype <= CKPT_BFLOAT16; dtype++) {
        size_t wrong = 0;
        for (size_t i = 0; i < COUNT; i++) {
            a[i] = (uint16_t)i;
            b[i] = (uint16_t)(i ^ (test_random(&seed) & 0x87ff));
        }
        ckpt__add(dtype, sums, a, b, COUNT);
        for (size_t i = 0; i < COUNT; i++) {
            double exact =
                ckpt__small_float_decode(dtype, a[i]) + ckpt__small_float_decode(dtype, b[i]);
            wrong += isnan(exact) ? !isnan(ckpt__small_float_decode(dtype, sums[i]))
                                  : sums[i] != ckpt__small_float_encode(dtype, exact);
        }
        CHECK_INT(wrong, 0);
    }
}
