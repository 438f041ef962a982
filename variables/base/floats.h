/* The floats that C has no type for. */
#pragma once

#include <ckpt/types.h>

/* Between float32 and float16 or bfloat16, vectorised. Pointers need no alignment. */
void ckpt__widen_halves(ckpt_dtype dtype, void *floats, const void *halves, size_t count);
void ckpt__narrow_to_halves(ckpt_dtype dtype, void *halves, const void *floats, size_t count);

/* One element of any float dtype of 8 or 16 bits, rounded once. */
double ckpt__small_float_decode(ckpt_dtype dtype, unsigned bits);
unsigned ckpt__small_float_encode(ckpt_dtype dtype, double value);
