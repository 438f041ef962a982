/* Our reader of zstd frames agrees with the zstd library. Frames are too large to be inputs, so the
 * input is a recipe: 't' and the description of a Huffman tree to code a block with, or else the
 * sizes and letters of a chunk to encode. What is left are changes to make to the frame. */
#include "format/codec/frame.h"
#include "fuzz.h"

enum {
    PERIOD = 1021, /* of a plane's bytes */
    MOST_CHANGES = 6
};

static ckpt__codec codec;

static size_t take_number(ckpt__cursor *input, size_t bytes)
{
    size_t number = 0;
    ckpt__take_into(input, &number, bytes);
    return number;
}

/* Earlier letters are likelier, the more so with each draw. */
static void fill_plane(unsigned char *plane, size_t size, const unsigned char *letters,
                       size_t count, size_t draws)
{
    uint64_t state = 1;
    EXPECT(count > 0);
    for (size_t i = 0; i < PERIOD; i++) {
        size_t pick = count - 1;
        for (size_t draw = 0; draw <= draws; draw++) {
            state = state * 6364136223846793005u + 1442695040888963407u;
            pick = (state >> 33) % (pick + 1);
        }
        plane[i] = letters[pick];
    }
    for (size_t at = PERIOD; at < size; at += PERIOD)
        memcpy(plane + at, plane, CKPT_MIN(PERIOD, size - at));
}

static void interleave(ckpt__chunk_form form, const unsigned char *planes, unsigned char *chunk)
{
    size_t width = form.element_size;
    if (width == 1)
        memcpy(chunk, planes, form.size);
    for (size_t i = 0; width > 1 && i < width; i++, planes += form.padded_size / width)
        for (size_t at = i, from = 0; at < form.size; at += width)
            chunk[at] = planes[from++];
}

/* Whether we read the frame ourselves. With `expected`, it must be valid and hold those bytes. */
static bool check_frame(ckpt__chunk_form form, const unsigned char *frame, size_t size,
                        const unsigned char *expected)
{
    unsigned char *exact, *ours, *theirs;
    bool done;
    MUST(CKPT_ALLOC(exact, size));
    MUST(CKPT_ALLOC(ours, form.size));
    MUST(CKPT_ALLOC(theirs, form.size));
    MUST(ckpt__frame_read(&codec, form, memcpy(exact, frame, size), size, ours, &done));
    if (done || expected) {
        void *planes;
        size_t length;
        MUST(ckpt__zstd_decompress(frame, size, form.padded_size, &planes, &length));
        EXPECT(length == form.padded_size);
        interleave(form, planes, theirs);
        free(planes);
        if (!done)
            MUST(ckpt__decode(&codec, form, exact, size, ours));
        EXPECT(memcmp(ours, theirs, form.size) == 0);
        EXPECT(!expected || memcmp(ours, expected, form.size) == 0);
    }
    free(exact);
    free(ours);
    free(theirs);
    return done;
}

/* Each change is near the frame's start or end, where the headers and the streams' ends are, or is
 * anywhere. It may stay for the next, and the frame may be cut there. */
static void check_changes(ckpt__chunk_form form, unsigned char *frame, size_t size,
                          ckpt__cursor *input)
{
    for (size_t i = 0; i < MOST_CHANGES && input->left > 0; i++) {
        size_t how = take_number(input, 1), place = take_number(input, how & 2 ? 3 : 1) % size;
        size_t at = how & 1 ? size - 1 - place : place;
        unsigned char bits = (unsigned char)take_number(input, 1);
        frame[at] ^= bits;
        check_frame(form, frame, how >= 240 ? at : size, NULL);
        frame[at] ^= how & 4 ? 0 : bits;
    }
}

static void check_chunk(ckpt__cursor *input)
{
    size_t choice = take_number(input, 1), width = (size_t)1 << choice % (choice < 240 ? 2 : 5);
    size_t length = CKPT__SMALLEST_FRAME_PLANE + take_number(input, 1) * (choice == 0 ? 601 : 3);
    ckpt__chunk_form form = {(length - take_number(input, 1) * 9) * width, length * width, width};
    unsigned char *planes, *chunk, *frame, letters[256];
    MUST(CKPT_ALLOC(planes, form.padded_size));
    MUST(CKPT_ALLOC(chunk, form.size));
    MUST(CKPT_ALLOC(frame, ckpt__encoded_bound(form.padded_size)));
    for (size_t i = 0; i < width; i++) {
        size_t first = take_number(input, 1), step = take_number(input, 1);
        size_t count = 1 + take_number(input, 1);
        for (size_t letter = 0; letter < count; letter++)
            letters[letter] = (unsigned char)(first + letter * step);
        fill_plane(planes + i * length, length, letters, count, take_number(input, 1) % 4);
    }
    interleave(form, planes, chunk);
    EXPECT(form.size > 0);
    size_t stray = take_number(input, 3) % form.size;
    chunk[stray] ^= (unsigned char)take_number(input, 1);
    ckpt__encoded encoded;
    MUST(ckpt__encode(&codec, CKPT__COMPRESS_FAST, form, chunk, frame, &encoded));
    if (encoded.filter_mask != 0)
        EXPECT(encoded.size == form.padded_size && memcmp(encoded.bytes, chunk, form.size) == 0);
    else if (check_frame(form, frame, encoded.size, chunk))
        check_changes(form, frame, encoded.size, input);
    free(planes);
    free(chunk);
    free(frame);
}

/* Returns the size of a frame of one coded block. */
static size_t make_frame(const ckpt__huffman *code, ckpt__cursor tree, const unsigned char *plane,
                         uint32_t size, unsigned char *frame)
{
    static ckpt__huffman_encoder encoder;
    unsigned char *literals = frame + CKPT__FRAME_HEADER + CKPT__BLOCK_HEADER;
    unsigned char *jumps = literals + CKPT__LITERALS_HEADER + tree.left;
    unsigned char *end = jumps + CKPT__JUMP_TABLE;
    ckpt__huffman_encoder_set(&encoder, code);
    for (size_t i = 0; i < 4; i++) {
        size_t stored = ckpt__huffman_encode(&encoder, plane + i * size / 4, size / 4, end);
        memcpy(jumps + 2 * i, &stored, i < 3 ? 2 : 0);
        end += stored;
    }
    uint64_t stored = (uint64_t)(end - literals) - CKPT__LITERALS_HEADER;
    *end++ = 0;
    uint64_t block = (uint64_t)(end - literals) << 3 | CKPT__CODED_BLOCK << 1 | 1;
    memcpy(frame, ckpt__frame_start, sizeof ckpt__frame_start);
    memcpy(frame + sizeof ckpt__frame_start, &size, sizeof size);
    memcpy(frame + CKPT__FRAME_HEADER, &block, CKPT__BLOCK_HEADER);
    memcpy(literals, &(uint64_t){stored << 22 | size << 4 | CKPT__WITH_TREE},
           CKPT__LITERALS_HEADER);
    memcpy(literals + CKPT__LITERALS_HEADER, tree.at, tree.left);
    return (size_t)(end - frame);
}

static void check_tree(ckpt__cursor *input)
{
    static unsigned char plane[CKPT__SMALLEST_FRAME_PLANE], frame[2 * sizeof plane];
    ckpt__chunk_form form = {sizeof plane, sizeof plane, 1};
    ckpt__cursor tree = *input;
    ckpt__huffman code;
    if (!ckpt__huffman_parse(input, &code))
        return;
    tree.left -= input->left;
    fill_plane(plane, sizeof plane, code.used, code.count, 1);
    memcpy(plane, code.used, code.count);
    size_t size = make_frame(&code, tree, plane, sizeof plane, frame);
    /* No block may be larger than its frame's contents. */
    if (size > sizeof plane)
        return;
    EXPECT(check_frame(form, frame, size, plane));
    check_changes(form, frame, size, input);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    ckpt__cursor input = ckpt__cursor_over(bytes, size);
    if (take_number(&input, 1) == 't')
        check_tree(&input);
    else
        check_chunk(&input);
}
