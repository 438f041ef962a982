#include "format/foreign/numpy/arrays.h"

#include "format/foreign/common/strided.h"

struct reading {
    ckpt__stored_array *array;
    ckpt__stream *stream;
};

static ckpt__stored_array *array_of(ckpt__part part)
{
    return (ckpt__stored_array *)ckpt__part_entry(part)->detail;
}

static int read_stored(void *context, void *out, size_t size, uint64_t offset)
{
    const struct reading *reading = context;
    ckpt__stored_array *array = reading->array;
    if (array->read)
        return array->read(array, reading->stream, out, size, offset);
    return ckpt__extent_read(&array->extent, reading->stream, out, size, offset);
}

/* In Fortran order, the first axis runs fastest. */
static int load_slab(ckpt__stream *stream, ckpt__part part, const ckpt__box *box, void *out)
{
    const ckpt__entry *entry = ckpt__part_entry(part);
    struct reading reading = {array_of(part), stream};
    int64_t strides[CKPT_MAX_RANK] = {(int64_t)ckpt_dtype_size(entry->dtype)};
    for (size_t axis = 1; axis < box->rank; axis++)
        strides[axis] = strides[axis - 1] * entry->layout.shape[axis - 1];
    return ckpt__strided_read(&(ckpt__strided){entry->dtype, strides, read_stored, &reading}, box,
                              out);
}

static int read_chunk(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    const ckpt__entry *entry = ckpt__part_entry(ref->part);
    ckpt__stored_array *array = array_of(ref->part);
    if (array->fortran)
        CKPT_TRY(
            ckpt__slabs_read_evenly(&((ckpt__arrays *)ref->part.source)->slabs, stream, ref, out));
    else
        CKPT_TRY(read_stored(&(struct reading){array, stream}, out, ref->size, ref->offset));
    if (array->big_endian)
        ckpt__swap_bytes(entry->dtype, out, ref->size);
    return CKPT_OK;
}

static int locate(ckpt__part part, uint64_t *offset)
{
    const ckpt__stored_array *array = array_of(part);
    if (array->read || array->fortran || array->big_endian)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is compressed, big-endian or in Fortran order");
    *offset = array->extent.offset;
    return CKPT_OK;
}

void ckpt__arrays_clear(ckpt__source *source)
{
    ckpt__slabs_clear(&((ckpt__arrays *)source)->slabs);
}

int ckpt__arrays_new(const ckpt__probe *probe, const char *format, size_t size, ckpt__source **out)
{
    static const ckpt__source_type type = {
        .read = read_chunk, .locate = locate, .clear = ckpt__arrays_clear};
    CKPT_TRY(ckpt__probe_source(probe, &type, size, out));
    ckpt__arrays *arrays = (ckpt__arrays *)*out;
    arrays->type = type;
    arrays->type.format = format;
    arrays->source.type = &arrays->type;
    arrays->gate = CKPT_GATE;
    arrays->slabs = CKPT_SLABS(load_slab);
    return CKPT_OK;
}

int ckpt__arrays_add(ckpt__arrays *arrays, const char *name, const ckpt__npy_header *header,
                     uint64_t offset, ckpt__stored_array *array)
{
    array->big_endian = header->big_endian && ckpt_dtype_size(header->dtype) > 1;
    array->fortran = header->fortran;
    array->extent.source = &arrays->source;
    array->extent.gate = &arrays->gate;
    array->extent.offset = offset + header->size;
    array->extent.size = header->data_size;
    arrays->type.sequential |= header->fortran && header->data_size > CKPT__SHARED_SLAB_BYTES;
    return ckpt__catalog_add_tensor(&arrays->source.catalog, name, header->dtype, header->box.rank,
                                    header->box.shape, 0, array);
}
