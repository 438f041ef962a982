/* The boxes of a variable's components.
 *
 * A regular layout is a grid, kept as runs of equal extents on each axis, so its size does not grow
 * with the number of components. Any other is a list. A layout lives in an arena, never changes,
 * and may be copied by value while the arena lasts. */
#pragma once

#include "base/box.h"
#include "base/memory.h"

/* `count` neighbouring cells of one extent. */
typedef struct ckpt__cells {
    int64_t extent, count;
    int64_t first, offset; /* the first cell's number and place */
} ckpt__cells;

typedef struct ckpt__cuts {
    const ckpt__cells *runs;
    size_t run_count;
    size_t cell_count;
} ckpt__cuts;

/* A box that borrows its numbers. A NULL offset is the origin. */
typedef struct ckpt__region {
    size_t rank;
    const int64_t *offset;
    const int64_t *shape;
} ckpt__region;

static inline int64_t ckpt__region_start(const ckpt__region *box, size_t axis)
{
    return box->offset ? box->offset[axis] : 0;
}

typedef struct ckpt__layout {
    size_t count;             /* of components */
    size_t rank;              /* of the value, or of component 0 where they differ */
    const int64_t *shape;     /* likewise */
    size_t largest;           /* of values whose shapes differ, where an extent of 0 counts as 1 */
    bool tiled;               /* the components are boxes of one value, not values of their own */
    const ckpt__cuts *grid;   /* one for each axis; components are its cells, in C order */
    const ckpt__region *list; /* one for each component */
} ckpt__layout;               /* with neither, every component has the whole shape */

/* The constructors copy what they are given, and check it. */

/* `count` values of one shape. */
int ckpt__layout_whole(ckpt__arena *arena, size_t rank, const int64_t *shape, size_t count,
                       ckpt__layout *out);

/* `count` values whose shapes may differ. */
int ckpt__layout_ragged(ckpt__arena *arena, const ckpt__region *values, size_t count,
                        ckpt__layout *out);

/* An even split on one axis. */
int ckpt__layout_split(ckpt__arena *arena, size_t rank, const int64_t *shape, size_t axis,
                       size_t count, ckpt__layout *out);

/* The cuts of one axis of such a split. `runs` has room for two. */
void ckpt__cuts_evenly(int64_t length, int64_t parts, ckpt__cells *runs, ckpt__cuts *out);

/* A grid, from the `extent` and `count` of each axis's runs. */
int ckpt__layout_grid(ckpt__arena *arena, size_t rank, const int64_t *shape, const ckpt__cuts *axes,
                      ckpt__layout *out);

/* Boxes that must tile `shape`: the error names a place that none holds, or that two do. Their
 * order is kept, and the result is a grid if they are one. */
int ckpt__layout_tiles(ckpt__arena *arena, size_t rank, const int64_t *shape,
                       const ckpt__region *boxes, size_t count, ckpt__layout *out);

int ckpt__layout_copy(ckpt__arena *arena, const ckpt__layout *layout, ckpt__layout *out);

void ckpt__layout_box(const ckpt__layout *layout, size_t component, ckpt__box *out);
uint64_t ckpt__layout_elements(const ckpt__layout *layout, size_t component);

/* Visits each component of a tiled layout that shares an element with `box`, with its own box. */
typedef int (*ckpt__tile_fn)(void *context, size_t component, const ckpt__box *tile);
int ckpt__layout_overlaps(const ckpt__layout *layout, const ckpt__box *box, ckpt__tile_fn visit,
                          void *context);

/* Orders boxes of one rank by offset, then by shape. A grid's cells come out in C order. */
int ckpt__region_compare(const ckpt__region *a, const ckpt__region *b);
