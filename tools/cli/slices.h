/* NumPy's basic indexing: 3, -1, 2:8:2, ::-1 and "...", with commas between them. */
#pragma once

#include <ckpt/types.h>

/* The positions start, start + step, ... on one axis. */
typedef struct slice {
    int64_t start, step, count;
    bool is_index; /* one position, and the result lacks the axis */
} slice;

/* Fills a slice for each axis from the text between the brackets. CKPT_ERR_ARGUMENT if the text is
 * malformed, and CKPT_ERR_SHAPE if it does not fit the shape. */
int parse_slices(const char *text, size_t rank, const int64_t *shape, slice *out);
