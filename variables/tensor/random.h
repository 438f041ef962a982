/* Philox4x32-10, and the distributions that are drawn from it. Any stretch of a stream can be drawn
 * by itself, which is what lets a shard have the values that it has in the whole. */
#pragma once

#include "variables/tensor/value.h"

typedef struct ckpt__philox {
    uint64_t low, high; /* the counter of the first block */
    uint64_t key;
} ckpt__philox;

/* The key of one of many independent streams. */
uint64_t ckpt__philox_derive(uint64_t key, uint64_t number);

typedef struct ckpt__distribution {
    enum {
        CKPT__BITS,
        CKPT__UNIFORM,
        CKPT__NORMAL
    } kind;
    ckpt_dtype dtype;
    double shift, scale;
    double least, most; /* the ends of a uniform range that the dtype can hold */
} ckpt__distribution;

int ckpt__distribution_bits(ckpt_dtype dtype, ckpt__distribution *out);
int ckpt__distribution_uniform(ckpt_dtype dtype, double low, double high, ckpt__distribution *out);
int ckpt__distribution_normal(ckpt_dtype dtype, double mean, double deviation,
                              ckpt__distribution *out);

/* Gives `count` elements of `to`, from `start`, the stream's elements from `first`. */
int ckpt__distribution_draw(const ckpt__distribution *distribution, ckpt__philox stream,
                            uint64_t first, const ckpt__value *to, uint64_t start, uint64_t count);
