/* Copying tensors to known places in a file, on many threads. */
#pragma once

#include "format/source/source.h"
#include "format/storage/file.h"

typedef struct ckpt__file_slot {
    ckpt__part part;
    uint64_t offset; /* of its plain bytes in the file */
} ckpt__file_slot;

/* Reads the parts, starting them in order, and writes each at its place. The file is one for
 * scattered batches, which the caller finishes. */
int ckpt__place_parts(ckpt__file *file, const ckpt__file_slot *slots, size_t count, ckpt__job *job);
