#include "format/foreign/tensorflow/string_tensor.h"

#include "format/foreign/tensorflow/table.h"

enum {
    GROUP = 2048, /* lengths from one mark to the next */
    MAX_VARINT_BYTES = 10,
    CHECK_BYTES = 4
};

struct ckpt__length_mark {
    uint64_t offset;
    uint32_t crc;
};

static int damaged(const ckpt__extent *extent)
{
    const ckpt__catalog *catalog = &extent->source->catalog;
    return ckpt__fail(CKPT_ERR_DAMAGED, "%s/%s is damaged: the lengths of the strings are wrong",
                      catalog->folder, catalog->files.items[extent->file].name);
}

/* Reads a group's lengths, which lie before `end`, and gives the mark after them. */
static int read_group(const ckpt__strings *strings, ckpt__stream *stream, uint64_t group,
                      uint64_t end, uint64_t *lengths, struct ckpt__length_mark *next)
{
    const ckpt__extent *extent = &strings->bytes;
    unsigned char bytes[GROUP * MAX_VARINT_BYTES];
    size_t count = CKPT_MIN(strings->count - group * GROUP, GROUP);
    *next = strings->marks[group];
    size_t size = CKPT_MIN(end - next->offset, count * MAX_VARINT_BYTES);
    CKPT_TRY(
        ckpt__stream_read_file(stream, extent->source, extent->file, bytes, size, next->offset));
    ckpt__cursor cursor = ckpt__cursor_over(bytes, size);
    for (size_t i = 0; i < count; i++) {
        lengths[i] = ckpt__take_varint(&cursor);
        next->crc = ckpt__crc32c(next->crc, &lengths[i], lengths[i] > UINT32_MAX ? 8 : 4);
    }
    next->offset += size - cursor.left;
    return cursor.overrun ? damaged(extent) : CKPT_OK;
}

static int read_marks(ckpt__strings *strings, ckpt__stream *stream, ckpt__arena *arena)
{
    uint64_t count = strings->count;
    ckpt__extent *extent = &strings->bytes;
    uint64_t groups = (count + GROUP - 1) / GROUP, total = 0, lengths[GROUP];
    uint64_t end = extent->offset + extent->size;
    uint32_t check;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, strings->marks, groups + 1));
    strings->marks[0].offset = extent->offset;
    for (uint64_t group = 0; group < groups; group++) {
        CKPT_TRY(read_group(strings, stream, group, end - CHECK_BYTES, lengths,
                            &strings->marks[group + 1]));
        for (size_t i = 0; i < CKPT_MIN(count - group * GROUP, GROUP); i++)
            if (__builtin_add_overflow(total, lengths[i], &total))
                return damaged(extent);
    }
    struct ckpt__length_mark last = strings->marks[groups];
    CKPT_TRY(ckpt__stream_read_file(stream, extent->source, extent->file, &check, CHECK_BYTES,
                                    last.offset));
    if (ckpt__unmask_crc(check) != last.crc || end - last.offset - CHECK_BYTES != total)
        return damaged(extent);
    extent->offset = last.offset + CHECK_BYTES;
    extent->size = total;
    extent->seed = ckpt__crc32c(last.crc, &check, CHECK_BYTES);
    return CKPT_OK;
}

int ckpt__strings_measure(ckpt__strings *strings, uint64_t count, ckpt__stream *stream,
                          ckpt__arena *arena)
{
    if (strings->bytes.size < count + CHECK_BYTES)
        return damaged(&strings->bytes);
    strings->count = count;
    int status = read_marks(strings, stream, arena);
    if (status != CKPT_ERR_DAMAGED || count == 0)
        return status;
    strings->damaged = true;
    strings->bytes.size -= count + CHECK_BYTES;
    return CKPT_OK;
}

int ckpt__strings_check(const ckpt__strings *strings)
{
    return strings->damaged ? damaged(&strings->bytes) : CKPT_OK;
}

int ckpt__strings_read_lengths(const ckpt__strings *strings, ckpt__stream *stream, uint64_t first,
                               uint64_t count, void *out)
{
    uint64_t lengths[GROUP];
    for (uint64_t done = 0, taken; done < count; done += taken) {
        uint64_t group = (first + done) / GROUP, skipped = (first + done) % GROUP;
        struct ckpt__length_mark expected = strings->marks[group + 1], found;
        CKPT_TRY(read_group(strings, stream, group, expected.offset, lengths, &found));
        if (found.crc != expected.crc)
            return damaged(&strings->bytes);
        taken = CKPT_MIN(count - done, GROUP - skipped);
        memcpy((char *)out + done * sizeof *lengths, lengths + skipped, taken * sizeof *lengths);
    }
    return CKPT_OK;
}
