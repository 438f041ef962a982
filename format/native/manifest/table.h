/* A data file's table of chunks, which lets a restore read the file without the HDF5 library. */
#pragma once

#include "base/bytes.h"
#include "base/index.h"
#include "format/native/manifest/manifest.h"

#define CKPT__TABLE_DATASET "/@chunk_table"

/* As it lies in the file. */
typedef struct ckpt__chunk {
    uint64_t offset;
    uint32_t stored_size;
    uint32_t filter_mask;
    ckpt__hash hash;      /* of its plain bytes, without padding */
    uint64_t stored_hash; /* of its stored bytes; 0 in a contiguous dataset, where they are plain */
} ckpt__chunk;

enum {
    CKPT__DELTA_MASK = 4, /* the filter mask of a chunk that is stored as differences */
    CKPT__START_BYTES = 64
};

/* What such a chunk expects of the base's values, as it lies in the file. */
typedef struct ckpt__base_mark {
    ckpt__hash hash;
    uint64_t
        start; /* ckpt__start_hash(), which rules out most other values without a read of all */
} ckpt__base_mark;

static inline uint64_t ckpt__start_hash(const void *values, size_t size)
{
    return ckpt__hash64_of(values, CKPT_MIN(size, CKPT__START_BYTES));
}

typedef struct ckpt__dataset {
    const char *path;
    uint64_t bytes;
    uint64_t rows; /* with `axis`, its chunking */
    uint32_t axis;
    bool filtered; /* chunked in HDF5's sense, and not contiguous */
    size_t first_chunk, chunk_count;
} ckpt__dataset;

/* Zeroed, it is empty. */
typedef struct ckpt__table {
    CKPT_VECTOR(ckpt__dataset) datasets;
    CKPT_VECTOR(ckpt__chunk) chunks;
    ckpt__base_mark *marks; /* one for each chunk; may be NULL if none has CKPT__DELTA_MASK */
    ckpt__index paths;      /* filled by parsing */
    ckpt__arena arena;
} ckpt__table;

/* NULL unless the chunk, which is one of the table's, is stored as differences. */
static inline const ckpt__base_mark *ckpt__table_mark(const ckpt__table *table,
                                                      const ckpt__chunk *chunk)
{
    return chunk->filter_mask == CKPT__DELTA_MASK ? &table->marks[chunk - table->chunks.items]
                                                  : NULL;
}

void ckpt__table_print(const ckpt__table *table, ckpt__buffer *out);

/* Checks that every chunk lies within a file of `file_size` bytes. */
int ckpt__table_parse(const void *bytes, size_t size, uint64_t file_size, ckpt__table *out);

/* Hashes, in order, the bytes of a file that are in neither a chunk nor the table. */
typedef int (*ckpt__fetch_fn)(void *context, void *out, size_t size, uint64_t offset);
int ckpt__table_hash_rest(const ckpt__table *table, const ckpt__seal *seal, uint64_t file_size,
                          ckpt__fetch_fn fetch, void *context, ckpt__hash *out);

void ckpt__table_clear(ckpt__table *table);
