#include "format/foreign/pytorch/source.h"

#include "format/foreign/common/strided.h"

#include <string.h>

/* The packed storage that a thread read last. */
struct unpacked {
    const ckpt__torch_storage *storage;
    void *bytes;
};

struct reading {
    ckpt__stream *stream;
    const ckpt__torch_tensor *tensor;
};

static ckpt__torch_tensor *tensor_of(ckpt__part part)
{
    return (ckpt__torch_tensor *)ckpt__part_entry(part)->detail + part.component;
}

static void clear_unpacked(void *state)
{
    struct unpacked *unpacked = state;
    free(unpacked->bytes);
    *unpacked = (struct unpacked){0};
}

static int unpack(ckpt__stream *stream, const ckpt__torch_storage *storage, struct unpacked *out)
{
    const ckpt__extent *extent = &storage->extent;
    ckpt__file *file;
    size_t size;
    clear_unpacked(out);
    CKPT_TRY(ckpt__stream_file(stream, extent->source, extent->file, &file));
    CKPT_TRY(ckpt__prefix_error(ckpt__torch_unpack(file, &storage->packed, &out->bytes, &size),
                                "%s is damaged", file->path));
    stream->worker->job->bytes_read += storage->packed.size;
    if (extent->offset + extent->size > size ||
        (extent->crc && extent->crc->extend(0, (const char *)out->bytes + extent->offset,
                                            extent->size) != extent->expected))
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s is damaged: the tensor's checksum does not match",
                          file->path);
    out->storage = storage;
    return CKPT_OK;
}

static int read_stored(void *context, void *out, size_t size, uint64_t offset)
{
    const struct reading *reading = context;
    ckpt__torch_storage *storage = reading->tensor->storage;
    const char *bytes = storage->bytes;
    offset += reading->tensor->offset;
    if (storage->packed.packing != CKPT__TORCH_PLAIN) {
        struct unpacked *unpacked = ckpt__stream_state(
            reading->stream, storage->extent.source->type, sizeof *unpacked, clear_unpacked);
        if (!unpacked)
            return CKPT_ERR_MEMORY;
        if (unpacked->storage != storage)
            CKPT_TRY(unpack(reading->stream, storage, unpacked));
        bytes = (const char *)unpacked->bytes + storage->extent.offset;
    }
    if (!bytes)
        return ckpt__extent_read(&storage->extent, reading->stream, out, size, offset);
    memcpy(out, bytes + offset, size);
    return CKPT_OK;
}

static int load_slab(ckpt__stream *stream, ckpt__part part, const ckpt__box *box, void *out)
{
    struct reading reading = {stream, tensor_of(part)};
    ckpt__strided strided = {ckpt__part_entry(part)->dtype, reading.tensor->strides, read_stored,
                             &reading};
    return ckpt__strided_read(&strided, box, out);
}

/* PyTorch conjugates and negates lazily, and saves the flags with the values as they were. */
static void apply_signs(const ckpt__torch_tensor *tensor, ckpt_dtype dtype, unsigned char *bytes,
                        size_t size)
{
    bool complex = ckpt_dtype_classify(dtype) == CKPT_CLASS_COMPLEX;
    size_t width = ckpt_dtype_size(dtype) >> complex;
    for (size_t i = 0; i < size / width; i++)
        if (tensor->negate != (tensor->conjugate && complex && i % 2 == 1))
            bytes[(i + 1) * width - 1] ^= 0x80;
}

static int prepare(ckpt__part part, ckpt__chunking *chunking)
{
    ckpt__torch_source *torch = (ckpt__torch_source *)part.source;
    (void)chunking;
    if (!torch->resolve)
        return CKPT_OK;
    pthread_mutex_lock(&torch->mutex);
    ckpt__torch_tensor *tensor = tensor_of(part);
    int status = tensor->storage ? CKPT_OK : torch->resolve(torch, part, tensor);
    pthread_mutex_unlock(&torch->mutex);
    return status;
}

static int read_chunk(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    struct reading reading = {stream, tensor_of(ref->part)};
    const ckpt__torch_tensor *tensor = reading.tensor;
    ckpt_dtype dtype = ckpt__part_entry(ref->part)->dtype;
    if (tensor->strides)
        CKPT_TRY(ckpt__slabs_read_evenly(&((ckpt__torch_source *)ref->part.source)->slabs, stream,
                                         ref, out));
    else
        CKPT_TRY(read_stored(&reading, out, ref->size, ref->offset));
    if (tensor->storage->big_endian)
        ckpt__swap_bytes(dtype, out, ref->size);
    if (tensor->conjugate || tensor->negate)
        apply_signs(tensor, dtype, out, ref->size);
    return CKPT_OK;
}

static int locate(ckpt__part part, uint64_t *offset)
{
    CKPT_TRY(prepare(part, NULL));
    const ckpt__torch_tensor *tensor = tensor_of(part);
    const ckpt__torch_storage *storage = tensor->storage;
    if (tensor->strides || tensor->conjugate || tensor->negate || storage->bytes ||
        storage->big_endian || storage->packed.packing != CKPT__TORCH_PLAIN)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its values are not in the file as they are");
    *offset = storage->extent.offset + tensor->offset;
    return CKPT_OK;
}

static void clear(ckpt__source *source)
{
    ckpt__torch_source *torch = (ckpt__torch_source *)source;
    ckpt__slabs_clear(&torch->slabs);
    ckpt__arena_clear(&torch->arena);
    for (size_t i = 0; torch->images && i < source->catalog.files.count; i++)
        ckpt__catalog_clear(&torch->images[i]);
    free(torch->images);
}

int ckpt__torch_source_new(const ckpt__probe *probe, const char *format, ckpt__source **out)
{
    static const ckpt__source_type type = {
        .prepare = prepare, .read = read_chunk, .locate = locate, .clear = clear};
    CKPT_TRY(ckpt__probe_source(probe, &type, sizeof(ckpt__torch_source), out));
    ckpt__torch_source *torch = (ckpt__torch_source *)*out;
    torch->type = type;
    torch->type.format = format;
    torch->source.type = &torch->type;
    torch->gate = CKPT_GATE;
    torch->slabs = CKPT_SLABS(load_slab);
    torch->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return CKPT_OK;
}

int ckpt__torch_storage_new(ckpt__torch_source *torch, uint64_t size, ckpt__torch_storage **out)
{
    CKPT_TRY(CKPT_ARENA_ALLOC(&torch->arena, *out, 1));
    (*out)->extent.source = &torch->source;
    (*out)->extent.gate = &torch->gate;
    (*out)->extent.size = size;
    return CKPT_OK;
}
