/* The input is a data file's table of chunks, and then the bytes of those chunks. It belongs to a
 * checkpoint of fixed variables, and all hashes are repaired. */
#include "format/codec/codec.h"
#include "format/source/chunking.h"
#include "fuzz.h"
#include "reading.h"

static const struct variable {
    const char *dataset;
    ckpt_dtype dtype;
    size_t rank;
    int64_t shape[3];
} variables[] = {{"/a", CKPT_FLOAT32, 2, {5, 12}},  {"/b", CKPT_BFLOAT16, 3, {2, 3, 35}},
                 {"/c", CKPT_UINT8, 1, {100}},      {"/d", CKPT_COMPLEX128, 1, {7}},
                 {"/scalar", CKPT_FLOAT64, 0, {0}}, {"/empty", CKPT_INT32, 2, {0, 4}}};

static void repair_hashes(const ckpt__entry *entry, const ckpt__dataset *dataset,
                          ckpt__chunk *chunks, ckpt__cursor data)
{
    static ckpt__codec codec;
    unsigned char plain[512];
    ckpt__box box;
    ckpt__chunking cut;
    ckpt__entry_box(entry, 0, &box);
    if (!ckpt__chunking_set(&cut, &box, ckpt_dtype_size(entry->dtype), dataset->axis,
                            (int64_t)dataset->rows))
        return;
    for (uint64_t i = 0, start, size; i < CKPT_MIN(cut.count, dataset->chunk_count); i++) {
        ckpt__chunk *chunk = &chunks[i];
        ckpt__chunk_run(&cut, i, &start, &size);
        if (chunk->offset + chunk->stored_size > data.left)
            continue;
        const unsigned char *stored = data.at + chunk->offset;
        ckpt__chunk_form form = {size, (uint64_t)cut.rows * cut.row_bytes, cut.element_size};
        chunk->stored_hash = dataset->filtered ? ckpt__hash64_of(stored, chunk->stored_size) : 0;
        if (chunk->filter_mask)
            chunk->hash = ckpt__hash_of(stored, CKPT_MIN(size, chunk->stored_size));
        else if (ACCEPTS(ckpt__decode(&codec, form, stored, chunk->stored_size, plain)))
            chunk->hash = ckpt__hash_of(plain, size);
    }
}

/* Those that the table has, and always the first. */
static void add_variables(ckpt__catalog *catalog, ckpt__table *table, ckpt__cursor data)
{
    for (const struct variable *each = variables; each < variables + CKPT_COUNT(variables);
         each++) {
        size_t at = ckpt__index_find(&table->paths, each->dataset);
        if (at == CKPT__NONE && each != variables)
            continue;
        MUST(ckpt__catalog_add_tensor(catalog, each->dataset + 1, each->dtype, each->rank,
                                      each->shape, 0, NULL));
        ckpt__entry *entry = &catalog->entries.items[catalog->entries.count - 1];
        entry->dataset = each->dataset;
        if (at != CKPT__NONE)
            repair_hashes(entry, &table->datasets.items[at],
                          table->chunks.items + table->datasets.items[at].first_chunk, data);
    }
}

static void check_checkpoint(ckpt__table *table, ckpt__cursor chunks)
{
    ckpt__catalog catalog = {0};
    ckpt__manifest manifest = {0};
    ckpt__buffer data = {0};
    MUST(ckpt__catalog_add_file(&catalog, "", 0));
    MUST(CKPT_PUSH(&manifest.seals, (ckpt__seal){0}));
    add_variables(&catalog, table, chunks);
    ckpt__put(&data, chunks.at, chunks.left);
    EXPECT(fuzz_read_sealed(&catalog, &manifest, table, &data) != FUZZ_REFUSED);
    ckpt__buffer_clear(&data);
    ckpt__manifest_clear(&manifest);
    ckpt__catalog_clear(&catalog);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    ckpt__cursor input = ckpt__cursor_over(bytes, size), stored = fuzz_take_part(&input);
    ckpt__table table = {0};
    if (ACCEPTS(ckpt__table_parse(stored.at, stored.left, stored.left + input.left, &table))) {
        ckpt__buffer again = {0};
        ckpt__table_print(&table, &again);
        EXPECT(again.count == stored.left && memcmp(again.items, stored.at, stored.left) == 0);
        ckpt__buffer_clear(&again);
        check_checkpoint(&table, input);
    }
    ckpt__table_clear(&table);
}
