/* What the benchmarks share: a clock, summaries of interleaved rounds, and test data. */
#pragma once

#include <ckpt/checkpoint.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_ROUNDS = 64
};

/* One figure from each round. */
typedef struct series {
    double values[MAX_ROUNDS];
    size_t count;
} series;

double now(void);
void series_add(series *figures, double value);

/* The round-by-round quotients, which cancel a drift that is common to both. */
series series_ratio(const series *numerator, const series *denominator);

/* Prints "LABEL  median UNIT (lowest to highest)". */
void series_print(const char *label, const series *figures, const char *unit);

/* Fills with bfloat16 values drawn from a normal distribution of deviation 0.02. */
void fill_weights(uint16_t *values, size_t count, uint64_t seed);

/* A checkpoint object whose variables are equal parts of the memory: bfloat16, 1,024 to a row. */
ckpt_checkpoint *borrow_weights(unsigned char *memory, size_t bytes, size_t tensors);

/* Exits with the library's message unless `status` is CKPT_OK. */
void must(int status);

/* Page-aligned memory that is already resident. Exits if there is none. */
void *must_allocate(size_t size);
