#include "format/foreign/pytorch/source.h"

#include "format/codec/codec.h"

#include <zlib.h>

enum {
    BEST_ZSTD_RATIO = 1 << 15,
    MOST_AT_ONCE = 1 << 30 /* zlib counts in 32 bits */
};

static int inflate_all(z_stream *zlib, uint64_t packed_size, uint64_t size)
{
    int result = Z_OK;
    while (result == Z_OK) {
        zlib->avail_in = (uInt)CKPT_MIN(packed_size - zlib->total_in, MOST_AT_ONCE);
        zlib->avail_out = (uInt)CKPT_MIN(size - zlib->total_out, MOST_AT_ONCE);
        result = inflate(zlib, Z_NO_FLUSH);
    }
    if (result == Z_MEM_ERROR)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory in zlib");
    if (result != Z_STREAM_END || zlib->total_out != size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "a member cannot be decompressed");
    return CKPT_OK;
}

static int unpack(const ckpt__torch_range *range, unsigned char *packed, void **out, size_t *size)
{
    if (range->packing == CKPT__TORCH_ZSTD)
        return ckpt__zstd_decompress(packed, range->size,
                                     CKPT_MIN(range->most_unpacked, range->size * BEST_ZSTD_RATIO),
                                     out, size);
    z_stream zlib = {.next_in = packed};
    CKPT_TRY(CKPT_ALLOC(zlib.next_out, *size = range->most_unpacked));
    *out = zlib.next_out;
    if (inflateInit2(&zlib, -MAX_WBITS) != Z_OK)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory in zlib");
    int status = inflate_all(&zlib, range->size, *size);
    inflateEnd(&zlib);
    return status;
}

int ckpt__torch_unpack(const ckpt__file *file, const ckpt__torch_range *range, void **out,
                       size_t *size)
{
    unsigned char *packed;
    *out = NULL;
    CKPT_TRY(CKPT_ALLOC(packed, range->size));
    int status = ckpt__file_read(file, packed, range->size, range->offset);
    if (status == CKPT_OK)
        status = unpack(range, packed, out, size);
    free(packed);
    return status;
}
