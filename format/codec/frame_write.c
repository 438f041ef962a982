#include "format/codec/frame.h"
#include "format/codec/histogram.h"

struct tables {
    ckpt__huffman_encoder encoder;
    unsigned char block[CKPT__LARGEST_BLOCK / 8 * CKPT__LONGEST_CODE + 2 * CKPT__TREE_ROOM];
};

struct writing {
    const ckpt__codec *codec;
    ckpt__chunk_form form;
    size_t plane_size, block_size;
    unsigned char *planes; /* those that do not go straight to the frame, in their usual places */
    struct tables *tables;
    unsigned char *out;

    /* The plane at hand. */
    ckpt__huffman code;
    unsigned char tree[CKPT__TREE_ROOM];
    size_t tree_size; /* 0 once a block has carried it */
};

/* Returns the place of the contents. */
static unsigned char *put_header(unsigned char *out, unsigned type, size_t size, bool last)
{
    uint32_t header = (uint32_t)size << 3 | type << 1 | last;
    memcpy(out, &header, CKPT__BLOCK_HEADER);
    return out + CKPT__BLOCK_HEADER;
}

/* The raw planes that come first have known places, and go straight to them. */
static void shuffle_blocks(struct writing *writing, const unsigned char *chunk, size_t raw_planes)
{
    size_t width = writing->form.element_size, elements = writing->form.size / width;
    size_t blocks = (writing->plane_size + writing->block_size - 1) / writing->block_size;
    size_t raw_size = writing->plane_size + blocks * CKPT__BLOCK_HEADER;
    for (size_t block = 0, at = 0; block < blocks; block++, at += writing->block_size) {
        size_t size = CKPT_MIN(writing->block_size, writing->plane_size - at);
        size_t first = CKPT_MIN(at, elements), count = CKPT_MIN(size, elements - first);
        unsigned char *planes[CKPT__MOST_PLANES];
        for (size_t i = 0; i < width; i++) {
            if (i < raw_planes)
                planes[i] =
                    put_header(writing->out + i * raw_size + block * CKPT__BLOCK_HEADER + at,
                               CKPT__RAW_BLOCK, size, false);
            else
                planes[i] = writing->planes + i * writing->plane_size + at;
            memset(planes[i] + count, 0, size - count);
        }
        ckpt__codec_shuffle(writing->codec, planes, chunk, first, count, width);
    }
    writing->out += raw_planes * raw_size;
}

/* Makes a coded block's contents in the tables' own room, since they may outgrow the bytes. */
static size_t code_block(struct writing *writing, const unsigned char *bytes, size_t size)
{
    unsigned char *start = writing->tables->block;
    unsigned char *jumps = start + CKPT__LITERALS_HEADER + writing->tree_size;
    unsigned char *out = jumps + CKPT__JUMP_TABLE;
    memcpy(start + CKPT__LITERALS_HEADER, writing->tree, writing->tree_size);
    for (size_t i = 0, quarter = (size + 3) / 4; i < 4; i++) {
        uint16_t stored =
            (uint16_t)ckpt__huffman_encode(&writing->tables->encoder, bytes + i * quarter,
                                           CKPT_MIN(quarter, size - i * quarter), out);
        if (i < 3)
            memcpy(jumps + i * sizeof stored, &stored, sizeof stored);
        out += stored;
    }
    uint64_t header = (uint64_t)(out - start - CKPT__LITERALS_HEADER) << 22 | size << 4 |
                      (writing->tree_size ? CKPT__WITH_TREE : CKPT__WITHOUT_TREE);
    memcpy(start, &header, CKPT__LITERALS_HEADER);
    *out++ = 0; /* the number of sequences */
    return (size_t)(out - start);
}

static void put_block(struct writing *writing, unsigned type, const unsigned char *bytes,
                      size_t size, bool last)
{
    size_t coded = type == CKPT__CODED_BLOCK ? code_block(writing, bytes, size) : size;
    if (coded < size) {
        bytes = writing->tables->block;
        size = coded;
        writing->tree_size = 0;
    } else if (type == CKPT__CODED_BLOCK) {
        type = CKPT__RAW_BLOCK;
    }
    size_t stored = type == CKPT__REPEATED_BLOCK ? 1 : size;
    writing->out = put_header(writing->out, type, size, last);
    memcpy(writing->out, bytes, stored);
    writing->out += stored;
}

/* False if the plane needs a code that we cannot describe, or whose table would cost too much. */
static bool put_plane(struct writing *writing, size_t index, ckpt__histogram *histogram)
{
    const unsigned char *plane = writing->planes + index * writing->plane_size;
    size_t size = writing->plane_size;
    size_t elements = writing->form.size / writing->form.element_size;
    histogram->counts[0] += (uint32_t)((size - elements) * CKPT__HISTOGRAM_SAMPLE / elements);
    size_t distinct = histogram->noise ? 0 : ckpt__histogram_complete(histogram, plane, size);
    unsigned type = distinct == 0   ? CKPT__RAW_BLOCK
                    : distinct == 1 ? CKPT__REPEATED_BLOCK
                                    : CKPT__CODED_BLOCK;
    if (type == CKPT__CODED_BLOCK) {
        ckpt__huffman_fit(&writing->code, histogram->counts);
        writing->tree_size = ckpt__huffman_describe(&writing->code, writing->tree);
        if (writing->tree_size == 0 || distinct * distinct > size)
            return false;
        ckpt__huffman_encoder_set(&writing->tables->encoder, &writing->code);
    }
    for (size_t at = 0; at < size; at += writing->block_size)
        put_block(writing, type, plane + at, CKPT_MIN(writing->block_size, size - at),
                  index + 1 == writing->form.element_size && size - at <= writing->block_size);
    return true;
}

int ckpt__frame_write(ckpt__codec *codec, ckpt__chunk_form form, const void *chunk,
                      unsigned char *out, size_t *size)
{
    size_t width = form.element_size, raw_planes = 0;
    struct writing writing = {.codec = codec,
                              .form = form,
                              .plane_size = form.padded_size / width,
                              .block_size = ckpt__frame_block_size(form),
                              .out = out + CKPT__FRAME_HEADER};
    *size = 0;
    if (writing.block_size == 0)
        return CKPT_OK;
    ckpt__histogram histograms[CKPT__MOST_PLANES];
    ckpt__histogram_sample(histograms, chunk, form.size / width, width);
    while (raw_planes < width && histograms[raw_planes].noise)
        raw_planes++;
    if (raw_planes == width) {
        *size = form.padded_size;
        return CKPT_OK;
    }
    CKPT_TRY(ckpt__scratch_reserve(&codec->planes, form.padded_size));
    CKPT_TRY(ckpt__scratch_reserve(&codec->tables, sizeof *writing.tables));
    writing.planes = codec->planes.bytes;
    writing.tables = (struct tables *)codec->tables.bytes;
    memcpy(out, ckpt__frame_start, sizeof ckpt__frame_start);
    memcpy(out + sizeof ckpt__frame_start, &(uint32_t){(uint32_t)form.padded_size}, 4);
    shuffle_blocks(&writing, chunk, raw_planes);
    for (size_t i = raw_planes; i < width; i++)
        if (!put_plane(&writing, i, &histograms[i]))
            return CKPT_OK;
    *size = (size_t)(writing.out - out);
    return CKPT_OK;
}
