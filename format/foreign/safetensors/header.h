/* The JSON of a safetensors file and of an index of shards. Nothing here does I/O. */
#pragma once

#include "format/source/catalog.h"

enum {
    CKPT__SAFETENSORS_PREFIX = 8,             /* bytes that hold the header's size */
    CKPT__SAFETENSORS_MAX_HEADER = 100000000, /* as in the safetensors package */
};

#define CKPT__SAFETENSORS_METADATA "__metadata__"

/* The format's name for a dtype, or NULL if it has none. */
const char *ckpt__safetensors_dtype(ckpt_dtype dtype);

/* Adds a header's tensors to a catalog in the order of their bytes, and those pairs of its metadata
 * that are new. The tensors must tile the `data_size` bytes after the header exactly. An entry's
 * detail is its offset in the file, a uint64_t. If `omitted` is given, it gets the names of the
 * tensors that were left out with a warning. */
int ckpt__safetensors_parse(const char *text, size_t size, uint64_t data_size, uint32_t file,
                            ckpt__catalog *catalog, ckpt__index *omitted);

/* Zeroed, it is empty. */
typedef struct ckpt__shard_index {
    ckpt__dictionary shard_of; /* each tensor's file */
    ckpt__dictionary shards;   /* the distinct files, as keys */
} ckpt__shard_index;

/* CKPT_ERR_FORMAT if the text is some other JSON. */
int ckpt__shard_index_parse(const char *text, size_t size, ckpt__shard_index *index);
void ckpt__shard_index_clear(ckpt__shard_index *index);
