#include "format/foreign/numpy/arrays.h"

#include "base/array.h"

enum {
    TILE_BYTES = 2 << 20,
    GAP_BYTES = 4096 /* reading through so much costs about as much as one more system call */
};

static ckpt__stored_array *array_of(ckpt__part part)
{
    return (ckpt__stored_array *)ckpt__part_entry(part)->detail;
}

static int read_stored(ckpt__stored_array *array, ckpt__stream *stream, void *out, size_t size,
                       uint64_t offset)
{
    if (array->read)
        return array->read(array, stream, out, size, offset);
    return ckpt__extent_read(&array->extent, stream, out, size, offset);
}

/* Gathers a box of a Fortran-order array, in which the first axis runs fastest, a tile at a time.
 * It reads front to back, which a compressed array needs. */
struct gathering {
    ckpt__stored_array *array;
    ckpt__stream *stream;
    ckpt__scratch *memory;
    int64_t strides[CKPT_MAX_RANK]; /* as stored */
};

/* A box as it is fetched: in stretches that each span its first `joined` axes, gaps included. */
struct tile {
    size_t joined;
    int64_t stretch, size;
    int64_t strides[CKPT_MAX_RANK]; /* in memory */
};

static void lay_out(const struct gathering *gathering, const ckpt__box *box, struct tile *tile)
{
    const int64_t *strides = gathering->strides;
    size_t axis = 0;
    for (tile->size = strides[0]; axis < box->rank; axis++) {
        if (box->shape[axis] > 1 && strides[axis] - tile->size > GAP_BYTES)
            break;
        tile->strides[axis] = strides[axis];
        tile->size += (box->shape[axis] - 1) * strides[axis];
    }
    tile->joined = axis;
    for (tile->stretch = tile->size; axis < box->rank; tile->size *= box->shape[axis++])
        tile->strides[axis] = tile->size;
}

static int fetch(const struct gathering *gathering, const ckpt__box *box, const struct tile *tile)
{
    for (int64_t number = 0; number < tile->size / tile->stretch; number++) {
        int64_t offset = 0, rest = number;
        for (size_t axis = 0; axis < box->rank; axis++) {
            int64_t extent = axis < tile->joined ? 1 : box->shape[axis];
            offset += (box->offset[axis] + rest % extent) * gathering->strides[axis];
            rest /= extent;
        }
        CKPT_TRY(read_stored(gathering->array, gathering->stream,
                             gathering->memory->bytes + number * tile->stretch,
                             (size_t)tile->stretch, (uint64_t)offset));
    }
    return CKPT_OK;
}

static int gather(const struct gathering *gathering, ckpt__box box, ckpt__array out)
{
    struct tile tile;
    lay_out(gathering, &box, &tile);
    if (tile.size <= TILE_BYTES) {
        CKPT_TRY(ckpt__scratch_reserve(gathering->memory, (size_t)tile.size));
        CKPT_TRY(fetch(gathering, &box, &tile));
        return ckpt__array_copy(out,
                                (ckpt__array){gathering->memory->bytes, out.dtype, tile.strides},
                                box.rank, box.shape);
    }
    size_t axis = box.rank - 1;
    while (box.shape[axis] == 1)
        axis--;
    int64_t half = box.shape[axis] / 2, rest = box.shape[axis] - half;
    box.shape[axis] = half;
    CKPT_TRY(gather(gathering, box, out));
    box.offset[axis] += half;
    box.shape[axis] = rest;
    out.data = (char *)out.data + half * out.strides[axis];
    return gather(gathering, box, out);
}

static int load_slab(ckpt__stream *stream, ckpt__part part, const ckpt__box *box, void *out)
{
    const ckpt__entry *entry = ckpt__part_entry(part);
    size_t element_size = ckpt_dtype_size(entry->dtype);
    ckpt__scratch tile = {0};
    struct gathering gathering = {.array = array_of(part),
                                  .stream = stream,
                                  .memory = &tile,
                                  .strides = {(int64_t)element_size}};
    int64_t strides[CKPT_MAX_RANK];
    for (size_t axis = 1; axis < box->rank; axis++)
        gathering.strides[axis] = gathering.strides[axis - 1] * entry->layout.shape[axis - 1];
    ckpt__dense_strides(box->rank, box->shape, element_size, strides);
    int status = gather(&gathering, *box, (ckpt__array){out, entry->dtype, strides});
    ckpt__scratch_clear(&tile);
    return status;
}

static int read_run(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    const ckpt__entry *entry = ckpt__part_entry(ref->part);
    ckpt__stored_array *array = array_of(ref->part);
    if (array->fortran) {
        ckpt__box whole;
        ckpt__chunking cut;
        ckpt__entry_box(entry, 0, &whole);
        ckpt__chunking_choose(&cut, &whole, ckpt_dtype_size(entry->dtype), CKPT__SLAB_BYTES);
        CKPT_TRY(
            ckpt__slabs_read(&((ckpt__arrays *)ref->part.source)->slabs, &cut, stream, ref, out));
    } else {
        CKPT_TRY(read_stored(array, stream, out, ref->size, ref->offset));
    }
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
        .read = read_run, .locate = locate, .clear = ckpt__arrays_clear};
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
