#include "shell.h"

#include <math.h>

static const char *differences(const char *line)
{
    const outcome *ended = check_status(run(line), 1, line, __LINE__);
    CHECK_TEXT(ended->err, "");
    return ended->out;
}

#define DIFFERENCES(arguments) differences("ckpt-inspect " arguments " | tr -s ' '")

TEST(layouts_and_formats_make_no_difference)
{
    write_model();
    save_replica_state();
    RUN("ckpt-save model.safetensors -o rows --devices 2 --shard '*=0'");
    RUN("ckpt-save rows -o columns --devices 3 --shard '*=1'");
    CHECK_TEXT(RUN("ckpt-inspect rows --diff columns")->out, "No differences in 4 tensors\n");
    RUN("ckpt-save state -o flat.safetensors");
    RUN("ckpt-inspect state --diff flat.safetensors && ckpt-inspect flat.safetensors --diff state");
}

TEST(each_kind_of_change_is_named)
{
    WRITE("a", INTS("gone", "", 1), INTS("grown", "", 1), INTS("recast", "", 1),
          FLOATS("moved", "2,2", 1, 2, 3, 4), INTS("same", "", 1));
    WRITE("b", INTS("new", "", 1), INTS("grown", "1", 1), FLOATS("recast", "", 1),
          FLOATS("moved", "2,2", 1, 2.25F, 3.5F, 4), INTS("same", "", 1));
    CHECK_TEXT(DIFFERENCES("a --diff b"), "- gone only in a: int32 []\n"
                                          "! grown shape [] -> [1]\n"
                                          "! moved 2 of 4 differ; largest error 0.5 at [1, 0]\n"
                                          "+ new only in b: int32 []\n"
                                          "! recast dtype int32 -> float32; equal values\n"
                                          "\n"
                                          "5 of 6 tensors differ\n");
    json_t *report = run_json("ckpt-inspect a --diff b --json --only moved --only new", 1);
    CHECK_TEXT(json_at(report, "equal"), "false");
    CHECK_TEXT(json_at(report, "differences/0/max_error"), "0.5");
    CHECK_TEXT(json_at(report, "differences/0/max_error_at"), "[1,0]");
    CHECK_TEXT(json_at(report, "differences/1/status"), "\"only_in_other\"");
    RUN("ckpt-inspect a --diff b --only same && ckpt-inspect a --diff b --only recast --atol 0");
}

TEST(the_tolerance_is_absolute_plus_relative_to_the_other)
{
    WRITE("a", FLOATS("w", "2", 96, 96));
    WRITE("b", FLOATS("w", "2", 128, 128));
    CHECK_HAS(RUN("ckpt-inspect a --diff b --atol 32")->out, "largest error 32");
    RUN("ckpt-inspect a --diff b --rtol 0.25 && ckpt-inspect a --diff b --rtol 0.125 --atol 16");
    CHECK_HAS(DIFFERENCES("a --diff b --atol 31.9"), "2 of 2 differ");
    CHECK_HAS(DIFFERENCES("b --diff a --rtol 0.25"), "2 of 2 differ");
}

TEST(no_tolerance_hides_a_nan_or_an_infinity)
{
    WRITE("a", FLOATS("nan", "2", 1, NAN), FLOATS("inf", "", 1),
          FLOATS("same", "3", NAN, INFINITY, 0));
    WRITE("b", FLOATS("nan", "2", 1, 2), FLOATS("inf", "", INFINITY),
          FLOATS("same", "3", -NAN, INFINITY, -0.0F));
    const char *text = DIFFERENCES("a --diff b --atol 1e30 --rtol 1");
    CHECK_HAS(text, "1 NaN on one side at [1]");
    CHECK_HAS(text, "largest error inf");
    CHECK_LACKS(text, "same");
    CHECK_TEXT(json_at(run_json("ckpt-inspect a --diff b --json", 1), "differences/0/max_error"),
               "\"inf\"");
}

TEST(wide_integers_and_complex_numbers_are_compared_exactly)
{
    WRITE("a", ((tensor){"n", "I64", "", VALUES(int64_t, (1LL << 62) + 1)}),
          ((tensor){"sign", "I64", "", VALUES(int64_t, -1)}),
          ((tensor){"z", "C64", "", VALUES(float, 3, 4)}));
    WRITE("b", ((tensor){"n", "I64", "", VALUES(int64_t, 1LL << 62)}),
          ((tensor){"sign", "U64", "", VALUES(uint64_t, UINT64_MAX)}),
          ((tensor){"z", "C64", "", VALUES(float, 3, -4)}));
    const char *text = DIFFERENCES("a --diff b --atol 0.5");
    CHECK_HAS(text, "! n 1 of 1 differs; largest error 1\n");
    CHECK_HAS(text, "largest error 18446744073709551616\n");
    CHECK_HAS(text, "! z 1 of 1 differs; largest error 8\n");
}

TEST(every_replica_is_compared)
{
    save_replica_state();
    RUN("ckpt-save state -o swapped --remap 0,2,1 && ckpt-save state -o two --devices 2");
    CHECK_HAS(DIFFERENCES("state --diff swapped --only rng"), "! rng@parallel_component_2");
    const char *text = DIFFERENCES("state --diff two");
    CHECK_HAS(text, "- rng@parallel_component_2 only in state");
    CHECK_HAS(text, "! drifted@parallel_component_1 1 of 1 differs");
    CHECK_LACKS(text, "sum");
    CHECK_HAS(DIFFERENCES("two --diff state"), "+ rng@parallel_component_2");
}
