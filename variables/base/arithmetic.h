/* Arithmetic on runs of adjacent elements, for the dtypes that have it. Each result is rounded to
 * the dtype, and integers wrap. Pointers need no alignment, and `out` may equal an operand. */
#pragma once

#include <ckpt/types.h>

void ckpt__add(ckpt_dtype dtype, void *out, const void *a, const void *b, size_t count);
void ckpt__subtract(ckpt_dtype dtype, void *out, const void *a, const void *b, size_t count);

/* Floats only. */
void ckpt__divide(ckpt_dtype dtype, void *values, size_t divisor, size_t count);
