/* The input is the dictionary of an .npy header, which gets its prefix and the data that it asks
 * for. Anything else is taken as a whole .npy or .npz file. */
#include "format/foreign/numpy/header.h"
#include "fuzz.h"
#include "reading.h"

#include <ckpt/reader.h>

static void check_round_trip(const ckpt__npy_header *header)
{
    const ckpt__box *box = &header->box;
    ckpt__buffer text = {0};
    ckpt__npy_header again;
    MUST(ckpt__npy_print(header->dtype, box->rank, box->shape, &text));
    MUST(ckpt__npy_parse(text.items, text.count, UINT64_MAX, &again));
    EXPECT(again.dtype == header->dtype && again.data_size == header->data_size);
    EXPECT(ckpt__shape_equal(box->rank, box->shape, again.box.rank, again.box.shape));
    ckpt__buffer_clear(&text);
}

/* Where the file has the byte that is at `offset` in little-endian C order. */
static uint64_t stored_offset(const ckpt__npy_header *header, uint64_t offset)
{
    size_t size = ckpt_dtype_size(header->dtype);
    bool halves = ckpt_dtype_classify(header->dtype) == CKPT_CLASS_COMPLEX;
    uint64_t rest = offset / size, element = header->fortran ? 0 : rest;
    for (size_t axis = header->box.rank; header->fortran && axis-- > 0;) {
        uint64_t extent = (uint64_t)header->box.shape[axis];
        element = element * extent + rest % extent;
        rest /= extent;
    }
    return element * size + (offset % size ^ (header->big_endian ? (size >> halves) - 1 : 0));
}

static void check_values(const char *path, const ckpt__npy_header *header,
                         const unsigned char *stored)
{
    static unsigned char values[FUZZ_MOST_BYTES];
    ckpt_reader *reader;
    MUST(ckpt_reader_open(path, 0, &reader));
    MUST(ckpt_reader_read(reader, 0, CKPT_VALUE, &CKPT_READ_OPTIONS(.threads = 1), values,
                          header->data_size));
    for (uint64_t i = 0; i < header->data_size; i++)
        EXPECT(values[i] == stored[stored_offset(header, i)]);
    ckpt_reader_free(reader);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    if (size == 0 || *bytes != '{') {
        fuzz_read(fuzz_write("array.npy", bytes, size), 0);
        return;
    }
    ckpt__buffer file = {0};
    ckpt__npy_header header;
    ckpt__put(&file, CKPT__NPY_MAGIC "\2", sizeof CKPT__NPY_MAGIC + 1);
    ckpt__put_u32(&file, (uint32_t)size);
    ckpt__put(&file, bytes, size);
    if (ACCEPTS(ckpt__npy_parse(file.items, file.count, UINT64_MAX, &header))) {
        bool whole = header.data_size <= 8192;
        check_round_trip(&header);
        fuzz_put_pattern(&file, whole ? header.data_size : 0);
        const char *path = fuzz_write("array.npy", file.items, file.count);
        EXPECT(fuzz_read(path, 0) == (whole ? FUZZ_INTACT : FUZZ_REFUSED));
        if (whole)
            check_values(path, &header, file.items + header.size);
    }
    ckpt__buffer_clear(&file);
}
