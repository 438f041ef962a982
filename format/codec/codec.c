#include "format/codec/codec.h"

#include "format/codec/frame.h"
#include "format/codec/repeats.h"
#include "format/codec/shuffle.h"

#include <stdbool.h>
#include <string.h>

/* Only for the numbers of two parameters. No experimental function is called. */
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>
#include <zstd_errors.h>

enum {
    NEAR_SEARCH_LEVEL = 1,
    FAR_SEARCH_LEVEL = 3, /* the lowest that looks back over a whole chunk */
    ALWAYS_CODE_LITERALS = 1,
    GROWING_STABLE_INPUT_VERSION = 10504,
    WITNESSED_BYTES = 4096, /* a piece, which stays in the first cache */
    SMALLEST_PLANE = 2048   /* that repays a Huffman table of its own */
};

static int zstd_failure(size_t code, int status, const char *what)
{
    if (ZSTD_getErrorCode(code) == ZSTD_error_memory_allocation)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory in zstd");
    return ckpt__fail(status, "%s (%s)", what, ZSTD_getErrorName(code));
}

size_t ckpt__encoded_bound(size_t padded_size)
{
    return ZSTD_compressBound(padded_size) + 1024;
}

/* On weights, all the gain is in Huffman coding of the exponent's byte. So `fast` searches for
 * matches only where a sample shows some. */
static int choose_level(int compression, ckpt__chunk_form form, const void *chunk)
{
    size_t count = form.size / form.element_size;
    if (compression != CKPT__COMPRESS_FAST)
        return compression;
    if (ckpt__has_far_repeats(chunk, count, form.element_size))
        return FAR_SEARCH_LEVEL;
    return ckpt__has_near_repeats(chunk, count, form.element_size) ? NEAR_SEARCH_LEVEL
                                                                   : CKPT__NO_SEARCH_LEVEL;
}

/* Without a search, it turns back on the coding that such levels would drop. */
static void configure(ZSTD_CCtx *zstd, int level)
{
    ZSTD_CCtx_reset(zstd, ZSTD_reset_session_and_parameters);
    if (level == CKPT__NO_SEARCH_LEVEL &&
        ZSTD_isError(
            ZSTD_CCtx_setParameter(zstd, ZSTD_c_literalCompressionMode, ALWAYS_CODE_LITERALS)))
        level = NEAR_SEARCH_LEVEL;
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, level);
#ifdef ZSTD_c_stableInBuffer
    if (ZSTD_versionNumber() >= GROWING_STABLE_INPUT_VERSION)
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_stableInBuffer, 1);
#endif
}

/* Ends a block with each plane, so that no Huffman table has to serve two of them. */
static int compress_planes(ZSTD_CCtx *zstd, const unsigned char *planes, size_t size,
                           size_t plane_size, ZSTD_outBuffer *out)
{
    ZSTD_inBuffer in = {planes, 0, 0};
    ZSTD_CCtx_setPledgedSrcSize(zstd, size);
    while (in.size < size) {
        in.size += plane_size >= SMALLEST_PLANE ? plane_size : size;
        size_t left =
            ZSTD_compressStream2(zstd, out, &in, in.size == size ? ZSTD_e_end : ZSTD_e_flush);
        if (ZSTD_isError(left))
            return zstd_failure(left, CKPT_ERR_UNSUPPORTED, "zstd cannot compress");
        if (left != 0) {
            out->pos = out->size;
            break;
        }
    }
    return CKPT_OK;
}

void ckpt__codec_shuffle(const ckpt__codec *codec, unsigned char *const *planes,
                         const unsigned char *chunk, size_t first, size_t count, size_t width)
{
    _Alignas(64) unsigned char copy[WITNESSED_BYTES];
    size_t most = codec->witness ? sizeof copy / width : count;
    for (size_t done = 0; done < count; done += most) {
        size_t taken = CKPT_MIN(most, count - done), offset = (first + done) * width;
        const unsigned char *piece = chunk + offset;
        unsigned char *places[CKPT__MOST_PLANES];
        for (size_t i = 0; i < width; i++)
            places[i] = planes[i] + done;
        if (codec->witness) {
            piece = memcpy(copy, piece, taken * width);
            for (size_t at = 0; done + most < count && at < sizeof copy; at += 64)
                __builtin_prefetch(chunk + offset + sizeof copy + at);
            codec->witness(codec->context, piece, taken * width, offset);
        }
        ckpt__best_shuffler()->shuffle(places, piece, taken, width);
    }
}

static int compress(ckpt__codec *codec, int level, ckpt__chunk_form form, const void *chunk,
                    unsigned char *out, size_t *size)
{
    if (!codec->compressor && !(codec->compressor = ZSTD_createCCtx()))
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory in zstd");
    CKPT_TRY(ckpt__scratch_reserve(&codec->planes, form.padded_size));
    size_t count = form.size / form.element_size, stride = form.padded_size / form.element_size;
    unsigned char *planes[CKPT__MOST_PLANES];
    for (size_t i = 0; i < form.element_size; i++) {
        planes[i] = codec->planes.bytes + i * stride;
        memset(planes[i] + count, 0, stride - count);
    }
    ckpt__codec_shuffle(codec, planes, chunk, 0, count, form.element_size);
    configure(codec->compressor, level);
    ZSTD_outBuffer frame = {out, ckpt__encoded_bound(form.padded_size), 0};
    CKPT_TRY(
        compress_planes(codec->compressor, codec->planes.bytes, form.padded_size, stride, &frame));
    *size = frame.pos;
    return CKPT_OK;
}

int ckpt__encode(ckpt__codec *codec, int compression, ckpt__chunk_form form, const void *chunk,
                 unsigned char *room, ckpt__encoded *out)
{
    size_t size = 0;
    int level = choose_level(compression, form, chunk);
    if (level == CKPT__NO_SEARCH_LEVEL)
        CKPT_TRY(ckpt__frame_write(codec, form, chunk, room, &size));
    if (size == 0)
        CKPT_TRY(compress(codec, level, form, chunk, room, &size));
    if (size < form.padded_size - form.padded_size / 64) {
        *out = (ckpt__encoded){room, (uint32_t)size, 0};
        return CKPT_OK;
    }
    if (form.size < form.padded_size) {
        chunk = memcpy(room, chunk, form.size);
        memset(room + form.size, 0, form.padded_size - form.size);
    }
    *out = (ckpt__encoded){chunk, (uint32_t)form.padded_size, CKPT__SKIP_FILTERS};
    return CKPT_OK;
}

static int decompress(ckpt__codec *codec, ckpt__chunk_form form, const void *stored,
                      size_t stored_size, void *out)
{
    if (!codec->decompressor && !(codec->decompressor = ZSTD_createDCtx()))
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory in zstd");
    bool in_place = form.element_size == 1 && form.size == form.padded_size;
    if (!in_place)
        CKPT_TRY(ckpt__scratch_reserve(&codec->planes, form.padded_size));
    size_t size = ZSTD_decompressDCtx(codec->decompressor, in_place ? out : codec->planes.bytes,
                                      form.padded_size, stored, stored_size);
    if (ZSTD_isError(size))
        return zstd_failure(size, CKPT_ERR_DAMAGED, "it cannot be decompressed");
    if (size != form.padded_size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it decompresses to the wrong size");
    if (in_place)
        return CKPT_OK;
    const unsigned char *planes[CKPT__MOST_PLANES];
    size_t count = form.size / form.element_size, stride = form.padded_size / form.element_size;
    for (size_t i = 0; i < form.element_size; i++)
        planes[i] = codec->planes.bytes + i * stride;
    ckpt__best_shuffler()->unshuffle(out, planes, count, form.element_size);
    return CKPT_OK;
}

int ckpt__decode(ckpt__codec *codec, ckpt__chunk_form form, const void *stored, size_t stored_size,
                 void *out)
{
    bool done;
    CKPT_TRY(ckpt__frame_read(codec, form, stored, stored_size, out, &done));
    return done ? CKPT_OK : decompress(codec, form, stored, stored_size, out);
}

void ckpt__codec_clear(ckpt__codec *codec)
{
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    ckpt__scratch_clear(&codec->planes);
    ckpt__scratch_clear(&codec->tables);
    *codec = (ckpt__codec){0};
}

int ckpt__zstd_decompress(const void *frames, size_t size, size_t limit, void **out,
                          size_t *out_size)
{
    unsigned char *bytes;
    CKPT_TRY(CKPT_ALLOC(bytes, limit));
    *out_size = ZSTD_decompress(bytes, limit, frames, size);
    if (ZSTD_isError(*out_size)) {
        free(bytes);
        return zstd_failure(*out_size, CKPT_ERR_DAMAGED, "a chunk cannot be decompressed");
    }
    *out = bytes;
    return CKPT_OK;
}
