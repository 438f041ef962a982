/* Elements of any dtype as numbers. */
#pragma once

#include <ckpt/types.h>
#include <jansson.h>

enum {
    BLOCK = 2048 /* elements that are converted at a time, and stay in the cache */
};

/* Exact for every dtype where a long double has 64 bits of precision, as on x86-64 and AArch64. */
typedef struct number {
    long double real, imaginary;
} number;

bool is_complex(ckpt_dtype dtype);
bool is_integer(ckpt_dtype dtype); /* or bool */

/* Whether a double cannot hold all its values. */
bool is_wider_than_double(ckpt_dtype dtype);

/* Each takes at most BLOCK elements. to_doubles() gives the magnitudes of complex ones. */
void to_numbers(ckpt_dtype dtype, const char *bytes, size_t count, number *out);
void to_doubles(ckpt_dtype dtype, const char *bytes, size_t count, double *out);

/* A real number, which is an integer if the dtype's are. */
json_t *scalar_json(ckpt_dtype dtype, long double real);
