#include "managed.h"

#include <stdio.h>
#include <string.h>

enum {
    ROOM = 100
};

static int append(void *context, const char *name)
{
    char *text = context;
    size_t used = strlen(text);
    snprintf(text + used, ROOM - used, "%s ", name);
    return strcmp(name, "stop") == 0 ? ckpt_set_error(CKPT_ERR_CANCELLED, "enough") : CKPT_OK;
}

TEST(a_folder_gives_its_names_in_order_until_the_callback_fails)
{
    char names[ROOM] = "";
    CHECK_OK(ckpt_folder_list("run", append, names));
    CHECK_TEXT(names, "");
    save_steps(0, 9, 10);
    test_write_file("run/log", "", 0);
    CHECK_OK(ckpt_folder_list("run/", append, names));
    CHECK_TEXT(names, ".libckpt-run log step-10 step-9 ");

    names[0] = 0;
    test_write_file("run/stop", "", 0);
    test_write_file("run/then", "", 0);
    CHECK_FAILS(ckpt_folder_list("run", append, names), CKPT_ERR_CANCELLED, "enough");
    CHECK_TEXT(names, ".libckpt-run log step-10 step-9 stop ");
}

TEST(listing_needs_a_path_that_can_be_served_and_a_callback)
{
    char names[ROOM] = "";
    CHECK_FAILS(ckpt_folder_list("", append, names), CKPT_ERR_ARGUMENT, "empty");
    CHECK_FAILS(ckpt_folder_list("hdfs://host/run", append, names), CKPT_ERR_UNSUPPORTED, "hdfs");
    CHECK_FAILS(ckpt_folder_list(".", NULL, NULL), CKPT_ERR_ARGUMENT, "visit");
}
