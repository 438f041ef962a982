/* The HDF5 metadata of a data file, built in memory once its chunks have been written.
 *
 * HDF5 has one global lock, so it is kept off the path of the data altogether. Workers place and
 * write their chunks themselves. Afterwards HDF5 is told of each chunk, through a file driver that
 * answers its request for space with the place where the chunk already is. */
#pragma once

#include "format/native/data_file.h"
#include "format/native/table.h"

enum {
    CKPT__HEAD_BYTES = 4096 /* kept free for the superblock */
};

typedef struct ckpt__image {
    unsigned char head[CKPT__HEAD_BYTES];
    uint64_t tail_offset; /* the end of the data, set by the caller */
    ckpt__buffer tail;    /* the rest of the file */
} ckpt__image;

/* The table's datasets are the file's pieces, in order. */
int ckpt__image_build(const ckpt__data_file *file, const ckpt__table *table, ckpt__image *image);
