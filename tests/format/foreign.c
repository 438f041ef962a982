#include "foreign.h"

#include "format/source/stream.h"

ckpt__source *foreign_open(const char *path)
{
    ckpt__source *source;
    CHECK_OK(ckpt__source_open(path, false, &source));
    return source;
}

int foreign_try_open(const char *path)
{
    ckpt__source *source;
    int status = ckpt__source_open(path, false, &source);
    ckpt__source_release(source);
    return status;
}

static int read_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                      size_t count)
{
    return ckpt__stream_read(stream, refs, count, ckpt__sink_to_target, context);
}

static int read_part(ckpt__part part, ckpt__buffer *out)
{
    ckpt__job job = {.threads = 3};
    ckpt__chunk_refs refs = {0};
    size_t size = ckpt__entry_bytes(ckpt__part_entry(part), part.component);
    /* Damage can give a dataset of unwritten chunks any size. */
    if (size > 1 << 28)
        return ckpt__fail(CKPT_ERR_LIMIT, "too large for a test");
    out->count = 0;
    CKPT_TRY(CKPT_RESERVE(out, size + 1));
    out->count = size;
    int status = ckpt__chunk_refs_add(&refs, part, 0);
    for (size_t i = 0; i < refs.count; i++)
        refs.items[i].target = out->items + refs.items[i].offset;
    if (status == CKPT_OK)
        status = ckpt__scan(&job, refs.items, refs.count, read_batch, NULL);
    CKPT_CLEAR(&refs);
    return status;
}

/* Reads everything, and compares it with what `original` has under the same names, if given. */
static int read_all(const char *path, const ckpt__dictionary *original, ckpt__dictionary *hashes)
{
    ckpt__source *source;
    ckpt__buffer bytes = {0};
    CKPT_TRY(ckpt__source_open(path, false, &source));
    int status = CKPT_OK;
    for (size_t at = 0; status == CKPT_OK && at < source->catalog.entries.count; at++) {
        const ckpt__entry *entry = &source->catalog.entries.items[at];
        ckpt__hash all[2] = {0};
        for (size_t i = 0; status == CKPT_OK && i < entry->layout.count; i++) {
            status = read_part((ckpt__part){source, at, i}, &bytes);
            all[1] = ckpt__hash_of(bytes.items, status == CKPT_OK ? bytes.count : 0);
            all[0] = ckpt__hash_of(all, sizeof all);
        }
        const char *expected = original ? ckpt__dictionary_get(original, entry->name) : NULL;
        if (status == CKPT_OK && expected)
            CHECK_TEXT(ckpt__hash_text(all[0]).text, expected);
        if (status == CKPT_OK && hashes)
            CHECK_OK(ckpt__dictionary_set(hashes, entry->name, ckpt__hash_text(all[0]).text));
    }
    ckpt__buffer_clear(&bytes);
    ckpt__source_release(source);
    return status;
}

int foreign_try_read(const char *path)
{
    return read_all(path, NULL, NULL);
}

void foreign_damage_sweep(const char *path, const char *file, bool checksummed)
{
    ckpt__dictionary hashes = {0};
    size_t size, refused = 0;
    char *bytes = test_read_file(file, &size);
    CHECK_OK(read_all(path, NULL, &hashes));
    for (size_t at = 0; at < size; at++) {
        bytes[at] = (char)(bytes[at] ^ 1 << at % 8);
        test_write_file(file, bytes, size);
        refused += read_all(path, checksummed ? &hashes : NULL, NULL) != CKPT_OK;
        bytes[at] = (char)(bytes[at] ^ 1 << at % 8);
        test_write_file(file, bytes, at);
        ckpt_set_error(CKPT_OK, "%s", "");
        CHECK(read_all(path, NULL, NULL) != CKPT_OK && *ckpt_last_error());
    }
    CHECK(refused > 0);
    test_write_file(file, bytes, size);
    free(bytes);
    ckpt__dictionary_clear(&hashes);
}

static ckpt__part find(ckpt__source *source, const char *name)
{
    ckpt__part part = {.source = source};
    if (!ckpt__catalog_find(&source->catalog, name, &part.entry, &part.component))
        test_stop(__FILE__, __LINE__, "there is no variable '%s'", name);
    part.component = part.component == CKPT__VALUE ? 0 : part.component;
    return part;
}

const ckpt__entry *foreign_entry(ckpt__source *source, const char *name)
{
    return ckpt__part_entry(find(source, name));
}

void *foreign_read(ckpt__source *source, const char *name, size_t *size)
{
    ckpt__buffer bytes = {0};
    CHECK_OK(read_part(find(source, name), &bytes));
    *size = bytes.count;
    return bytes.items;
}

int foreign_read_chunk(ckpt__source *source, const char *name, uint64_t chunk, void *out,
                       uint64_t *offset, uint64_t *size)
{
    ckpt__job job = {0};
    ckpt__chunking chunking;
    ckpt__chunk_ref ref = {.part = find(source, name), .target = out};
    CHECK_OK(ckpt__part_prepare(ref.part, &chunking));
    ckpt__chunk_run(&chunking, chunk % chunking.count, &ref.offset, &ref.size);
    *offset = ref.offset;
    *size = ref.size;
    return ckpt__scan(&job, &ref, 1, read_batch, NULL);
}

void foreign_check_bytes(ckpt__source *source, const char *name, const void *bytes, size_t size)
{
    size_t found_size;
    void *found = foreign_read(source, name, &found_size);
    CHECK_INT(found_size, size);
    CHECK(memcmp(found, bytes, size) == 0);
    free(found);
}

bool foreign_warns(const ckpt__catalog *catalog, const char *words)
{
    for (size_t i = 0; i < catalog->warnings.count; i++)
        if (strstr(catalog->warnings.items[i], words))
            return true;
    return false;
}

void foreign_copy(const char *from, const char *to)
{
    size_t size;
    char *bytes = test_read_file(from, &size);
    test_write_file(to, bytes, size);
    free(bytes);
}

static int read_memory(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    const char *bytes = ckpt__part_entry(ref->part)->detail;
    (void)stream;
    if (!bytes)
        return ckpt__fail(CKPT_ERR_IO, "the disk is on fire");
    memcpy(out, bytes + ref->offset, ref->size);
    return CKPT_OK;
}

ckpt__source *foreign_memory(void)
{
    static const ckpt__source_type type = {.format = "memory", .read = read_memory};
    ckpt__source *source = ckpt__source_new(&type, sizeof *source);
    CHECK(source != NULL);
    return source;
}

const void *foreign_add(ckpt__source *source, const char *name, ckpt_dtype dtype, size_t rank,
                        const int64_t *shape)
{
    static uint64_t seed = 1;
    size_t size = ckpt__shape_elements(rank, shape) * ckpt_dtype_size(dtype);
    unsigned char *bytes;
    CHECK_OK(CKPT_ARENA_ALLOC(&source->catalog.arena, bytes, size + 1));
    test_random_bytes(&seed, bytes, size);
    /* Few distinct values, so that compressors have work to do. */
    for (size_t i = 0; i < size; i++)
        bytes[i] &= dtype == CKPT_BOOL ? 1 : 0xc3;
    CHECK_OK(ckpt__catalog_add_tensor(&source->catalog, name, dtype, rank, shape, 0, bytes));
    return bytes;
}

void foreign_add_unreadable(ckpt__source *source, const char *name)
{
    CHECK_OK(ckpt__catalog_add_tensor(&source->catalog, name, CKPT_INT8, 1, SHAPE(99), 0, NULL));
}

int foreign_export(ckpt__source *source, ckpt__export request)
{
    ckpt__job job = {.threads = 3};
    ckpt__catalog warnings = {0};
    request.job = request.job ? request.job : &job;
    request.warnings = request.warnings ? request.warnings : &warnings;
    int status = ckpt__export_source(source, &request);
    ckpt__catalog_clear(&warnings);
    return status;
}

void foreign_check_copy(ckpt__source *source, const char *path)
{
    ckpt__source *copy = foreign_open(path);
    CHECK_INT(copy->catalog.names.keys.count, source->catalog.names.keys.count);
    for (size_t at = 0; at < source->catalog.entries.count; at++) {
        const ckpt__entry *entry = &source->catalog.entries.items[at];
        for (size_t i = 0; i <= entry->alias_count; i++) {
            const char *name = i ? entry->aliases[i - 1] : entry->name;
            const ckpt__entry *found = foreign_entry(copy, name);
            CHECK_INT(found->dtype, entry->dtype);
            CHECK(ckpt__shape_equal(found->layout.rank, found->layout.shape, entry->layout.rank,
                                    entry->layout.shape));
            foreign_check_bytes(copy, name, entry->detail, ckpt__entry_bytes(entry, 0));
        }
    }
    ckpt__source_release(copy);
}
