/* A fractal heap, which holds the links or the attributes of an object that has many. */
#pragma once

#include "format/native/hdf5_meta/blocks.h"

/* A link's or an attribute's message. */
typedef struct ckpt__heap_object {
    const unsigned char *bytes;
    uint16_t size;
    uint16_t name_at, name_size;
    uint32_t hash;   /* of the name */
    uint32_t offset; /* in the heap, once that is written */
} ckpt__heap_object;

/* Appends a heap of the objects, in which an offset takes `offset_width` bytes. */
int ckpt__heap_write(ckpt__tail *tail, ckpt__heap_object *objects, size_t count,
                     size_t offset_width, uint64_t *address);

/* The size of an object's identifier, and the identifier. */
size_t ckpt__heap_id_size(size_t offset_width);
void ckpt__put_heap_id(ckpt__buffer *out, const ckpt__heap_object *object, size_t offset_width);
