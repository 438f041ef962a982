#include "format/codec/difference.h"
#include "support/harness.h"

#include <string.h>

/* Changes about one element in `spacing`, by a little or by any amount, or now one and now the
 * other. */
static void change(uint64_t *seed, unsigned char *values, size_t size, size_t width,
                   uint64_t spacing)
{
    const uint64_t rarities[] = {1, 100, UINT64_MAX}, large = rarities[test_random_below(seed, 3)];
    for (size_t at = 0; at < size; at += width) {
        if (test_random_below(seed, spacing) != 0)
            continue;
        if (test_random_below(seed, large) == 0)
            test_random_bytes(seed, values + at, width);
        else
            values[at + (width > 8 ? 8 * test_random_below(seed, 2) : 0)] ^=
                1 + test_random_below(seed, 3);
    }
}

TEST(differences_give_back_the_values_at_every_width_density_and_alignment)
{
    static unsigned char base[40001], values[sizeof base], work[sizeof base];
    const uint64_t spacings[] = {1, 3, 40, 700, UINT64_MAX};
    bool seen[4] = {false};
    ckpt__differ differ = {0};
    uint64_t seed = 1;
    for (size_t round = 0; round < 200; round++) {
        size_t width = (size_t)1 << round % 5, skew = test_random_below(&seed, 2);
        size_t size = (1 + test_random_below(&seed, round % 2 ? 70 : 40000 / width)) * width;
        test_random_bytes(&seed, base, size);
        memcpy(values, base, size);
        change(&seed, values, size, width, spacings[round / 5 % 5]);
        size_t changed = ckpt__subtract_bits(memcpy(work + skew, base, size), values, size, width);
        CHECK_OK(ckpt__differences_encode(&differ, 0, work + skew, size, width, changed));
        seen[*differ.best.items] = true;
        CHECK_OK(ckpt__differences_apply(&differ, differ.best.items, differ.best.count,
                                         memcpy(work + skew, base, size), size, width));
        CHECK(memcmp(work + skew, values, size) == 0);
    }
    CHECK(seen[0] && seen[1] && seen[2] && seen[3]);
    ckpt__differ_clear(&differ);
}

TEST(the_sparse_form_is_as_specified_and_each_departure_from_it_is_refused)
{
    /* Word 1 falls by 1, and word 259 rises by 2. */
    const unsigned char good[] = {2, 2, 0,   0, 0, 3, 0, 0, 0, 3, 0, 0,
                                  0, 1, 255, 2, 4, 0, 0, 0, 1, 0, 4, 0};
    const unsigned char flaws[][2] = {{0, 4}, {1, 0}, {1, 3}, {5, 9}, {9, 4}, {15, 3}, {15, 255}};
    uint16_t values[260] = {0}, expected[260] = {[1] = 0xffff, [259] = 2};
    unsigned char bad[sizeof good + 1] = {0};
    ckpt__differ differ = {0};
    CHECK_OK(ckpt__differences_apply(&differ, good, sizeof good, (void *)values, sizeof values, 2));
    CHECK(memcmp(values, expected, sizeof values) == 0);
    for (size_t i = 0; i < sizeof flaws / sizeof *flaws + sizeof bad + 1; i++) {
        bool cut = i <= sizeof bad;
        memcpy(bad, good, sizeof good);
        if (!cut)
            bad[flaws[i - sizeof bad - 1][0]] = flaws[i - sizeof bad - 1][1];
        CHECK_INT(ckpt__differences_apply(&differ, bad, cut ? i : sizeof good, (void *)values,
                                          sizeof values, 2),
                  i == sizeof good ? CKPT_OK : CKPT_ERR_DAMAGED);
    }
    ckpt__differ_clear(&differ);
}

TEST(the_narrow_form_is_as_specified_and_its_escapes_must_be_as_many_as_it_says)
{
    /* The words fall by 1, rise by 300, stay, and rise by 63. */
    unsigned char stored[] = {3, 1, 0, 0, 0, 4, 0, 0, 0, 1, 127, 0, 126, 2, 0, 0, 0, 0x58, 2};
    const unsigned char flaws[][2] = {{1, 0}, {1, 2}, {4, 128}, {10, 0}, {11, 127}};
    uint16_t values[] = {5, 5, 5, 5}, expected[] = {4, 305, 5, 68};
    ckpt__differ differ = {0};
    CHECK_OK(
        ckpt__differences_apply(&differ, stored, sizeof stored, (void *)values, sizeof values, 2));
    CHECK(memcmp(values, expected, sizeof values) == 0);
    for (size_t i = 0; i < sizeof flaws / sizeof *flaws; i++) {
        unsigned char bad[sizeof stored];
        memcpy(bad, stored, sizeof stored);
        bad[flaws[i][0]] = flaws[i][1];
        CHECK_FAILS(
            ckpt__differences_apply(&differ, bad, sizeof bad, (void *)values, sizeof values, 2),
            CKPT_ERR_DAMAGED, "");
    }
    ckpt__differ_clear(&differ);
}

/* Huffman coding alone takes a bit for each word, however long the runs of zeros are. */
TEST(frozen_rows_among_changed_ones_take_almost_no_room)
{
    enum {
        WORDS = 1 << 18,
        ROW = 4096
    };
    static uint16_t differences[WORDS];
    ckpt__differ differ = {0};
    uint64_t seed = 2;
    for (size_t i = 0; i < WORDS; i++)
        differences[i] = i / ROW % 5 < 2 ? (uint16_t)(1 + test_random_below(&seed, 2)) : 0;
    CHECK_OK(ckpt__differences_encode(&differ, 0, (void *)differences, sizeof differences, 2,
                                      WORDS / 5 * 2));
    CHECK(differ.best.count < WORDS / 8);
    ckpt__differ_clear(&differ);
}
