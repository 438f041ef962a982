/* A source whose components are PyTorch tensors: views of storages, which they may share. */
#pragma once

#include "format/foreign/common/extent.h"
#include "format/foreign/common/probe.h"
#include "format/foreign/common/slabs.h"

typedef enum ckpt__torch_packing {
    CKPT__TORCH_PLAIN,
    CKPT__TORCH_DEFLATED, /* an archive was packed again by another program */
    CKPT__TORCH_ZSTD      /* DCP compressed a whole archive */
} ckpt__torch_packing;

/* Some bytes of one of the catalog's files. */
typedef struct ckpt__torch_range {
    uint32_t file;
    ckpt__torch_packing packing;
    uint64_t offset, size;
    uint64_t most_unpacked;
} ckpt__torch_range;

typedef struct ckpt__torch_storage {
    ckpt__extent extent;      /* if it is packed, the offset is in the unpacked bytes */
    ckpt__torch_range packed; /* zeroed unless it is */
    const void *bytes;        /* in place of a file's, for a value from within a pickle */
    bool big_endian;
} ckpt__torch_storage;

/* An entry's detail is one of these for each component. */
typedef struct ckpt__torch_tensor {
    ckpt__torch_storage *storage; /* NULL until `resolve` has run */
    uint64_t offset;
    const int64_t *strides; /* in bytes; NULL if it is in C order */
    bool conjugate, negate;
    const void *unresolved;
} ckpt__torch_tensor;

typedef struct ckpt__torch_source ckpt__torch_source;

struct ckpt__torch_source {
    ckpt__source source;
    ckpt__source_type type;
    ckpt__gate gate;
    ckpt__slabs slabs;

    /* For tensors that are looked at only when they are wanted. It runs under `mutex`. */
    int (*resolve)(ckpt__torch_source *torch, ckpt__part part, ckpt__torch_tensor *tensor);
    pthread_mutex_t mutex;
    size_t misses;         /* how often it has had to ask a network */
    ckpt__arena arena;     /* of storages and tensors */
    ckpt__catalog *images; /* for each file, the safetensors image in it, once that is read */
};

/* As ckpt__probe_source(). */
int ckpt__torch_source_new(const ckpt__probe *probe, const char *format, ckpt__source **out);

/* A storage of `size` bytes, whose place the caller sets. */
int ckpt__torch_storage_new(ckpt__torch_source *torch, uint64_t size, ckpt__torch_storage **out);

/* Reads a packed range whole. The caller frees `*out`. */
int ckpt__torch_unpack(const ckpt__file *file, const ckpt__torch_range *range, void **out,
                       size_t *size);
