#include "support/harness.h"

#include "format/codec/codec.h"
#include "format/codec/repeats.h"
#include "format/codec/shuffle.h"
#include "format/source/chunking.h"
#include "format/source/hash.h"

enum {
    SIZE = 1 << 18
};

static unsigned char plain[SIZE], decoded[SIZE], stored[2 * SIZE];

TEST(each_shuffler_puts_byte_b_in_plane_b)
{
    const ckpt__shuffler *shufflers[] = {&ckpt__portable_shuffler, ckpt__best_shuffler()};
    uint64_t seed = 1;
    test_random_bytes(&seed, plain, 4096);
    for (size_t which = 0; which < 2; which++) {
        for (size_t size = 1; size <= 16; size *= 2) {
            for (size_t count = 0; count < 135; count++) {
                size_t stride = count + 3, wrong = 0;
                memset(stored, 0, 4096);
                memset(decoded, 0, 4096);
                unsigned char *planes[16];
                for (size_t i = 0; i < size; i++)
                    planes[i] = stored + i * stride;
                shufflers[which]->shuffle(planes, plain + 1, count, size);
                for (size_t i = 0; i < stride * size; i++)
                    wrong += stored[i] !=
                             (i % stride < count ? plain[1 + i % stride * size + i / stride] : 0);
                CHECK_INT(wrong, 0);
                shufflers[which]->unshuffle(decoded, (const unsigned char **)planes, count, size);
                CHECK(memcmp(decoded, plain + 1, count * size) == 0 && decoded[count * size] == 0);
            }
        }
    }
}

/* Returns the stored size as a share of the plain one. */
static double round_trip(int compression, ckpt__chunk_form form, uint32_t expected_mask)
{
    ckpt__codec codec = {0};
    ckpt__encoded encoded;
    CHECK_OK(ckpt__encode(&codec, compression, form, plain, stored, &encoded));
    CHECK_INT(encoded.filter_mask, expected_mask);
    if (expected_mask == 0)
        CHECK_OK(ckpt__decode(&codec, form, encoded.bytes, encoded.size, decoded));
    CHECK(memcmp(expected_mask ? encoded.bytes : decoded, plain, form.size) == 0);
    ckpt__codec_clear(&codec);
    return (double)encoded.size / (double)form.size;
}

TEST(fast_codes_an_exponent_byte_near_its_entropy_at_any_chunk_size)
{
    uint64_t seed = 2;
    test_random_bytes(&seed, plain, SIZE);
    for (size_t i = 1; i < SIZE; i += 2)
        plain[i] &= 3;
    /* Eight bits and two: 0.625 at best. */
    CHECK(round_trip(CKPT__COMPRESS_FAST, (ckpt__chunk_form){SIZE, SIZE, 2}, 0) < 0.63);
    CHECK(round_trip(CKPT__COMPRESS_FAST, (ckpt__chunk_form){150000, 150002, 2}, 0) < 0.63);
}

TEST(fast_finds_the_repeats_in_ids_and_masks)
{
    for (uint64_t i = 0; i < SIZE / 8; i++)
        memcpy(plain + 8 * i, &i, 8);
    CHECK(round_trip(CKPT__COMPRESS_FAST, (ckpt__chunk_form){SIZE, SIZE, 8}, 0) < 0.01);
    for (size_t i = 0; i < SIZE; i++)
        plain[i] = i % 512 <= i / 512;
    CHECK(round_trip(CKPT__COMPRESS_FAST, (ckpt__chunk_form){SIZE - 512, SIZE, 1}, 0) < 0.02);
}

/* Noise, but for two bits in the top byte of an element that has several. */
static void make_weights(uint64_t *seed, size_t size)
{
    test_random_bytes(seed, plain, SIZE);
    for (size_t i = size - 1; size > 1 && i < SIZE; i += size)
        plain[i] &= 3;
}

/* Each run of `copies` rows becomes copies of its first. */
static void repeat_rows(size_t row, size_t copies)
{
    for (size_t at = 0; at < SIZE; at += row)
        memmove(plain + at, plain + at / (row * copies) * (row * copies), CKPT_MIN(row, SIZE - at));
}

static void check_as_small_as_level_3(size_t bytes, size_t size)
{
    ckpt__chunk_form form = {bytes, bytes, size};
    CHECK(round_trip(CKPT__COMPRESS_FAST, form, 0) <= round_trip(3, form, 0));
}

TEST(fast_finds_repeated_rows_of_any_length_and_dtype)
{
    static const size_t lengths[] = {33, 64, 100, 127, 128, 255, 768, 1021, 4096};
    static const size_t copies[] = {2, 4, SIZE};
    uint64_t seed = 5;
    for (size_t size = 1; size <= 16; size *= 2) {
        for (size_t i = 0; i < CKPT_COUNT(lengths) * CKPT_COUNT(copies); i++) {
            size_t length = lengths[i / CKPT_COUNT(copies)] * (size == 1 ? 2 : 1);
            make_weights(&seed, size);
            repeat_rows(length * size, copies[i % CKPT_COUNT(copies)]);
            check_as_small_as_level_3(SIZE, size);
        }
    }
}

TEST(fast_finds_rows_drawn_from_a_few_in_chunks_of_any_size)
{
    uint64_t seed = 6;
    for (size_t bytes = 16 << 10; bytes <= SIZE; bytes *= 2) {
        size_t row = 96 * 4, distinct = bytes / row / 8;
        make_weights(&seed, 4);
        for (size_t at = distinct * row; at + row <= bytes; at += row)
            memcpy(plain + at, plain + test_random_below(&seed, distinct) * row, row);
        check_as_small_as_level_3(bytes, 4);
    }
}

TEST(weights_show_no_far_repeats_even_when_pruned_or_padded)
{
    uint64_t seed = 7;
    for (size_t round = 0; round < 50; round++) {
        size_t size = (size_t)1 << round % 5, count = test_random_below(&seed, SIZE / size);
        make_weights(&seed, size);
        CHECK(!ckpt__has_far_repeats(plain + SIZE - count * size, count, size));
        for (size_t at = 0; at < SIZE; at += 4 * size)
            memset(plain + at + test_random_below(&seed, 3) * size, 0, 2 * size);
        memset(plain, 0, SIZE / 4);
        CHECK(!ckpt__has_far_repeats(plain, SIZE / size, size));
    }
}

TEST(noise_is_stored_as_it_is)
{
    uint64_t seed = 3;
    test_random_bytes(&seed, plain, SIZE);
    CHECK(round_trip(CKPT__COMPRESS_FAST, (ckpt__chunk_form){SIZE, SIZE, 4}, CKPT__SKIP_FILTERS) ==
          1);
    round_trip(9, (ckpt__chunk_form){SIZE - 16, SIZE, 16}, CKPT__SKIP_FILTERS);
    CHECK(memcmp(stored + SIZE - 16, (char[16]){0}, 16) == 0);
}

TEST(the_checksum_is_xxh3_128_in_canonical_form)
{
    ckpt__hash parsed;
    CHECK_TEXT(ckpt__hash_text(ckpt__hash_of("", 0)).text, "99aa06d3014798d86001c324468d497f");
    CHECK(ckpt__hash_parse("99aa06d3014798d86001c324468d497f", &parsed));
    CHECK(ckpt__hash_equal(parsed, ckpt__hash_of("", 0)));
    CHECK(!ckpt__hash_parse("99aa06d3014798d86001c324468d497", &parsed));
}

TEST(chunks_follow_each_other_as_runs_and_as_boxes)
{
    uint64_t seed = 4;
    for (int round = 0; round < 500; round++) {
        ckpt__box shape = {.rank = test_random_below(&seed, 5)}, box, again;
        for (size_t i = 0; i < shape.rank; i++)
            shape.shape[i] = 1 + (int64_t)test_random_below(&seed, 7);
        uint64_t limit = 4 + test_random_below(&seed, 200), end = 0, offset, size;
        ckpt__chunking chunking;
        ckpt__chunking_choose(&chunking, &shape, 4, limit);
        for (uint64_t i = 0; i < chunking.count; i++, end += size) {
            ckpt__chunk_run(&chunking, i, &offset, &size);
            ckpt__chunk_box(&chunking, i, &box);
            ckpt__chunk_box_at(&shape, 4, offset, size, &again);
            int64_t first = 0;
            for (size_t axis = 0; axis < shape.rank; axis++) {
                first = first * shape.shape[axis] + box.offset[axis];
                CHECK(box.offset[axis] == again.offset[axis] &&
                      box.shape[axis] == again.shape[axis]);
            }
            CHECK(offset == end && size <= limit && (uint64_t)first * 4 == offset);
            CHECK_INT(ckpt__shape_elements(box.rank, box.shape) * 4, size);
            CHECK_INT(ckpt__chunk_at(&chunking, offset + size - 1), i);
        }
        CHECK_INT(end, ckpt__shape_elements(shape.rank, shape.shape) * 4);
    }
}
