/* Conversions between rows and columns, and the cache of chunks behind them. */
#include "support/harness.h"

#include "format/foreign/formats.h"
#include "libckpt/read/chunk_cache.h"
#include "libckpt/read/view.h"
#include "libckpt/save/save.h"

#include <ckpt/ckpt.h>
#include <stdio.h>

/* A source of one uint32 variable, whose elements are computed from their places in the value. */
struct counted {
    ckpt__source source;
    _Atomic uint64_t bytes_read;
    uint64_t damaged_at; /* the offset of a chunk that cannot be read, unless it is 0 */
};

/* Neighbours differ, and yet it compresses well, which keeps the files small. */
static uint32_t value_at(int64_t row, int64_t column)
{
    return (uint32_t)(row << 8 | column % 251);
}

static int read_counted(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    struct counted *counted = (struct counted *)ref->part.source;
    ckpt__box shard, chunk;
    uint32_t *next = out;
    (void)stream;
    if (counted->damaged_at && ref->offset == counted->damaged_at)
        return ckpt__fail(CKPT_ERR_DAMAGED, "a bad chunk");
    counted->bytes_read += ref->size;
    ckpt__entry_box(ckpt__part_entry(ref->part), ref->part.component, &shard);
    ckpt__chunk_ref_box(ref, &chunk);
    for (int64_t i = 0; i < chunk.shape[0]; i++)
        for (int64_t j = 0; j < chunk.shape[1]; j++)
            *next++ = value_at(shard.offset[0] + chunk.offset[0] + i,
                               shard.offset[1] + chunk.offset[1] + j);
    return CKPT_OK;
}

struct split {
    size_t axis, count;
};

static void add_matrix(ckpt__source *source, const int64_t *shape, struct split split)
{
    ckpt__catalog *catalog = &source->catalog;
    ckpt__entry entry = {.name = "w", .kind = CKPT_SHARDED, .dtype = CKPT_UINT32};
    CHECK_OK(ckpt__layout_split(&catalog->arena, 2, shape, split.axis, split.count, &entry.layout));
    CHECK_OK(ckpt__catalog_add(catalog, &entry));
}

static struct counted *new_counted(const int64_t *shape, struct split split)
{
    static const ckpt__source_type type = {.format = "counted", .read = read_counted};
    struct counted *counted = ckpt__source_new(&type, sizeof *counted);
    add_matrix(&counted->source, shape, split);
    return counted;
}

static ckpt__source *new_view(struct counted *counted, const int64_t *shape, struct split split)
{
    ckpt__source *view;
    CHECK_OK(ckpt__view_new(&view));
    CHECK_OK(ckpt__view_read_once(view));
    add_matrix(view, shape, split);
    for (ckpt__part part = {view, 0, 0}; part.component < split.count; part.component++) {
        ckpt__box box;
        ckpt__entry_box(ckpt__part_entry(part), part.component, &box);
        ckpt__feed feed = {{&counted->source, 0, CKPT__VALUE},
                           SHAPE(-box.offset[0], -box.offset[1])};
        CHECK_OK(ckpt__view_feed(part, &feed, 1));
    }
    return view;
}

static int check_chunk(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    ckpt__box shard, chunk;
    const uint32_t *next = bytes;
    uint32_t wrong = 0;
    (void)context;
    ckpt__entry_box(ckpt__part_entry(ref->part), ref->part.component, &shard);
    ckpt__chunk_ref_box(ref, &chunk);
    for (int64_t i = 0; i < chunk.shape[0]; i++)
        for (int64_t j = 0; j < chunk.shape[1]; j++)
            wrong |= *next++ ^ value_at(shard.offset[0] + chunk.offset[0] + i,
                                        shard.offset[1] + chunk.offset[1] + j);
    return wrong ? ckpt__fail(CKPT_ERR_DAMAGED, "a wrong value") : CKPT_OK;
}

static int check_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                       size_t count)
{
    return ckpt__stream_read(stream, refs, count, check_chunk, context);
}

/* Reads every chunk, as a save does. */
static int scan_all(ckpt__source *source, uint32_t threads, ckpt__batch_fn handle, void *context)
{
    ckpt__chunk_refs refs = {0};
    ckpt__job job = {.threads = threads};
    for (ckpt__part part = {source, 0, 0}; part.component < ckpt__part_entry(part)->layout.count;
         part.component++)
        CHECK_OK(ckpt__chunk_refs_add(&refs, part, 0));
    int status = ckpt__scan_by(&job, (ckpt__scan_rules){CKPT__BATCH_BYTES, true}, refs.items,
                               refs.count, handle, context);
    if (status == CKPT_OK)
        CHECK_INT(job.done, ckpt__entry_total_bytes(source->catalog.entries.items));
    CKPT_CLEAR(&refs);
    return status;
}

static void check_read_once(const int64_t *shape, struct split from, struct split to)
{
    struct counted *counted = new_counted(shape, from);
    ckpt__source *view = new_view(counted, shape, to);
    CHECK_OK(scan_all(view, 3, check_batch, NULL));
    uint64_t bytes = (uint64_t)(shape[0] * shape[1]) * sizeof(uint32_t);
    CHECK(counted->bytes_read >= bytes && counted->bytes_read <= bytes + bytes / 2);
    ckpt__source_release(view);
    ckpt__source_release(&counted->source);
}

/* These values are larger than the cache. */
TEST(rows_become_columns_in_one_reading)
{
    check_read_once(SHAPE(6007, 8009), (struct split){0, 3}, (struct split){1, 64});
    check_read_once(SHAPE(83, 500009), (struct split){0, 1}, (struct split){1, 300});
}

TEST(columns_become_rows_or_other_columns_in_one_reading)
{
    check_read_once(SHAPE(6007, 8009), (struct split){1, 64}, (struct split){0, 1});
    check_read_once(SHAPE(6007, 8009), (struct split){1, 8}, (struct split){1, 61});
}

TEST(small_values_are_read_once_in_any_layout)
{
    uint64_t seed = 1;
    for (int round = 0; round < 12; round++) {
        struct split splits[2];
        for (size_t i = 0; i < 2; i++)
            splits[i] =
                (struct split){test_random_below(&seed, 2), 1 + test_random_below(&seed, 70)};
        int64_t rows = 1 + (int64_t)test_random_below(&seed, round % 2 ? 50 : 5000);
        check_read_once(SHAPE(rows, 2000000 / rows), splits[0], splits[1]);
    }
}

TEST(a_chunk_that_several_threads_wait_for_fails_them_all)
{
    const int64_t *shape = SHAPE(4096, 1024);
    struct counted *counted = new_counted(shape, (struct split){0, 1});
    ckpt__source *view = new_view(counted, shape, (struct split){1, 16});
    counted->damaged_at = 9 << 20;
    CHECK_FAILS(scan_all(view, 4, check_batch, NULL), CKPT_ERR_DAMAGED, "a bad chunk");
    counted->damaged_at = 0;
    CHECK_OK(scan_all(view, 4, check_batch, NULL));
    ckpt__source_release(view);
    ckpt__source_release(&counted->source);
}

static uint64_t take_a_byte(void *context, const ckpt__chunk_ref *ref)
{
    (void)context, (void)ref;
    return 1;
}

/* Every task wants all the chunks. */
struct crowd {
    ckpt__chunk_cache *cache;
    ckpt__chunk_refs refs;
};

static int read_all(void *context, ckpt__worker *worker, size_t task)
{
    struct crowd *crowd = context;
    ckpt__stream stream = {.worker = worker};
    (void)task;
    int status = ckpt__chunk_cache_read(crowd->cache, &stream, crowd->refs.items, crowd->refs.count,
                                        take_a_byte, check_chunk, NULL);
    ckpt__stream_clear(&stream);
    return status;
}

TEST(a_cache_that_is_too_small_keeps_what_fits_and_reads_the_rest_again)
{
    enum {
        CHUNKS = 5,
        TASKS = 8
    };
    for (uint64_t kept = 0; kept <= CHUNKS; kept++) {
        struct counted *counted = new_counted(SHAPE(CHUNKS * 256, 1024), (struct split){0, 1});
        struct crowd crowd = {0};
        CHECK_OK(ckpt__chunk_cache_new(kept * CKPT__CHUNK_BYTES, &crowd.cache));
        CHECK_OK(ckpt__chunk_refs_add(&crowd.refs, (ckpt__part){&counted->source, 0, 0}, 0));
        CHECK_OK(ckpt__parallel(&(ckpt__job){.threads = 3}, TASKS, read_all, &crowd));
        CHECK_INT(counted->bytes_read / CKPT__CHUNK_BYTES, kept + (CHUNKS - kept) * TASKS);
        ckpt__chunk_cache_free(crowd.cache);
        CKPT_CLEAR(&crowd.refs);
        ckpt__source_release(&counted->source);
    }
}

static uint64_t read_by_process(void)
{
    unsigned long long bytes = 0;
    FILE *counts = fopen("/proc/self/io", "r");
    char line[64];
    CHECK(counts && fgets(line, sizeof line, counts));
    bytes = strtoull(line + strlen("rchar:"), NULL, 10);
    fclose(counts);
    return bytes;
}

/* Returns the bytes that it read. */
static uint64_t reshard(const char *from, const char *to, struct split split, int32_t compression)
{
    ckpt_reader *reader;
    ckpt_conversion *conversion;
    ckpt_save_options save = CKPT_SAVE_OPTIONS(.compression = compression);
    CHECK_OK(ckpt_reader_open(from, 0, &reader));
    CHECK_OK(ckpt_conversion_new(&reader, &from, 1, &conversion));
    CHECK_OK(ckpt_conversion_shard(conversion, "w", (int)split.axis));
    uint64_t before = read_by_process();
    CHECK_OK(ckpt_conversion_write(
        conversion, to, &CKPT_CONVERT_OPTIONS(.device_count = split.count, .save = &save)));
    uint64_t bytes = read_by_process() - before;
    ckpt_conversion_free(conversion);
    ckpt_reader_free(reader);
    return bytes;
}

static void check_file(const char *path)
{
    ckpt__source *source;
    CHECK_OK(ckpt__source_open(path, 0, &source));
    CHECK_OK(scan_all(source, 2, check_batch, NULL));
    ckpt__source_release(source);
}

/* The value is just large enough for its columns to take turns. */
TEST(a_conversion_to_columns_and_back_reads_its_files_once)
{
    const int64_t *shape = SHAPE(4500, 4099);
    uint64_t bytes = (uint64_t)(shape[0] * shape[1]) * sizeof(uint32_t);
    struct counted *counted = new_counted(shape, (struct split){0, 2});
    CHECK_OK(ckpt__save_source(&counted->source, NULL, "rows",
                               &CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE)));
    ckpt__source_release(&counted->source);
    CHECK(reshard("rows", "packed", (struct split){1, 64}, CKPT_COMPRESS_FAST) < bytes * 3 / 2);
    CHECK(reshard("rows", "plain", (struct split){1, 64}, CKPT_COMPRESS_NONE) < bytes * 3 / 2);
    CHECK(reshard("plain", "back", (struct split){0, 3}, CKPT_COMPRESS_FAST) < bytes * 3 / 2);
    check_file("packed");
    check_file("back");
}
