#include "inspect/compare.h"

#include "inspect/numbers.h"
#include "inspect/slabs.h"

#include <math.h>
#include <string.h>

struct comparing {
    const value *a, *b;
    const tolerance *allowed;
    comparison *out;
    uint64_t done; /* elements before this block */
};

static bool same(long double a, long double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static void compare_pair(const struct comparing *state, number a, number b, size_t at)
{
    bool same_real = same(a.real, b.real), same_imaginary = same(a.imaginary, b.imaginary);
    if (same_real && same_imaginary)
        return;
    comparison *out = state->out;
    long double real = same_real ? 0 : a.real - b.real;
    long double imaginary = same_imaginary ? 0 : a.imaginary - b.imaginary;
    long double error = same_imaginary ? fabsl(real) : hypotl(real, imaginary);
    long double size = b.imaginary == 0 ? fabsl(b.real) : hypotl(b.real, b.imaginary);
    long double allowed = state->allowed->absolute;
    allowed += isfinite(size) && size > 0 ? state->allowed->relative * size : 0;
    out->unequal++;
    out->beyond += !isfinite(error) || error > allowed;
    if (isnan(real) || isnan(imaginary)) {
        out->first_nan_at = out->nan++ ? out->first_nan_at : state->done + at;
    } else if (error > out->largest) {
        out->largest = error;
        out->largest_at = state->done + at;
    }
}

static void compare_wide(const struct comparing *state, const char *a, const char *b, size_t count)
{
    number x[BLOCK], y[BLOCK];
    to_numbers(state->a->dtype, a, count, x);
    to_numbers(state->b->dtype, b, count, y);
    for (size_t i = 0; i < count; i++)
        compare_pair(state, x[i], y[i], i);
}

/* Two trained models differ everywhere, so an error that is no record takes few steps. */
static void compare_doubles(const struct comparing *state, const char *a, const char *b,
                            size_t count)
{
    double x[BLOCK], y[BLOCK], largest = (double)state->out->largest;
    double absolute = state->allowed->absolute, relative = state->allowed->relative;
    uint64_t unequal = 0, beyond = 0;
    to_doubles(state->a->dtype, a, count, x);
    to_doubles(state->b->dtype, b, count, y);
    for (size_t i = 0; i < count; i++) {
        double error = fabs(x[i] - y[i]);
        if (error <= largest && error < INFINITY) {
            unequal += error > 0;
            beyond += error > absolute + relative * fabs(y[i]);
            continue;
        }
        compare_pair(state, (number){x[i], 0}, (number){y[i], 0}, i);
        largest = (double)state->out->largest;
    }
    state->out->unequal += unequal;
    state->out->beyond += beyond;
}

static void compare_slab(struct comparing *state, const char *a, const char *b, size_t elements)
{
    ckpt_dtype first = state->a->dtype, second = state->b->dtype;
    bool wide = is_wider_than_double(first) || is_wider_than_double(second);
    for (size_t count; elements > 0; elements -= count) {
        count = elements < BLOCK ? elements : BLOCK;
        if (first != second || memcmp(a, b, count * ckpt_dtype_size(first)) != 0)
            (wide ? compare_wide : compare_doubles)(state, a, b, count);
        a += count * ckpt_dtype_size(first);
        b += count * ckpt_dtype_size(second);
        state->done += count;
    }
}

int compare_values(const value *a, const value *b, const tolerance *allowed, comparison *out)
{
    struct comparing state = {a, b, allowed, out, 0};
    size_t a_size = ckpt_dtype_size(a->dtype), b_size = ckpt_dtype_size(b->dtype);
    size_t most = SLAB_BYTES / (a_size + b_size);
    slabs cut = cut_into_slabs(a, most);
    *out = (comparison){0};
    for (uint64_t slab = 0; slab < cut.count; slab++) {
        box where = slab_box(&cut, slab);
        char *first = slab_buffer(), *second = first + where.elements * a_size;
        int status = read_box(a, &where, first);
        if (status == CKPT_OK)
            status = read_box(b, &where, second);
        if (status != CKPT_OK)
            return status;
        compare_slab(&state, first, second, where.elements);
    }
    return CKPT_OK;
}
