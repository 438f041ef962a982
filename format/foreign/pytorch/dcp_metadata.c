/* DCP's pickled metadata: each name's dtype, shape and chunks, and where those are stored. */
#include "format/foreign/pytorch/pytorch.h"

#include "base/text.h"
#include "format/foreign/pytorch/assembly.h"
#include "format/foreign/pytorch/dcp.h"
#include "format/foreign/pytorch/dcp_files.h"
#include "format/foreign/pytorch/tensor.h"
#include "format/storage/folder.h"

#include <inttypes.h>
#include <string.h>

enum {
    ARCHIVE_OVERHEAD = 1 << 20 /* the most that an archive of one chunk has beside its values */
};

struct opening {
    ckpt__dcp_assembly assembly;
    ckpt__pickles *pickles;
    ckpt__catalog *catalog;
    ckpt__index files;  /* by name */
    ckpt__index places; /* in `storage_data`, by name and offset */
    const ckpt__pickled *storage_data;
    ckpt__dcp_files remote;
    bool has_images;
};

static int invalid(const char *what)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "the metadata has no valid %s", what);
}

static int text_of(struct opening *opening, const ckpt__pickled *value, const char *what,
                   const char **out)
{
    CKPT_TRY(ckpt__pickled_text(opening->pickles, value, out));
    return *out ? CKPT_OK : invalid(what);
}

static int make_key(struct opening *opening, const char *name, const ckpt__box *box, void **key,
                    size_t *size)
{
    size_t length = strlen(name) + 1;
    *size = length + box->rank * sizeof(int64_t);
    CKPT_TRY(ckpt__pickles_allocate(opening->pickles, *size, key));
    memcpy(mempcpy(*key, name, length), box->offset, *size - length);
    return CKPT_OK;
}

static int index_places(struct opening *opening)
{
    const ckpt__pickled *data = opening->storage_data;
    ckpt__index_clear(&opening->places);
    for (size_t i = 0; i < data->count; i += 2) {
        const ckpt__pickled *offset = ckpt__pickled_get(data->items[i], "offset");
        const char *name;
        ckpt__box box = {0};
        void *key;
        size_t size;
        CKPT_TRY(text_of(opening, ckpt__pickled_get(data->items[i], "fqn"), "name", &name));
        if (ckpt__pickled_length(offset) > 0 && !ckpt__pickled_shape(offset, &box.rank, box.offset))
            return invalid("offset");
        CKPT_TRY(make_key(opening, name, &box, &key, &size));
        CKPT_TRY(ckpt__index_put_bytes(&opening->places, key, size, i + 1));
    }
    return CKPT_OK;
}

static int add_file(struct opening *opening, const char *name)
{
    ckpt__catalog *catalog = opening->catalog;
    const ckpt__file *open = ckpt__dcp_files_find(&opening->remote, name);
    ckpt__facts facts = {0};
    char *path;
    if (ckpt__path_leads_out(name))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its file '%s' is outside the folder", name);
    CKPT_TRY(ckpt__path_join(catalog->folder, name, &path));
    if (open)
        facts = (ckpt__facts){.size = open->size, .version = open->version};
    int status = open ? CKPT_OK : ckpt__examine(path, &facts);
    free(path);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the file %s is missing", name);
    CKPT_TRY(status);
    CKPT_TRY(ckpt__index_put(&opening->files, name, catalog->files.count));
    return ckpt__catalog_add_version(catalog, name, facts.size, &facts.version);
}

static int parse_packing(const ckpt__pickled *transforms, ckpt__torch_packing *out)
{
    const ckpt__pickled *first = ckpt__pickled_at(transforms, 0);
    *out = first ? CKPT__TORCH_ZSTD : CKPT__TORCH_PLAIN;
    if (!first ||
        (ckpt__pickled_length(transforms) == 1 && ckpt__pickled_equals(first, "stream.zstd/1")))
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is stored through a transform other than zstd");
}

static int find_range(struct opening *opening, const char *name, const ckpt__box *box,
                      ckpt__torch_range *out)
{
    const char *file;
    int64_t offset, length;
    void *key;
    size_t size;
    CKPT_TRY(make_key(opening, name, box, &key, &size));
    size_t at = ckpt__index_find_bytes(&opening->places, key, size);
    const ckpt__pickled *info = at == CKPT__NONE ? NULL : opening->storage_data->items[at];
    CKPT_TRY(text_of(opening, ckpt__pickled_get(info, "relative_path"), "file for it", &file));
    if (!ckpt__pickled_count(ckpt__pickled_get(info, "offset"), &offset) ||
        !ckpt__pickled_count(ckpt__pickled_get(info, "length"), &length))
        return invalid("range for it");
    if (ckpt__index_find(&opening->files, file) == CKPT__NONE)
        CKPT_TRY(add_file(opening, file));
    *out = (ckpt__torch_range){.file = (uint32_t)ckpt__index_find(&opening->files, file),
                               .offset = (uint64_t)offset,
                               .size = (uint64_t)length,
                               .most_unpacked = CKPT_MAX_HEADER_BYTES / 2};
    uint64_t file_size = opening->catalog->files.items[out->file].size;
    if (out->offset + out->size > file_size)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "the file %s is cut short: it has %" PRIu64 " bytes, and needs %" PRIu64,
                          file, file_size, out->offset + out->size);
    CKPT_TRY(parse_packing(ckpt__pickled_get(info, "transform_descriptors"), &out->packing));
    opening->assembly.torch->type.sequential |= out->packing != CKPT__TORCH_PLAIN;
    return CKPT_OK;
}

static int add_chunk(struct opening *opening, ckpt__dcp_item *item, const ckpt__pickled *chunk)
{
    ckpt__arena *arena = &opening->assembly.torch->arena;
    ckpt__dcp_place *place;
    ckpt__box box;
    size_t rank;
    uint64_t bytes;
    if (!ckpt__pickled_shape(ckpt__pickled_get(chunk, "offsets"), &rank, box.offset) ||
        !ckpt__pickled_shape(ckpt__pickled_get(chunk, "sizes"), &box.rank, box.shape) ||
        rank != box.rank ||
        ckpt__shape_check(rank, box.shape, ckpt_dtype_size(item->dtype), &bytes) != CKPT_OK)
        return invalid("chunk");
    if (bytes == 0)
        return CKPT_OK;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, place, 1));
    CKPT_TRY(ckpt__pickles_spend(opening->pickles, strlen(item->name)));
    CKPT_TRY(ckpt__arena_text(arena, item->name, &place->name));
    CKPT_TRY(find_range(opening, item->name, &box, &place->range));
    place->range.most_unpacked = bytes + ARCHIVE_OVERHEAD;
    /* In a safetensors image, a tensor's length is that of its values alone. */
    opening->has_images |= place->range.size == bytes;
    return ckpt__dcp_add_chunk(
        &opening->assembly, item,
        (ckpt__dcp_chunk){{rank, box.offset, box.shape}, place->range.file, {.unresolved = place}});
}

/* The properties are pickled as a tuple, and by old versions as a dict. */
static const ckpt__pickled *dtype_in(const ckpt__pickled *properties)
{
    const ckpt__pickled *named = ckpt__pickled_get(properties, "dtype");
    return named || !ckpt__pickled_is(properties, CKPT__PICKLED_OBJECT)
               ? named
               : ckpt__pickled_at(properties->object->state, 0);
}

static int add_tensor(struct opening *opening, ckpt__dcp_item *item, const ckpt__pickled *about)
{
    const ckpt__pickled *chunks = ckpt__pickled_get(about, "chunks");
    ckpt_dtype dtype;
    ckpt__box whole;
    int status = ckpt__torch_dtype_parse(dtype_in(ckpt__pickled_get(about, "properties")), &dtype);
    if (status == CKPT_ERR_UNSUPPORTED)
        return ckpt__catalog_leave_out(opening->catalog, item->name);
    CKPT_TRY(status);
    if (!ckpt__pickled_shape(ckpt__pickled_get(about, "size"), &whole.rank, whole.shape))
        return invalid("size");
    if (item->value || (item->dtype && (item->dtype != dtype ||
                                        !ckpt__shape_equal(whole.rank, whole.shape,
                                                           item->whole.rank, item->whole.shape))))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the ranks' metadata disagree on its dtype or shape");
    item->dtype = dtype;
    item->whole = (ckpt__region){whole.rank, NULL, whole.shape};
    CKPT_TRY(ckpt__arena_numbers(&opening->pickles->arena, whole.rank, &item->whole.shape));
    for (size_t i = 0; i < ckpt__pickled_length(chunks); i++) {
        CKPT_TRY(ckpt__pickles_spend(opening->pickles, sizeof whole));
        CKPT_TRY(add_chunk(opening, item, ckpt__pickled_at(chunks, i)));
    }
    return CKPT_OK;
}

/* Any other value is pickled by itself. Where several ranks have it, the first one's is read. */
static int add_value(struct opening *opening, ckpt__dcp_item *item)
{
    ckpt__file file = {0};
    ckpt__torch_saved saved = {.torch = opening->assembly.torch, .pickles = opening->pickles};
    if (item->value || item->dtype)
        return CKPT_OK;
    CKPT_TRY(find_range(opening, item->name, &(ckpt__box){0}, &saved.range));
    saved.file = ckpt__dcp_files_find(&opening->remote,
                                      opening->catalog->files.items[saved.range.file].name);
    if (!saved.file) {
        CKPT_TRY(ckpt__open_catalog_file(opening->catalog, saved.range.file, &file));
        saved.file = &file;
    }
    int status = ckpt__prefix_error(ckpt__torch_read_archive(&saved), "%s", saved.file->path);
    ckpt__file_close(&file);
    item->value = saved.root;
    return status;
}

static int add_item(struct opening *opening, ckpt__pickled *const *pair)
{
    ckpt__dcp_item *item;
    const char *name;
    CKPT_TRY(text_of(opening, pair[0], "name", &name));
    CKPT_TRY(ckpt__dcp_item_named(&opening->assembly, name, &item));
    bool is_tensor = ckpt__pickled_get(pair[1], "chunks");
    return ckpt__prefix_error(
        is_tensor ? add_tensor(opening, item, pair[1]) : add_value(opening, item), "%s", name);
}

static int add_paths(struct opening *opening, const ckpt__pickled *paths)
{
    for (size_t i = 0; ckpt__pickled_is(paths, CKPT__PICKLED_DICT) && i < paths->count; i += 2) {
        const ckpt__pickled *name = paths->items[i];
        CKPT_TRY(ckpt__pickles_spend(opening->pickles, name->count));
        size_t at = ckpt__pickled_is_text(name)
                        ? ckpt__index_find_bytes(&opening->assembly.names, name->bytes, name->count)
                        : CKPT__NONE;
        if (at != CKPT__NONE)
            opening->assembly.items.items[at].path = paths->items[i + 1];
    }
    return CKPT_OK;
}

static int parse_metadata(struct opening *opening, const ckpt__probe *probe)
{
    ckpt__pickled *metadata;
    void *bytes;
    CKPT_TRY(ckpt__pickles_add_input(opening->pickles, probe->file.size, &bytes));
    CKPT_TRY(ckpt__file_read(&probe->file, bytes, probe->file.size, 0));
    ckpt__cursor cursor = ckpt__cursor_over(bytes, probe->file.size);
    CKPT_TRY(ckpt__pickle_read(opening->pickles, &cursor, &metadata));
    const ckpt__pickled *items = ckpt__pickled_get(metadata, "state_dict_metadata");
    opening->storage_data = ckpt__pickled_get(metadata, "storage_data");
    if (!ckpt__pickled_is(items, CKPT__PICKLED_DICT) ||
        !ckpt__pickled_is(opening->storage_data, CKPT__PICKLED_DICT))
        return ckpt__fail(CKPT_ERR_FORMAT, "it is not the metadata of a distributed checkpoint");
    CKPT_TRY(index_places(opening));
    CKPT_TRY(ckpt__dcp_files_open(&opening->remote, opening->catalog->folder, opening->pickles,
                                  opening->storage_data));
    for (size_t i = 0; i < items->count; i += 2)
        CKPT_TRY(add_item(opening, &items->items[i]));
    return add_paths(opening, ckpt__pickled_get(metadata, "planner_data"));
}

static int add_metadata(void *opening, const ckpt__probe *probe)
{
    return ckpt__prefix_error(parse_metadata(opening, probe), "%s", probe->file.path);
}

static int open_folder(struct opening *opening, const ckpt__probe *probe)
{
    ckpt__torch_source *torch = opening->assembly.torch;
    if (strcmp(probe->name, CKPT__DCP_METADATA) == 0)
        CKPT_TRY(add_metadata(opening, probe));
    else
        CKPT_TRY(ckpt__dcp_each_file(probe, CKPT__DCP_RANK_METADATA, add_metadata, opening));
    CKPT_TRY(CKPT_ALLOC(torch->images, opening->catalog->files.count));
    torch->type.checksummed = !opening->has_images;
    torch->resolve = ckpt__dcp_resolve;
    return ckpt__prefix_error(ckpt__dcp_assemble(&opening->assembly), "%s",
                              opening->catalog->folder);
}

int ckpt__dcp_open(const ckpt__probe *probe, ckpt__source **out)
{
    CKPT_TRY(ckpt__torch_source_new(probe, "dcp", out));
    struct opening opening = {.assembly.torch = (ckpt__torch_source *)*out,
                              .catalog = &(*out)->catalog};
    opening.pickles = &opening.assembly.pickles;
    int status = open_folder(&opening, probe);
    ckpt__index_clear(&opening.files);
    ckpt__index_clear(&opening.places);
    ckpt__dcp_files_clear(&opening.remote);
    ckpt__dcp_assembly_clear(&opening.assembly);
    return status;
}
