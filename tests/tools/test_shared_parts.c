#include "support/harness.h"

#include "cli/names.h"
#include "cli/options.h"
#include "cli/slices.h"
#include "cli/terminal.h"
#include "cli/text.h"

static const char *escaped(const char *text)
{
    static char buffer[256];
    FILE *stream = fmemopen(buffer, sizeof buffer, "w");
    put_escaped(stream, text);
    fclose(stream);
    return buffer;
}

TEST(text_cannot_steer_a_terminal)
{
    CHECK_TEXT(escaped("a\n\t\r\033[2J\177"), "a\\n\\t\\r\\x1b[2J\\x7f");
    CHECK_TEXT(escaped("\xc2\x9b \xe2\x80\xae"), "\\u009b \\u202e");
    CHECK_TEXT(escaped("\xff \xc0\x80 \xed\xa0\x80 \xe2\x82"),
               "\\xff \\xc0\\x80 \\xed\\xa0\\x80 \\xe2\\x82");
    CHECK_TEXT(escaped("caf\u00e9/\u91cd\u307f"), "caf\u00e9/\u91cd\u307f");
}

TEST(width_counts_columns_and_not_bytes)
{
    terminal_start();
    CHECK_INT(escaped_width("caf\u00e9"), 4);
    CHECK_INT(escaped_width("cafe\u0301"), 4);
    CHECK_INT(escaped_width("\u91cd\u307f"), 4);
    CHECK_INT(escaped_width("a\n\033"), 7);
}

TEST(natural_order_compares_numbers_by_value)
{
    const char *names[] = {"",
                           "h",
                           "h.01",
                           "h.1",
                           "h.1.b",
                           "h.2.a",
                           "h.10",
                           "h.99999999999999999998",
                           "h.99999999999999999999",
                           "h.a"};
    for (size_t i = 0; i < COUNT(names); i++)
        for (size_t j = 0; j < COUNT(names); j++) {
            int order = compare_naturally(names[i], names[j]);
            CHECK_INT((order > 0) - (order < 0), (i > j) - (i < j));
        }
}

TEST(amounts_are_easy_to_read)
{
    CHECK_TEXT(size_text(0).text, "0 B");
    CHECK_TEXT(size_text(1023).text, "1023 B");
    CHECK_TEXT(size_text(1536).text, "1.50 KiB");
    CHECK_TEXT(size_text((1 << 20) - 1).text, "1.00 MiB");
    CHECK_TEXT(size_text(548105171).text, "523 MiB");
    CHECK_TEXT(size_text(UINT64_MAX).text, "16.0 EiB");
    CHECK_TEXT(counted(1, "shard").text, "1 shard");
    CHECK_TEXT(counted(1234567, "shard").text, "1,234,567 shards");
    CHECK_TEXT(duration_text(0.254).text, "0.25 s");
    CHECK_TEXT(duration_text(200).text, "3 min 20 s");
}

TEST(sizes_have_decimal_and_binary_units)
{
    CHECK_INT(parse_size("", "4096"), 4096);
    CHECK_INT(parse_size("", "500MB"), 500000000);
    CHECK_INT(parse_size("", "1.5gb"), 1500000000);
    CHECK_INT(parse_size("", "2 GiB"), 2147483648);
    CHECK_INT(parse_size("", "3K"), 3072);
}

TEST(a_star_crosses_slashes_and_a_name_matches_itself)
{
    CHECK(ckpt_glob_matches("*.weight", "a/b/.c.weight"));
    CHECK(ckpt_glob_matches("h.[0-3].?", "h.2./"));
    CHECK(!ckpt_glob_matches("*.weight", "a.weights"));
    CHECK(ckpt_glob_matches("layers[0]", "layers[0]"));
}

TEST(only_a_close_name_is_suggested)
{
    const char *items[] = {"encoder/layer_1/kernel", "encoder/layer_1/bias", "step", "w"};
    text_list names = {items, COUNT(items)};
    CHECK_TEXT(closest_name("encoder/layer_1/kernal", &names), items[0]);
    CHECK_TEXT(closest_name("ENCODER.layer_1.bias", &names), items[1]);
    CHECK_TEXT(closest_name("setp", &names), "step");
    CHECK_TEXT(closest_name("bias", &names), items[1]);
    CHECK(!closest_name("optimizer", &names));
    CHECK(!closest_name("x", &names));
}

static bool is_slice(slice found, int64_t start, int64_t step, int64_t count)
{
    return found.start == start && found.step == step && found.count == count;
}

TEST(slices_follow_numpy)
{
    slice axes[3];
    CHECK_OK(parse_slices("-1, 2:100:3", 3, SHAPE(5, 10, 4), axes));
    CHECK(is_slice(axes[0], 4, 1, 1) && axes[0].is_index);
    CHECK(is_slice(axes[1], 2, 3, 3) && !axes[1].is_index);
    CHECK(is_slice(axes[2], 0, 1, 4));
    CHECK_OK(parse_slices("3:1, ..., ::-2", 3, SHAPE(5, 10, 4), axes));
    CHECK(axes[0].count == 0 && is_slice(axes[1], 0, 1, 10) && is_slice(axes[2], 3, -2, 2));
    CHECK_OK(parse_slices("::-99999999999999999999", 1, SHAPE(5), axes));
    CHECK(axes[0].start == 4 && axes[0].count == 1);
}

TEST(bad_slices_are_told_from_ones_that_do_not_fit)
{
    slice axes[1];
    CHECK_FAILS(parse_slices("x", 1, SHAPE(5), axes), CKPT_ERR_ARGUMENT, "'x'");
    CHECK_FAILS(parse_slices("1:2:3:4", 1, SHAPE(5), axes), CKPT_ERR_ARGUMENT, "'1:2:3:4'");
    CHECK_FAILS(parse_slices(",", 1, SHAPE(5), axes), CKPT_ERR_ARGUMENT, "''");
    CHECK_FAILS(parse_slices("::0", 1, SHAPE(5), axes), CKPT_ERR_ARGUMENT, "step");
    CHECK_FAILS(parse_slices("..., ...", 1, SHAPE(5), axes), CKPT_ERR_ARGUMENT, "once");
    CHECK_FAILS(parse_slices("5", 1, SHAPE(5), axes), CKPT_ERR_SHAPE, "index 5");
    CHECK_FAILS(parse_slices("0, 0", 1, SHAPE(5), axes), CKPT_ERR_SHAPE, "more indices");
}
