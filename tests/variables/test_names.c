#include "support/harness.h"

#include "base/index.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

TEST(an_index_agrees_with_an_array_through_any_changes)
{
    static char names[300][8];
    size_t values[CKPT_COUNT(names)];
    for (size_t i = 0; i < CKPT_COUNT(names); i++) {
        snprintf(names[i], sizeof names[i], "%zu", i);
        values[i] = CKPT__NONE;
    }
    ckpt__index index = {0};
    uint64_t seed = 5;
    for (size_t step = 0; step < 3000; step++) {
        size_t at = test_random_below(&seed, CKPT_MIN(step / 4 + 1, CKPT_COUNT(names)));
        values[at] = test_random_below(&seed, 3) ? step : CKPT__NONE;
        if (values[at] == CKPT__NONE)
            ckpt__index_remove(&index, names[at]);
        else
            CHECK_OK(ckpt__index_put(&index, names[at], step));
        size_t wrong = 0;
        for (size_t i = 0; i < CKPT_COUNT(names); i++)
            wrong += ckpt__index_find(&index, names[i]) != values[i];
        CHECK_INT(wrong, 0);
    }
    ckpt__index_clear(&index);
}

TEST(a_byte_that_is_not_utf8_is_seen_wherever_it_is)
{
    char text[20];
    for (size_t at = 0; at < sizeof text; at++) {
        for (int byte = 0; byte < 256; byte++) {
            memset(text, 1, sizeof text);
            text[at] = (char)byte;
            CHECK_INT(ckpt__utf8_valid(text, sizeof text), byte > 0 && byte < 128);
        }
    }
}
