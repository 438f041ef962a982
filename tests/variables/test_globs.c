#include "helpers.h"

TEST(a_glob_picks_whole_names_and_what_is_under_them)
{
    static const struct {
        const char *glob, *name;
        bool matches;
    } cases[] = {
        {"model", "model", true},
        {"model", "model/a/b", true},
        {"model", "models/a", false},
        {"model", "ema/model", false},
        {"*/bias", "a/b/bias", true},
        {"*/layer_?", "a/layer_1/w", true},
        {"layer_?", "layer_12", false},
        {"*", ".hidden", true},
        {"w[0]", "w[0]", true},
        {"w[0]", "w[0]/m", true},
        {"w[0]", "w0", true},
        {"w[!0]", "w0", false},
        {"w[^0]", "w1", true},
        {"w[[:digit:]]", "w7", true},
        {"a\\*", "a*", true},
        {"a\\*", "a\\b", true},
        {"a\\*", "ab", false},
        {"caf?", "caf\xc3\xa9", true},
        {"", "a", false},
        {NULL, "a", false},
    };
    for (size_t i = 0; i < CKPT_COUNT(cases); i++)
        if (ckpt_glob_matches(cases[i].glob, cases[i].name) != cases[i].matches)
            test_stop(__FILE__, __LINE__, "'%s' on '%s'", cases[i].glob, cases[i].name);
    test_pass();
}
