/* A data file is HDF5's superblock, the chunks, the table of chunks, and the rest of HDF5's
 * metadata, in that order. Each worker gathers a batch of chunks and writes it in one call. */
#include "format/native/data_file.h"

#include "format/native/data_file_meta.h"
#include "format/native/delta_packing.h"
#include "format/source/stream.h"

enum {
    SMALLEST_COMPRESSED = 16 << 10,
    SMALLEST_PAGE_ALIGNED = 64 << 10,
    BATCH_BYTES = 2 * CKPT__HUGE_PAGE - 4 * CKPT__BLOCK,   /* it fits in two, with its margins */
    DELTA_BATCH_BYTES = BATCH_BYTES / 2 - 2 * CKPT__BLOCK, /* a worker holds the base's too */
    INDEX_BYTES = 192, /* what the metadata of a filtered dataset adds, and more */
    PAGE_ALIGNMENT = 4096,
    ALIGNMENT = 64
};

struct stage {
    ckpt__packer packer;
    ckpt__delta_packer delta;
    ckpt__scratch memory; /* a batch, which only the disk reads */
};

struct writer {
    ckpt__data_file *request;
    ckpt__file file;

    /* Uncompressed, all places are fixed beforehand, since a dataset's chunks must be adjacent.
     * Compressed, each batch takes its place at the end when its size is known. */
    bool appending;
    _Atomic uint64_t end;

    ckpt__chunk_refs refs; /* one for each of the table's chunks, tagged with its dataset */
    atomic_size_t runs_read;
    ckpt__table table;
    ckpt__data_file_meta image;
    struct stage stages[CKPT__MAX_WORKERS];
};

int ckpt__check_compression(int compression)
{
    if (compression < CKPT__COMPRESS_NONE || compression > CKPT__MAX_ZSTD_LEVEL)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the compression %d is not fast, none, or 1 to %d",
                          compression, CKPT__MAX_ZSTD_LEVEL);
    return CKPT_OK;
}

static int plan_piece(struct writer *writer, const ckpt__piece *piece)
{
    ckpt__table *table = &writer->table;
    ckpt__chunking chunking;
    CKPT_TRY(ckpt__part_prepare(piece->part, &chunking));
    uint64_t bytes = ckpt__entry_bytes(ckpt__part_entry(piece->part), piece->part.component);
    ckpt__dataset dataset = {
        .path = piece->dataset,
        .bytes = bytes,
        .rows = (uint64_t)chunking.rows,
        .axis = (uint32_t)chunking.axis,
        .filtered = writer->appending && (bytes >= SMALLEST_COMPRESSED || chunking.count > 1),
        .first_chunk = table->chunks.count,
        .chunk_count = chunking.count,
    };
    CKPT_TRY(ckpt__chunk_refs_add(&writer->refs, piece->part, table->datasets.count));
    uint64_t start =
        ckpt__round_up(writer->end, bytes >= SMALLEST_PAGE_ALIGNED ? PAGE_ALIGNMENT : ALIGNMENT);
    for (size_t i = dataset.first_chunk; i < writer->refs.count; i++)
        CKPT_TRY(CKPT_PUSH(&table->chunks,
                           (ckpt__chunk){.offset = start + writer->refs.items[i].offset}));
    if (!writer->appending)
        writer->end = start + bytes;
    return CKPT_PUSH(&table->datasets, dataset);
}

static int plan_pieces(struct writer *writer, uint64_t *bytes)
{
    size_t count = writer->request->piece_count;
    CKPT_TRY(CKPT_RESERVE(&writer->table.datasets, count));
    CKPT_TRY(CKPT_RESERVE(&writer->table.chunks, count));
    CKPT_TRY(CKPT_RESERVE(&writer->refs, count));
    for (size_t i = 0; i < count; i++) {
        CKPT_TRY(plan_piece(writer, &writer->request->pieces[i]));
        *bytes += writer->table.datasets.items[i].bytes;
    }
    if (!writer->request->base)
        return CKPT_OK;
    return CKPT_ARENA_ALLOC(&writer->table.arena, writer->table.marks, writer->refs.count);
}

/* Neighbouring chunks on their way to the file. */
struct batch {
    struct writer *writer;
    struct stage *stage;
    unsigned char *bytes; /* in the stage, with a block to spare at each end */
    uint64_t origin;      /* their place in the file, if it is fixed */
    size_t used;
};

static ckpt__chunk *chunk_of(const struct writer *writer, const ckpt__chunk_ref *ref)
{
    return &writer->table.chunks.items[ref - writer->refs.items];
}

/* A dataset's first chunk is never at an edge. */
static size_t padded_size(const struct writer *writer, const ckpt__chunk_ref *ref)
{
    return writer->refs.items[writer->table.datasets.items[ref->tag].first_chunk].size;
}

/* NULL if the base is not kept. */
static ckpt__kept_chunk *kept_of(const struct writer *writer, const ckpt__chunk_ref *ref)
{
    ckpt__kept_chunk *all = writer->request->pieces[ref->tag].kept;
    size_t first = writer->table.datasets.items[ref->tag].first_chunk;
    return all ? all + (ref - writer->refs.items - first) : NULL;
}

static int read_base(const struct writer *writer, ckpt__delta_packer *delta, ckpt__worker *worker,
                     const ckpt__chunk_ref *refs, size_t count)
{
    delta->taken = delta->base.refs.count = 0;
    for (const ckpt__chunk_ref *ref = refs; ref < refs + count; ref++) {
        const ckpt__kept_chunk *kept = kept_of(writer, ref);
        ckpt__chunk_ref wanted = {.part = writer->request->pieces[ref->tag].base,
                                  .offset = ref->offset,
                                  .size = ref->size};
        if (wanted.part.source && !(kept && kept->filled))
            CKPT_TRY(CKPT_PUSH(&delta->base.refs, wanted));
    }
    return ckpt__prefix_error(ckpt__base_reading_run(&delta->base, worker),
                              "cannot use %s as the base", writer->request->base);
}

/* A small dataset has one chunk, and becomes a filtered one only if its differences repay that. */
static int pack_delta(const struct batch *batch, const ckpt__chunk_ref *ref,
                      ckpt__delta_chunk input, unsigned char *out)
{
    const struct writer *writer = batch->writer;
    ckpt__dataset *dataset = &writer->table.datasets.items[ref->tag];
    ckpt__chunk *chunk = chunk_of(writer, ref);
    CKPT_TRY(ckpt__pack_delta(&batch->stage->delta, &batch->stage->packer, input, out, chunk,
                              &writer->table.marks[ref - writer->refs.items]));
    if (dataset->filtered)
        return CKPT_OK;
    dataset->filtered =
        chunk->filter_mask == CKPT__DELTA_MASK && chunk->stored_size + INDEX_BYTES < ref->size;
    if (dataset->filtered)
        return CKPT_OK;
    chunk->stored_hash = 0;
    return ckpt__pack_plain(input.bytes, ref->size, out, chunk);
}

static int pack(const struct batch *batch, const ckpt__chunk_ref *ref, const void *bytes,
                unsigned char *out)
{
    const struct writer *writer = batch->writer;
    const ckpt__data_file *request = writer->request;
    ckpt__chunk *chunk = chunk_of(writer, ref);
    ckpt__kept_chunk *kept = kept_of(writer, ref);
    ckpt__chunk_form form = {ref->size, padded_size(writer, ref),
                             ckpt_dtype_size(ckpt__part_entry(ref->part)->dtype)};
    if (request->base && (kept || request->pieces[ref->tag].base.source))
        return pack_delta(batch, ref, (ckpt__delta_chunk){form, request->compression, bytes, kept},
                          out);
    if (writer->table.datasets.items[ref->tag].filtered)
        CKPT_TRY(ckpt__pack_encoded(&batch->stage->packer, request->compression, form, bytes, out,
                                    chunk));
    else
        CKPT_TRY(ckpt__pack_plain(bytes, ref->size, out, chunk));
    return kept ? ckpt__kept_chunk_fill(kept, chunk, out) : CKPT_OK;
}

static int stage_chunk(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    struct batch *batch = context;
    const struct writer *writer = batch->writer;
    ckpt__chunk *chunk = chunk_of(writer, ref);
    size_t at =
        writer->appending ? ckpt__round_up(batch->used, ALIGNMENT) : chunk->offset - batch->origin;
    unsigned char *out = batch->bytes + at;
    memset(out - (at - batch->used), 0, at - batch->used);
    if (writer->appending)
        chunk->offset = at;
    CKPT_TRY(pack(batch, ref, bytes, out));
    batch->used = at + chunk->stored_size;
    return CKPT_OK;
}

/* `room` is the most that it can use. */
static int stage_batch(struct batch *batch, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                       size_t count, size_t room)
{
    struct writer *writer = batch->writer;
    batch->stage = &writer->stages[stream->worker->index];
    /* Storage that wants its batches aligned takes them far faster from a huge page. */
    size_t least = writer->file.alignment > 1 && room >= CKPT__HUGE_PAGE / 4 ? CKPT__HUGE_PAGE : 0;
    CKPT_TRY(ckpt__scratch_reserve(&batch->stage->memory,
                                   CKPT_MAX(CKPT__BLOCK + room + CKPT__BLOCK, least)));
    batch->bytes = batch->stage->memory.bytes + CKPT__BLOCK;
    if (writer->request->base)
        CKPT_TRY(read_base(writer, &batch->stage->delta, stream->worker, refs, count));
    stream->reads_once = true;
    CKPT_TRY(ckpt__stream_read(stream, refs, count, stage_chunk, batch));
    size_t read = atomic_fetch_add(&writer->runs_read, count) + count;
    if (read == writer->refs.count && writer->request->on_read)
        writer->request->on_read(writer->request->context);
    return CKPT_OK;
}

static int append_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                        size_t count)
{
    struct writer *writer = context;
    struct batch batch = {.writer = writer};
    size_t unit = CKPT_MAX(writer->file.alignment, ALIGNMENT), room = unit, plain = 0;
    for (size_t i = 0; i < count; i++) {
        room += padded_size(writer, &refs[i]) + ALIGNMENT;
        plain += refs[i].size;
    }
    CKPT_TRY(stage_batch(&batch, stream, refs, count, room));
    size_t size = ckpt__round_up(batch.used, unit);
    memset(batch.bytes + batch.used, 0, size - batch.used);
    uint64_t offset = atomic_fetch_add(&writer->end, size);
    for (size_t i = 0; i < count; i++)
        chunk_of(writer, &refs[i])->offset += offset;
    return ckpt__file_write_batch(&writer->file, stream->worker,
                                  (ckpt__batch){batch.bytes, size, offset, plain});
}

/* A batch goes on to where the next starts, so that the two complete their block. */
static int place_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                       size_t count)
{
    struct writer *writer = context;
    bool last = refs + count == writer->refs.items + writer->refs.count;
    uint64_t start = chunk_of(writer, refs)->offset;
    uint64_t end = last ? writer->end : chunk_of(writer, refs + count)->offset;
    size_t skew = start % writer->file.alignment;
    struct batch batch = {.writer = writer, .origin = start - skew, .used = skew};
    CKPT_TRY(stage_batch(&batch, stream, refs, count, end - batch.origin));
    memset(batch.bytes + batch.used, 0, end - batch.origin - batch.used);
    return ckpt__file_write_batch(&writer->file, stream->worker,
                                  (ckpt__batch){batch.bytes + skew, end - start, start, 0});
}

static int write_chunks(struct writer *writer, ckpt__job *job)
{
    uint64_t bytes = 0;
    CKPT_TRY(plan_pieces(writer, &bytes));
    ckpt__new_file plan = {
        .path = writer->request->path,
        .size = writer->appending ? bytes : writer->end,
        .batching = writer->appending ? CKPT__APPENDED_BATCHES : CKPT__PLACED_BATCHES,
        .job = job,
        .replace = writer->request->replace,
    };
    CKPT_TRY(ckpt__file_create_as(&writer->file, &plan));
    if (writer->appending)
        writer->end = ckpt__round_up(writer->end, writer->file.alignment);
    /* An object store would hold a part in memory for each of the places that take turns. */
    ckpt__scan_rules rules = {writer->request->base ? DELTA_BATCH_BYTES : BATCH_BYTES,
                              writer->appending || !ckpt__is_remote(plan.path)};
    CKPT_TRY(ckpt__scan_by(job, rules, writer->refs.items, writer->refs.count,
                           writer->appending ? append_batch : place_batch, writer));
    return ckpt__file_end_batches(&writer->file, writer->end);
}

static int write_table(struct writer *writer)
{
    ckpt__buffer bytes = {0};
    ckpt__table_print(&writer->table, &bytes);
    writer->request->seal = (ckpt__seal){.table_offset = writer->end,
                                         .table_size = bytes.count,
                                         .table_hash = ckpt__hash_of(bytes.items, bytes.count)};
    int status = bytes.status;
    if (status == CKPT_OK)
        status = ckpt__file_write(&writer->file, bytes.items, bytes.count, writer->end);
    writer->end += bytes.count;
    ckpt__buffer_clear(&bytes);
    return status;
}

/* Between the head and the tail, all that is not a chunk or the table is zero. */
static int fetch_from_image(void *context, void *out, size_t size, uint64_t offset)
{
    const ckpt__data_file_meta *image = context;
    memset(out, 0, size);
    if (offset < CKPT__HEAD_BYTES)
        memcpy(out, image->head + offset, CKPT_MIN(size, CKPT__HEAD_BYTES - offset));
    else if (offset >= image->tail.offset)
        memcpy(out, image->tail.bytes.items + (offset - image->tail.offset), size);
    return CKPT_OK;
}

static int write_metadata(struct writer *writer)
{
    ckpt__data_file *request = writer->request;
    ckpt__data_file_meta *image = &writer->image;
    if (!request->without_table)
        CKPT_TRY(write_table(writer));
    image->tail.offset = writer->end;
    CKPT_TRY(ckpt__data_file_meta_build(request, &writer->table, image));
    request->size = ckpt__tail_end(&image->tail);
    if (!request->without_table)
        CKPT_TRY(ckpt__table_hash_rest(&writer->table, &request->seal, request->size,
                                       fetch_from_image, image, &request->seal.rest_hash));
    CKPT_TRY(ckpt__file_write(&writer->file, image->head, sizeof image->head, 0));
    return ckpt__file_write(&writer->file, image->tail.bytes.items, image->tail.bytes.count,
                            image->tail.offset);
}

static void clear_stages(struct writer *writer)
{
    for (size_t i = 0; i < CKPT_COUNT(writer->stages); i++) {
        ckpt__packer_clear(&writer->stages[i].packer);
        ckpt__delta_packer_clear(&writer->stages[i].delta);
        ckpt__scratch_clear(&writer->stages[i].memory);
    }
    CKPT_CLEAR(&writer->refs);
}

int ckpt__data_file_write(ckpt__data_file *file, ckpt__job *job)
{
    CKPT_TRY(ckpt__check_compression(file->compression));
    struct writer writer = {.request = file,
                            .appending = file->compression != CKPT__COMPRESS_NONE,
                            .end = CKPT__HEAD_BYTES};
    int status = write_chunks(&writer, job);
    clear_stages(&writer);
    if (status == CKPT_OK)
        status = write_metadata(&writer);
    if (status == CKPT_OK)
        status = ckpt__file_finish(&writer.file);
    ckpt__file_close(&writer.file);
    ckpt__table_clear(&writer.table);
    ckpt__buffer_clear(&writer.image.tail.bytes);
    return status;
}
