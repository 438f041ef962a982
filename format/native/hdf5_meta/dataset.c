#include "format/native/hdf5_meta/dataset.h"

#include "format/codec/codec.h"
#include "format/source/chunking.h"

enum {
    CONTIGUOUS = 1, /* layouts */
    CHUNKED = 2,
    FIXED_ARRAY = 3, /* the index of chunks */
    FILTERED_ENTRIES = 1,
    ARRAY_HEADER_BYTES = 28,
    PAGE_BITS = 10,
    PAGE_ENTRIES = 1 << PAGE_BITS,

    ALLOCATED_EARLY = 1, /* of the fill value */
    ALLOCATED_BY_CHUNK = 3,
    NEVER_FILLED = 1 << 2,

    SHUFFLE_FILTER = 2,
    DELTA_FILTER = 52427, /* of those for private use */
    OPTIONAL = 1
};

/* A reader works this out too: it has a byte to spare for a chunk that grew. */
static size_t size_width(const ckpt__chunking *chunking)
{
    return 1 + ckpt__width_of((uint64_t)chunking->rows * chunking->row_bytes);
}

static bool has_differences(const ckpt__chunk *chunks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (chunks[i].filter_mask == CKPT__DELTA_MASK)
            return true;
    return false;
}

/* An array of more than a page has a bit for each page that exists, and a checksum for each. */
static void write_entries(ckpt__tail *tail, uint64_t header, const ckpt__chunking *chunking,
                          const ckpt__chunk *chunks)
{
    bool delta = has_differences(chunks, chunking->count);
    ckpt__buffer *out = &tail->bytes;
    uint64_t start = ckpt__block_begin(tail, "FADB", 0);
    uint64_t pages = chunking->count > PAGE_ENTRIES ? (chunking->count - 1) / PAGE_ENTRIES + 1 : 0;
    ckpt__put_uint(out, FILTERED_ENTRIES, 1);
    ckpt__put_u64(out, header);
    for (uint64_t page = 0; page < pages; page += 8)
        ckpt__put_uint(out, 0xff00 >> CKPT_MIN(pages - page, 8), 1);
    for (uint64_t i = 0; i < chunking->count; i++) {
        if (pages > 0 && i % PAGE_ENTRIES == 0) {
            ckpt__block_seal(tail, start);
            start = ckpt__tail_end(tail);
        }
        ckpt__put_u64(out, chunks[i].offset);
        ckpt__put_uint(out, chunks[i].stored_size, size_width(chunking));
        ckpt__put_u32(out, delta ? 0 : chunks[i].filter_mask);
    }
    ckpt__block_seal(tail, start);
}

static uint64_t write_index(ckpt__tail *tail, const ckpt__chunking *chunking,
                            const ckpt__chunk *chunks)
{
    ckpt__buffer *out = &tail->bytes;
    uint64_t start = ckpt__block_begin(tail, "FAHD", 0);
    ckpt__put_uint(out, FILTERED_ENTRIES, 1);
    ckpt__put_uint(out, 8 + size_width(chunking) + 4, 1);
    ckpt__put_uint(out, PAGE_BITS, 1);
    ckpt__put_u64(out, chunking->count);
    ckpt__put_u64(out, start + ARRAY_HEADER_BYTES);
    ckpt__block_seal(tail, start);
    write_entries(tail, start, chunking, chunks);
    return start;
}

static void put_filter(ckpt__buffer *out, unsigned filter, size_t parameter)
{
    ckpt__put_uint(out, filter, 2);
    if (filter > UINT8_MAX)
        ckpt__put_uint(out, 0, 2); /* it is not HDF5's own, and has no name */
    ckpt__put_uint(out, OPTIONAL, 2);
    ckpt__put_uint(out, 1, 2);
    ckpt__put_uint(out, parameter, 4);
}

/* No HDF5 library has this filter, so each refuses the dataset, and gives the name. */
static void put_delta_filter(ckpt__buffer *out)
{
    static const char name[] = "libckpt delta";
    ckpt__put_uint(out, 1, 1); /* the filters */
    ckpt__put_uint(out, DELTA_FILTER, 2);
    ckpt__put_uint(out, sizeof name, 2);
    ckpt__put_uint(out, 0, 2); /* it is required */
    ckpt__put_uint(out, 0, 2); /* and has no parameter */
    ckpt__put(out, name, sizeof name);
}

static void put_filters(ckpt__buffer *out, const ckpt__hdf5_meta_dataset *dataset)
{
    ckpt__put_uint(out, 2, 1); /* the version */
    if (has_differences(dataset->chunks, dataset->stored->chunk_count)) {
        put_delta_filter(out);
        return;
    }
    ckpt__put_uint(out, 2, 1); /* the filters */
    put_filter(out, SHUFFLE_FILTER, ckpt_dtype_size(dataset->dtype));
    put_filter(out, CKPT__ZSTD_FILTER, dataset->level);
}

/* The bytes of an element count as a last axis. */
static void put_chunked_layout(ckpt__buffer *out, const ckpt__chunking *chunking, uint64_t index)
{
    ckpt__box chunk;
    ckpt__chunk_box(chunking, 0, &chunk);
    size_t width = 1;
    for (size_t i = 0; i < chunk.rank; i++)
        width = CKPT_MAX(width, ckpt__width_of((uint64_t)chunk.shape[i]));
    ckpt__put_uint(out, 4, 1);
    ckpt__put_uint(out, CHUNKED, 1);
    ckpt__put_uint(out, 0, 1); /* flags */
    ckpt__put_uint(out, chunk.rank + 1, 1);
    ckpt__put_uint(out, width, 1);
    for (size_t i = 0; i < chunk.rank; i++)
        ckpt__put_uint(out, (uint64_t)chunk.shape[i], width);
    ckpt__put_uint(out, chunking->element_size, width);
    ckpt__put_uint(out, FIXED_ARRAY, 1);
    ckpt__put_uint(out, PAGE_BITS, 1);
    ckpt__put_u64(out, index);
}

static void put_contiguous_layout(ckpt__buffer *out, const ckpt__hdf5_meta_dataset *dataset)
{
    ckpt__put_uint(out, 3, 1);
    ckpt__put_uint(out, CONTIGUOUS, 1);
    ckpt__put_u64(out, dataset->stored->bytes > 0 ? dataset->chunks->offset : CKPT__NO_ADDRESS);
    ckpt__put_u64(out, dataset->stored->bytes);
}

static ckpt__header begin_header(ckpt__tail *tail, const ckpt__hdf5_meta_dataset *dataset,
                                 unsigned allocation)
{
    ckpt__header header = ckpt__header_begin(tail);
    ckpt__put_dataspace(ckpt__header_message(&header, CKPT__MESSAGE_DATASPACE), dataset->box->rank,
                        dataset->box->shape);
    ckpt__put_datatype(ckpt__header_message(&header, CKPT__MESSAGE_DATATYPE), dataset->dtype);
    ckpt__buffer *out = ckpt__header_message(&header, CKPT__MESSAGE_FILL_VALUE);
    ckpt__put_uint(out, 3, 1);
    ckpt__put_uint(out, allocation | NEVER_FILLED, 1);
    return header;
}

static ckpt__header begin_contiguous(ckpt__tail *tail, const ckpt__hdf5_meta_dataset *dataset)
{
    ckpt__header header = begin_header(tail, dataset, ALLOCATED_EARLY);
    put_contiguous_layout(ckpt__header_message(&header, CKPT__MESSAGE_LAYOUT), dataset);
    return header;
}

static ckpt__header begin_filtered(ckpt__tail *tail, const ckpt__hdf5_meta_dataset *dataset)
{
    ckpt__chunking chunking;
    ckpt__chunking_set(&chunking, dataset->box, ckpt_dtype_size(dataset->dtype),
                       dataset->stored->axis, (int64_t)dataset->stored->rows);
    uint64_t index = write_index(tail, &chunking, dataset->chunks);
    ckpt__header header = begin_header(tail, dataset, ALLOCATED_BY_CHUNK);
    put_filters(ckpt__header_message(&header, CKPT__MESSAGE_FILTERS), dataset);
    put_chunked_layout(ckpt__header_message(&header, CKPT__MESSAGE_LAYOUT), &chunking, index);
    return header;
}

int ckpt__hdf5_meta_dataset_write(ckpt__tail *tail, const ckpt__hdf5_meta_dataset *dataset,
                                  ckpt__hdf5_meta_members *attributes, uint64_t *address)
{
    ckpt_dtype dtype = dataset->dtype;
    if (ckpt_dtype_classify(dtype) == CKPT_CLASS_FLOAT && ckpt_dtype_size(dtype) == 1) {
        CKPT_TRY(ckpt__hdf5_meta_members_add_attribute(attributes, tail, CKPT__DTYPE_ATTRIBUTE,
                                                       ckpt_dtype_name(dtype)));
        CKPT_TRY(ckpt__hdf5_meta_members_store(attributes, tail));
    }
    ckpt__header header =
        dataset->stored->filtered ? begin_filtered(tail, dataset) : begin_contiguous(tail, dataset);
    ckpt__header_attributes(&header, attributes);
    if (dataset->paths > 1) {
        ckpt__buffer *out = ckpt__header_message(&header, CKPT__MESSAGE_REFERENCE_COUNT);
        ckpt__put_uint(out, 0, 1);
        ckpt__put_uint(out, dataset->paths, 4);
    }
    *address = ckpt__header_end(&header);
    return tail->bytes.status;
}
