/* Walking an ONNX file without loading the data of its initializers. */
#pragma once

#include "format/foreign/onnx/message.h"
#include "format/storage/file.h"

/* A range of bytes in a file. */
typedef struct ckpt__span {
    uint64_t start, end;
} ckpt__span;

/* Where an initializer and its data lie. */
typedef struct ckpt__onnx_place {
    ckpt__span message;
    ckpt__span raw;      /* its raw bytes; zero if it has none */
    ckpt__span typed;    /* the last of its fields of numbers */
    ckpt__field last;    /* that field */
    size_t typed_fields; /* how many of them it has */
} ckpt__onnx_place;

typedef CKPT_VECTOR(ckpt__onnx_place) ckpt__onnx_places;

/* Gives the model less the data of its main graph's initializers, and a place for each of them. */
int ckpt__onnx_scan(const ckpt__file *file, ckpt__buffer *model, ckpt__onnx_places *places);

/* Reads up to `count` numbers of a tensor that ends at `end`, from its fields for `dtype`, and
 * says how many there were. `*at` is the rest of the field that holds the next one: start with an
 * empty span at the tensor's start. `out` may be NULL. */
int ckpt__onnx_read_numbers(const ckpt__file *file, ckpt__span *at, uint64_t end, ckpt_dtype dtype,
                            void *out, size_t count, size_t *found);
