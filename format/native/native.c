#include "format/native/native.h"

#include "base/text.h"
#include "format/codec/codec.h"
#include "format/native/digest.h"
#include "format/native/manifest/dataset_paths.h"
#include "format/native/ownership.h"
#include "format/native/stored.h"
#include "format/storage/burst.h"
#include "format/storage/folder.h"

/* Damage is kept, or each component in the file would have the table read again. */
struct loaded {
    ckpt__table table;
    char *damage;         /* the message, or NULL */
    unsigned char *whole; /* the file's bytes, or NULL */
};

struct native {
    ckpt__source source;
    ckpt__manifest manifest;
    const char *manifest_path;
    ckpt__facts opened;               /* the manifest, just before it was read */
    _Atomic(struct loaded *) *tables; /* one for each file, loaded at its first use */
    atomic_size_t tables_missed;
    bool loads_whole_files;
};

/* Files also go missing when a writer replaces or prunes the checkpoint, and that is no damage. */
static int explain(const ckpt__source *source, int status)
{
    const struct native *native = (const struct native *)source;
    if (status != CKPT_ERR_DAMAGED || !ckpt__has_changed(native->manifest_path, &native->opened))
        return status;
    return ckpt__prefix_error(CKPT_ERR_NOT_FOUND,
                              "%s has been replaced or deleted since it was opened",
                              source->catalog.folder);
}

static void free_loaded(struct loaded *loaded)
{
    if (!loaded)
        return;
    ckpt__table_clear(&loaded->table);
    free(loaded->damage);
    free(loaded->whole);
    free(loaded);
}

struct loading {
    ckpt__file file;
    unsigned char *bytes;
    struct loaded *loaded;
};

static int check_and_parse(struct loading *loading, const ckpt__seal *seal)
{
    if (!ckpt__hash_equal(ckpt__hash_of(loading->bytes, seal->table_size), seal->table_hash))
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "%s is damaged: its table of chunks does not match its checksum",
                          loading->file.path);
    return ckpt__prefix_error(ckpt__table_parse(loading->bytes, seal->table_size,
                                                loading->file.size, &loading->loaded->table),
                              "%s", loading->file.path);
}

static int fetch_table(struct loading *loading, const ckpt__seal *seal, bool whole)
{
    const ckpt__file *file = &loading->file;
    if (!whole || seal->table_offset > file->size ||
        seal->table_size > file->size - seal->table_offset)
        return ckpt__file_read(file, loading->bytes, seal->table_size, seal->table_offset);
    CKPT_TRY(CKPT_ALLOC(loading->loaded->whole, file->size));
    CKPT_TRY(ckpt__file_read(file, loading->loaded->whole, file->size, 0));
    memcpy(loading->bytes, loading->loaded->whole + seal->table_offset, seal->table_size);
    return CKPT_OK;
}

static int load(struct loading *loading, const struct native *native, uint32_t file)
{
    const ckpt__seal *seal = &native->manifest.seals.items[file];
    CKPT_TRY(ckpt__open_catalog_file(&native->source.catalog, file, &loading->file));
    CKPT_TRY(CKPT_ALLOC(loading->bytes, seal->table_size));
    CKPT_TRY(CKPT_ALLOC(loading->loaded, 1));
    CKPT_TRY(fetch_table(loading, seal, native->loads_whole_files));
    int status = check_and_parse(loading, seal);
    if (status != CKPT_ERR_DAMAGED)
        return status;
    return ckpt__copy_text(&loading->loaded->damage, ckpt_last_error());
}

/* Threads that race here each load the table, and all use the first one's. */
static int load_once(struct native *native, uint32_t file)
{
    if (native->tables[file])
        return CKPT_OK;
    struct loading loading = {0};
    struct loaded *none = NULL;
    int status = load(&loading, native, file);
    if (status != CKPT_OK ||
        !atomic_compare_exchange_strong(&native->tables[file], &none, loading.loaded))
        free_loaded(loading.loaded);
    free(loading.bytes);
    ckpt__file_close(&loading.file);
    return status;
}

struct prefetch {
    struct native *native;
    uint32_t first;
};

/* Only the first is needed yet. If another fails, it is loaded again when it is. */
static int prefetch_table(void *context, size_t task)
{
    const struct prefetch *prefetch = context;
    size_t file = (prefetch->first + task) % prefetch->native->source.catalog.files.count;
    int status = load_once(prefetch->native, (uint32_t)file);
    return task == 0 || status == CKPT_ERR_CANCELLED ? status : CKPT_OK;
}

static bool files_fit(const ckpt__catalog *catalog, uint64_t limit)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < catalog->files.count; i++)
        bytes += CKPT_MIN(catalog->files.items[i].size, limit + 1);
    return bytes <= limit;
}

static bool has_aggregate(const ckpt__catalog *catalog)
{
    for (size_t i = 0; i < catalog->entries.count; i++)
        if (ckpt__entry_aggregates(&catalog->entries.items[i]))
            return true;
    return false;
}

static bool is_tiny_delta(const struct native *native)
{
    return native->manifest.base.path && files_fit(&native->source.catalog, CKPT__BATCH_BYTES);
}

/* Small files that are too many to ask for at once are asked for only once each. So are those with
 * a sum, whose components are read one after another, and those of a tiny delta, where each batch
 * of values would be a request for a few kilobytes. */
static bool is_best_loaded_whole(const struct native *native)
{
    const ckpt__catalog *catalog = &native->source.catalog;
    return ckpt__is_remote(catalog->folder) && files_fit(catalog, CKPT__SMALL_TRANSFER) &&
           (catalog->files.count > ckpt__burst_width(catalog->folder) || has_aggregate(catalog) ||
            is_tiny_delta(native));
}

/* Over a network, tables come many at once. A small checkpoint gives all of them. A rank may need
 * few of a large one's, so each miss there brings twice as many as the last. */
static int load_with_neighbours(struct native *native, uint32_t file)
{
    const ckpt__catalog *catalog = &native->source.catalog;
    size_t count = catalog->files.count, missed = native->tables_missed++;
    if (!files_fit(catalog, CKPT__SMALL_TRANSFER))
        count = CKPT_MIN(count, (size_t)2 << CKPT_MIN(missed, 6));
    return ckpt__burst(catalog->folder, count, prefetch_table, &(struct prefetch){native, file});
}

static int get_table(struct native *native, uint32_t file, const ckpt__table **out)
{
    bool remote = !native->tables[file] && ckpt__is_remote(native->source.catalog.folder);
    CKPT_TRY(explain(&native->source, (remote ? load_with_neighbours : load_once)(native, file)));
    const struct loaded *loaded = native->tables[file];
    *out = &loaded->table;
    return loaded->damage ? ckpt__fail(CKPT_ERR_DAMAGED, "%s", loaded->damage) : CKPT_OK;
}

static int disagree(ckpt__part part, const char *how)
{
    const ckpt__catalog *catalog = &part.source->catalog;
    return ckpt__fail(CKPT_ERR_DAMAGED, "%s/%s does not agree with the manifest: %s",
                      catalog->folder, catalog->files.items[ckpt__part_file(part)].name, how);
}

/* One process writes whole variables in their order, so the guess mostly spares a look-up, which in
 * a large index is a miss in the processor's cache. */
static size_t find_dataset(const ckpt__table *table, const char *path, size_t guess)
{
    if (guess < table->datasets.count && strcmp(table->datasets.items[guess].path, path) == 0)
        return guess;
    return ckpt__index_find(&table->paths, path);
}

int ckpt__native_find(ckpt__part part, ckpt__stored *out)
{
    const ckpt__entry *entry = ckpt__part_entry(part);
    struct native *native = (struct native *)part.source;
    CKPT_TRY(get_table(native, ckpt__part_file(part), &out->table));
    const struct loaded *loaded = native->tables[ckpt__part_file(part)];
    out->whole = loaded->whole;
    char path[CKPT__DATASET_PATH_BYTES];
    ckpt__dataset_path(entry, part.component, path);
    size_t at = find_dataset(out->table, path, part.entry);
    if (at == CKPT__NONE)
        return disagree(part, "it lacks the dataset");
    const ckpt__dataset *dataset = out->dataset = &out->table->datasets.items[at];
    size_t element_size = ckpt_dtype_size(entry->dtype);
    ckpt__box box;
    ckpt__entry_box(entry, part.component, &box);
    if (dataset->bytes != ckpt__shape_elements(box.rank, box.shape) * element_size ||
        !ckpt__chunking_set(&out->chunking, &box, element_size, dataset->axis,
                            (int64_t)dataset->rows) ||
        out->chunking.count != dataset->chunk_count)
        return disagree(part, "the dataset has another size");
    out->chunks = out->table->chunks.items + dataset->first_chunk;
    return CKPT_OK;
}

static int prepare(ckpt__part part, ckpt__chunking *chunking)
{
    ckpt__stored stored;
    CKPT_TRY(ckpt__native_find(part, &stored));
    *chunking = stored.chunking;
    return CKPT_OK;
}

static int read_many(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                     ckpt__sink_fn sink, void *context)
{
    return explain(refs->part.source, ckpt__native_read(stream, refs, count, sink, context));
}

static int locate(ckpt__part part, uint64_t *offset)
{
    ckpt__stored stored;
    CKPT_TRY(ckpt__native_find(part, &stored));
    if (stored.dataset->filtered)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is compressed");
    *offset = stored.chunking.count ? stored.chunks->offset : 0;
    for (uint64_t i = 0, start, size; i < stored.chunking.count; i++) {
        ckpt__chunk_run(&stored.chunking, i, &start, &size);
        if (stored.chunks[i].offset != *offset + start || stored.chunks[i].stored_size != size)
            return disagree(part, "the dataset is not contiguous");
    }
    return CKPT_OK;
}

static bool find_chunk(const ckpt__chunk_ref *ref, uint64_t *start, uint64_t *end)
{
    ckpt__stored stored;
    if (ckpt__native_find(ref->part, &stored) != CKPT_OK || stored.whole)
        return false;
    const ckpt__chunk *chunk = &stored.chunks[ckpt__chunk_at(&stored.chunking, ref->offset)];
    *start = chunk->offset;
    *end = chunk->offset + chunk->stored_size;
    return true;
}

static int fetch_from_file(void *file, void *out, size_t size, uint64_t offset)
{
    return ckpt__file_read(file, out, size, offset);
}

static int verify_file(struct native *native, uint32_t index, ckpt__file *file)
{
    const ckpt__seal *seal = &native->manifest.seals.items[index];
    const ckpt__table *table;
    ckpt__hash hash;
    CKPT_TRY(get_table(native, index, &table));
    CKPT_TRY(
        explain(&native->source, ckpt__open_catalog_file(&native->source.catalog, index, file)));
    CKPT_TRY(ckpt__table_hash_rest(table, seal, file->size, fetch_from_file, file, &hash));
    if (!ckpt__hash_equal(hash, seal->rest_hash))
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "%s is damaged: its HDF5 metadata does not match its checksum",
                          file->path);
    return CKPT_OK;
}

static int verify_rest(ckpt__source *source, ckpt__job *job, ckpt__damage_fn report, void *context)
{
    for (uint32_t i = 0; i < source->catalog.files.count; i++) {
        ckpt__file file = {0};
        int status = verify_file((struct native *)source, i, &file);
        ckpt__file_close(&file);
        if (status == CKPT_ERR_DAMAGED)
            report(context, NULL);
        else
            CKPT_TRY(status);
        CKPT_TRY(ckpt__job_report(job));
    }
    return CKPT_OK;
}

static void clear(ckpt__source *source)
{
    struct native *native = (struct native *)source;
    for (size_t i = 0; native->tables && i < source->catalog.files.count; i++)
        free_loaded(native->tables[i]);
    free((void *)native->tables);
    ckpt__manifest_clear(&native->manifest);
}

static const ckpt__source_type type = {
    .format = "libckpt",
    .checksummed = true,
    .prepare = prepare,
    .read_many = read_many,
    .locate = locate,
    .find_chunk = find_chunk,
    .verify_rest = verify_rest,
    .clear = clear,
};

/* What counts as our damage may be replaced or deleted, so another program's file must not. */
static int disown(const char *folder, const char *text, size_t size, int failure)
{
    ckpt__error error = {0};
    bool ours;
    ckpt__error_keep(&error, failure);
    int status = ckpt__is_our_damaged_manifest(folder, text, size, &ours);
    if (status == CKPT_ERR_IO || status == CKPT_ERR_MEMORY || status == CKPT_ERR_CANCELLED)
        return status;
    ckpt__error_raise(&error);
    return ours ? failure
                : ckpt__prefix_error(CKPT_ERR_FORMAT,
                                     "it is not the manifest of a libckpt checkpoint");
}

static int read_manifest(struct native *native, const char *folder, ckpt__buffer *text)
{
    ckpt__catalog *catalog = &native->source.catalog;
    const char *path;
    CKPT_TRY(ckpt__arena_format(&catalog->arena, &catalog->folder, "%.*s",
                                (int)ckpt__path_length(folder), folder));
    CKPT_TRY(
        ckpt__arena_format(&catalog->arena, &path, "%s/" CKPT__MANIFEST_NAME, catalog->folder));
    native->manifest_path = path;
    int status = ckpt__file_load_examined(path, CKPT_MAX_HEADER_BYTES, text, &native->opened);
    if (status != CKPT_OK)
        return status == CKPT_ERR_LIMIT ? disown(catalog->folder, "", 0, status) : status;
    const char *json = (const char *)text->items;
    status = ckpt__manifest_parse(json, text->count, catalog, &native->manifest);
    if (status == CKPT_ERR_DAMAGED || status == CKPT_ERR_LIMIT)
        status = disown(catalog->folder, json, text->count, status);
    status = explain(&native->source, status);
    CKPT_TRY(ckpt__prefix_error(status, status == CKPT_ERR_DAMAGED ? "%s is damaged" : "%s", path));
    native->loads_whole_files = is_best_loaded_whole(native);
    return CKPT_ALLOC(native->tables, catalog->files.count);
}

int ckpt__native_open(const char *folder, ckpt__source **out)
{
    struct native *native = ckpt__source_new(&type, sizeof *native);
    if (!native)
        return CKPT_ERR_MEMORY;
    ckpt__buffer text = {0};
    int status = read_manifest(native, folder, &text);
    ckpt__buffer_clear(&text);
    if (status != CKPT_OK)
        ckpt__source_release(&native->source);
    else
        *out = &native->source;
    return status;
}

const ckpt__manifest *ckpt__native_manifest(const ckpt__source *source)
{
    return source->type == &type ? &((const struct native *)source)->manifest : NULL;
}

int ckpt__native_digest(ckpt__part part, ckpt__hash *digest, size_t *datasets_in_file)
{
    ckpt__stored stored;
    CKPT_TRY(ckpt__native_find(part, &stored));
    *digest = (ckpt__hash){0};
    for (size_t i = 0; i < stored.chunking.count; i++)
        ckpt__digest_add(digest, stored.chunks[i].hash);
    *datasets_in_file = stored.table->datasets.count;
    return CKPT_OK;
}
