#include "base/layout.h"

#include "base/tiling.h"

static int check_count(size_t count)
{
    if (count == 0)
        return ckpt__fail(CKPT_ERR_SHAPE, "a variable needs at least one component");
    if (count > CKPT_MAX_COMPONENTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "%zu components; the limit is %d", count,
                          CKPT_MAX_COMPONENTS);
    return CKPT_OK;
}

static int copy_list(ckpt__arena *arena, const ckpt__region *regions, ckpt__layout *layout)
{
    ckpt__region *list;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, list, layout->count));
    for (size_t i = 0; i < layout->count; i++) {
        list[i] = regions[i];
        CKPT_TRY(ckpt__arena_numbers(arena, list[i].rank, &list[i].shape));
        if (!layout->tiled)
            list[i].offset = NULL;
        if (list[i].offset)
            CKPT_TRY(ckpt__arena_numbers(arena, list[i].rank, &list[i].offset));
    }
    layout->list = list;
    return CKPT_OK;
}

int ckpt__layout_whole(ckpt__arena *arena, size_t rank, const int64_t *shape, size_t count,
                       ckpt__layout *out)
{
    CKPT_TRY(check_count(count));
    CKPT_TRY(ckpt__shape_check(rank, shape, 1, NULL));
    *out = (ckpt__layout){.count = count, .rank = rank, .shape = shape};
    return ckpt__arena_numbers(arena, rank, &out->shape);
}

static uint64_t size_without_zeros(const ckpt__region *value)
{
    uint64_t size = 1;
    for (size_t i = 0; i < value->rank; i++)
        size *= (uint64_t)CKPT_MAX(value->shape[i], 1);
    return size;
}

int ckpt__layout_ragged(ckpt__arena *arena, const ckpt__region *values, size_t count,
                        ckpt__layout *out)
{
    CKPT_TRY(check_count(count));
    CKPT_TRY(ckpt__layout_whole(arena, values->rank, values->shape, count, out));
    bool alike = true;
    for (size_t i = 1; i < count; i++) {
        CKPT_TRY(ckpt__shape_check(values[i].rank, values[i].shape, 1, NULL));
        alike &= ckpt__shape_equal(values[i].rank, values[i].shape, out->rank, out->shape);
        if (size_without_zeros(&values[i]) > size_without_zeros(&values[out->largest]))
            out->largest = i;
    }
    return alike ? CKPT_OK : copy_list(arena, values, out);
}

/* Copies one axis's runs, joins equal neighbours, and numbers the cells. */
static int copy_cuts(ckpt__arena *arena, const ckpt__cuts *given, int64_t length, ckpt__cuts *out)
{
    ckpt__cells *runs;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, runs, given->run_count));
    *out = (ckpt__cuts){.runs = runs};
    int64_t offset = 0;
    for (size_t i = 0; i < given->run_count; i++) {
        int64_t extent = given->runs[i].extent, count = given->runs[i].count;
        if (count == 0)
            continue;
        if (count < 0 || extent < 0 || extent > (length - offset) / count)
            return ckpt__fail(CKPT_ERR_SHAPE, "the shards do not fit in the shape");
        CKPT_TRY(check_count(out->cell_count + (size_t)count));
        if (out->run_count > 0 && runs[out->run_count - 1].extent == extent)
            runs[out->run_count - 1].count += count;
        else
            runs[out->run_count++] = (ckpt__cells){extent, count, (int64_t)out->cell_count, offset};
        out->cell_count += (size_t)count;
        offset += extent * count;
    }
    return offset == length ? CKPT_OK : ckpt__fail(CKPT_ERR_SHAPE, "the shards leave a gap");
}

int ckpt__layout_grid(ckpt__arena *arena, size_t rank, const int64_t *shape, const ckpt__cuts *axes,
                      ckpt__layout *out)
{
    ckpt__cuts *grid;
    CKPT_TRY(ckpt__layout_whole(arena, rank, shape, 1, out));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, grid, rank));
    for (size_t axis = 0; axis < rank; axis++) {
        CKPT_TRY(copy_cuts(arena, &axes[axis], shape[axis], &grid[axis]));
        out->count *= grid[axis].cell_count;
        CKPT_TRY(check_count(out->count));
    }
    out->tiled = true;
    out->grid = grid;
    return CKPT_OK;
}

void ckpt__cuts_evenly(int64_t length, int64_t parts, ckpt__cells *runs, ckpt__cuts *out)
{
    int64_t longer = length % parts;
    runs[0] = (ckpt__cells){.extent = length / parts + (longer > 0), .count = longer};
    runs[1] = (ckpt__cells){.extent = length / parts, .count = parts - longer};
    *out = (ckpt__cuts){.runs = runs, .run_count = 2};
}

int ckpt__layout_split(ckpt__arena *arena, size_t rank, const int64_t *shape, size_t axis,
                       size_t count, ckpt__layout *out)
{
    CKPT_TRY(check_count(count));
    CKPT_TRY(ckpt__shape_check(rank, shape, 1, NULL));
    if (axis >= rank)
        return ckpt__fail(CKPT_ERR_SHAPE, "the shape %s has no axis %zu to split",
                          ckpt__shape_text(rank, shape).text, axis);
    ckpt__cells runs[CKPT_MAX_RANK][2];
    ckpt__cuts axes[CKPT_MAX_RANK];
    for (size_t i = 0; i < rank; i++)
        ckpt__cuts_evenly(shape[i], i == axis ? (int64_t)count : 1, runs[i], &axes[i]);
    return ckpt__layout_grid(arena, rank, shape, axes, out);
}

/* Reads off the cuts that the boxes would have if they were a grid in C order. `cells` has room for
 * `2 * count + rank` runs. */
static bool guess_grid(size_t rank, const int64_t *shape, const ckpt__region *boxes, size_t count,
                       ckpt__cells *cells, ckpt__cuts *axes)
{
    size_t stride = 1;
    for (size_t axis = rank; axis-- > 0;) {
        size_t found = 0;
        int64_t end = 0;
        for (size_t i = 0; i < count && ckpt__region_start(&boxes[i], axis) == end; i += stride) {
            if (found > 0 && axis > 0 && shape[axis] == 0)
                break;
            cells[found++] = (ckpt__cells){.extent = boxes[i].shape[axis], .count = 1};
            end += boxes[i].shape[axis];
        }
        if (found == 0 || end != shape[axis])
            return false;
        axes[axis] = (ckpt__cuts){.runs = cells, .run_count = found};
        cells += found;
        stride *= found;
        if (stride > count)
            return false;
    }
    return stride == count;
}

static bool has_boxes(const ckpt__layout *layout, const ckpt__region *boxes)
{
    ckpt__box box;
    for (size_t i = 0; i < layout->count; i++) {
        ckpt__layout_box(layout, i, &box);
        if (ckpt__region_compare(&(ckpt__region){box.rank, box.offset, box.shape}, &boxes[i]) != 0)
            return false;
    }
    return true;
}

static int make_tiles(ckpt__arena *arena, size_t rank, const int64_t *shape,
                      const ckpt__region *boxes, size_t count, ckpt__cells *cells,
                      ckpt__layout *out)
{
    ckpt__cuts axes[CKPT_MAX_RANK];
    if (guess_grid(rank, shape, boxes, count, cells, axes)) {
        CKPT_TRY(ckpt__layout_grid(arena, rank, shape, axes, out));
        if (has_boxes(out, boxes))
            return CKPT_OK;
    }
    CKPT_TRY(ckpt__check_tiling(rank, shape, boxes, count));
    CKPT_TRY(ckpt__layout_whole(arena, rank, shape, count, out));
    out->tiled = true;
    return copy_list(arena, boxes, out);
}

int ckpt__layout_tiles(ckpt__arena *arena, size_t rank, const int64_t *shape,
                       const ckpt__region *boxes, size_t count, ckpt__layout *out)
{
    CKPT_TRY(check_count(count));
    CKPT_TRY(ckpt__shape_check(rank, shape, 1, NULL));
    for (size_t i = 0; i < count; i++) {
        ckpt__box box;
        if (boxes[i].rank != rank)
            return ckpt__fail(CKPT_ERR_SHAPE, "shard %zu has %zu axes, but the variable has %zu", i,
                              boxes[i].rank, rank);
        ckpt__box_set(&box, rank, boxes[i].offset, boxes[i].shape);
        CKPT_TRY(ckpt__box_check(&box, shape));
    }
    ckpt__cells *cells;
    CKPT_TRY(CKPT_ALLOC(cells, 2 * count + rank));
    int status = make_tiles(arena, rank, shape, boxes, count, cells, out);
    free(cells);
    return status;
}

int ckpt__layout_copy(ckpt__arena *arena, const ckpt__layout *layout, ckpt__layout *out)
{
    ckpt__layout from = *layout;
    if (from.grid)
        return ckpt__layout_grid(arena, from.rank, from.shape, from.grid, out);
    *out = from;
    CKPT_TRY(ckpt__arena_numbers(arena, from.rank, &out->shape));
    return from.list ? copy_list(arena, from.list, out) : CKPT_OK;
}

/* The last run that starts at or before a cell's number, or a coordinate. */
static const ckpt__cells *find_run(const ckpt__cuts *cuts, int64_t key, bool by_coordinate)
{
    size_t low = 0, high = cuts->run_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        const ckpt__cells *run = &cuts->runs[middle];
        *((by_coordinate ? run->offset : run->first) <= key ? &low : &high) = middle;
    }
    return &cuts->runs[low];
}

void ckpt__layout_box(const ckpt__layout *layout, size_t component, ckpt__box *out)
{
    if (layout->list) {
        const ckpt__region *region = &layout->list[component];
        ckpt__box_set(out, region->rank, region->offset, region->shape);
        return;
    }
    ckpt__box_set(out, layout->rank, NULL, layout->shape);
    for (size_t axis = layout->grid ? layout->rank : 0; axis-- > 0;) {
        const ckpt__cuts *cuts = &layout->grid[axis];
        int64_t cell = (int64_t)(component % cuts->cell_count);
        const ckpt__cells *run = find_run(cuts, cell, false);
        out->offset[axis] = run->offset + (cell - run->first) * run->extent;
        out->shape[axis] = run->extent;
        component /= cuts->cell_count;
    }
}

uint64_t ckpt__layout_elements(const ckpt__layout *layout, size_t component)
{
    ckpt__box box;
    ckpt__layout_box(layout, component, &box);
    return ckpt__shape_elements(box.rank, box.shape);
}

static size_t cell_at(const ckpt__cuts *cuts, int64_t coordinate)
{
    const ckpt__cells *run = find_run(cuts, coordinate, true);
    return (size_t)(run->first + (coordinate - run->offset) / run->extent);
}

struct overlap_search {
    const ckpt__layout *layout;
    const ckpt__box *box;
    ckpt__tile_fn visit;
    void *context;
};

static int visit_if_overlapping(const struct overlap_search *search, size_t component)
{
    ckpt__box tile, shared;
    ckpt__layout_box(search->layout, component, &tile);
    if (!ckpt__box_intersect(&tile, search->box, &shared))
        return CKPT_OK;
    return search->visit(search->context, component, &tile);
}

static int visit_cells(const struct overlap_search *search, size_t axis, size_t outer)
{
    const ckpt__box *box = search->box;
    if (axis == box->rank)
        return visit_if_overlapping(search, outer);
    const ckpt__cuts *cuts = &search->layout->grid[axis];
    size_t last = cell_at(cuts, box->offset[axis] + box->shape[axis] - 1);
    for (size_t cell = cell_at(cuts, box->offset[axis]); cell <= last; cell++)
        CKPT_TRY(visit_cells(search, axis + 1, outer * cuts->cell_count + cell));
    return CKPT_OK;
}

int ckpt__layout_overlaps(const ckpt__layout *layout, const ckpt__box *box, ckpt__tile_fn visit,
                          void *context)
{
    struct overlap_search search = {layout, box, visit, context};
    if (ckpt__shape_elements(box->rank, box->shape) == 0)
        return CKPT_OK;
    if (layout->grid)
        return visit_cells(&search, 0, 0);
    for (size_t i = 0; i < layout->count; i++)
        CKPT_TRY(visit_if_overlapping(&search, i));
    return CKPT_OK;
}

int ckpt__region_compare(const ckpt__region *a, const ckpt__region *b)
{
    for (size_t axis = 0; axis < a->rank; axis++)
        if (ckpt__region_start(a, axis) != ckpt__region_start(b, axis))
            return CKPT_COMPARE(ckpt__region_start(a, axis), ckpt__region_start(b, axis));
    for (size_t axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis])
            return CKPT_COMPARE(a->shape[axis], b->shape[axis]);
    return 0;
}
