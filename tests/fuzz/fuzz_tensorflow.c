/* The input is a protobuf message that describes a checkpoint, which is then written with all its
 * checksums:
 *
 *     1: a record {1: its key, 2: its value, 3: a tensor's bytes, 4: each of a tensor's strings}
 *     2: a patch of the index {1: the offset, 2: the bytes}, made before the checksums
 *     3: the text of a state file
 *
 * A tensor's place and checksum go ahead of the record's value, which can override them. */
#include "format/foreign/common/crc.h"
#include "format/foreign/tensorflow/messages.h"
#include "format/foreign/tensorflow/table.h"
#include "fuzz.h"
#include "reading.h"

#include <ckpt/reader.h>

enum {
    RECORDS_PER_BLOCK = 3
};

struct block {
    size_t offset, size;
};

struct files {
    ckpt__buffer index, data, handles;
    CKPT_VECTOR(struct block) blocks;
    size_t block_start, records;
    ckpt__cursor last_key;
};

static uint32_t mask(uint32_t crc)
{
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

/* Appends the strings' lengths and their check, and returns the checksum so far. */
static uint32_t put_lengths(ckpt__buffer *data, ckpt__cursor record)
{
    uint32_t crc = 0;
    for (ckpt__tf_field field; ckpt__next_tf_field(&record, &field);) {
        if (field.number == 4) {
            ckpt__put_varint(data, field.bytes.left);
            crc = ckpt__crc32c(crc, &field.bytes.left, 4);
        }
    }
    ckpt__put_u32(data, mask(crc));
    return ckpt__crc32c(crc, &(uint32_t){mask(crc)}, 4);
}

static void put_tensor(ckpt__buffer *data, ckpt__cursor record, ckpt__buffer *value)
{
    size_t start = data->count;
    uint32_t crc = ckpt__tf_field_of(record, 4).number ? put_lengths(data, record) : 0;
    for (ckpt__tf_field field; ckpt__next_tf_field(&record, &field);) {
        if ((field.number == 3 || field.number == 4) && field.bytes.left > 0) {
            ckpt__put(data, field.bytes.at, field.bytes.left);
            crc = ckpt__crc32c(crc, field.bytes.at, field.bytes.left);
        }
    }
    const uint64_t fields[] = {4 << 3, start, 5 << 3, data->count - start, 6 << 3, mask(crc)};
    for (size_t i = 0; i < CKPT_COUNT(fields); i++)
        ckpt__put_varint(value, fields[i]);
}

static void put_entry(ckpt__buffer *out, size_t shared, ckpt__cursor key, ckpt__buffer *value)
{
    ckpt__take(&key, shared);
    ckpt__put_varint(out, shared);
    ckpt__put_varint(out, key.left);
    ckpt__put_varint(out, value->count);
    ckpt__put(out, key.at, key.left);
    ckpt__put(out, value->items, value->count);
    ckpt__buffer_clear(value);
}

/* Adds one restart point and room for the trailer, and appends the block's handle. */
static void end_block(struct files *files, ckpt__buffer *handle)
{
    ckpt__put(&files->index, "\0\0\0\0\1\0\0\0", 8);
    struct block block = {files->block_start, files->index.count - files->block_start};
    ckpt__put(&files->index, "\0\0\0\0", 5);
    MUST(CKPT_PUSH(&files->blocks, block));
    ckpt__put_varint(handle, block.offset);
    ckpt__put_varint(handle, block.size);
    files->block_start = files->index.count;
    files->last_key.left = 0;
}

static void end_data_block(struct files *files)
{
    ckpt__buffer handle = {0};
    end_block(files, &handle);
    put_entry(&files->handles, 0, (ckpt__cursor){0}, &handle);
}

static void add_record(struct files *files, ckpt__cursor record)
{
    ckpt__cursor key = ckpt__tf_field_of(record, 1).bytes,
                 given = ckpt__tf_field_of(record, 2).bytes;
    ckpt__buffer value = {0};
    size_t shared = 0;
    if (key.left > 0)
        put_tensor(&files->data, record, &value);
    ckpt__put(&value, given.at, given.left);
    while (shared < key.left && shared < files->last_key.left &&
           key.at[shared] == files->last_key.at[shared])
        shared++;
    put_entry(&files->index, shared, key, &value);
    files->last_key = key;
    if (++files->records % RECORDS_PER_BLOCK == 0)
        end_data_block(files);
}

static void end_index(struct files *files)
{
    static const char padding[40];
    ckpt__buffer footer = {0};
    end_data_block(files);
    end_block(files, &footer);
    ckpt__put(&files->index, files->handles.items, files->handles.count);
    end_block(files, &footer);
    ckpt__put(&files->index, footer.items, footer.count);
    ckpt__put(&files->index, padding, sizeof padding - footer.count);
    ckpt__put(&files->index, CKPT__TF_TABLE_MAGIC, sizeof CKPT__TF_TABLE_MAGIC - 1);
    ckpt__buffer_clear(&footer);
}

static void patch(ckpt__buffer *index, ckpt__cursor message)
{
    size_t offset = ckpt__tf_field_of(message, 1).value % index->count;
    ckpt__cursor bytes = ckpt__tf_field_of(message, 2).bytes;
    ckpt__take_into(&bytes, index->items + offset, CKPT_MIN(bytes.left, index->count - offset));
}

static void build(struct files *files, ckpt__cursor input)
{
    ckpt__tf_field field;
    for (ckpt__cursor rest = input; ckpt__next_tf_field(&rest, &field);)
        if (field.number == 1)
            add_record(files, field.bytes);
    end_index(files);
    for (ckpt__cursor rest = input; ckpt__next_tf_field(&rest, &field);)
        if (field.number == 2)
            patch(&files->index, field.bytes);
    for (size_t i = 0; i < files->blocks.count; i++) {
        unsigned char *start = files->index.items + files->blocks.items[i].offset;
        size_t size = files->blocks.items[i].size + 1;
        memcpy(start + size, &(uint32_t){mask(ckpt__crc32c(0, start, size))}, 4);
    }
}

void fuzz(const unsigned char *bytes, size_t size)
{
    ckpt__cursor input = ckpt__cursor_over(bytes, size), state = ckpt__tf_field_of(input, 3).bytes;
    struct files files = {0};
    build(&files, input);
    fuzz_write("x.data-00000-of-00001", files.data.items, files.data.count);
    const char *path = fuzz_write("x.index", files.index.items, files.index.count);
    fuzz_read(path, size % 4 == 0 ? CKPT_OPEN_RAW_NAMES : 0);
    if (state.left > 0)
        fuzz_read(fuzz_write("checkpoint", state.at, state.left), 0);
    ckpt__buffer_clear(&files.index);
    ckpt__buffer_clear(&files.data);
    ckpt__buffer_clear(&files.handles);
    CKPT_CLEAR(&files.blocks);
}
