/* Shapes, and boxes within them. */
#pragma once

#include <ckpt/types.h>

/* Only the first `rank` elements of the arrays mean anything. */
typedef struct ckpt__box {
    size_t rank;
    int64_t offset[CKPT_MAX_RANK];
    int64_t shape[CKPT_MAX_RANK];
} ckpt__box;

/* Refuses too many axes, a negative extent, and a size that overflows, even where another extent
 * is zero. After it, no product of extents or strides overflows. `bytes` may be NULL. */
int ckpt__shape_check(size_t rank, const int64_t *shape, size_t element_size, uint64_t *bytes);

uint64_t ckpt__shape_elements(size_t rank, const int64_t *shape);
bool ckpt__shape_equal(size_t a_rank, const int64_t *a, size_t b_rank, const int64_t *b);

/* The byte strides of C order. */
void ckpt__dense_strides(size_t rank, const int64_t *shape, size_t element_size, int64_t *strides);

/* "[2, 3]" for messages, as `ckpt__shape_text(rank, shape).text`. */
typedef struct ckpt__shape_string {
    char text[CKPT_MAX_RANK * 22 + 3];
} ckpt__shape_string;
ckpt__shape_string ckpt__shape_text(size_t rank, const int64_t *shape);

/* A NULL offset is the origin. */
void ckpt__box_set(ckpt__box *box, size_t rank, const int64_t *offset, const int64_t *shape);

/* Refuses a box that is not inside `shape`, which has as many axes. */
int ckpt__box_check(const ckpt__box *box, const int64_t *shape);

/* False if they share no element. `out` may be one of them. */
bool ckpt__box_intersect(const ckpt__box *a, const ckpt__box *b, ckpt__box *out);

/* The largest box of a shape that starts at element `first`, is one run in C order, and has at most
 * `count` elements, which is at least 1. Returns how many it has. */
uint64_t ckpt__box_of_run(size_t rank, const int64_t *shape, uint64_t first, uint64_t count,
                          ckpt__box *out);

/* Part `index` of an even split of `length` into `parts`: 10 over 4 gives 3, 3, 2, 2. */
void ckpt__split_evenly(int64_t length, size_t parts, size_t index, int64_t *offset,
                        int64_t *extent);
