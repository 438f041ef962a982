/* Making a chunk's stored bytes and its hashes.
 *
 * The chunk may be a program's live memory, which another thread is changing. So it is read into
 * small private pieces, and each piece is both hashed and stored. */
#pragma once

#include "format/codec/codec.h"
#include "format/native/manifest/table.h"

/* One thread's working memory. Zeroed, it is ready. */
typedef struct ckpt__packer {
    ckpt__codec codec;
    ckpt__scratch encoded;
} ckpt__packer;

/* Both put the stored bytes at `out`, and set all of `chunk` but its offset. */
int ckpt__pack_plain(const void *bytes, size_t size, unsigned char *out, ckpt__chunk *chunk);
int ckpt__pack_encoded(ckpt__packer *packer, int compression, ckpt__chunk_form form,
                       const void *bytes, unsigned char *out, ckpt__chunk *chunk);

void ckpt__packer_clear(ckpt__packer *packer);
