#include "format/foreign/common/extent.h"

enum {
    PIECE_BYTES = 512 << 10
};

static int read_unchecked(const ckpt__extent *extent, ckpt__stream *stream, void *out, size_t size,
                          uint64_t offset)
{
    return ckpt__stream_read_file(stream, extent->source, extent->file, out, size,
                                  extent->offset + offset);
}

static int judge(const ckpt__extent *extent, uint32_t crc)
{
    const ckpt__catalog *catalog = &extent->source->catalog;
    if (crc == extent->expected)
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_DAMAGED, "%s/%s is damaged: the tensor's checksum does not match",
                      catalog->folder, catalog->files.items[extent->file].name);
}

/* Called with the gate's lock, which it gives up while it reads. */
static int sum_next_piece(ckpt__extent *extent, ckpt__stream *stream, void *buffer)
{
    uint64_t at = extent->claimed;
    size_t size = CKPT_MIN(extent->size - at, PIECE_BYTES);
    uint32_t share = 0;
    extent->claimed += size;
    extent->busy++;
    pthread_mutex_unlock(&extent->gate->mutex);
    int status = read_unchecked(extent, stream, buffer, size, at);
    if (status == CKPT_OK)
        share =
            ckpt__crc_share(extent->crc, extent->crc->extend(at ? 0 : extent->seed, buffer, size),
                            extent->size - at - size);
    pthread_mutex_lock(&extent->gate->mutex);
    extent->sum ^= share;
    if (status != CKPT_OK) {
        extent->spoiled = true;
        extent->claimed = extent->size;
    }
    if (--extent->busy == 0)
        pthread_cond_broadcast(&extent->gate->changed);
    return status;
}

static int check_locked(ckpt__extent *extent, ckpt__stream *stream, void *buffer)
{
    while (extent->claimed < extent->size || extent->busy > 0 || extent->spoiled) {
        if (extent->claimed < extent->size) {
            CKPT_TRY(sum_next_piece(extent, stream, buffer));
        } else if (extent->busy > 0) {
            ckpt__worker_wait(stream->worker, &extent->gate->changed, &extent->gate->mutex);
        } else {
            extent->spoiled = false;
            extent->claimed = extent->sum = 0;
        }
    }
    CKPT_TRY(judge(extent, extent->sum));
    extent->passed = true;
    return CKPT_OK;
}

static int check(ckpt__extent *extent, ckpt__stream *stream)
{
    ckpt__scratch buffer = {0};
    CKPT_TRY(ckpt__scratch_reserve(&buffer, PIECE_BYTES));
    pthread_mutex_lock(&extent->gate->mutex);
    int status = check_locked(extent, stream, buffer.bytes);
    pthread_mutex_unlock(&extent->gate->mutex);
    ckpt__scratch_clear(&buffer);
    return status;
}

int ckpt__extent_read(ckpt__extent *extent, ckpt__stream *stream, void *out, size_t size,
                      uint64_t offset)
{
    if (extent->crc && size < extent->size && !extent->passed)
        CKPT_TRY(check(extent, stream));
    CKPT_TRY(read_unchecked(extent, stream, out, size, offset));
    if (!extent->crc || size < extent->size)
        return CKPT_OK;
    return judge(extent, extent->crc->extend(extent->seed, out, size));
}

#define SWAP_EACH(bits, bytes, size)                                                               \
    for (unsigned char *at = (bytes), *end = at + (size); at < end; at += (bits) / 8) {            \
        uint##bits##_t value;                                                                      \
        memcpy(&value, at, sizeof value);                                                          \
        value = __builtin_bswap##bits(value);                                                      \
        memcpy(at, &value, sizeof value);                                                          \
    }

void ckpt__swap_bytes(ckpt_dtype dtype, void *bytes, size_t size)
{
    size_t width =
        ckpt_dtype_size(dtype) / (ckpt_dtype_classify(dtype) == CKPT_CLASS_COMPLEX ? 2 : 1);
    if (width == 2) {
        SWAP_EACH(16, bytes, size)
    } else if (width == 4) {
        SWAP_EACH(32, bytes, size)
    } else if (width == 8) {
        SWAP_EACH(64, bytes, size)
    }
}
