/* The input is a manifest, whose checksum is repaired. What is accepted prints as a manifest that
 * says the same, and can be read and restored once it has a data file that agrees with it. */
#include "format/codec/codec.h"
#include "format/json/json_parse.h"
#include "format/native/manifest/dataset_paths.h"
#include "format/source/chunking.h"
#include "fuzz.h"
#include "reading.h"

#include <ckpt/model.h>

struct parsed {
    ckpt__catalog catalog;
    ckpt__manifest manifest;
};

static int parse(const void *text, size_t size, struct parsed *out)
{
    *out = (struct parsed){.catalog.folder = "absent"};
    return ckpt__manifest_parse(text, size, &out->catalog, &out->manifest);
}

static void clear(struct parsed *parsed)
{
    ckpt__catalog_clear(&parsed->catalog);
    ckpt__manifest_clear(&parsed->manifest);
}

static void repair_checksum(char *text, size_t size)
{
    ckpt__json root;
    ckpt__json_keys keys;
    ckpt__hash hash;
    if (ckpt__json_parse(text, size, &root) != CKPT_OK)
        return;
    ckpt__json_list_keys(root, &keys);
    char *quote = (char *)ckpt__json_get(&keys, "checksum");
    MUST(ckpt__manifest_checksum(text, size, &hash));
    if (quote && *quote == '"' && ckpt__json_string_end(quote) == quote + 2 * sizeof hash + 2)
        memcpy(quote + 1, ckpt__hash_text(hash).text, 2 * sizeof hash);
}

static void check_round_trip(const struct parsed *first)
{
    struct parsed second;
    ckpt__buffer texts[2] = {{0}};
    MUST(ckpt__manifest_print(&first->catalog, &first->manifest, &texts[0]));
    MUST(parse(texts[0].items, texts[0].count, &second));
    MUST(ckpt__manifest_print(&second.catalog, &second.manifest, &texts[1]));
    EXPECT(texts[0].count == texts[1].count);
    EXPECT(memcmp(texts[0].items, texts[1].items, texts[0].count) == 0);
    clear(&second);
    ckpt__buffer_clear(&texts[0]);
    ckpt__buffer_clear(&texts[1]);
}

/* False if the data would be too large, or if two components have one path. */
static bool add_dataset(const ckpt__entry *entry, size_t component, ckpt__table *table,
                        ckpt__buffer *data)
{
    char path[CKPT__DATASET_PATH_BYTES];
    ckpt__dataset dataset = {.bytes = ckpt__entry_bytes(entry, component)};
    ckpt__dataset_path(entry, component, path);
    if (dataset.bytes > 4096 || table->datasets.count == FUZZ_MOST_COMPONENTS ||
        ckpt__index_find(&table->paths, path) != CKPT__NONE)
        return false;
    ckpt__box box;
    ckpt__chunking chunking;
    ckpt__entry_box(entry, component, &box);
    ckpt__chunking_choose(&chunking, &box, ckpt_dtype_size(entry->dtype), 16 + dataset.bytes / 4);
    for (uint64_t i = 0, start, size; i < chunking.count; i++) {
        ckpt__chunk_run(&chunking, i, &start, &size);
        ckpt__chunk chunk = {.offset = data->count,
                             .stored_size = (uint32_t)size,
                             .filter_mask = CKPT__SKIP_FILTERS};
        fuzz_put_pattern(data, size);
        chunk.hash = ckpt__hash_of(data->items + chunk.offset, size);
        MUST(CKPT_PUSH(&table->chunks, chunk));
    }
    dataset.axis = (uint32_t)chunking.axis;
    dataset.rows = (uint64_t)chunking.rows;
    dataset.chunk_count = chunking.count;
    MUST(ckpt__arena_text(&table->arena, path, &dataset.path));
    MUST(ckpt__index_put(&table->paths, dataset.path, 0));
    MUST(CKPT_PUSH(&table->datasets, dataset));
    return true;
}

static void check_restore(size_t device_count)
{
    ckpt_devices *devices;
    ckpt_model *model;
    MUST(ckpt_devices_cpu(device_count, &devices));
    ckpt_load_options options =
        CKPT_LOAD_OPTIONS(.devices = devices, .restore = &CKPT_RESTORE_OPTIONS(.threads = 1));
    MUST(ckpt_model_load(fuzz_path(CKPT__MANIFEST_NAME), &options, &model, NULL));
    ckpt_model_free(model);
    ckpt_devices_free(devices);
}

static void check_with_data(struct parsed *parsed)
{
    ckpt__catalog *catalog = &parsed->catalog;
    ckpt__table table = {0};
    ckpt__buffer data = {0};
    bool complete = true;
    for (size_t i = 0; i < catalog->entries.count; i++)
        for (size_t k = 0; complete && k < catalog->entries.items[i].layout.count; k++)
            complete = add_dataset(&catalog->entries.items[i], k, &table, &data);
    catalog->attachments.count = 0;
    enum fuzz_outcome outcome = fuzz_read_sealed(catalog, &parsed->manifest, &table, &data);
    EXPECT(outcome == FUZZ_INTACT || (outcome == FUZZ_DAMAGED && !complete));
    if (complete)
        check_restore(1 + data.count % 3);
    ckpt__table_clear(&table);
    ckpt__buffer_clear(&data);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    struct parsed parsed;
    char *text = fuzz_copy(bytes, size);
    repair_checksum(text, size);
    if (ACCEPTS(parse(text, size, &parsed))) {
        check_round_trip(&parsed);
        /* First without the files that it names. */
        EXPECT(fuzz_read(fuzz_write(CKPT__MANIFEST_NAME, text, size), 0) != FUZZ_REFUSED);
        if (parsed.catalog.files.count <= FUZZ_MOST_FILES)
            check_with_data(&parsed);
    }
    clear(&parsed);
    free(text);
}
