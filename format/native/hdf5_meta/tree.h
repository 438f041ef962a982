/* A B-tree of version 2, by which a reader finds a link or an attribute in a heap. */
#pragma once

#include "format/native/hdf5_meta/blocks.h"

typedef struct ckpt__tree {
    unsigned type; /* HDF5's number for this kind of record */
    size_t record_size, count;
    void (*put_record)(const void *context, size_t index, ckpt__buffer *out); /* in their order */
    const void *context;
} ckpt__tree;

/* Appends a tree of at least one record, and returns its address. */
uint64_t ckpt__tree_write(ckpt__tail *tail, const ckpt__tree *tree);
