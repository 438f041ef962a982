#include "support/harness.h"

#include "format/storage/disk/block_writer.h"

#include <string.h>

enum {
    START = 4096,
    SIZE = 12 * CKPT__BLOCK,
    MOST_RANGES = 40
};

/* Cuts from START on, into ranges that may be empty, inside one block, or end with one. */
static size_t cut(uint64_t *seed, ckpt__range *ranges)
{
    size_t count = 0;
    for (uint64_t at = START; count < MOST_RANGES; at += ranges[count++].size) {
        size_t sizes[] = {0, test_random_below(seed, 9000), CKPT__BLOCK - at % CKPT__BLOCK,
                          test_random_below(seed, SIZE / 4)};
        ranges[count] = (ckpt__range){NULL, sizes[test_random_below(seed, 4)], at};
        if (at + ranges[count].size > SIZE)
            break;
    }
    return count;
}

TEST(ranges_in_any_order_become_whole_blocks_that_make_the_same_file)
{
    static unsigned char expected[SIZE], memory[SIZE + CKPT__BLOCK];
    uint64_t seed = 3;
    test_random_bytes(&seed, expected + START, SIZE - START);
    for (int round = 0; round < 100; round++) {
        ckpt__range ranges[MOST_RANGES] = {0};
        ckpt__block_writer blocks = CKPT_BLOCK_WRITER;
        ckpt__file file = {0};
        size_t count = cut(&seed, ranges), size, written = 0;
        uint64_t end = ranges[count - 1].offset + ranges[count - 1].size;
        CHECK_OK(ckpt__file_create(&file, "blocks"));
        while (count > 0) {
            ckpt__range *chosen = &ranges[test_random_below(&seed, count)], range = *chosen;
            *chosen = ranges[--count];
            memset(memory, 0xee, sizeof memory);
            range.bytes = memcpy(memory + range.offset, expected + range.offset, range.size);
            CHECK_OK(ckpt__block_writer_add(&blocks, &range));
            CHECK_INT((range.offset | range.size) % CKPT__BLOCK, 0);
            CHECK_OK(ckpt__file_write(&file, range.bytes, range.size, range.offset));
            written += range.size;
        }
        /* Each block was written once, but for the first and a ragged last. */
        CHECK_INT(written, (end / CKPT__BLOCK - 1) * CKPT__BLOCK);
        CHECK_OK(ckpt__block_writer_finish(&blocks, &file, end));
        ckpt__block_writer_clear(&blocks);
        ckpt__file_close(&file);
        char *found = test_read_file("blocks", &size);
        CHECK(size == end && memcmp(found, expected, size) == 0);
        free(found);
        test_remove_tree("blocks");
    }
}
