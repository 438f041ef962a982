/* The frames that we write and read ourselves, against the zstd library. */
#include "support/harness.h"

#include "format/codec/frame.h"

enum {
    NOISE,
    CONSTANT,
    PEAKED,
    EVEN,
    RARE_STRAYS,
    UNLIKE_IN_PART,
    STYLES
};

/* Peaked planes halve the odds with each step, so their rarest bytes need the longest codes. */
static void fill_plane(uint64_t *seed, unsigned char *first, size_t count, size_t step, int style)
{
    unsigned char alphabet[256];
    test_random_bytes(seed, alphabet, sizeof alphabet);
    size_t letters = 2 + test_random_below(seed, 150), unlike = test_random_below(seed, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t random = test_random(seed);
        size_t pick = style == CONSTANT ? 0
                      : style == EVEN   ? random % letters
                                        : (size_t)__builtin_ctzll(random | 1ull << 40);
        if (style == RARE_STRAYS)
            pick = random % 4096 ? random >> 62 : (random >> 20) % letters;
        if (style == UNLIKE_IN_PART && i - unlike < count / 4)
            pick = random % letters;
        first[i * step] = style == NOISE ? (unsigned char)(random >> 32) : alphabet[pick];
    }
}

struct sample {
    ckpt__chunk_form form;
    unsigned char *chunk, *frame, *decoded;
    size_t size;
    ckpt__codec codec;
};

/* Each buffer has just its size, so that a sanitizer sees any overrun. */
static void make_sample(struct sample *sample, uint64_t *seed, size_t width, size_t plane,
                        size_t padding, int style)
{
    free(sample->chunk), free(sample->decoded), free(sample->frame);
    sample->form = (ckpt__chunk_form){(plane - padding) * width, plane * width, width};
    sample->chunk = malloc(sample->form.size);
    sample->decoded = malloc(sample->form.size);
    sample->frame = malloc(ckpt__encoded_bound(sample->form.padded_size));
    for (size_t i = 0; i < width; i++)
        fill_plane(seed, sample->chunk + i, plane - padding, width,
                   style < STYLES ? style : (int)test_random_below(seed, STYLES));
    CHECK_OK(ckpt__frame_write(&sample->codec, sample->form, sample->chunk, sample->frame,
                               &sample->size));
    sample->frame = realloc(sample->frame, CKPT_MAX(sample->size, 1));
}

static void clear_sample(struct sample *sample)
{
    free(sample->chunk);
    free(sample->frame);
    free(sample->decoded);
    ckpt__codec_clear(&sample->codec);
}

static bool we_read(struct sample *sample, const unsigned char *frame, size_t size)
{
    bool done;
    CHECK_OK(ckpt__frame_read(&sample->codec, sample->form, frame, size, sample->decoded, &done));
    return done;
}

static void check_zstd_reads(const struct sample *sample, const unsigned char *expected)
{
    ckpt__chunk_form form = sample->form;
    void *planes;
    size_t size, wrong = 0, stride = form.padded_size / form.element_size;
    CHECK_OK(ckpt__zstd_decompress(sample->frame, sample->size, form.padded_size, &planes, &size));
    CHECK_INT(size, form.padded_size);
    for (size_t byte = 0; byte < form.element_size; byte++) {
        const unsigned char *plane = (unsigned char *)planes + byte * stride;
        for (size_t i = 0, at = byte; i < stride; i++, at += form.element_size)
            wrong += plane[i] != (at < form.size ? expected[at] : 0);
    }
    free(planes);
    CHECK_INT(wrong, 0);
}

TEST(zstd_reads_what_we_write_and_so_do_we)
{
    struct sample sample = {0};
    uint64_t seed = 1;
    size_t written = 0;
    for (int round = 0; round < 200; round++) {
        size_t width = (size_t)1 << round % 5, most = CKPT__LARGEST_FRAME / width;
        size_t plane = round < 15 ? most
                                  : CKPT__SMALLEST_FRAME_PLANE +
                                        test_random_below(&seed, most / (round % 2 ? 2 : 8));
        make_sample(&sample, &seed, width, plane,
                    round % 3 ? 0 : test_random_below(&seed, plane / 16), STYLES);
        if (sample.size == 0 || sample.size == sample.form.padded_size)
            continue;
        written++;
        check_zstd_reads(&sample, sample.chunk);
        CHECK(we_read(&sample, sample.frame, sample.size));
        CHECK(memcmp(sample.decoded, sample.chunk, sample.form.size) == 0);
    }
    clear_sample(&sample);
    CHECK(written > 120);
}

TEST(a_byte_that_occurs_once_has_a_code_wherever_it_is)
{
    struct sample sample = {0};
    uint64_t seed = 2;
    size_t size = CKPT__SMALLEST_FRAME_PLANE + 45;
    make_sample(&sample, &seed, 1, size, 0, NOISE);
    sample.frame = realloc(sample.frame, ckpt__encoded_bound(size));
    for (size_t stray = 0; stray < 256; stray++) {
        for (size_t i = 0; i < size; i++)
            sample.chunk[i] = (unsigned char)(60 + i % 3);
        sample.chunk[stray % 2 ? stray : size - 1 - stray] = (unsigned char)stray;
        CHECK_OK(ckpt__frame_write(&sample.codec, sample.form, sample.chunk, sample.frame,
                                   &sample.size));
        check_zstd_reads(&sample, sample.chunk);
    }
    clear_sample(&sample);
}

TEST(a_block_that_coding_would_enlarge_stays_raw)
{
    struct sample sample = {0};
    uint64_t seed = 5;
    make_sample(&sample, &seed, 1, CKPT__LARGEST_FRAME, 0, NOISE);
    sample.frame = realloc(sample.frame, ckpt__encoded_bound(CKPT__LARGEST_FRAME));
    for (size_t i = 0; i < CKPT__LARGEST_FRAME; i++)
        sample.chunk[i] = i < CKPT__LARGEST_BLOCK ? 8 + sample.chunk[i] % 150 : sample.chunk[i] % 4;
    CHECK_OK(
        ckpt__frame_write(&sample.codec, sample.form, sample.chunk, sample.frame, &sample.size));
    CHECK(memcmp(sample.frame + CKPT__FRAME_HEADER + CKPT__BLOCK_HEADER, sample.chunk,
                 CKPT__LARGEST_BLOCK) == 0);
    check_zstd_reads(&sample, sample.chunk);
    CHECK(we_read(&sample, sample.frame, sample.size));
    CHECK(memcmp(sample.decoded, sample.chunk, sample.form.size) == 0);
    clear_sample(&sample);
}

TEST(a_code_is_complete_and_comes_back_from_its_description)
{
    uint64_t seed = 3;
    size_t described = 0;
    for (int round = 0; round < 3000; round++) {
        uint32_t counts[256] = {[0] = 1, [1] = 1};
        size_t reach = 2 + test_random_below(&seed, 255), space = 0;
        for (size_t i = test_random_below(&seed, 600); i > 0; i--)
            counts[test_random_below(&seed, reach)] = 1u
                                                      << test_random_below(&seed, 1 + round % 20);
        ckpt__huffman code, parsed;
        ckpt__huffman_fit(&code, counts);
        for (size_t byte = 0; byte < 256; byte++) {
            CHECK((code.lengths[byte] > 0) == (counts[byte] > 0) && code.lengths[byte] <= 11);
            space += code.lengths[byte] ? 2048u >> code.lengths[byte] : 0;
        }
        CHECK_INT(space, 2048);
        unsigned char tree[CKPT__TREE_ROOM];
        ckpt__cursor cursor = ckpt__cursor_over(tree, ckpt__huffman_describe(&code, tree));
        if (cursor.left == 0)
            continue;
        described++;
        CHECK(ckpt__huffman_parse(&cursor, &parsed) && cursor.left == 0);
        CHECK(memcmp(parsed.lengths, code.lengths, sizeof code.lengths) == 0);
    }
    CHECK(described > 2500);
}

TEST(a_damaged_frame_is_declined_or_read_as_zstd_reads_it)
{
    struct sample sample = {0};
    uint64_t seed = 4;
    size_t declined = 0, accepted = 0;
    make_sample(&sample, &seed, 1, CKPT__SMALLEST_FRAME_PLANE, 0, PEAKED);
    for (size_t bit = 0; bit < 8 * sample.size; bit += bit < 1000 ? 1 : 97) {
        sample.frame[bit / 8] ^= (unsigned char)(1 << bit % 8);
        if (we_read(&sample, sample.frame, sample.size)) {
            check_zstd_reads(&sample, sample.decoded);
            accepted++;
        } else {
            declined++;
        }
        sample.frame[bit / 8] ^= (unsigned char)(1 << bit % 8);
    }
    for (size_t size = 0; size < sample.size; size++)
        CHECK(!we_read(&sample, sample.frame, size));
    clear_sample(&sample);
    CHECK(declined > 0 && accepted > 0);
}
