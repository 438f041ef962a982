/* Strided memory, and the one copy between boxes of it. */
#pragma once

#include "base/box.h"

/* Where the elements of a box lie. The shape is given beside it. */
typedef struct ckpt__array {
    void *data; /* the box's first element */
    ckpt_dtype dtype;
    const int64_t *strides; /* in bytes, and of any sign */
} ckpt__array;

/* The same memory, starting at `offset`. */
ckpt__array ckpt__array_at(ckpt__array array, size_t rank, const int64_t *offset);

/* Whether the elements are adjacent and in C order. */
bool ckpt__array_is_dense(ckpt__array array, size_t rank, const int64_t *shape);

/* Called for `count` elements that lie `steps[0]` and `steps[1]` bytes apart in two arrays. */
typedef int (*ckpt__row_fn)(void *context, char *a, char *b, const int64_t steps[2], size_t count);

/* Visits the elements of two arrays in C order, in rows as long as the strides of both allow. */
int ckpt__array_rows(ckpt__array a, ckpt__array b, size_t rank, const int64_t *shape,
                     ckpt__row_fn visit, void *context);

/* Casts where the dtypes differ, which is the only way to fail. The arrays must not overlap. */
int ckpt__array_copy(ckpt__array to, ckpt__array from, size_t rank, const int64_t *shape);

void ckpt__array_zero(ckpt__array array, size_t rank, const int64_t *shape);

/* Refuses memory that is to be written, if its strides make two elements share a byte. */
int ckpt__array_check_writable(ckpt__array array, size_t rank, const int64_t *shape);
