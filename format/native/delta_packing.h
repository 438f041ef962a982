/* Making the stored bytes of a delta's chunk: its differences from the base's values, or its plain
 * form if that is no larger. The chunk's memory may be changing, as in packing.h. */
#pragma once

#include "format/codec/difference.h"
#include "format/native/base_reading.h"
#include "format/native/kept_base.h"
#include "format/native/packing.h"

/* One thread's working memory. Zeroed, it is ready. */
typedef struct ckpt__delta_packer {
    ckpt__base_reading base;
    size_t taken; /* of the base's chunks */
    ckpt__differ differ;
    ckpt__scratch loaded, unpacked; /* a kept chunk */
} ckpt__delta_packer;

typedef struct ckpt__delta_chunk {
    ckpt__chunk_form form;
    int compression;
    const void *bytes;
    ckpt__kept_chunk *kept; /* may be NULL. If it is empty, it is filled */
} ckpt__delta_chunk;

/* Takes the base's values from the kept chunk, or else from the next one that `base` has read. Sets
 * `mark` if it stores differences, and otherwise is ckpt__pack_encoded(). */
int ckpt__pack_delta(ckpt__delta_packer *delta, ckpt__packer *packer, ckpt__delta_chunk input,
                     unsigned char *out, ckpt__chunk *chunk, ckpt__base_mark *mark);

void ckpt__delta_packer_clear(ckpt__delta_packer *delta);
