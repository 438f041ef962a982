#include "shell.h"

#include "cli/memory.h"

TEST(help_and_version_go_to_standard_output)
{
    CHECK_HAS(RUN("ckpt-save --help")->out, "--shard GLOB=AXIS");
    CHECK_HAS(RUN("ckpt-inspect -h")->out, "--diff OTHER");
    CHECK_HAS(RUN("ckpt-save --version")->out, ckpt_version());
    CHECK_HAS(RUN("ckpt-inspect --version")->out, ckpt_version());
    CHECK_TEXT(RUN("(ckpt-save -h; ckpt-inspect -h) | awk 'length > 80'")->out, "");
}

TEST(wrong_usage_is_one_line_and_status_2)
{
    static const char *const cases[][2] = {
        {"ckpt-save", "no SOURCE"},
        {"ckpt-save in", "-o DEST"},
        {"ckpt-save in -o", "needs a value"},
        {"ckpt-save in -o out -o other", "twice"},
        {"ckpt-save in -o out --devcies 2", "did you mean '--devices'"},
        {"ckpt-save in -o out --dev 2", "did you mean '--devices'"},
        {"ckpt-save in --out=out", "did you mean '--output'"},
        {"ckpt-save in -o out --re a=b", "unknown option '--re'"},
        {"ckpt-save in -o out -z", "'-z'"},
        {"ckpt-save in --force -zq -o out", "'-z'"},
        {"ckpt-save in -o out --force=yes", "takes no value"},
        {"ckpt-save in -o out --devices 0", "'0'"},
        {"ckpt-save in -o out --devices 2x", "'2x'"},
        {"ckpt-save in -o out --devices 65537", "65536"},
        {"ckpt-save in -o out --threads -1", "'-1'"},
        {"ckpt-save in -o out --shard w", "GLOB=AXIS"},
        {"ckpt-save in -o out --concat w=rows", "'rows'"},
        {"ckpt-save in -o out --cast w=bfloat", "did you mean 'bfloat16'"},
        {"ckpt-save in -o out --rename w", "OLD=NEW"},
        {"ckpt-save in -o out --meta =1", "KEY"},
        {"ckpt-save in -o out --compress 23", "1 to 22"},
        {"ckpt-save in -o out --compress best", "fast, none"},
        {"ckpt-save in -o out --remap last", "first, cycle"},
        {"ckpt-save in -o out --remap 0,,1", "''"},
        {"ckpt-save in -o out --remap 0,1 --devices 3", "3 devices"},
        {"ckpt-save in -o out --max-shard-size 1GB", ".safetensors"},
        {"ckpt-save in -o out.safetensors --max-shard-size 1XB", "'1XB'"},
        {"ckpt-inspect", "no PATH"},
        {"ckpt-inspect a b", "--diff"},
        {"ckpt-inspect a --atol 1", "need --diff"},
        {"ckpt-inspect a --diff b --rtol nan", "'nan'"},
        {"ckpt-inspect a --raw w --json", "--json"},
        {"ckpt-inspect a --show w --stats", "--stats"},
        {"ckpt-inspect a --diff b --components", "--diff does not go with --components"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        CHECK_TEXT(REFUSES(cases[i][0], 2, cases[i][1])->out, "");
    CHECK_INT(test_count_files("*"), 0);
}

TEST(options_and_paths_come_in_any_order)
{
    write_model();
    RUN("mv model.safetensors ./-odd && ckpt-save --devices=2 -qo 'd\u00e9j\u00e0 vu/' -- -odd");
    CHECK_RAW("--raw step 'd\u00e9j\u00e0 vu'", 14);
}

TEST(a_folder_that_is_named_like_a_file_gets_a_warning)
{
    write_model();
    CHECK_HAS(RUN("ckpt-save model.safetensors -qo model.pt")->err,
              "made a folder named 'model.pt'");
    CHECK_HAS(RUN("ckpt-save model.pt -qo '~/copy'")->err, "made a folder named '~'");
    CHECK_TEXT(RUN("ckpt-save model.pt -qo model.v2")->err, "");
}

#define COMPLETE(words, count, typed, before)                                                      \
    RUN(". '" SOURCE_ROOT "/tools/completion.bash'; COMP_WORDS=(" words "); COMP_CWORD=" #count    \
        "; _ckpt $COMP_WORDS '" typed "' '" before "'; echo \"${COMPREPLY[*]}\"")                  \
        ->out

TEST(bash_completes_options_names_and_dtypes)
{
    WRITE("m", INTS("a.bias", "", 1), INTS("a $(touch x)", "", 2), INTS("b", "", 3));
    CHECK_TEXT(COMPLETE("ckpt-save --re", 1, "--re", "ckpt-save"), "--remap --rename\n");
    CHECK_TEXT(COMPLETE("ckpt-inspect m --show a", 3, "a", "--show"),
               "a\\ \\$\\(touch\\ x\\) a.bias\n");
    CHECK_TEXT(COMPLETE("ckpt-save m --cast b = bf", 5, "bf", "="), "bfloat16\n");
    CHECK_INT(test_count_files("x"), 0);
}
