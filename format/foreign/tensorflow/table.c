#include "format/foreign/tensorflow/table.h"

#include "format/foreign/common/crc.h"

#include <ckpt/types.h>
#include <inttypes.h>
#include <snappy-c.h>
#include <string.h>

enum {
    FOOTER_BYTES = 48,
    TRAILER_BYTES = 5,
    STORED = 0,
    SNAPPY = 1,
    BEST_SNAPPY_RATIO = 32,
    /* Room for a name that is all escapes, with its suffix or a slice's extents. */
    MAX_KEY_BYTES = 2 * CKPT_MAX_NAME_BYTES + 1024
};

/* Walks a block's entries. Each key repeats some of the one before. */
struct block {
    ckpt__cursor entries, value;
    size_t key_size;
    char key[MAX_KEY_BYTES];
};

static int damaged(const char *what)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "the index is damaged: %s", what);
}

static int count_bytes(ckpt__tf_table *table, uint64_t size)
{
    if ((table->key_bytes += size) > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the index's keys exceed the limit of %d bytes",
                          CKPT_MAX_HEADER_BYTES);
    return CKPT_OK;
}

static int decompress(ckpt__tf_table *table, const unsigned char **bytes, uint64_t *size)
{
    const char *packed = (const char *)*bytes;
    size_t length;
    char *plain;
    if (snappy_uncompressed_length(packed, *size, &length) != SNAPPY_OK ||
        length < sizeof(uint32_t) || length / BEST_SNAPPY_RATIO > *size)
        return damaged("a compressed block has an impossible size");
    CKPT_TRY(count_bytes(table, length));
    CKPT_TRY(CKPT_ARENA_ALLOC(&table->keys, plain, length));
    if (snappy_uncompress(packed, *size, plain, &length) != SNAPPY_OK)
        return damaged("a block cannot be decompressed");
    *bytes = (const unsigned char *)plain;
    *size = length;
    return CKPT_OK;
}

/* Takes a block's handle. Blocks lie in order, and the next may start no earlier than `*floor`. */
static int open_block(ckpt__tf_table *table, ckpt__cursor file, ckpt__cursor *handle,
                      uint64_t *floor, struct block *block)
{
    uint64_t offset = ckpt__take_varint(handle), size = ckpt__take_varint(handle);
    ckpt__take(&file, offset);
    const unsigned char *bytes = ckpt__take(&file, size), *type = ckpt__take(&file, 1);
    uint32_t crc = ckpt__unmask_crc(ckpt__take_u32(&file)), restarts;
    if (handle->overrun || file.overrun || offset < *floor || size < sizeof restarts)
        return damaged("a block is out of place");
    if (ckpt__crc32c(0, bytes, size + 1) != crc)
        return damaged("a block's checksum does not match");
    *floor = offset + size + TRAILER_BYTES;
    if (*type == SNAPPY)
        CKPT_TRY(decompress(table, &bytes, &size));
    else if (*type != STORED)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "the index is compressed (type %u)", *type);
    memcpy(&restarts, bytes + size - sizeof restarts, sizeof restarts);
    uint64_t tail = ((uint64_t)restarts + 1) * sizeof restarts;
    if (tail > size)
        return damaged("a block has more restart points than bytes");
    block->entries = ckpt__cursor_over(bytes, size - tail);
    block->key_size = 0;
    return CKPT_OK;
}

static int next_entry(struct block *block)
{
    ckpt__cursor *entries = &block->entries;
    uint64_t shared = ckpt__take_varint(entries), fresh = ckpt__take_varint(entries);
    uint64_t value_size = ckpt__take_varint(entries);
    const void *key = ckpt__take(entries, fresh), *value = ckpt__take(entries, value_size);
    if (entries->overrun || shared > block->key_size)
        return damaged("an entry does not fit in its block");
    if (shared + fresh > MAX_KEY_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "a key has %" PRIu64 " bytes; the limit of a name is %d",
                          shared + fresh, CKPT_MAX_NAME_BYTES);
    memcpy(block->key + shared, key, fresh);
    block->key_size = shared + fresh;
    block->value = ckpt__cursor_over(value, value_size);
    return CKPT_OK;
}

static bool follows(const struct block *block, const ckpt__record *last)
{
    int order = memcmp(block->key, last->key, CKPT_MIN(block->key_size, last->key_size));
    return order > 0 || (order == 0 && block->key_size > last->key_size);
}

static int add_record(ckpt__tf_table *table, const struct block *block)
{
    size_t count = table->records.count;
    char *key;
    if (count > 0 && !follows(block, &table->records.items[count - 1]))
        return damaged("its keys are out of order");
    CKPT_TRY(count_bytes(table, block->key_size + sizeof(ckpt__record)));
    CKPT_TRY(CKPT_ARENA_ALLOC(&table->keys, key, block->key_size + 1));
    memcpy(key, block->key, block->key_size);
    CKPT_TRY(CKPT_PUSH(&table->records, (ckpt__record){key, block->key_size, block->value}));
    return ckpt__index_put_bytes(&table->positions, key, block->key_size, count);
}

int ckpt__tf_table_parse(const void *bytes, size_t size, ckpt__tf_table *table)
{
    size_t magic = sizeof CKPT__TF_TABLE_MAGIC - 1;
    if (size < FOOTER_BYTES ||
        memcmp((const char *)bytes + size - magic, CKPT__TF_TABLE_MAGIC, magic) != 0)
        return damaged("it does not end with a footer, so it may be cut short");
    ckpt__cursor file = ckpt__cursor_over(bytes, size - FOOTER_BYTES);
    ckpt__cursor footer = ckpt__cursor_over(file.at + file.left, FOOTER_BYTES - magic);
    struct block index, data;
    uint64_t floor = 0;
    CKPT_TRY(open_block(table, file, &footer, &floor, &data)); /* the metaindex, which is unused */
    CKPT_TRY(open_block(table, file, &footer, &floor, &index));
    for (floor = 0; index.entries.left > 0;) {
        CKPT_TRY(next_entry(&index));
        CKPT_TRY(open_block(table, file, &index.value, &floor, &data));
        while (data.entries.left > 0) {
            CKPT_TRY(next_entry(&data));
            CKPT_TRY(add_record(table, &data));
        }
    }
    return CKPT_OK;
}

const ckpt__record *ckpt__tf_table_find(const ckpt__tf_table *table, const void *key, size_t size)
{
    size_t at = ckpt__index_find_bytes(&table->positions, key, size);
    return at == CKPT__NONE ? NULL : &table->records.items[at];
}

void ckpt__tf_table_clear(ckpt__tf_table *table)
{
    CKPT_CLEAR(&table->records);
    ckpt__index_clear(&table->positions);
    ckpt__arena_clear(&table->keys);
}
