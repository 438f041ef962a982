/* The sorted table of keys and values in a checkpoint's index file. It does no I/O. */
#pragma once

#include "base/bytes.h"
#include "base/index.h"

#define CKPT__TF_TABLE_MAGIC "\x57\xfb\x80\x8b\x24\x75\x47\xdb"

typedef struct ckpt__record {
    const char *key; /* a zero byte follows it, but it may hold others */
    size_t key_size;
    ckpt__cursor value; /* borrowed from the file's bytes, or the table's */
} ckpt__record;

/* Zeroed, it is empty. */
typedef struct ckpt__tf_table {
    CKPT_VECTOR(ckpt__record) records; /* in the order of their keys */
    ckpt__index positions;
    ckpt__arena keys; /* and decompressed blocks */
    uint64_t key_bytes;
} ckpt__tf_table;

/* Checks every block's checksum. */
int ckpt__tf_table_parse(const void *bytes, size_t size, ckpt__tf_table *table);

/* NULL if there is none. */
const ckpt__record *ckpt__tf_table_find(const ckpt__tf_table *table, const void *key, size_t size);
void ckpt__tf_table_clear(ckpt__tf_table *table);

/* TensorFlow stores each CRC32C rotated and offset. */
static inline uint32_t ckpt__unmask_crc(uint32_t stored)
{
    stored -= 0xa282ead8u;
    return stored << 15 | stored >> 17;
}
