/* Two passes: the first finds the range and the mean, and the second needs them. Values that fit
 * in one slab are read once. So are those of one or two bytes, whose patterns are counted instead.
 */
#include "inspect/statistics.h"

#include "inspect/numbers.h"
#include "inspect/slabs.h"

#include <math.h>
#include <string.h>

enum {
    PATTERNS = 1 << 16
};

struct measuring {
    ckpt_dtype dtype;
    statistics *out;
    uint64_t *counts; /* of each pattern, if they are counted */
    bool second_pass;
    double lowest, highest;
    long double sum, squares;
    double scale; /* a power of two that keeps the squares from overflow and underflow */
};

static inline void find_range(struct measuring *state, const double *x, const uint64_t *weights,
                              size_t count)
{
    double lowest = state->lowest, highest = state->highest, sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t weight = weights ? weights[i] : 1;
        if (!(fabs(x[i]) < 0x1p960) || weight == 0) {
            if (!isfinite(x[i]) || weight == 0) {
                *(isnan(x[i]) ? &state->out->nan : &state->out->infinite) += weight;
                continue;
            }
            state->sum += x[i]; /* `sum` could overflow */
        } else {
            sum += (double)weight * x[i];
        }
        lowest = x[i] < lowest ? x[i] : lowest;
        highest = x[i] > highest ? x[i] : highest;
    }
    state->lowest = lowest;
    state->highest = highest;
    state->sum += sum;
}

static inline void find_spread(struct measuring *state, const double *x, const uint64_t *weights,
                               size_t count)
{
    double scale = state->scale, mean = state->out->mean * scale, lowest = state->lowest * scale;
    double width = state->highest * scale - lowest, per_unit = width > 0 ? BINS / width : 0;
    double squares = 0;
    uint64_t bins[BINS + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t weight = weights ? weights[i] : 1;
        double scaled = x[i] * scale, place = (scaled - lowest) * per_unit;
        /* Also false for a NaN, an infinity, and what a file that changed has beyond the range. */
        if (!(place >= 0 && place < BINS + 1))
            continue;
        squares += weight ? (double)weight * (scaled - mean) * (scaled - mean) : 0;
        bins[(int)place] += weight;
    }
    for (size_t bin = 0; bin <= BINS; bin++)
        state->out->bins[bin < BINS ? bin : BINS - 1] += bins[bin];
    state->squares += squares;
}

static void find_exact_range(statistics *out, ckpt_dtype dtype, const char *bytes, size_t count)
{
    number exact[BLOCK];
    to_numbers(dtype, bytes, count, exact);
    for (size_t i = 0; i < count; i++) {
        out->lowest = exact[i].real < out->lowest ? exact[i].real : out->lowest;
        out->highest = exact[i].real > out->highest ? exact[i].real : out->highest;
    }
}

static bool needs_exact_range(ckpt_dtype dtype)
{
    return is_integer(dtype) && is_wider_than_double(dtype);
}

static void take_elements(void *context, const char *bytes, size_t elements)
{
    struct measuring *state = context;
    double x[BLOCK];
    for (size_t at = 0; at < elements; at += BLOCK) {
        size_t count = elements - at < BLOCK ? elements - at : BLOCK;
        const char *block = bytes + at * ckpt_dtype_size(state->dtype);
        to_doubles(state->dtype, block, count, x);
        if (state->second_pass)
            find_spread(state, x, NULL, count);
        else
            find_range(state, x, NULL, count);
        if (!state->second_pass && needs_exact_range(state->dtype))
            find_exact_range(state->out, state->dtype, block, count);
    }
}

static void count_patterns(void *context, const char *bytes, size_t elements)
{
    const struct measuring *state = context;
    bool narrow = ckpt_dtype_size(state->dtype) == 1;
    for (size_t i = 0; i < elements; i++) {
        uint16_t pattern = (unsigned char)bytes[i];
        if (!narrow)
            memcpy(&pattern, bytes + 2 * i, 2);
        state->counts[pattern]++;
    }
}

static void take_patterns(struct measuring *state)
{
    size_t size = ckpt_dtype_size(state->dtype), count = size == 1 ? 256 : BLOCK;
    char bytes[2 * BLOCK];
    double x[BLOCK];
    for (size_t first = 0; first < (size == 1 ? 256 : PATTERNS); first += count) {
        for (size_t i = 0; i < count; i++)
            memcpy(bytes + i * size, &(uint16_t){(uint16_t)(first + i)}, size);
        to_doubles(state->dtype, bytes, count, x);
        (state->second_pass ? find_spread : find_range)(state, x, state->counts + first, count);
    }
}

static uint64_t total_elements(const value *values, size_t count)
{
    uint64_t elements = 0;
    for (size_t i = 0; i < count; i++)
        elements += values[i].elements;
    return elements;
}

static bool counts_patterns(const value *values, size_t count)
{
    return ckpt_dtype_size(values->dtype) <= 2 && total_elements(values, count) > 2 * PATTERNS;
}

static bool fits_one_slab(const value *values, size_t count)
{
    return count == 1 && values->bytes <= SLAB_BYTES;
}

uint64_t bytes_to_measure(const value *values, size_t count)
{
    uint64_t passes = counts_patterns(values, count) || fits_one_slab(values, count) ? 1 : 2;
    return passes * total_elements(values, count) * ckpt_dtype_size(values->dtype);
}

static int make_pass(struct measuring *state, const value *values, size_t count)
{
    int status = CKPT_OK;
    if (state->second_pass && !state->counts && fits_one_slab(values, count))
        take_elements(state, slab_buffer(), values->elements);
    else if (!state->second_pass || !state->counts)
        for (size_t i = 0; i < count && status == CKPT_OK; i++)
            status = read_slabs(&values[i], state->counts ? count_patterns : take_elements, state);
    if (state->counts)
        take_patterns(state);
    return status;
}

static int make_passes(struct measuring *state, const value *values, size_t count)
{
    statistics *out = state->out;
    int exponent, status = make_pass(state, values, count);
    out->finite = total_elements(values, count) - out->nan - out->infinite;
    if (status != CKPT_OK || out->finite == 0)
        return status;
    if (!needs_exact_range(state->dtype)) {
        out->lowest = state->lowest;
        out->highest = state->highest;
    }
    out->mean = fmin(fmax((double)(state->sum / out->finite), state->lowest), state->highest);
    frexp(fmax(-state->lowest, state->highest), &exponent);
    state->scale = ldexp(1, exponent < -1000 ? 1000 : -exponent);
    state->second_pass = true;
    status = make_pass(state, values, count);
    out->deviation = (double)(sqrtl(state->squares / out->finite) / state->scale);
    return status;
}

int measure(const value *values, size_t count, statistics *out)
{
    *out = (statistics){.lowest = INFINITY, .highest = -INFINITY};
    struct measuring state = {values->dtype, out, .lowest = INFINITY, .highest = -INFINITY};
    if (counts_patterns(values, count))
        state.counts = allocate(PATTERNS, sizeof *state.counts);
    int status = make_passes(&state, values, count);
    free(state.counts);
    return status;
}
