/* Reading a box of a tensor that is stored with any strides, such as a transposed one. */
#pragma once

#include "base/box.h"

typedef struct ckpt__strided {
    ckpt_dtype dtype;
    const int64_t *strides; /* in bytes, and not negative */
    int (*read)(void *context, void *out, size_t size, uint64_t offset);
    void *context;
} ckpt__strided;

/* Fills `out` in C order, a tile at a time. Unless elements overlap, it reads front to back, which
 * a compressed tensor needs. */
int ckpt__strided_read(const ckpt__strided *tensor, const ckpt__box *box, void *out);
