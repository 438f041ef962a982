/* The frame is checked and its blocks found first. Then the planes' blocks are decoded side by
 * side, so that each is still in the processor's cache when it is unshuffled. */
#include "format/codec/frame.h"
#include "format/codec/shuffle.h"

struct block {
    unsigned type;
    const unsigned char *stored;     /* unless it is coded */
    ckpt__huffman_stream streams[4]; /* if it is */
};

struct plane {
    struct block blocks[CKPT__MOST_BLOCKS];
    bool has_code;
    ckpt__huffman code;
    ckpt__huffman_decoder decoder;
};

static uint64_t take_number(ckpt__cursor *cursor, size_t size)
{
    uint64_t number = 0;
    ckpt__take_into(cursor, &number, size);
    return number;
}

/* The headers before a stream are its margin. */
static bool take_streams(ckpt__cursor cursor, struct plane *plane, struct block *block, size_t size)
{
    uint64_t stored = cursor.left - CKPT__LITERALS_HEADER - 1;
    uint64_t header =
        stored << 22 | size << 4 | (plane->has_code ? CKPT__WITHOUT_TREE : CKPT__WITH_TREE);
    if (take_number(&cursor, CKPT__LITERALS_HEADER) != header)
        return false;
    if (!plane->has_code) {
        if (!ckpt__huffman_parse(&cursor, &plane->code))
            return false;
        ckpt__huffman_decoder_set(&plane->decoder, &plane->code);
        plane->has_code = true;
    }
    uint64_t jumps = take_number(&cursor, CKPT__JUMP_TABLE);
    for (size_t i = 0, quarter = (size + 3) / 4; i < 4; i++) {
        size_t stored_size = i < 3 ? (uint16_t)(jumps >> 16 * i) : cursor.left - 1;
        block->streams[i] = (ckpt__huffman_stream){ckpt__take(&cursor, stored_size), stored_size,
                                                   CKPT_MIN(quarter, size - i * quarter)};
    }
    return take_number(&cursor, 1) == 0 && !cursor.overrun;
}

static bool take_block(ckpt__cursor *cursor, struct plane *plane, struct block *block, size_t size,
                       bool last)
{
    uint64_t header = take_number(cursor, CKPT__BLOCK_HEADER);
    size_t stated = header >> 3;
    block->type = header >> 1 & 3;
    block->stored = ckpt__take(cursor, block->type == CKPT__REPEATED_BLOCK ? 1 : stated);
    if (cursor->overrun || (header & 1) != last)
        return false;
    if (block->type != CKPT__CODED_BLOCK)
        return block->type < CKPT__CODED_BLOCK && stated == size;
    return stated < size &&
           take_streams(ckpt__cursor_over(block->stored, stated), plane, block, size);
}

static bool take_planes(ckpt__cursor *cursor, ckpt__chunk_form form, size_t step,
                        struct plane *planes)
{
    size_t size = form.padded_size / form.element_size;
    for (size_t i = 0; i < form.element_size; i++) {
        planes[i].has_code = false;
        for (size_t at = 0; at < size; at += step)
            if (!take_block(cursor, &planes[i], &planes[i].blocks[at / step],
                            CKPT_MIN(step, size - at),
                            i + 1 == form.element_size && size - at <= step))
                return false;
    }
    return cursor->left == 0;
}

/* Returns where the block's bytes are, or NULL. */
static const unsigned char *decode_block(const struct plane *plane, size_t index,
                                         unsigned char *room, size_t size, ckpt__fetching *wanted)
{
    const struct block *block = &plane->blocks[index];
    if (block->type == CKPT__RAW_BLOCK)
        return block->stored;
    if (block->type == CKPT__REPEATED_BLOCK)
        return memset(room, *block->stored, size);
    return ckpt__huffman_decode(&plane->decoder, block->streams, room, wanted) ? room : NULL;
}

static bool decode_planes(const struct plane *planes, ckpt__chunk_form form, size_t step,
                          unsigned char *room, unsigned char *out)
{
    size_t width = form.element_size;
    /* The padding is less than a block, so every block has some of the elements. */
    for (size_t at = 0, elements = form.size / width; at < elements; at += step) {
        const unsigned char *blocks[CKPT__MOST_PLANES];
        size_t count = CKPT_MIN(step, elements - at);
        ckpt__fetching target = {out + at * width, count * width};
        for (size_t i = 0; i < width; i++)
            if (!(blocks[i] = decode_block(&planes[i], at / step, room + i * step, step, &target)))
                return false;
        ckpt__best_shuffler()->unshuffle(out + at * width, blocks, count, width);
    }
    return true;
}

int ckpt__frame_read(ckpt__codec *codec, ckpt__chunk_form form, const void *stored,
                     size_t stored_size, void *out, bool *done)
{
    size_t block_size = ckpt__frame_block_size(form);
    ckpt__cursor cursor = ckpt__cursor_over(stored, stored_size);
    const void *start = ckpt__take(&cursor, sizeof ckpt__frame_start);
    *done = false;
    if (block_size == 0 || ckpt__take_u32(&cursor) != form.padded_size ||
        memcmp(start, ckpt__frame_start, sizeof ckpt__frame_start) != 0)
        return CKPT_OK;
    CKPT_TRY(ckpt__scratch_reserve(&codec->planes, form.element_size * block_size));
    CKPT_TRY(ckpt__scratch_reserve(&codec->tables, form.element_size * sizeof(struct plane)));
    struct plane *planes = (struct plane *)codec->tables.bytes;
    *done = take_planes(&cursor, form, block_size, planes) &&
            decode_planes(planes, form, block_size, codec->planes.bytes, out);
    return CKPT_OK;
}
