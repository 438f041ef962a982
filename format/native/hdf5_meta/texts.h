/* The global heap, which holds the text of attributes. */
#pragma once

#include "format/native/hdf5_meta/blocks.h"

/* The collection that is being filled. Zeroed, there is none yet. */
typedef struct ckpt__texts {
    uint64_t address, size, used;
    uint16_t count;
} ckpt__texts;

/* Stores a text, which may append to the tail, and puts a reference to it in `out`. */
void ckpt__texts_add(ckpt__texts *texts, ckpt__tail *tail, const char *text, ckpt__buffer *out);
