#include "base/warning.h"
#include "support/harness.h"

#include <stdio.h>
#include <string.h>

TEST(warnings_come_back_once_each_in_order_and_leave_the_error_alone)
{
    char text[64];
    ckpt_set_error(CKPT_ERR_IO, "earlier");
    ckpt__warn(CKPT_WARNING_SAVE, "first %d", 1);
    ckpt__warn(CKPT_WARNING_RESTORE, "second");
    ckpt__warn(CKPT_WARNING_SAVE, "first 1");
    CHECK(ckpt_take_warning(text, sizeof text) == CKPT_WARNING_SAVE && !strcmp(text, "first 1"));
    CHECK(ckpt_take_warning(text, sizeof text) == CKPT_WARNING_RESTORE && !strcmp(text, "second"));
    CHECK(ckpt_take_warning(text, sizeof text) == CKPT_WARNING_NONE && text[0] == '\0');
    CHECK(!strcmp(ckpt_last_error(), "earlier"));
}

TEST(the_newest_32_warnings_are_kept)
{
    char text[64], expected[64];
    for (int i = 0; i < 100; i++)
        ckpt__warn(CKPT_WARNING_SAVE, "%d", i);
    for (int i = 68; i < 100; i++) {
        snprintf(expected, sizeof expected, "%d", i);
        CHECK(ckpt_take_warning(text, sizeof text) && !strcmp(text, expected));
    }
    CHECK(!ckpt_take_warning(NULL, 0));
}

TEST(a_warning_is_cut_between_characters)
{
    char text[3];
    ckpt__warn(CKPT_WARNING_SAVE, "a\xc3\xa9z");
    CHECK(ckpt_take_warning(text, sizeof text) && !strcmp(text, "a"));
}
