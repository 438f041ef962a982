#include "variables/tensor/random.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

enum {
    ROUNDS = 10,
    BATCH = 64, /* blocks that are made side by side, so that the rounds vectorise */
    WORDS = 4 * BATCH
};

static void make_blocks(ckpt__philox stream, uint64_t first, size_t count, uint32_t *words)
{
    uint32_t x[4][BATCH], keys[] = {(uint32_t)stream.key, (uint32_t)(stream.key >> 32)};
    for (size_t i = 0; i < count; i++) {
        uint64_t low = stream.low + first + i, high = stream.high + (low < stream.low);
        x[0][i] = (uint32_t)low;
        x[1][i] = (uint32_t)(low >> 32);
        x[2][i] = (uint32_t)high;
        x[3][i] = (uint32_t)(high >> 32);
    }
    for (int round = 0; round < ROUNDS; round++, keys[0] += 0x9e3779b9, keys[1] += 0xbb67ae85) {
        for (size_t i = 0; i < count; i++) {
            uint64_t a = (uint64_t)x[0][i] * 0xd2511f53, b = (uint64_t)x[2][i] * 0xcd9e8d57;
            x[0][i] = (uint32_t)(b >> 32) ^ x[1][i] ^ keys[0];
            x[1][i] = (uint32_t)b;
            x[2][i] = (uint32_t)(a >> 32) ^ x[3][i] ^ keys[1];
            x[3][i] = (uint32_t)a;
        }
    }
    for (size_t i = 0; i < count; i++)
        for (size_t word = 0; word < 4; word++)
            words[4 * i + word] = x[word][i];
}

uint64_t ckpt__philox_derive(uint64_t key, uint64_t number)
{
    uint32_t words[4];
    make_blocks((ckpt__philox){.key = key}, number, 1, words);
    return (uint64_t)words[1] << 32 | words[0];
}

static bool is_integer(ckpt_dtype dtype)
{
    ckpt_dtype_class class = ckpt_dtype_classify(dtype);
    return class == CKPT_CLASS_SIGNED || class == CKPT_CLASS_UNSIGNED;
}

static int check_float(ckpt_dtype dtype, const char *what)
{
    if (ckpt_dtype_classify(dtype) != CKPT_CLASS_FLOAT || ckpt_dtype_size(dtype) < 2)
        return ckpt__fail(CKPT_ERR_DTYPE, "%s values cannot be drawn as %s", what,
                          ckpt_dtype_name(dtype));
    return CKPT_OK;
}

int ckpt__distribution_bits(ckpt_dtype dtype, ckpt__distribution *out)
{
    *out = (ckpt__distribution){.kind = CKPT__BITS, .dtype = dtype};
    if (!is_integer(dtype))
        return ckpt__fail(CKPT_ERR_DTYPE, "random bits need an integer dtype, not %s",
                          ckpt_dtype_name(dtype));
    return CKPT_OK;
}

/* The nearest value of a float dtype that is not below `bound`. */
static double round_up(ckpt_dtype dtype, double bound)
{
    uint64_t bits = 0;
    double value;
    ckpt_cast(&bits, dtype, &bound, CKPT_FLOAT64, 1);
    ckpt_cast(&value, CKPT_FLOAT64, &bits, dtype, 1);
    if (value < bound) {
        bits = signbit(value) ? bits - 1 : bits + 1;
        ckpt_cast(&value, CKPT_FLOAT64, &bits, dtype, 1);
    }
    return value;
}

static int fit_integers(ckpt__distribution *out, double low, double high)
{
    uint64_t ends[2];
    out->shift = out->least = ceil(low);
    out->most = ceil(high) - 1;
    out->scale = ceil(high) - out->least;
    if (low < -0x1p53 || high > 0x1p53 || out->scale > 0x1p52)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "the range from %g to %g is too wide for uniform "
                          "integers; draw bits instead",
                          low, high);
    return ckpt_cast(ends, out->dtype, (double[]){out->least, out->most}, CKPT_FLOAT64, 2);
}

int ckpt__distribution_uniform(ckpt_dtype dtype, double low, double high, ckpt__distribution *out)
{
    *out = (ckpt__distribution){
        .kind = CKPT__UNIFORM, .dtype = dtype, .shift = low, .scale = high - low};
    if (!isfinite(out->scale) || out->scale <= 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is no uniform range from %g to %g", low, high);
    if (is_integer(dtype)) {
        CKPT_TRY(fit_integers(out, low, high));
    } else {
        CKPT_TRY(check_float(dtype, "uniform"));
        out->least = round_up(dtype, low);
        out->most = -round_up(dtype, -nextafter(high, low));
    }
    if (out->least > out->most)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s has no value from %g up to %g",
                          ckpt_dtype_name(dtype), low, high);
    return CKPT_OK;
}

int ckpt__distribution_normal(ckpt_dtype dtype, double mean, double deviation,
                              ckpt__distribution *out)
{
    *out = (ckpt__distribution){
        .kind = CKPT__NORMAL, .dtype = dtype, .shift = mean, .scale = deviation};
    if (!isfinite(mean) || !isfinite(deviation) || deviation < 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "there is no normal distribution of mean %g and deviation %g", mean,
                          deviation);
    return check_float(dtype, "normal");
}

static size_t words_per_element(const ckpt__distribution *distribution)
{
    bool is_wide = ckpt_dtype_size(distribution->dtype) == 8 ||
                   (distribution->kind == CKPT__UNIFORM && is_integer(distribution->dtype));
    return is_wide ? 2 : 1;
}

/* Fractions from 0 up to 1, out of the low 23 bits of a word or the low 52 of two. */
static void make_fractions(const uint32_t *words, bool is_wide, size_t count, double *values)
{
    for (size_t i = 0; i < count && is_wide; i++)
        values[i] = (words[2 * i] & 0xfffff) * 0x1p-20 + words[2 * i + 1] * 0x1p-52;
    for (size_t i = 0; i < count && !is_wide; i++)
        values[i] = (int32_t)(words[i] & 0x7fffff) * 0x1p-23;
}

/* The Box-Muller transform. */
static void make_normal(const ckpt__distribution *distribution, size_t count, double *values)
{
    bool is_wide = distribution->dtype == CKPT_FLOAT64;
    for (size_t i = 0; i + 1 < count; i += 2) {
        double size = CKPT_MAX(values[i], is_wide ? 0x1p-53 : 1e-7),
               angle = 2 * M_PI * values[i + 1];
        double radius = distribution->scale * sqrt(-2 * (is_wide ? log(size) : logf((float)size)));
        values[i] = distribution->shift + radius * (is_wide ? sin(angle) : sinf((float)angle));
        values[i + 1] = distribution->shift + radius * (is_wide ? cos(angle) : cosf((float)angle));
    }
}

static void make_uniform(const ckpt__distribution *distribution, size_t count, double *values)
{
    const ckpt__distribution range = *distribution;
    bool is_whole = is_integer(range.dtype);
    for (size_t i = 0; i < count; i++) {
        double above = values[i] * range.scale;
        double value = range.shift + (is_whole ? floor(above) : above);
        values[i] = CKPT_MIN(CKPT_MAX(value, range.least), range.most);
    }
}

static int make_elements(const ckpt__distribution *distribution, const uint32_t *words,
                         size_t count, char *out)
{
    size_t size = ckpt_dtype_size(distribution->dtype), step = words_per_element(distribution);
    if (distribution->kind == CKPT__BITS) {
        for (size_t i = 0; i < count; i++)
            memcpy(out + i * size, &words[i * step], size);
        return CKPT_OK;
    }
    double values[WORDS];
    make_fractions(words, step == 2, count, values);
    (distribution->kind == CKPT__NORMAL ? make_normal : make_uniform)(distribution, count, values);
    if (step == 2)
        return ckpt_cast(out, distribution->dtype, values, CKPT_FLOAT64, count);
    float narrow[WORDS];
    for (size_t i = 0; i < count; i++)
        narrow[i] = (float)values[i];
    return ckpt_cast(out, distribution->dtype, narrow, CKPT_FLOAT32, count);
}

int ckpt__distribution_draw(const ckpt__distribution *distribution, ckpt__philox stream,
                            uint64_t first, const ckpt__value *to, uint64_t start, uint64_t count)
{
    size_t size = ckpt_dtype_size(distribution->dtype),
           per_block = 4 / words_per_element(distribution);
    uint32_t words[WORDS] = {0};
    char elements[sizeof words];
    for (uint64_t done = 0; done < count;) {
        size_t skipped = (first + done) % per_block;
        size_t kept = CKPT_MIN(count - done, BATCH * per_block - skipped);
        size_t blocks = (skipped + kept + per_block - 1) / per_block;
        make_blocks(stream, (first + done) / per_block, blocks, words);
        CKPT_TRY(make_elements(distribution, words, blocks * per_block, elements));
        CKPT_TRY(ckpt__value_put(to, start + done, kept, elements + skipped * size));
        done += kept;
    }
    return CKPT_OK;
}
