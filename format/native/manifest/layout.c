#include "format/native/manifest/layout.h"

static json_t *cuts_to_json(const ckpt__cuts *cuts)
{
    json_t *runs = json_array();
    for (const ckpt__cells *run = cuts->runs; run < cuts->runs + cuts->run_count; run++)
        runs =
            ckpt__json_append(runs, ckpt__json_integers((int64_t[]){run->extent, run->count}, 2));
    return runs;
}

static json_t *component_to_json(const ckpt__layout *layout, size_t component)
{
    ckpt__box box;
    ckpt__layout_box(layout, component, &box);
    json_t *shape = ckpt__json_integers(box.shape, box.rank);
    if (!layout->tiled)
        return shape;
    json_t *object =
        ckpt__json_set(json_object(), "offset", ckpt__json_integers(box.offset, box.rank));
    return ckpt__json_set(object, "shape", shape);
}

json_t *ckpt__layout_to_json(const ckpt__layout *layout)
{
    json_t *object =
        ckpt__json_set(json_object(), "shape", ckpt__json_integers(layout->shape, layout->rank));
    if (!layout->grid && !layout->list)
        return ckpt__json_set(object, "copies", json_integer((json_int_t)layout->count));
    json_t *items = json_array();
    for (size_t i = 0; i < (layout->grid ? layout->rank : layout->count); i++)
        items = ckpt__json_append(items, layout->grid ? cuts_to_json(&layout->grid[i])
                                                      : component_to_json(layout, i));
    return ckpt__json_set(object,
                          layout->grid    ? "grid"
                          : layout->tiled ? "boxes"
                                          : "shapes",
                          items);
}

void ckpt__put_layout_key(ckpt__buffer *buffer, const ckpt__layout *layout)
{
    uint64_t head[] = {layout->count, layout->rank, layout->tiled, !layout->grid, !layout->list};
    ckpt__put(buffer, head, sizeof head);
    ckpt__put(buffer, layout->shape, layout->rank * sizeof *layout->shape);
    for (size_t axis = 0; layout->grid && axis < layout->rank; axis++) {
        const ckpt__cuts *cuts = &layout->grid[axis];
        ckpt__put_u64(buffer, cuts->run_count);
        ckpt__put(buffer, cuts->runs, cuts->run_count * sizeof *cuts->runs);
    }
    for (size_t i = 0; layout->list && i < layout->count; i++) {
        ckpt__box box;
        ckpt__layout_box(layout, i, &box);
        ckpt__put_u64(buffer, box.rank);
        ckpt__put(buffer, box.offset, box.rank * sizeof *box.offset);
        ckpt__put(buffer, box.shape, box.rank * sizeof *box.shape);
    }
}

static int malformed(const char *member)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "a layout's \"%s\" is malformed", member);
}

int ckpt__count_components(ckpt__json array, size_t *out)
{
    if ((*out = ckpt__json_count(array)) > CKPT_MAX_COMPONENTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "%zu components; the limit is %d", *out,
                          CKPT_MAX_COMPONENTS);
    return CKPT_OK;
}

static int parse_cuts(ckpt__arena *scratch, ckpt__json array, ckpt__cuts *out)
{
    ckpt__cells *run;
    CKPT_TRY(ckpt__count_components(array, &out->run_count));
    CKPT_TRY(CKPT_ARENA_ALLOC(scratch, run, out->run_count));
    out->runs = run;
    for (ckpt__json at = ckpt__json_first(array); at; at = ckpt__json_next(at)) {
        int64_t pair[CKPT_MAX_RANK];
        size_t length;
        if (ckpt__json_shape(at, &length, pair) != CKPT_OK || length != 2)
            return malformed("grid");
        *run++ = (ckpt__cells){.extent = pair[0], .count = pair[1]};
    }
    return CKPT_OK;
}

static int parse_grid(ckpt__arena *scratch, ckpt__json grid, size_t rank, ckpt__cuts *axes)
{
    if (!ckpt__json_is(grid, CKPT__JSON_ARRAY) || ckpt__json_count(grid) != rank)
        return malformed("grid");
    for (ckpt__json at = ckpt__json_first(grid); at; at = ckpt__json_next(at))
        CKPT_TRY(parse_cuts(scratch, at, axes++));
    return CKPT_OK;
}

static int parse_numbers(ckpt__arena *scratch, ckpt__json array, size_t *rank, const int64_t **out)
{
    int64_t numbers[CKPT_MAX_RANK];
    CKPT_TRY(ckpt__json_shape(array, rank, numbers));
    *out = ckpt__arena_copy(scratch, numbers, *rank * sizeof *numbers);
    return *out ? CKPT_OK : CKPT_ERR_MEMORY;
}

static int parse_box(ckpt__arena *scratch, ckpt__json value, ckpt__region *out)
{
    ckpt__json_keys box;
    size_t rank;
    ckpt__json_list_keys(value, &box);
    CKPT_TRY(parse_numbers(scratch, ckpt__json_get(&box, "shape"), &out->rank, &out->shape));
    CKPT_TRY(parse_numbers(scratch, ckpt__json_get(&box, "offset"), &rank, &out->offset));
    return rank == out->rank ? CKPT_OK : malformed("boxes");
}

static int parse_regions(ckpt__arena *scratch, ckpt__json array, bool tiled, ckpt__region **out,
                         size_t *count)
{
    CKPT_TRY(ckpt__count_components(array, count));
    CKPT_TRY(CKPT_ARENA_ALLOC(scratch, *out, *count));
    ckpt__region *region = *out;
    for (ckpt__json at = ckpt__json_first(array); at; at = ckpt__json_next(at), region++)
        CKPT_TRY(tiled ? parse_box(scratch, at, region)
                       : parse_numbers(scratch, at, &region->rank, &region->shape));
    return CKPT_OK;
}

static int parse(ckpt__arena *arena, ckpt__arena *scratch, const ckpt__json_keys *object,
                 ckpt__layout *out)
{
    ckpt__json copies = ckpt__json_get(object, "copies"), grid = ckpt__json_get(object, "grid");
    ckpt__json boxes = ckpt__json_get(object, "boxes"), shapes = ckpt__json_get(object, "shapes");
    int64_t shape[CKPT_MAX_RANK], number;
    size_t rank, count;
    CKPT_TRY(ckpt__json_shape(ckpt__json_get(object, "shape"), &rank, shape));
    if (!!copies + !!grid + !!boxes + !!shapes != 1)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "a layout must have one of copies, shapes, grid and boxes");
    if (copies)
        return ckpt__json_integer(copies, &number) && number > 0
                   ? ckpt__layout_whole(arena, rank, shape, (size_t)number, out)
                   : malformed("copies");
    if (grid) {
        ckpt__cuts axes[CKPT_MAX_RANK];
        CKPT_TRY(parse_grid(scratch, grid, rank, axes));
        return ckpt__layout_grid(arena, rank, shape, axes, out);
    }
    ckpt__region *regions;
    CKPT_TRY(parse_regions(scratch, boxes ? boxes : shapes, boxes != NULL, &regions, &count));
    return boxes ? ckpt__layout_tiles(arena, rank, shape, regions, count, out)
                 : ckpt__layout_ragged(arena, regions, count, out);
}

int ckpt__layout_from_json(ckpt__arena *arena, ckpt__json value, ckpt__layout *out)
{
    ckpt__arena scratch = {0};
    ckpt__json_keys object;
    ckpt__json_list_keys(value, &object);
    int status = parse(arena, &scratch, &object, out);
    ckpt__arena_clear(&scratch);
    return status;
}
