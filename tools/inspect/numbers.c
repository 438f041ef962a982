#include "inspect/numbers.h"

#include "cli/json.h"
#include "cli/messages.h"

#include <math.h>
#include <string.h>

bool is_complex(ckpt_dtype dtype)
{
    return ckpt_dtype_classify(dtype) == CKPT_CLASS_COMPLEX;
}

bool is_integer(ckpt_dtype dtype)
{
    return !is_complex(dtype) && ckpt_dtype_classify(dtype) != CKPT_CLASS_FLOAT;
}

bool is_wider_than_double(ckpt_dtype dtype)
{
    return dtype == CKPT_INT64 || dtype == CKPT_UINT64 || is_complex(dtype);
}

void to_numbers(ckpt_dtype dtype, const char *bytes, size_t count, number *out)
{
    if (dtype == CKPT_INT64 || dtype == CKPT_UINT64) {
        for (size_t i = 0; i < count; i++) {
            uint64_t bits;
            memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
            out[i] = (number){dtype == CKPT_INT64 ? (long double)(int64_t)bits : bits, 0};
        }
        return;
    }
    double pairs[BLOCK][2];
    must(ckpt_cast(pairs, CKPT_COMPLEX128, bytes, dtype, count));
    for (size_t i = 0; i < count; i++)
        out[i] = (number){pairs[i][0], pairs[i][1]};
}

void to_doubles(ckpt_dtype dtype, const char *bytes, size_t count, double *out)
{
    if (!is_complex(dtype)) {
        must(ckpt_cast(out, CKPT_FLOAT64, bytes, dtype, count));
        return;
    }
    double pairs[BLOCK][2];
    must(ckpt_cast(pairs, CKPT_COMPLEX128, bytes, dtype, count));
    for (size_t i = 0; i < count; i++)
        out[i] = isnan(pairs[i][0]) || isnan(pairs[i][1]) ? NAN : hypot(pairs[i][0], pairs[i][1]);
}

json_t *scalar_json(ckpt_dtype dtype, long double real)
{
    if (!is_integer(dtype))
        return real_json((double)real);
    return real < 0 ? json_integer((json_int_t)real) : unsigned_json((uint64_t)real);
}
