#include "format/foreign/common/crc.h"
#include "support/harness.h"

TEST(crc32c_has_the_standard_check_value)
{
    CHECK_INT(ckpt__crc32c(0, "", 0), 0);
    CHECK_INT(ckpt__crc32c(0, "123456789", 9), 0xe3069283);
    CHECK_INT(ckpt__crc32c_portable(0, "123456789", 9), 0xe3069283);
}

TEST(the_instruction_and_the_tables_agree_at_any_alignment_and_length)
{
    unsigned char bytes[300];
    test_random_bytes(&(uint64_t){1}, bytes, sizeof bytes);
    for (size_t start = 0; start < 9; start++)
        for (size_t size = 0; start + size <= sizeof bytes; size++)
            CHECK_INT(ckpt__crc32c(7, bytes + start, size),
                      ckpt__crc32c_portable(7, bytes + start, size));
}

TEST(the_shares_of_pieces_add_up_to_the_whole)
{
    static unsigned char bytes[100000];
    uint64_t seed = 2;
    uint32_t sum = 0;
    test_random_bytes(&seed, bytes, sizeof bytes);
    for (size_t end = sizeof bytes, start; end > 0; end = start) {
        start = test_random_below(&seed, end);
        sum ^= ckpt__crc_share(&ckpt__castagnoli, ckpt__crc32c(0, bytes + start, end - start),
                               sizeof bytes - end);
    }
    CHECK_INT(sum, ckpt__crc32c(0, bytes, sizeof bytes));
}
