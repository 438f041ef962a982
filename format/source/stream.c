#include "format/source/stream.h"

#include "base/arithmetic.h"
#include "format/storage/folder.h"

int ckpt__sink_to_target(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    (void)context;
    if (bytes != ref->target)
        memcpy(ref->target, bytes, ref->size);
    return CKPT_OK;
}

static int add_to_sum(void *sum, const ckpt__chunk_ref *ref, const void *bytes)
{
    ckpt_dtype dtype = ckpt__part_entry(ref->part)->dtype;
    if (ref->part.component == 0)
        memcpy(sum, bytes, ref->size);
    else
        ckpt__add(dtype, sum, sum, bytes, ref->size / ckpt_dtype_size(dtype));
    return CKPT_OK;
}

/* Adds in replica order and in the variable's dtype, as reading the live variable does. */
static int read_aggregate(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    const ckpt__entry *entry = ckpt__part_entry(ref->part);
    ckpt__stream *inner;
    CKPT_TRY(ckpt__stream_inner(stream, &inner));
    ckpt__chunk_ref each = {.part = ref->part, .offset = ref->offset, .size = ref->size};
    for (each.part.component = 0; each.part.component < entry->layout.count; each.part.component++)
        CKPT_TRY(ckpt__stream_read(inner, &each, 1, add_to_sum, out));
    if (entry->aggregation == CKPT_AGGREGATE_MEAN)
        ckpt__divide(entry->dtype, out, entry->layout.count,
                     ref->size / ckpt_dtype_size(entry->dtype));
    return CKPT_OK;
}

static int read_one(ckpt__stream *stream, const ckpt__chunk_ref *ref, ckpt__sink_fn sink,
                    void *context)
{
    void *out = ref->target;
    if (!out) {
        CKPT_TRY(ckpt__scratch_reserve(&stream->scratch, ref->size));
        out = stream->scratch.bytes;
    }
    if (ref->part.component == CKPT__VALUE)
        CKPT_TRY(read_aggregate(stream, ref, out));
    else
        CKPT_TRY(
            ckpt__part_prefix_error(ref->part.source->type->read(stream, ref, out), ref->part));
    return sink(context, ref, out);
}

static bool goes_in_bulk(const ckpt__chunk_ref *ref, const ckpt__source *source)
{
    return ref->part.source == source && source->type->read_many &&
           ref->part.component != CKPT__VALUE;
}

int ckpt__stream_read(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                      ckpt__sink_fn sink, void *context)
{
    for (size_t at = 0, end; at < count; at = end) {
        const ckpt__source *source = refs[at].part.source;
        for (end = at; end < count && goes_in_bulk(&refs[end], source);)
            end++;
        if (end > at)
            CKPT_TRY(source->type->read_many(stream, &refs[at], end - at, sink, context));
        else
            CKPT_TRY(read_one(stream, &refs[end++], sink, context));
    }
    return CKPT_OK;
}

int ckpt__open_catalog_file(const ckpt__catalog *catalog, uint32_t file, ckpt__file *out)
{
    char *path;
    CKPT_TRY(ckpt__path_join(catalog->folder, catalog->files.items[file].name, &path));
    int status = ckpt__file_open_known(out, path, catalog->files.items[file].size,
                                       catalog->files.items[file].version);
    free(path);
    return status;
}

int ckpt__stream_file(ckpt__stream *stream, const ckpt__source *source, uint32_t file,
                      ckpt__file **out)
{
    *out = &stream->file;
    if (stream->file.path && stream->file_source == source && stream->file_index == file)
        return CKPT_OK;
    ckpt__file_close(&stream->file);
    stream->file_source = source;
    stream->file_index = file;
    CKPT_TRY(ckpt__open_catalog_file(&source->catalog, file, &stream->file));
    ckpt__file_withhold_from_forks(&stream->file);
    return CKPT_OK;
}

int ckpt__stream_read_file(ckpt__stream *stream, const ckpt__source *source, uint32_t file,
                           void *out, size_t size, uint64_t offset)
{
    ckpt__file *open;
    CKPT_TRY(ckpt__stream_file(stream, source, file, &open));
    stream->worker->job->bytes_read += size;
    if (ckpt__is_remote(open->path))
        return ckpt__file_read_batch(open, stream->worker, out, size, offset);
    return ckpt__file_read(open, out, size, offset);
}

static void drop_state(ckpt__stream *stream)
{
    if (stream->state && stream->clear_state)
        stream->clear_state(stream->state);
    free(stream->state);
    stream->state = NULL;
}

void *ckpt__stream_state(ckpt__stream *stream, const ckpt__source_type *type, size_t size,
                         void (*clear)(void *state))
{
    if (!stream->state || stream->state_type != type) {
        drop_state(stream);
        stream->state = ckpt__calloc(1, size);
        stream->state_type = type;
        stream->clear_state = clear;
    }
    return stream->state;
}

int ckpt__stream_inner(ckpt__stream *stream, ckpt__stream **out)
{
    if (!stream->inner)
        CKPT_TRY(CKPT_ALLOC(stream->inner, 1));
    stream->inner->worker = stream->worker;
    *out = stream->inner;
    return CKPT_OK;
}

void ckpt__stream_clear(ckpt__stream *stream)
{
    if (stream->inner)
        ckpt__stream_clear(stream->inner);
    free(stream->inner);
    drop_state(stream);
    ckpt__file_close(&stream->file);
    ckpt__scratch_clear(&stream->scratch);
    *stream = (ckpt__stream){0};
}
