/* Weights that do not compress, and of which each step changes a few, for the tests of deltas. */
#pragma once

#include "support/state.h"

enum {
    ROWS = 1000,
    COLUMNS = 700,
    WEIGHT_BYTES = ROWS * COLUMNS * sizeof(uint16_t)
};

uint16_t weight_at(int64_t row, int64_t column, int64_t step);

/* The spec of "w", whose elements are weight_at(). */
#define WEIGHTS_SPEC(...)                                                                          \
    CKPT_VARIABLE_SPEC(.dtype = CKPT_BFLOAT16, .rank = 2, .shape = SHAPE(ROWS, COLUMNS),           \
                       __VA_ARGS__)

/* Any thread may call these two, for a "w" in any layout. */
void set_weights(ckpt_checkpoint *state, int64_t step);
bool weights_are(ckpt_checkpoint *state, int64_t step);

/* The rest end the test if a call fails. */
ckpt_checkpoint *new_weights(int64_t step);

/* `base` may be NULL. Returns the bytes that were stored. */
uint64_t save_weights(const char *path, int64_t step, const char *base);

/* Restores onto other values, and verifies. */
bool stored_weights_are(const char *path, int64_t step);
