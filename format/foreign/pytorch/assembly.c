#include "format/foreign/pytorch/assembly.h"

#include "format/foreign/pytorch/tree.h"
#include "format/storage/folder.h"

#include <fnmatch.h>
#include <string.h>

int ckpt__dcp_item_named(ckpt__dcp_assembly *assembly, const char *name, ckpt__dcp_item **out)
{
    size_t at = ckpt__index_find(&assembly->names, name);
    if (at == CKPT__NONE) {
        at = assembly->items.count;
        CKPT_TRY(ckpt__pickles_spend(&assembly->pickles, 4 * sizeof **out));
        CKPT_TRY(CKPT_PUSH(&assembly->items, (ckpt__dcp_item){.name = name}));
        CKPT_TRY(ckpt__index_put(&assembly->names, name, at));
    }
    *out = &assembly->items.items[at];
    return CKPT_OK;
}

int ckpt__dcp_add_chunk(ckpt__dcp_assembly *assembly, ckpt__dcp_item *item, ckpt__dcp_chunk chunk)
{
    ckpt__region *box = &chunk.box;
    CKPT_TRY(ckpt__pickles_spend(&assembly->pickles, 4 * sizeof chunk + 32 * box->rank));
    CKPT_TRY(ckpt__arena_numbers(&assembly->pickles.arena, box->rank, &box->offset));
    CKPT_TRY(ckpt__arena_numbers(&assembly->pickles.arena, box->rank, &box->shape));
    return CKPT_PUSH(&item->chunks, chunk);
}

static int compare_chunks(const void *a, const void *b)
{
    const ckpt__dcp_chunk *left = a, *right = b;
    int order = ckpt__region_compare(&left->box, &right->box);
    return order ? order : CKPT_COMPARE(left->file, right->file);
}

/* Sorts the chunks, less the empty and the repeated ones. */
static void keep_distinct(ckpt__dcp_item *item)
{
    ckpt__dcp_chunk *chunks = item->chunks.items;
    size_t kept = 0;
    ckpt__sort(chunks, item->chunks.count, sizeof *chunks, compare_chunks);
    for (size_t i = 0; i < item->chunks.count; i++)
        if (ckpt__shape_elements(chunks[i].box.rank, chunks[i].box.shape) > 0 &&
            (kept == 0 || ckpt__region_compare(&chunks[kept - 1].box, &chunks[i].box) != 0))
            chunks[kept++] = chunks[i];
    item->chunks.count = kept;
}

static int find_shape(const ckpt__dcp_item *item, int64_t *shape)
{
    size_t rank = item->whole.rank, element_size = ckpt_dtype_size(item->dtype);
    for (size_t axis = 0; axis < rank; axis++)
        shape[axis] = item->whole.shape ? item->whole.shape[axis] : 0;
    for (size_t i = 0; i < item->chunks.count; i++) {
        const ckpt__region *box = &item->chunks.items[i].box;
        if (box->rank != rank)
            return ckpt__fail(CKPT_ERR_SHAPE, "its chunks differ in their numbers of axes");
        CKPT_TRY(ckpt__shape_check(rank, box->shape, element_size, NULL));
        for (size_t axis = 0; axis < rank && !item->whole.shape; axis++)
            if (box->offset[axis] <= INT64_MAX - box->shape[axis])
                shape[axis] = CKPT_MAX(shape[axis], box->offset[axis] + box->shape[axis]);
    }
    return ckpt__shape_check(rank, shape, element_size, NULL);
}

static int lay_out(ckpt__dcp_assembly *assembly, ckpt__dcp_item *item, ckpt__entry *entry)
{
    ckpt__arena *arena = &assembly->torch->source.catalog.arena;
    size_t rank = item->whole.rank;
    int64_t shape[CKPT_MAX_RANK];
    ckpt__region *boxes;
    CKPT_TRY(find_shape(item, shape));
    keep_distinct(item);
    if (item->chunks.count == 0 && ckpt__shape_elements(rank, shape) > 0)
        return ckpt__fail(CKPT_ERR_SHAPE, "none of its values are stored");
    CKPT_TRY(CKPT_ARENA_ALLOC(&assembly->pickles.arena, boxes, item->chunks.count));
    for (size_t i = 0; i < item->chunks.count; i++)
        boxes[i] = item->chunks.items[i].box;
    if (item->chunks.count > 0)
        CKPT_TRY(ckpt__layout_tiles(arena, rank, shape, boxes, item->chunks.count, &entry->layout));
    entry->kind = item->chunks.count > 1 ? CKPT_SHARDED : CKPT_PLAIN;
    return entry->kind == CKPT_PLAIN ? ckpt__layout_whole(arena, rank, shape, 1, &entry->layout)
                                     : CKPT_OK;
}

static int make_tensor(ckpt__dcp_assembly *assembly, ckpt__dcp_item *item)
{
    ckpt__arena *arena = &assembly->torch->source.catalog.arena;
    ckpt__torch_tensor *tensors;
    ckpt__entry *entry;
    uint32_t *files;
    CKPT_TRY(CKPT_ARENA_ALLOC(&assembly->pickles.arena, entry, 1));
    int status = lay_out(assembly, item, entry);
    if (status == CKPT_ERR_SHAPE || status == CKPT_ERR_ARGUMENT)
        return ckpt__prefix_error(CKPT_ERR_DAMAGED, "its chunks do not make it up, so a file may "
                                                    "be missing");
    CKPT_TRY(status);
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, tensors, entry->layout.count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, files, entry->layout.count));
    for (size_t i = 0; i < item->chunks.count; i++) {
        tensors[i] = item->chunks.items[i].tensor;
        files[i] = item->chunks.items[i].file;
    }
    if (item->chunks.count == 0)
        CKPT_TRY(ckpt__torch_storage_new(assembly->torch, 0, &tensors->storage));
    entry->dtype = item->dtype;
    entry->detail = tensors;
    entry->files = files;
    return ckpt__pickled_new(&assembly->pickles,
                             (ckpt__pickled){.kind = CKPT__PICKLED_EXTERNAL, .external = entry},
                             &item->value);
}

/* DCP flattens lists by position, and dicts by the text of their keys. */
static uint8_t container_for(const ckpt__pickled *key)
{
    return key->kind == CKPT__PICKLED_INT ? CKPT__PICKLED_LIST : CKPT__PICKLED_DICT;
}

static int find_in_list(ckpt__pickles *pickles, ckpt__pickled *list, int64_t index, size_t *out)
{
    ckpt__pickled *none;
    if (index < 0 || index >= CKPT_MAX_VARIABLES)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its path has an impossible position");
    CKPT_TRY(ckpt__pickled_new(pickles, (ckpt__pickled){0}, &none));
    while (list->count <= index)
        CKPT_TRY(ckpt__pickled_append(pickles, list, none));
    *out = (size_t)index;
    return CKPT_OK;
}

static int find_in_dict(ckpt__dcp_assembly *assembly, ckpt__pickled *dict, ckpt__pickled *key,
                        size_t *out)
{
    size_t size = sizeof dict + key->count;
    ckpt__pickled *none;
    void *bytes;
    CKPT_TRY(ckpt__pickles_allocate(&assembly->pickles, size, &bytes));
    memcpy(mempcpy(bytes, &dict, sizeof dict), key->bytes, key->count);
    if ((*out = ckpt__index_find_bytes(&assembly->containers, bytes, size)) != CKPT__NONE)
        return CKPT_OK;
    CKPT_TRY(ckpt__pickled_new(&assembly->pickles, (ckpt__pickled){0}, &none));
    CKPT_TRY(ckpt__pickled_append(&assembly->pickles, dict, key));
    CKPT_TRY(ckpt__pickled_append(&assembly->pickles, dict, none));
    return ckpt__index_put_bytes(&assembly->containers, bytes, size, *out = dict->count - 1);
}

/* Moves `*slot` from a container to its place for a key. A container is made where there is None.
 */
static int step_into(ckpt__dcp_assembly *assembly, ckpt__pickled ***slot, ckpt__pickled *key)
{
    size_t at = 0;
    if ((**slot)->kind == CKPT__PICKLED_NONE)
        CKPT_TRY(ckpt__pickled_new(&assembly->pickles, (ckpt__pickled){.kind = container_for(key)},
                                   *slot));
    ckpt__pickled *container = **slot;
    if (container->kind != container_for(key) ||
        (key->kind != CKPT__PICKLED_INT && !ckpt__pickled_is_text(key)))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its path does not fit the others");
    CKPT_TRY(container->kind == CKPT__PICKLED_LIST
                 ? find_in_list(&assembly->pickles, container, key->integer, &at)
                 : find_in_dict(assembly, container, key, &at));
    *slot = &container->items[at];
    return CKPT_OK;
}

static int place(ckpt__dcp_assembly *assembly, ckpt__pickled **slot, ckpt__dcp_item *item)
{
    ckpt__pickled name = {.kind = CKPT__PICKLED_TEXT,
                          .count = (uint32_t)strlen(item->name),
                          .bytes = item->name},
                  *key;
    if (item->dtype != CKPT_DTYPE_NONE)
        CKPT_TRY(make_tensor(assembly, item));
    if (!item->value)
        return CKPT_OK;
    if (ckpt__pickled_length(item->path) == 0) {
        CKPT_TRY(ckpt__pickled_new(&assembly->pickles, name, &key));
        CKPT_TRY(step_into(assembly, &slot, key));
    }
    for (size_t i = 0; i < ckpt__pickled_length(item->path); i++)
        CKPT_TRY(step_into(assembly, &slot, ckpt__pickled_at(item->path, i)));
    if ((*slot)->kind != CKPT__PICKLED_NONE)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its path is also that of another value");
    *slot = item->value;
    return CKPT_OK;
}

int ckpt__dcp_assemble(ckpt__dcp_assembly *assembly)
{
    ckpt__pickled *root;
    CKPT_TRY(
        ckpt__pickled_new(&assembly->pickles, (ckpt__pickled){.kind = CKPT__PICKLED_DICT}, &root));
    for (size_t i = 0; i < assembly->items.count; i++) {
        ckpt__dcp_item *item = &assembly->items.items[i];
        CKPT_TRY(ckpt__prefix_error(place(assembly, &root, item), "%s", item->name));
    }
    return ckpt__torch_add_tree(assembly->torch, &assembly->pickles, root);
}

void ckpt__dcp_assembly_clear(ckpt__dcp_assembly *assembly)
{
    for (size_t i = 0; i < assembly->items.count; i++)
        CKPT_CLEAR(&assembly->items.items[i].chunks);
    CKPT_CLEAR(&assembly->items);
    ckpt__index_clear(&assembly->names);
    ckpt__index_clear(&assembly->containers);
    ckpt__pickles_clear(&assembly->pickles);
}

int ckpt__dcp_each_file(const ckpt__probe *sibling, const char *pattern, ckpt__probed_fn add,
                        void *context)
{
    ckpt__listing listing = {0};
    char *folder;
    CKPT_TRY(ckpt__path_parent(sibling->file.path, &folder));
    int status = ckpt__folder_list(folder, &listing);
    for (size_t i = 0; i < listing.names.count && status == CKPT_OK; i++)
        if (fnmatch(pattern, listing.names.items[i], 0) == 0)
            status = ckpt__probe_beside(sibling, listing.names.items[i], add, context);
    ckpt__listing_clear(&listing);
    free(folder);
    return status;
}
