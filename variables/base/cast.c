/* A cast takes a block at a time through the widest type of the source's class, which is exact. */
#include "base/error.h"
#include "base/floats.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    BLOCK = 512
};

struct block {
    ckpt_dtype_class class; /* signed, unsigned or float */
    size_t count;
    union {
        int64_t signeds[BLOCK];
        uint64_t unsigneds[BLOCK];
        double floats[BLOCK];
    };
};

#define LOAD(type, member, expression)                                                             \
    for (size_t i = 0; i < block->count; i++) {                                                    \
        type value;                                                                                \
        memcpy(&value, from + i * sizeof value, sizeof value);                                     \
        block->member[i] = (expression);                                                           \
    }                                                                                              \
    break

static void load(struct block *block, ckpt_dtype dtype, const char *from)
{
    block->class = dtype == CKPT_BOOL ? CKPT_CLASS_UNSIGNED : ckpt_dtype_classify(dtype);
    switch (dtype) {
    case CKPT_BOOL:
        LOAD(uint8_t, unsigneds, value != 0);
    case CKPT_INT8:
        LOAD(int8_t, signeds, (int64_t)value);
    case CKPT_INT16:
        LOAD(int16_t, signeds, value);
    case CKPT_INT32:
        LOAD(int32_t, signeds, value);
    case CKPT_UINT8:
        LOAD(uint8_t, unsigneds, value);
    case CKPT_UINT16:
        LOAD(uint16_t, unsigneds, value);
    case CKPT_UINT32:
        LOAD(uint32_t, unsigneds, value);
    case CKPT_INT64:
    case CKPT_UINT64:
    case CKPT_FLOAT64:
        LOAD(uint64_t, unsigneds, value);
    case CKPT_FLOAT32:
        LOAD(float, floats, value);
    case CKPT_FLOAT16:
    case CKPT_BFLOAT16: {
        float widened[BLOCK];
        ckpt__widen_halves(dtype, widened, from, block->count);
        from = (const char *)widened;
        LOAD(float, floats, value);
    }
    default:
        LOAD(uint8_t, floats, ckpt__small_float_decode(dtype, value));
    }
}

/* For a later, narrower rounding: where bits are dropped, the last one kept is set, so that
 * rounding twice gives what rounding once would. */
static double round_to_odd(uint64_t magnitude)
{
    if (magnitude >> 53 && magnitude & 0x7ff)
        magnitude = (magnitude & ~(uint64_t)0x7ff) | 0x800;
    return (double)magnitude;
}

static void integers_to_floats(struct block *block, bool final)
{
    for (size_t i = 0; i < block->count; i++) {
        bool negative = block->class == CKPT_CLASS_SIGNED && block->signeds[i] < 0;
        uint64_t magnitude = negative ? -block->unsigneds[i] : block->unsigneds[i];
        double value = final ? (double)magnitude : round_to_odd(magnitude);
        block->floats[i] = negative ? -value : value;
    }
}

static int floats_to_integers(struct block *block, ckpt_dtype dtype, int64_t least, uint64_t most)
{
    double past = 2 * (double)((most >> 1) + 1);
    for (size_t i = 0; i < block->count; i++) {
        double whole = trunc(block->floats[i]);
        if (!(whole >= (double)least && whole < past))
            return ckpt__fail(CKPT_ERR_DTYPE, "%s cannot hold %.17g", ckpt_dtype_name(dtype),
                              block->floats[i]);
        block->unsigneds[i] = whole < 0 ? (uint64_t)(int64_t)whole : (uint64_t)whole;
    }
    return CKPT_OK;
}

static int fit_integers(struct block *block, ckpt_dtype dtype)
{
    bool has_sign = ckpt_dtype_classify(dtype) == CKPT_CLASS_SIGNED;
    uint64_t most = UINT64_MAX >> (64 - 8 * ckpt_dtype_size(dtype) + has_sign);
    int64_t least = has_sign ? -(int64_t)most - 1 : 0;
    if (block->class == CKPT_CLASS_FLOAT)
        return floats_to_integers(block, dtype, least, most);
    for (size_t i = 0; i < block->count; i++) {
        bool negative = block->class == CKPT_CLASS_SIGNED && block->signeds[i] < 0;
        if (negative ? block->signeds[i] < least : block->unsigneds[i] > most)
            return ckpt__fail(CKPT_ERR_DTYPE, "%s cannot hold %s%" PRIu64, ckpt_dtype_name(dtype),
                              negative ? "-" : "",
                              negative ? -block->unsigneds[i] : block->unsigneds[i]);
    }
    return CKPT_OK;
}

#define STORE(type, expression)                                                                    \
    for (size_t i = 0; i < block->count; i++) {                                                    \
        type value = (type)(expression);                                                           \
        memcpy(to + i * sizeof value, &value, sizeof value);                                       \
    }                                                                                              \
    break

static void store_integers(const struct block *block, ckpt_dtype dtype, char *to)
{
    switch (ckpt_dtype_size(dtype)) {
    case 1:
        STORE(uint8_t, block->unsigneds[i]);
    case 2:
        STORE(uint16_t, block->unsigneds[i]);
    case 4:
        STORE(uint32_t, block->unsigneds[i]);
    default:
        STORE(uint64_t, block->unsigneds[i]);
    }
}

static void store_floats(const struct block *block, ckpt_dtype dtype, char *to)
{
    switch (dtype) {
    case CKPT_BOOL:
        STORE(uint8_t, block->floats[i] != 0);
    case CKPT_FLOAT64:
        STORE(double, block->floats[i]);
    case CKPT_FLOAT32:
        STORE(float, block->floats[i]);
    case CKPT_COMPLEX128:
        STORE(double _Complex, block->floats[i]);
    case CKPT_COMPLEX64:
        STORE(float _Complex, block->floats[i]);
    case CKPT_FLOAT16:
    case CKPT_BFLOAT16:
        STORE(uint16_t, ckpt__small_float_encode(dtype, block->floats[i]));
    default:
        STORE(uint8_t, ckpt__small_float_encode(dtype, block->floats[i]));
    }
}

static int store(struct block *block, ckpt_dtype dtype, char *to)
{
    ckpt_dtype_class class = ckpt_dtype_classify(dtype);
    if (class == CKPT_CLASS_SIGNED || class == CKPT_CLASS_UNSIGNED) {
        CKPT_TRY(fit_integers(block, dtype));
        store_integers(block, dtype, to);
        return CKPT_OK;
    }
    if (block->class != CKPT_CLASS_FLOAT)
        integers_to_floats(block, dtype == CKPT_FLOAT64 || dtype == CKPT_COMPLEX128);
    store_floats(block, dtype, to);
    return CKPT_OK;
}

static int cast_in_blocks(char *to, ckpt_dtype to_dtype, const char *from, ckpt_dtype from_dtype,
                          size_t count)
{
    struct block block;
    for (size_t at = 0; at < count; at += BLOCK) {
        block.count = CKPT_MIN(count - at, BLOCK);
        load(&block, from_dtype, from + at * ckpt_dtype_size(from_dtype));
        CKPT_TRY(store(&block, to_dtype, to + at * ckpt_dtype_size(to_dtype)));
    }
    return CKPT_OK;
}

static bool is_half(ckpt_dtype dtype)
{
    return dtype == CKPT_FLOAT16 || dtype == CKPT_BFLOAT16;
}

static void cast_between_halves(char *to, ckpt_dtype to_dtype, const char *from,
                                ckpt_dtype from_dtype, size_t count)
{
    float floats[BLOCK];
    for (size_t at = 0; at < count; at += BLOCK) {
        ckpt__widen_halves(from_dtype, floats, from + 2 * at, CKPT_MIN(count - at, BLOCK));
        ckpt__narrow_to_halves(to_dtype, to + 2 * at, floats, CKPT_MIN(count - at, BLOCK));
    }
}

int ckpt_cast(void *to, ckpt_dtype to_dtype, const void *from, ckpt_dtype from_dtype, size_t count)
{
    if (!ckpt_dtype_name(to_dtype) || !ckpt_dtype_name(from_dtype))
        return ckpt__fail(CKPT_ERR_DTYPE, "unknown dtype %d",
                          (int)(ckpt_dtype_name(to_dtype) ? from_dtype : to_dtype));
    bool is_complex = ckpt_dtype_classify(from_dtype) == CKPT_CLASS_COMPLEX;
    if (is_complex && ckpt_dtype_classify(to_dtype) != CKPT_CLASS_COMPLEX)
        return ckpt__fail(CKPT_ERR_DTYPE, "a cast from %s to %s would lose the imaginary part",
                          ckpt_dtype_name(from_dtype), ckpt_dtype_name(to_dtype));
    if (count == 0)
        return CKPT_OK;
    CKPT_REQUIRE(to);
    CKPT_REQUIRE(from);
    if (to_dtype == from_dtype)
        memmove(to, from, count * ckpt_dtype_size(to_dtype));
    else if (to_dtype == CKPT_FLOAT32 && is_half(from_dtype))
        ckpt__widen_halves(from_dtype, to, from, count);
    else if (from_dtype == CKPT_FLOAT32 && is_half(to_dtype))
        ckpt__narrow_to_halves(to_dtype, to, from, count);
    else if (is_half(from_dtype) && is_half(to_dtype))
        cast_between_halves(to, to_dtype, from, from_dtype, count);
    else if (!is_complex)
        return cast_in_blocks(to, to_dtype, from, from_dtype, count);
    else if (to_dtype == CKPT_COMPLEX64)
        return cast_in_blocks(to, CKPT_FLOAT32, from, CKPT_FLOAT64, 2 * count);
    else
        return cast_in_blocks(to, CKPT_FLOAT64, from, CKPT_FLOAT32, 2 * count);
    return CKPT_OK;
}
