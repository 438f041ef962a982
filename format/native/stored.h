/* Finding a component's chunks in an open checkpoint. */
#pragma once

#include "format/native/manifest/table.h"
#include "format/native/native.h"
#include "format/source/stream.h"

typedef struct ckpt__stored {
    const ckpt__table *table;
    const ckpt__dataset *dataset;
    const ckpt__chunk *chunks;
    ckpt__chunking chunking;
    const unsigned char *whole; /* the file's bytes, if they came with its table; else NULL */
} ckpt__stored;

/* Loads its file's table, if that is not yet done, and checks the two against each other. */
int ckpt__native_find(ckpt__part part, ckpt__stored *out);

/* The source's `read_many`. */
int ckpt__native_read(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                      ckpt__sink_fn sink, void *context);
