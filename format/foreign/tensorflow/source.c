#include "format/foreign/tensorflow/tensorflow.h"

#include "base/text.h"
#include "format/foreign/tensorflow/messages.h"
#include "format/foreign/tensorflow/names.h"
#include "format/foreign/tensorflow/string_tensor.h"
#include "format/foreign/tensorflow/table.h"

#include <inttypes.h>

#define INDEX_ENDING ".index"

struct bundle {
    ckpt__source source; /* its files are the index, and then the data files */
    ckpt__gate gate;
    bool big_endian;
};

/* An entry's detail. */
struct tensor {
    ckpt__extent *extents;        /* one for each component; NULL for the lengths of strings */
    const ckpt__strings *strings; /* for both variables of a string tensor */
};

static int read_run(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    const ckpt__entry *entry = ckpt__part_entry(ref->part);
    const struct tensor *tensor = entry->detail;
    if (tensor->strings)
        CKPT_TRY(ckpt__strings_check(tensor->strings));
    if (!tensor->extents)
        return ckpt__strings_read_lengths(tensor->strings, stream, ref->offset / sizeof(int64_t),
                                          ref->size / sizeof(int64_t), out);
    CKPT_TRY(ckpt__extent_read(&tensor->extents[ref->part.component], stream, out, ref->size,
                               ref->offset));
    if (((const struct bundle *)ref->part.source)->big_endian)
        ckpt__swap_bytes(entry->dtype, out, ref->size);
    return CKPT_OK;
}

static const ckpt__source_type bundle_type = {
    .format = "tensorflow", .checksummed = true, .read = read_run};

struct slice {
    ckpt__region region;
    ckpt__extent extent;
};

struct opening {
    const ckpt__probe *probe;
    struct bundle *bundle;
    ckpt__catalog *catalog;
    ckpt__buffer file, name, key, graph;
    ckpt__tf_table table;
    ckpt__arena arena;
    ckpt__stream stream;
    uint64_t unclaimed; /* bytes of all the files; see claim() */
    struct added {
        size_t first, count; /* of the catalog's entries */
    } * added;               /* for each of the table's records */
};

/* A string tensor is two variables. */
static const char *const string_parts[] = {"/bytes", "/lengths"};

static int add_probed_data_file(struct opening *opening, ckpt__probe *probe, const char *path)
{
    int status = ckpt__probe_open(probe, path, false);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the data file %s is missing", path);
    CKPT_TRY(status);
    if (ckpt__probe_is_lfs_pointer(probe))
        return ckpt__probe_refuse(probe);
    return ckpt__catalog_add_probed(opening->catalog, probe->name, probe);
}

static int add_data_file(struct opening *opening, uint32_t shard, uint32_t shards)
{
    const char *index = opening->probe->file.path, *path;
    ckpt__probe probe = {0};
    CKPT_TRY(ckpt__arena_format(&opening->arena, &path, "%.*s.data-%05" PRIu32 "-of-%05" PRIu32,
                                (int)(strlen(index) - strlen(INDEX_ENDING)), index, shard, shards));
    int status = add_probed_data_file(opening, &probe, path);
    ckpt__file_close(&probe.file);
    return status;
}

/* Opening reads each string tensor and each slice's record. Were they to share their bytes, that
 * could take quadratic time, so together they may not exceed the files. */
static int claim(struct opening *opening, uint64_t size)
{
    if (__builtin_sub_overflow(opening->unclaimed, size, &opening->unclaimed))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its bytes overlap another tensor's");
    return CKPT_OK;
}

/* Without a dtype, the entry's size is taken as it is. */
static int set_extent(struct opening *opening, const ckpt__bundle_entry *stored, ckpt_dtype dtype,
                      ckpt__extent *out)
{
    const ckpt__box *box = &stored->box;
    if (stored->shard >= opening->catalog->files.count - 1)
        return ckpt__fail(CKPT_ERR_DAMAGED, "there is no data file number %" PRIu64, stored->shard);
    if (dtype &&
        stored->size != ckpt__shape_elements(box->rank, box->shape) * ckpt_dtype_size(dtype))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its %" PRIu64 " bytes do not fit %s %s", stored->size,
                          ckpt_dtype_name(dtype), ckpt__shape_text(box->rank, box->shape).text);
    const ckpt__catalog_file *file = &opening->catalog->files.items[stored->shard + 1];
    if (stored->offset > file->size || stored->size > file->size - stored->offset)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s is cut short: it has only %" PRIu64 " bytes",
                          file->name, file->size);
    *out = (ckpt__extent){.source = &opening->bundle->source,
                          .gate = &opening->bundle->gate,
                          .file = (uint32_t)stored->shard + 1,
                          .offset = stored->offset,
                          .size = stored->size,
                          .crc = &ckpt__castagnoli,
                          .expected = stored->crc};
    return CKPT_OK;
}

static int add_plain(struct opening *opening, const char *name, ckpt_dtype dtype,
                     const ckpt__box *box, uint32_t file, struct tensor tensor)
{
    const void *detail = ckpt__arena_copy(&opening->catalog->arena, &tensor, sizeof tensor);
    if (!detail)
        return CKPT_ERR_MEMORY;
    return ckpt__catalog_add_tensor(opening->catalog, name, dtype, box->rank, box->shape, file,
                                    detail);
}

static int add_whole(struct opening *opening, const char *name, const ckpt__bundle_entry *stored,
                     ckpt_dtype dtype)
{
    ckpt__extent *extent;
    CKPT_TRY(CKPT_ARENA_ALLOC(&opening->catalog->arena, extent, 1));
    CKPT_TRY(set_extent(opening, stored, dtype, extent));
    return add_plain(opening, name, dtype, &stored->box, extent->file,
                     (struct tensor){.extents = extent});
}

static int add_strings(struct opening *opening, const char *name, const ckpt__bundle_entry *stored)
{
    ckpt__arena *arena = &opening->catalog->arena;
    ckpt__strings *strings;
    const char *names[CKPT_COUNT(string_parts)];
    for (size_t i = 0; i < CKPT_COUNT(names); i++)
        CKPT_TRY(ckpt__arena_format(&opening->arena, &names[i], "%s%s", name, string_parts[i]));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, strings, 1));
    CKPT_TRY(set_extent(opening, stored, CKPT_DTYPE_NONE, &strings->bytes));
    CKPT_TRY(claim(opening, stored->size));
    CKPT_TRY(ckpt__strings_measure(strings,
                                   ckpt__shape_elements(stored->box.rank, stored->box.shape),
                                   &opening->stream, arena));
    if (ckpt__strings_check(strings) != CKPT_OK)
        CKPT_TRY(ckpt__catalog_warn(opening->catalog, "%s: %s", name, ckpt_last_error()));
    ckpt__box bytes = {.rank = 1, .shape = {(int64_t)strings->bytes.size}};
    CKPT_TRY(add_plain(opening, names[0], CKPT_UINT8, &bytes, strings->bytes.file,
                       (struct tensor){&strings->bytes, strings}));
    return add_plain(opening, names[1], CKPT_INT64, &stored->box, strings->bytes.file,
                     (struct tensor){NULL, strings});
}

static int take_slice(struct opening *opening, ckpt__record *record,
                      const ckpt__bundle_entry *whole, ckpt_dtype dtype, struct slice *slice)
{
    ckpt__box box;
    ckpt__bundle_entry stored;
    CKPT_TRY(ckpt__next_slice(&record->value, whole, record->key, &box, &opening->key));
    const ckpt__record *own =
        ckpt__tf_table_find(&opening->table, opening->key.items, opening->key.count);
    if (own) {
        CKPT_TRY(claim(opening, own->value.left));
        CKPT_TRY(ckpt__bundle_entry_parse(own->value, &stored));
    }
    if (!own || stored.type != whole->type ||
        !ckpt__shape_equal(box.rank, box.shape, stored.box.rank, stored.box.shape))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the slice at %s %s",
                          ckpt__shape_text(box.rank, box.offset).text,
                          own ? "has another dtype or shape than its place" : "is missing");
    size_t size = box.rank * sizeof *box.shape;
    slice->region = (ckpt__region){box.rank, ckpt__arena_copy(&opening->arena, box.offset, size),
                                   ckpt__arena_copy(&opening->arena, box.shape, size)};
    if (!slice->region.offset || !slice->region.shape)
        return CKPT_ERR_MEMORY;
    return set_extent(opening, &stored, dtype, &slice->extent);
}

static int compare_slices(const void *a, const void *b)
{
    return ckpt__region_compare(&((const struct slice *)a)->region,
                                &((const struct slice *)b)->region);
}

static int add_sliced(struct opening *opening, const char *name, ckpt__record record,
                      const ckpt__bundle_entry *whole, ckpt_dtype dtype)
{
    ckpt__arena *arena = &opening->catalog->arena;
    size_t count = whole->slice_count;
    struct slice *slices;
    ckpt__region *regions;
    struct tensor *tensor;
    uint32_t *files;
    if (count > CKPT_MAX_COMPONENTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "%zu slices; the limit is %d", count,
                          CKPT_MAX_COMPONENTS);
    CKPT_TRY(CKPT_ARENA_ALLOC(&opening->arena, slices, count));
    CKPT_TRY(CKPT_ARENA_ALLOC(&opening->arena, regions, count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, files, count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, tensor, 1));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, tensor->extents, count));
    for (size_t i = 0; i < count; i++)
        CKPT_TRY(take_slice(opening, &record, whole, dtype, &slices[i]));
    ckpt__sort(slices, count, sizeof *slices, compare_slices);
    for (size_t i = 0; i < count; i++) {
        regions[i] = slices[i].region;
        tensor->extents[i] = slices[i].extent;
        files[i] = slices[i].extent.file;
    }
    ckpt__entry entry = {
        .name = name, .kind = CKPT_SHARDED, .dtype = dtype, .files = files, .detail = tensor};
    int status =
        ckpt__layout_tiles(arena, whole->box.rank, whole->box.shape, regions, count, &entry.layout);
    if (status != CKPT_OK)
        return status == CKPT_ERR_SHAPE ? CKPT_ERR_DAMAGED : status;
    return ckpt__catalog_add(opening->catalog, &entry);
}

/* Whether a tensor can be listed under a name, and a string tensor under the two that follow it. */
static int check_free(struct opening *opening, const char *name, bool strings)
{
    for (size_t i = 0; i < (strings ? CKPT_COUNT(string_parts) : 1); i++) {
        opening->key.count = 0;
        ckpt__put_format(&opening->key, "%s%s", name, strings ? string_parts[i] : "");
        CKPT_TRY(opening->key.status);
        CKPT_TRY(ckpt__check_name((const char *)opening->key.items));
        if (ckpt__index_find(&opening->catalog->names, (char *)opening->key.items) != CKPT__NONE)
            return ckpt__fail(CKPT_ERR_EXISTS, "the name '%s' is taken", opening->key.items);
    }
    return CKPT_OK;
}

/* Without their escapes two keys may be alike. The one that had none keeps the name. */
static int choose_name(struct opening *opening, const char *key, bool strings, const char **out)
{
    *out = key;
    if (opening->probe->raw_names)
        return CKPT_OK;
    CKPT_TRY(ckpt__name_of_key(key, &opening->name));
    const char *name = (const char *)opening->name.items;
    if (strcmp(name, key) == 0)
        return CKPT_OK;
    int status = check_free(opening, name, strings);
    opening->key.count = 0;
    ckpt__put_format(&opening->key, "%s" CKPT__VARIABLE_SUFFIX, name);
    CKPT_TRY(opening->key.status);
    const ckpt__record *owner =
        ckpt__tf_table_find(&opening->table, opening->key.items, opening->key.count);
    if (status == CKPT_ERR_EXISTS || (owner && owner->key != key && !strchr(name, '.')))
        return ckpt__catalog_warn(opening->catalog, "'%s' keeps its key, as the name '%s' is taken",
                                  key, name);
    *out = name;
    return CKPT_OK;
}

static int add_record(struct opening *opening, const ckpt__record *record)
{
    ckpt__bundle_entry stored;
    ckpt_dtype dtype = CKPT_DTYPE_NONE;
    const char *name;
    CKPT_TRY(ckpt__bundle_entry_parse(record->value, &stored));
    bool strings = stored.type == CKPT__TF_STRING && stored.slice_count == 0;
    CKPT_TRY(choose_name(opening, record->key, strings, &name));
    int status = strlen(record->key) == record->key_size
                     ? check_free(opening, name, strings)
                     : ckpt__fail(CKPT_ERR_UNSUPPORTED, "its name has a zero byte");
    if (status == CKPT_OK && !strings)
        status = ckpt__bundle_dtype(stored.type, &dtype);
    if (status == CKPT_ERR_MEMORY || status == CKPT_ERR_LIMIT)
        return status;
    if (status != CKPT_OK)
        return ckpt__catalog_leave_out(opening->catalog, name);
    if (strings)
        return add_strings(opening, name, &stored);
    if (stored.slice_count > 0)
        return add_sliced(opening, name, *record, &stored, dtype);
    return add_whole(opening, name, &stored, dtype);
}

static struct added added_for(const struct opening *opening, const void *key, size_t size)
{
    const ckpt__record *record = ckpt__tf_table_find(&opening->table, key, size);
    return record ? opening->added[record - opening->table.records.items] : (struct added){0};
}

static int add_alias(void *context, const void *key, size_t key_size, const char *path)
{
    struct opening *opening = context;
    struct added added = added_for(opening, key, key_size);
    bool strings = added.count == CKPT_COUNT(string_parts);
    int status = check_free(opening, path, strings);
    if (status != CKPT_OK)
        return status == CKPT_ERR_MEMORY ? status : CKPT_OK;
    for (size_t i = 0; i < added.count; i++) {
        const char *alias;
        CKPT_TRY(ckpt__arena_format(&opening->arena, &alias, "%s%s", path,
                                    strings ? string_parts[i] : ""));
        CKPT_TRY(ckpt__catalog_add_alias(opening->catalog, added.first + i, alias));
    }
    return CKPT_OK;
}

static int add_aliases(struct opening *opening)
{
    struct added added = added_for(opening, CKPT__OBJECT_GRAPH_KEY, strlen(CKPT__OBJECT_GRAPH_KEY));
    if (opening->probe->raw_names || added.count != CKPT_COUNT(string_parts))
        return CKPT_OK;
    const struct tensor *tensor = opening->catalog->entries.items[added.first].detail;
    uint64_t size = tensor->extents->size;
    if (size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "it has %" PRIu64 " bytes; the limit is %d", size,
                          CKPT_MAX_HEADER_BYTES);
    CKPT_TRY(ckpt__strings_check(tensor->strings));
    CKPT_TRY(CKPT_RESERVE(&opening->graph, size + 1));
    CKPT_TRY(ckpt__extent_read(tensor->extents, &opening->stream, opening->graph.items, size, 0));
    return ckpt__object_paths(opening->graph.items, size, add_alias, opening);
}

static int add_all(struct opening *opening)
{
    const ckpt__tf_table *table = &opening->table;
    ckpt__bundle_header header;
    CKPT_TRY(ckpt__tf_table_parse(opening->file.items, opening->file.count, &opening->table));
    if (table->records.count == 0 || table->records.items[0].key_size > 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the index has no header");
    CKPT_TRY(ckpt__bundle_header_parse(table->records.items[0].value, &header));
    opening->bundle->big_endian = header.big_endian;
    for (uint32_t shard = 0; shard < header.shards; shard++)
        CKPT_TRY(add_data_file(opening, shard, header.shards));
    for (size_t i = 0; i < opening->catalog->files.count; i++)
        opening->unclaimed += opening->catalog->files.items[i].size;
    CKPT_TRY(CKPT_ARENA_ALLOC(&opening->arena, opening->added, table->records.count));
    for (size_t i = 0; i < table->records.count; i++) {
        const ckpt__record *record = &table->records.items[i];
        size_t first = opening->catalog->entries.count;
        /* The keys of the header and of slices read as empty strings. */
        if (*record->key)
            CKPT_TRY(ckpt__prefix_error(add_record(opening, record), "%s", record->key));
        opening->added[i] = (struct added){first, opening->catalog->entries.count - first};
    }
    int status = ckpt__prefix_error(add_aliases(opening), CKPT__OBJECT_GRAPH_KEY);
    if (status != CKPT_ERR_DAMAGED)
        return status;
    return ckpt__catalog_warn(opening->catalog, "the variables' other names are lost: %s",
                              ckpt_last_error());
}

static int open_bundle(struct opening *opening, ckpt__source **out)
{
    const char *path = opening->probe->file.path;
    if (!ckpt__ends_with(path, INDEX_ENDING))
        return ckpt__fail(
            CKPT_ERR_FORMAT,
            "%s is a TensorFlow index that is not named PREFIX.index, or a "
            "single-file checkpoint from before 2017, which TensorFlow must save anew",
            path);
    CKPT_TRY(ckpt__file_load(path, CKPT_MAX_HEADER_BYTES, &opening->file));
    CKPT_TRY(ckpt__probe_source(opening->probe, &bundle_type, sizeof(struct bundle), out));
    opening->bundle = (struct bundle *)*out;
    opening->bundle->gate = CKPT_GATE;
    opening->catalog = &(*out)->catalog;
    return ckpt__prefix_error(add_all(opening), "%s", path);
}

int ckpt__bundle_open_empty(const ckpt__probe *probe, ckpt__source **out)
{
    return ckpt__probe_source(probe, &bundle_type, sizeof **out, out);
}

int ckpt__bundle_open(const ckpt__probe *probe, ckpt__source **out)
{
    ckpt__job job = {0};
    ckpt__worker worker = {.job = &job};
    struct opening opening = {.probe = probe, .stream.worker = &worker};
    int status = open_bundle(&opening, out);
    ckpt__buffer_clear(&opening.file);
    ckpt__buffer_clear(&opening.name);
    ckpt__buffer_clear(&opening.key);
    ckpt__buffer_clear(&opening.graph);
    ckpt__tf_table_clear(&opening.table);
    ckpt__arena_clear(&opening.arena);
    ckpt__stream_clear(&opening.stream);
    return status;
}

/* An index has its signature at its end, so one that was cut short is known by its start. */
bool ckpt__is_bundle_index(const ckpt__probe *probe)
{
    size_t magic = sizeof CKPT__TF_TABLE_MAGIC - 1;
    if (ckpt__ends_with(probe->name, INDEX_ENDING) && CKPT_PROBE_HAS(probe, 0, "\0\0") &&
        CKPT_PROBE_HAS(probe, 3, "\x08"))
        return true;
    return probe->tail_size == sizeof probe->tail &&
           memcmp(probe->tail + probe->tail_size - magic, CKPT__TF_TABLE_MAGIC, magic) == 0;
}
