/* The HDF5 metadata of a data file, made in memory once its chunks have been written.
 *
 * This folder writes the few structures that our files need, in the format of HDF5 1.10. The HDF5
 * library would take one lock for the whole process, and far longer for each dataset. */
#pragma once

#include "format/native/data_file.h"
#include "format/native/hdf5_meta/blocks.h"
#include "format/native/manifest/table.h"

enum {
    CKPT__HEAD_BYTES = 4096 /* kept free for the superblock */
};

typedef struct ckpt__data_file_meta {
    unsigned char head[CKPT__HEAD_BYTES];
    ckpt__tail tail; /* the caller sets its offset to the end of the data, and clears its bytes */
} ckpt__data_file_meta;

/* The table's datasets are the file's pieces, in order. */
int ckpt__data_file_meta_build(const ckpt__data_file *file, const ckpt__table *table,
                               ckpt__data_file_meta *image);

typedef enum ckpt__head_writer {
    CKPT__HEAD_UNKNOWN, /* it is no HDF5 superblock */
    CKPT__HEAD_OURS,    /* or all zero, as a data file's is until it is finished */
    CKPT__HEAD_FOREIGN
} ckpt__head_writer;

/* Who wrote a file, judged by its first bytes: CKPT__HEAD_BYTES of them, unless it is shorter. */
ckpt__head_writer ckpt__head_writer_of(const unsigned char *head, size_t size);
