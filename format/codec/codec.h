/* Compressing chunks as HDF5's shuffle and zstd filters would, so that those filters read them. */
#pragma once

#include "base/memory.h"

enum {
    CKPT__COMPRESS_FAST = 0, /* as in ckpt_save_options */
    CKPT__COMPRESS_NONE = -1,
    CKPT__NO_SEARCH_LEVEL = -1000, /* Huffman coding alone, which is by far the quickest to read */
    CKPT__MAX_ZSTD_LEVEL = 22,
    CKPT__ZSTD_FILTER = 32015,
    CKPT__SKIP_FILTERS = 3 /* the filter mask of a chunk that is stored as it is */
};

/* Is shown the very bytes of a chunk that are encoded, piece by piece and in order, although the
 * chunk's memory may be changing. At an `offset` of 0 it starts again. */
typedef void (*ckpt__witness_fn)(void *context, const void *bytes, size_t size, size_t offset);

/* One thread's working memory. Zeroed, it is ready. */
typedef struct ckpt__codec {
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
    ckpt__scratch planes, tables;
    ckpt__witness_fn witness; /* optional; it says nothing of a chunk that is stored as it is */
    void *context;
} ckpt__codec;

/* HDF5 stores every chunk at full size, so one at an edge is `size` bytes and then zeros. */
typedef struct ckpt__chunk_form {
    size_t size, padded_size, element_size;
} ckpt__chunk_form;

/* The room that encoding a chunk needs. */
size_t ckpt__encoded_bound(size_t padded_size);

typedef struct ckpt__encoded {
    const void *bytes;
    uint32_t size, filter_mask;
} ckpt__encoded;

/* Stores the chunk as it is, with CKPT__SKIP_FILTERS, where compressing gains too little. The bytes
 * are then the chunk's own, unless it needs padding; otherwise they are in `room`. */
int ckpt__encode(ckpt__codec *codec, int compression, ckpt__chunk_form form, const void *chunk,
                 unsigned char *room, ckpt__encoded *out);

/* Splits `count` elements of a chunk, from element `first`, into planes, past the witness. */
void ckpt__codec_shuffle(const ckpt__codec *codec, unsigned char *const *planes,
                         const unsigned char *chunk, size_t first, size_t count, size_t width);

/* Decodes a chunk whose filter mask is 0 into `form.size` bytes. */
int ckpt__decode(ckpt__codec *codec, ckpt__chunk_form form, const void *stored, size_t stored_size,
                 void *out);

void ckpt__codec_clear(ckpt__codec *codec);

/* Decodes zstd frames from any writer into memory that the caller frees. CKPT_ERR_DAMAGED if they
 * are invalid, or hold more than `limit` bytes. */
int ckpt__zstd_decompress(const void *frames, size_t size, size_t limit, void **out,
                          size_t *out_size);
