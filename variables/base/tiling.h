#pragma once

#include "base/layout.h"

/* Refuses boxes, each inside `shape`, unless every element is in exactly one. The error names such
 * an element. It takes O(n log n) time for each axis, whatever the boxes. */
int ckpt__check_tiling(size_t rank, const int64_t *shape, const ckpt__region *boxes, size_t count);
