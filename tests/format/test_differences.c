#include "format/codec/difference.h"
#include "support/harness.h"

#include <string.h>

/* Changes about one element in `spacing`, by a little or by any amount. */
static void change(uint64_t *seed, unsigned char *values, size_t size, size_t width,
                   uint64_t spacing)
{
    bool wholly = test_random_below(seed, 2);
    for (size_t at = 0; at < size; at += width) {
        if (test_random_below(seed, spacing) != 0)
            continue;
        if (wholly)
            test_random_bytes(seed, values + at, width);
        else
            values[at + test_random_below(seed, width)] ^= 1;
    }
}

TEST(differences_give_back_the_values_at_every_width_density_and_alignment)
{
    static unsigned char base[40001], values[sizeof base], work[sizeof base];
    const uint64_t spacings[] = {1, 3, 40, 700, UINT64_MAX};
    bool seen[3] = {false};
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
    CHECK(seen[0] && seen[1] && seen[2]);
    ckpt__differ_clear(&differ);
}

TEST(the_sparse_form_is_as_specified_and_each_departure_from_it_is_refused)
{
    /* Word 1 falls by 1, and word 259 rises by 2. */
    const unsigned char good[] = {2, 2, 0,   0, 0, 3, 0, 0, 0, 3, 0, 0,
                                  0, 1, 255, 2, 4, 0, 0, 0, 1, 0, 4, 0};
    const unsigned char flaws[][2] = {{0, 3}, {1, 0}, {1, 3}, {5, 9}, {9, 4}, {15, 3}, {15, 255}};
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
