/* A source of NumPy arrays, in either order of bytes and of axes. */
#pragma once

#include "format/foreign/common/extent.h"
#include "format/foreign/common/probe.h"
#include "format/foreign/common/slabs.h"
#include "format/foreign/numpy/header.h"

typedef struct ckpt__stored_array ckpt__stored_array;

struct ckpt__stored_array {
    ckpt__extent extent; /* of its data */
    /* Reads some of the data as it is stored; NULL: from the extent. */
    int (*read)(ckpt__stored_array *array, ckpt__stream *stream, void *out, size_t size,
                uint64_t offset);
    bool big_endian, fortran;
};

typedef struct ckpt__arrays {
    ckpt__source source;
    ckpt__source_type type;
    ckpt__gate gate;
    ckpt__slabs slabs;
} ckpt__arrays;

/* As ckpt__probe_source(), for a source that starts with ckpt__arrays. */
int ckpt__arrays_new(const ckpt__probe *probe, const char *format, size_t size, ckpt__source **out);

/* Lists an array that lies in the source's arena, and whose header is at `offset` in the file. It
 * sets the array's orders and its extent's place. */
int ckpt__arrays_add(ckpt__arrays *arrays, const char *name, const ckpt__npy_header *header,
                     uint64_t offset, ckpt__stored_array *array);

void ckpt__arrays_clear(ckpt__source *source);
