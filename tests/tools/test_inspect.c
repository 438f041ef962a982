#include "shell.h"

#include <math.h>
#include <string.h>

TEST(the_table_is_aligned_escaped_and_in_natural_order)
{
    WRITE("m", FLOATS("layer10", "2", 1, 2), INTS("\u91cd\u307f", "", 1), INTS("layer2", "1,1", 1),
          INTS("a\\u001b\\n", "1", 1));
    CHECK_HAS(RUN("ckpt-inspect m")->out, "NAME     KIND   DTYPE    SHAPE   SIZE\n"
                                          "a\\x1b\\n  plain  int32    [1]      4 B\n"
                                          "layer2   plain  int32    [1, 1]   4 B\n"
                                          "layer10  plain  float32  [2]      8 B\n"
                                          "\u91cd\u307f     plain  int32    []       4 B\n"
                                          "\n"
                                          "4 variables, 5 elements, 20 B\n"
                                          "m: safetensors format");
    CHECK_HAS(RUN("ckpt-inspect m --only 'layer*'")->out, "2 of 4 variables, 3 elements, 12 B");
    CHECK_TEXT(json_at(run_json("ckpt-inspect m --json", 0), "variables/0/name"),
               "\"a\\u001B\\n\"");
    REFUSES("ckpt-inspect m --only layer3", 1, "did you mean");
}

TEST(components_show_their_boxes_and_whether_they_diverged)
{
    write_model();
    save_replica_state();
    RUN("ckpt-save model.safetensors -o two --devices 2 --shard a.weight=1 --meta run=first");
    const char *text = RUN("ckpt-inspect two --components | tr -s ' '")->out;
    CHECK_HAS(text, "a.weight sharded int32 [2, 3] 24 B 2 shards on axis 1\n");
    CHECK_HAS(text, " a.weight@shard_1 [2, 1] 8 B [0:2, 2:3] CPU:1 data-");
    CHECK_HAS(text, "run first\n");
    text = RUN("ckpt-inspect state --components | tr -s ' '")->out;
    CHECK_HAS(text, " drifted@parallel_component_2 [] 4 B diverged CPU:2");
    CHECK_HAS(text, "sum of 3 replicas");
    CHECK_HAS(text, "tied mirrored int32 [] 4 B 3 replicas\n = w\n");
    CHECK_LACKS(RUN("ckpt-inspect state --components --only w --only rng")->out, "diverged");
}

TEST(raw_gives_a_value_or_a_component)
{
    save_replica_state();
    CHECK_RAW("state --raw sum", 6);
    CHECK_RAW("state --raw sum@parallel_component_0", 1);
    CHECK_RAW("state --raw rng@parallel_component_2", 3);
    CHECK_RAW("state --raw w", 5);
    REFUSES("ckpt-inspect state --raw rng@parallel_component_3", 1, "it has 3");
    REFUSES("ckpt-inspect state --raw drfited", 1, "did you mean 'drifted'");
}

TEST(a_value_larger_than_a_slab_is_read_whole_and_in_order)
{
    enum {
        ROW = 9000000
    };
    static int32_t values[2 * ROW];
    for (int32_t i = 0; i < 2 * ROW; i++)
        values[i] = i;
    WRITE("a", ((tensor){"w", "I32", "2,9000000", values, sizeof values}));
    RUN("ckpt-inspect a --raw w | cmp - <(tail -c 72000000 a)");
    CHECK_TEXT(RUN("ckpt-inspect a --show 'w[::-1, ::-4000000]'")->out,
               "[[17999999 13999999  9999999]\n [ 8999999  4999999   999999]]\n");
    json_t *report = run_json("ckpt-inspect a --stats --json", 0);
    CHECK_TEXT(json_at(report, "variables/0/stats/mean"), "8999999.5");
    CHECK_TEXT(json_at(report, "variables/0/stats/histogram/15"), "1125000");
    values[2 * ROW - 2] += 5;
    WRITE("b", ((tensor){"w", "I32", "2,9000000", values, sizeof values}));
    CHECK_HAS(run("ckpt-inspect a --diff b")->out, "largest error 5 at [1, 8999998]");
}

TEST(verify_lists_all_that_is_damaged)
{
    write_model();
    CHECK_HAS(RUN("ckpt-inspect model.safetensors --verify")->out, "no checksums");
    RUN("ckpt-save model.safetensors -o two --devices 2 --shard a.weight=0 --compress none");
    CHECK_HAS(RUN("ckpt-inspect two --verify")->out, "every checksum matches");
    DAMAGE("two", 4, 5, 6);
    DAMAGE("two", 10, 11, 12, 13);
    const char *text = REFUSES("ckpt-inspect two --verify", 1, "damaged in 2 places")->out;
    CHECK_HAS(text, "a.weight@shard_1");
    CHECK_HAS(text, "norm.weight");
    json_t *report = run_json("ckpt-inspect two --verify --json --only 'a.*'", 1);
    CHECK_TEXT(json_at(report, "ok"), "false");
    CHECK_TEXT(json_at(report, "damaged/0/name"), "\"a.weight@shard_1\"");
    CHECK_TEXT(json_at(report, "damaged/1"), "absent");
    RUN("ckpt-inspect two --verify --only step && ckpt-inspect two");
}

TEST(stats_count_what_is_not_finite_apart)
{
    WRITE("m", FLOATS("bad", "5", 1, NAN, 3, -INFINITY, INFINITY), FLOATS("lost", "", NAN),
          ((tensor){"wide", "U64", "2", VALUES(uint64_t, UINT64_MAX, 9007199254740993)}));
    const char *text = RUN("ckpt-inspect m --stats | tr -s ' '")->out;
    CHECK_HAS(text, "bad float32 [5] 1 3 2 1 1 2 \u2588 \u2588\n");
    CHECK_HAS(text, "lost float32 [] - - - - 1 0\n");
    CHECK_HAS(text, "9007199254740993 18446744073709551615");
    CHECK_HAS(text, "NaN or infinity in 2");
    CHECK_HAS(RUN("LC_ALL=C ckpt-inspect m --stats")->out, "@              @");
    json_t *report = run_json("ckpt-inspect m --stats --json", 0);
    CHECK_TEXT(json_at(report, "variables/1/stats/min"), "null");
    CHECK_TEXT(json_at(report, "variables/2/stats/min"), "9007199254740993");
    CHECK_TEXT(json_at(report, "variables/2/stats/max"), "\"18446744073709551615\"");
}

TEST(stats_overlook_no_replica)
{
    WRITE("r0", FLOATS("v", "", 1));
    WRITE("r1", FLOATS("v", "", NAN));
    RUN("ckpt-save r0 r1 --per-replica -o both");
    CHECK_HAS(RUN("ckpt-inspect both --stats | tr -s ' '")->out,
              "v@parallel_component_1 float32 [] - - - - 1 0");
    json_t *report = run_json("ckpt-inspect both --stats --json", 0);
    CHECK_TEXT(json_at(report, "variables/0/stats/nan"), "1");
    CHECK_TEXT(json_at(report, "variables/0/components/0/stats/nan"), "0");
}

TEST(show_prints_slices)
{
    WRITE("m", INTS("w", "2,3", 1, 2, 3, 4, 5, -6), FLOATS("x[0]", "3", 0.1F, NAN, 25));
    CHECK_TEXT(RUN("ckpt-inspect m --show w")->out, "[[ 1  2  3]\n [ 4  5 -6]]\n");
    CHECK_TEXT(RUN("ckpt-inspect m --show 'w[:, 1]'")->out, "[2 5]\n");
    CHECK_TEXT(RUN("ckpt-inspect m --show 'x[0]'")->out, "[ 0.1  nan 25. ]\n");
    CHECK_TEXT(RUN("ckpt-inspect m --show 'x[0][-1]'")->out, "25.0\n");
    CHECK_TEXT(json_at(run_json("ckpt-inspect m --json --show 'x[0][1:]'", 0), "values"),
               "[\"nan\",25.0]");
    REFUSES("ckpt-inspect m --show 'w[2]'", 1, "w: index 2 is outside axis 0");
    REFUSES("ckpt-inspect m --show 'w[a]'", 2, "'a'");
    REFUSES("ckpt-inspect m --show 'w[0'", 2, "bracket");
}

TEST(show_says_when_there_are_other_replicas)
{
    save_replica_state();
    CHECK_HAS(RUN("ckpt-inspect state --show rng")->err, "first of 3 replicas");
    CHECK_HAS(RUN("ckpt-inspect state --show rng --components")->out,
              "rng@parallel_component_2  int32 []\n3\n");
}

TEST(colour_and_progress_are_for_terminals_only)
{
    write_model();
    CHECK_HAS(run_on_terminal("ckpt-inspect model.safetensors", 80)->out, "\033[");
    CHECK_LACKS(run_on_terminal("NO_COLOR=1 ckpt-inspect model.safetensors", 80)->out, "\033");
    CHECK_LACKS(run_on_terminal("ckpt-inspect model.safetensors --json", 80)->out, "\033");
    CHECK_INT(run_on_terminal("ckpt-inspect model.safetensors --raw step", 80)->status, 2);
    CHECK_HAS(run_on_terminal("ckpt-save model.safetensors -o a", 80)->out, "\rSaving");
    CHECK_LACKS(run_on_terminal("ckpt-save model.safetensors -o b", 20)->out, " of ");
    CHECK_TEXT(run_on_terminal("ckpt-save model.safetensors -o c -q", 80)->out, "");
    CHECK_TEXT(RUN("ckpt-save model.safetensors -o d")->err, "");
}
