/* Writing one HDF5 data file. */
#pragma once

#include "format/native/kept_base.h"
#include "format/native/manifest/manifest.h"
#include "format/source/source.h"

/* A dataset to write, with the dtype, shape and bytes of `part`. */
typedef struct ckpt__piece {
    ckpt__part part;
    const char *dataset;  /* its path in the file */
    const char **aliases; /* its other paths */
    size_t alias_count;

    /* Optional. A whole file fills the kept chunks. A delta takes the base's values from those that
     * are full, and the rest from `base`, which has the shape of `part`. */
    ckpt__part base;
    ckpt__kept_chunk *kept;
} ckpt__piece;

typedef struct ckpt__data_file {
    const char *path; /* must not exist; the caller removes it on failure */
    const ckpt__piece *pieces;
    size_t piece_count;
    int compression;  /* as in ckpt_save_options */
    const char *base; /* in a delta, which is compressed: the base's path, for messages */

    /* Optional. Called on any thread once the pieces have been read, unless they have no bytes. */
    void (*on_read)(void *context);
    void *context;

    /* For a file that stands alone, outside a checkpoint. */
    bool without_table;
    bool replace;                       /* as in ckpt__new_file */
    const ckpt__dictionary *attributes; /* of the root group, or NULL */

    /* These come back. */
    uint64_t size;
    ckpt__seal seal;
} ckpt__data_file;

/* Reads the pieces, starting them in order, and writes, syncs and closes the file. */
int ckpt__data_file_write(ckpt__data_file *file, ckpt__job *job);

int ckpt__check_compression(int compression);
