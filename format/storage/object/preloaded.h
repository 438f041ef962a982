/* The pieces of a remote file that ckpt__file_preload() has fetched. Nothing here does I/O. */
#pragma once

#include "format/storage/file.h"

typedef struct ckpt__preloaded_piece {
    ckpt__byte_range range;
    unsigned char *bytes;
} ckpt__preloaded_piece;

/* Zeroed, it is empty. */
typedef struct ckpt__preloaded {
    CKPT_VECTOR(ckpt__preloaded_piece) pieces; /* by offset */
    uint64_t size;
} ckpt__preloaded;

/* NULL unless the last piece that starts at or before the range has all of it. */
const void *ckpt__preloaded_find(const ckpt__preloaded *held, ckpt__byte_range range);

/* Gives `fresh` unfilled pieces for the ranges that are not held, joining those that are near each
 * other, as far as there is room. */
int ckpt__preloaded_plan(const ckpt__preloaded *held, uint64_t file_size, ckpt__byte_range *ranges,
                         size_t count, ckpt__preloaded *fresh);

/* Moves the pieces of `fresh`. */
int ckpt__preloaded_take(ckpt__preloaded *held, ckpt__preloaded *fresh);
void ckpt__preloaded_clear(ckpt__preloaded *held);
