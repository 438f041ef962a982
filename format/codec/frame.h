/* The simple zstd frames (RFC 8878) of `fast`, for data in which there are no repeats to find.
 *
 * Each plane is cut into the same blocks. A block is raw, one repeated byte, or literals in the
 * plane's Huffman code, with no sequences. Any zstd decoder reads such a frame. Handling them here
 * lets raw planes move between the elements and the frame without a copy on the way. */
#pragma once

#include "format/codec/codec.h"
#include "format/codec/huffman.h"

enum {
    CKPT__SMALLEST_FRAME_PLANE = 32 << 10, /* that repays making the tables */
    CKPT__LARGEST_FRAME = 1 << 20,
    CKPT__LARGEST_BLOCK = 128 << 10,
    CKPT__MOST_PLANES = 16,
    CKPT__MOST_BLOCKS = CKPT__LARGEST_FRAME / CKPT__LARGEST_BLOCK, /* in a plane */

    /* The magic number, a descriptor that says "one segment, 32-bit size", and that size. */
    CKPT__FRAME_HEADER = 9,

    /* Whether the block is the last, its type, and its size. */
    CKPT__BLOCK_HEADER = 3,
    CKPT__RAW_BLOCK = 0,
    CKPT__REPEATED_BLOCK = 1,
    CKPT__CODED_BLOCK = 2,

    /* The type and format of the literals, then their number and their stored size in 18 bits. */
    CKPT__LITERALS_HEADER = 5,
    CKPT__WITH_TREE = 2 | 3 << 2,
    CKPT__WITHOUT_TREE = 3 | 3 << 2,
    CKPT__JUMP_TABLE = 6 /* the sizes of three of the four streams */
};

static const unsigned char ckpt__frame_start[] = {0x28, 0xb5, 0x2f, 0xfd, 0xa0};

/* The size of each of a plane's blocks but the last, or 0 if no such frame suits the form. */
static inline size_t ckpt__frame_block_size(ckpt__chunk_form form)
{
    size_t plane = form.padded_size / form.element_size;
    if (plane < CKPT__SMALLEST_FRAME_PLANE || form.padded_size > CKPT__LARGEST_FRAME ||
        form.padded_size - form.size > form.padded_size / 16)
        return 0;
    size_t blocks = (plane + CKPT__LARGEST_BLOCK - 1) / CKPT__LARGEST_BLOCK;
    return ckpt__round_up((plane + blocks - 1) / blocks, 64);
}

/* `out` has the room of ckpt__encoded_bound(). The size comes back as 0 if the chunk does not suit,
 * and as the padded size, with nothing written, if it is noise. */
int ckpt__frame_write(ckpt__codec *codec, ckpt__chunk_form form, const void *chunk,
                      unsigned char *out, size_t *size);

/* `*done` is false if this is not such a frame, or not a valid one. */
int ckpt__frame_read(ckpt__codec *codec, ckpt__chunk_form form, const void *stored,
                     size_t stored_size, void *out, bool *done);
