#include "format/native/manifest/table.h"

#include "format/codec/codec.h"

enum {
    SHORTEST_DATASET_RECORD = 33
};

static const char magic[8] = {'C', 'K', 'P', 'T', 'T', 'B', 'L', '1'};

_Static_assert(sizeof(ckpt__chunk) == 40, "a chunk's record is 40 bytes in the file");
_Static_assert(sizeof(ckpt__base_mark) == 24, "a base's mark is 24 bytes in the file");

void ckpt__table_print(const ckpt__table *table, ckpt__buffer *out)
{
    ckpt__put(out, magic, sizeof magic);
    ckpt__put_u64(out, table->chunks.count);
    ckpt__put_u64(out, table->datasets.count);
    ckpt__put(out, table->chunks.items, table->chunks.count * sizeof *table->chunks.items);
    for (size_t i = 0; i < table->datasets.count; i++) {
        const ckpt__dataset *dataset = &table->datasets.items[i];
        ckpt__put_u64(out, dataset->bytes);
        ckpt__put_u64(out, dataset->chunk_count);
        ckpt__put_u64(out, dataset->rows);
        ckpt__put_u32(out, dataset->axis);
        ckpt__put_u32(out, dataset->filtered);
        ckpt__put_text(out, dataset->path);
    }
    for (size_t i = 0; i < table->chunks.count; i++)
        if (table->chunks.items[i].filter_mask == CKPT__DELTA_MASK)
            ckpt__put(out, &table->marks[i], sizeof *table->marks);
}

static int invalid(const char *reason)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "its table of chunks is invalid: %s", reason);
}

static int parse_chunks(ckpt__cursor *cursor, uint64_t count, uint64_t file_size,
                        ckpt__table *table)
{
    if (count > cursor->left / sizeof(ckpt__chunk))
        return invalid("it is too short for its chunks");
    CKPT_TRY(CKPT_RESERVE(&table->chunks, count));
    ckpt__take_into(cursor, table->chunks.items, count * sizeof(ckpt__chunk));
    table->chunks.count = count;
    for (size_t i = 0; i < count; i++) {
        const ckpt__chunk *chunk = &table->chunks.items[i];
        if (chunk->offset > file_size || chunk->stored_size > file_size - chunk->offset)
            return invalid("a chunk lies outside the file");
        if (chunk->filter_mask != 0 && chunk->filter_mask != CKPT__SKIP_FILTERS &&
            chunk->filter_mask != CKPT__DELTA_MASK)
            return invalid("a chunk has an unknown filter mask");
    }
    return CKPT_OK;
}

static int parse_dataset(ckpt__cursor *cursor, size_t *next_chunk, ckpt__table *table)
{
    ckpt__dataset dataset = {.first_chunk = *next_chunk};
    dataset.bytes = ckpt__take_u64(cursor);
    dataset.chunk_count = ckpt__take_u64(cursor);
    dataset.rows = ckpt__take_u64(cursor);
    dataset.axis = ckpt__take_u32(cursor);
    uint32_t filtered = ckpt__take_u32(cursor);
    const char *path = ckpt__take_text(cursor);
    if (cursor->overrun || filtered > 1 || dataset.chunk_count > table->chunks.count - *next_chunk)
        return invalid("a dataset's record is malformed");
    if (ckpt__index_find(&table->paths, path) != CKPT__NONE)
        return invalid("it lists a dataset twice");
    dataset.filtered = filtered;
    *next_chunk += dataset.chunk_count;
    CKPT_TRY(ckpt__arena_text(&table->arena, path, &dataset.path));
    CKPT_TRY(ckpt__index_put(&table->paths, dataset.path, table->datasets.count));
    return CKPT_PUSH(&table->datasets, dataset);
}

static int parse_marks(ckpt__cursor *cursor, ckpt__table *table)
{
    for (size_t i = 0; i < table->chunks.count; i++) {
        if (table->chunks.items[i].filter_mask != CKPT__DELTA_MASK)
            continue;
        if (!table->marks)
            CKPT_TRY(CKPT_ARENA_ALLOC(&table->arena, table->marks, table->chunks.count));
        ckpt__take_into(cursor, &table->marks[i], sizeof *table->marks);
    }
    return cursor->overrun ? invalid("it lacks the hashes of the base's values") : CKPT_OK;
}

int ckpt__table_parse(const void *bytes, size_t size, uint64_t file_size, ckpt__table *out)
{
    ckpt__cursor cursor = ckpt__cursor_over(bytes, size);
    const void *start = ckpt__take(&cursor, sizeof magic);
    uint64_t chunk_count = ckpt__take_u64(&cursor), dataset_count = ckpt__take_u64(&cursor);
    if (cursor.overrun || memcmp(start, magic, sizeof magic) != 0)
        return invalid("it has no header");
    CKPT_TRY(parse_chunks(&cursor, chunk_count, file_size, out));
    size_t next_chunk = 0, most = CKPT_MIN(dataset_count, cursor.left / SHORTEST_DATASET_RECORD);
    CKPT_TRY(CKPT_RESERVE(&out->datasets, most));
    CKPT_TRY(ckpt__index_reserve(&out->paths, most));
    for (uint64_t i = 0; i < dataset_count; i++)
        CKPT_TRY(parse_dataset(&cursor, &next_chunk, out));
    CKPT_TRY(parse_marks(&cursor, out));
    if (cursor.left != 0 || next_chunk != chunk_count)
        return invalid("it has records that nothing uses");
    return CKPT_OK;
}

struct extent {
    uint64_t offset, size;
};

struct rest {
    ckpt__fetch_fn fetch;
    void *context;
    ckpt__hasher *hasher;
    struct extent *extents;
    ckpt__scratch block;
};

static int compare_extents(const void *a, const void *b)
{
    return CKPT_COMPARE(((const struct extent *)a)->offset, ((const struct extent *)b)->offset);
}

static int hash_between(struct rest *rest, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; at < end; at += rest->block.size) {
        size_t size = CKPT_MIN(end - at, rest->block.size);
        CKPT_TRY(rest->fetch(rest->context, rest->block.bytes, size, at));
        ckpt__hasher_add(rest->hasher, rest->block.bytes, size);
    }
    return CKPT_OK;
}

static int hash_gaps(struct rest *rest, const ckpt__table *table, const ckpt__seal *seal,
                     uint64_t file_size)
{
    size_t count = table->chunks.count;
    CKPT_TRY(CKPT_ALLOC(rest->extents, count + 1));
    CKPT_TRY(ckpt__scratch_reserve(&rest->block, 1 << 16));
    for (size_t i = 0; i < count; i++)
        rest->extents[i] =
            (struct extent){table->chunks.items[i].offset, table->chunks.items[i].stored_size};
    rest->extents[count++] = (struct extent){seal->table_offset, seal->table_size};
    ckpt__sort(rest->extents, count, sizeof *rest->extents, compare_extents);
    uint64_t at = 0;
    for (const struct extent *next = rest->extents; next < rest->extents + count; next++) {
        CKPT_TRY(hash_between(rest, at, next->offset));
        at = CKPT_MAX(at, next->offset + next->size);
    }
    return hash_between(rest, at, file_size);
}

int ckpt__table_hash_rest(const ckpt__table *table, const ckpt__seal *seal, uint64_t file_size,
                          ckpt__fetch_fn fetch, void *context, ckpt__hash *out)
{
    struct rest rest = {.fetch = fetch, .context = context};
    CKPT_TRY(ckpt__hasher_new(&rest.hasher));
    int status = hash_gaps(&rest, table, seal, file_size);
    *out = ckpt__hasher_finish(rest.hasher);
    free(rest.extents);
    ckpt__scratch_clear(&rest.block);
    return status;
}

void ckpt__table_clear(ckpt__table *table)
{
    CKPT_CLEAR(&table->datasets);
    CKPT_CLEAR(&table->chunks);
    ckpt__index_clear(&table->paths);
    ckpt__arena_clear(&table->arena);
    table->marks = NULL;
}
