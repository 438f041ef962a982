/* Huffman coding of bytes, as zstd codes its literals (RFC 8878, 4.2). It is faster than zstd's own
 * on small alphabets, such as the exponents of weights: it looks up two bytes at a time to encode,
 * and up to six to decode. */
#pragma once

#include "base/bytes.h"
#include "base/cache.h"

#include <string.h>

enum {
    CKPT__LONGEST_CODE = 11,
    CKPT__TREE_ROOM = 192 /* for describing one */
};

/* A complete prefix code of at least two bytes. */
typedef struct ckpt__huffman {
    uint8_t lengths[256]; /* 0 for a byte that has no code */
    uint16_t codes[256];
    uint8_t used[256]; /* the bytes that have one, shortest first */
    size_t count;
} ckpt__huffman;

/* A code for the bytes whose count is not zero, of which there are at least two. */
void ckpt__huffman_fit(ckpt__huffman *out, const uint32_t counts[256]);

/* Writes the code's tree description and returns its size, or 0 if it has none that we write. */
size_t ckpt__huffman_describe(const ckpt__huffman *code, unsigned char out[CKPT__TREE_ROOM]);

/* False unless the cursor is at a description such as ckpt__huffman_describe() writes. */
bool ckpt__huffman_parse(ckpt__cursor *cursor, ckpt__huffman *out);

/* Indexed by two bytes. Only the entries of bytes that have codes are ever touched. */
typedef struct ckpt__huffman_encoder {
    uint32_t pairs[1 << 16];
    const ckpt__huffman *code;
} ckpt__huffman_encoder;

void ckpt__huffman_encoder_set(ckpt__huffman_encoder *encoder, const ckpt__huffman *code);

/* Writes one stream and returns its size. Every byte must have a code, and `out` needs room for the
 * longest code each, and 16 bytes more. */
size_t ckpt__huffman_encode(const ckpt__huffman_encoder *encoder, const unsigned char *bytes,
                            size_t count, unsigned char *out);

typedef struct ckpt__huffman_decoder {
    uint64_t entries[1 << CKPT__LONGEST_CODE];
    const ckpt__huffman *code;
} ckpt__huffman_decoder;

void ckpt__huffman_decoder_set(ckpt__huffman_decoder *decoder, const ckpt__huffman *code);

typedef struct ckpt__huffman_stream {
    const unsigned char *stored; /* the margin, 8 bytes before it, must be readable */
    size_t stored_size, count;
} ckpt__huffman_stream;

/* Decodes a block's streams, one after the other. False unless each holds just its count.
 * Decoding leaves the memory idle, so it meanwhile fetches what the caller wants next. */
bool ckpt__huffman_decode(const ckpt__huffman_decoder *decoder,
                          const ckpt__huffman_stream streams[4], unsigned char *out,
                          ckpt__fetching *wanted);
