#include "format/native/manifest_layout.h"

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

static int parse_cuts(ckpt__arena *scratch, const json_t *array, ckpt__cuts *out)
{
    ckpt__cells *runs;
    CKPT_TRY(CKPT_ARENA_ALLOC(scratch, runs, json_array_size(array)));
    *out = (ckpt__cuts){.runs = runs, .run_count = json_array_size(array)};
    for (size_t i = 0; i < out->run_count; i++) {
        int64_t pair[CKPT_MAX_RANK];
        size_t length;
        if (ckpt__json_shape(json_array_get(array, i), &length, pair) != CKPT_OK || length != 2)
            return malformed("grid");
        runs[i] = (ckpt__cells){.extent = pair[0], .count = pair[1]};
    }
    return CKPT_OK;
}

static int parse_numbers(ckpt__arena *scratch, const json_t *array, size_t *rank,
                         const int64_t **out)
{
    int64_t numbers[CKPT_MAX_RANK];
    CKPT_TRY(ckpt__json_shape(array, rank, numbers));
    *out = ckpt__arena_copy(scratch, numbers, *rank * sizeof *numbers);
    return *out ? CKPT_OK : CKPT_ERR_MEMORY;
}

static int parse_regions(ckpt__arena *scratch, const json_t *array, bool tiled, ckpt__region **out)
{
    CKPT_TRY(CKPT_ARENA_ALLOC(scratch, *out, json_array_size(array)));
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        ckpt__region *region = &(*out)[i];
        CKPT_TRY(parse_numbers(scratch, tiled ? json_object_get(item, "shape") : item,
                               &region->rank, &region->shape));
        size_t rank = region->rank;
        if (tiled)
            CKPT_TRY(
                parse_numbers(scratch, json_object_get(item, "offset"), &rank, &region->offset));
        if (rank != region->rank)
            return malformed("boxes");
    }
    return CKPT_OK;
}

static int parse(ckpt__arena *arena, ckpt__arena *scratch, const json_t *object, ckpt__layout *out)
{
    const json_t *copies = json_object_get(object, "copies"),
                 *grid = json_object_get(object, "grid");
    const json_t *boxes = json_object_get(object, "boxes");
    const json_t *list = boxes ? boxes : json_object_get(object, "shapes");
    int64_t shape[CKPT_MAX_RANK];
    size_t rank;
    CKPT_TRY(ckpt__json_shape(json_object_get(object, "shape"), &rank, shape));
    if (copies)
        return ckpt__layout_whole(arena, rank, shape, (size_t)json_integer_value(copies), out);
    if (grid) {
        ckpt__cuts axes[CKPT_MAX_RANK];
        if (!json_is_array(grid) || json_array_size(grid) != rank)
            return malformed("grid");
        for (size_t i = 0; i < rank; i++)
            CKPT_TRY(parse_cuts(scratch, json_array_get(grid, i), &axes[i]));
        return ckpt__layout_grid(arena, rank, shape, axes, out);
    }
    ckpt__region *regions;
    CKPT_TRY(parse_regions(scratch, list, boxes != NULL, &regions));
    if (boxes)
        return ckpt__layout_tiles(arena, rank, shape, regions, json_array_size(list), out);
    return ckpt__layout_ragged(arena, regions, json_array_size(list), out);
}

int ckpt__layout_from_json(ckpt__arena *arena, const json_t *object, ckpt__layout *out)
{
    ckpt__arena scratch = {0};
    int status = parse(arena, &scratch, object, out);
    ckpt__arena_clear(&scratch);
    return status;
}
