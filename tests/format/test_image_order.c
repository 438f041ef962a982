#include "support/harness.h"

#include "format/native/image_order.h"

TEST(the_hash_of_links_is_lookup3)
{
    /* The value that its author gives. */
    CHECK_INT(ckpt__link_hash("Four score and seven years ago"), 0x17770551);
}

TEST(all_that_lies_under_a_group_comes_together)
{
    ckpt__dataset datasets[] = {{.path = "/a/b/x"}, {.path = "/a.b/x"}, {.path = "/z"},
                                {.path = "/a/y"},   {.path = "/a0/x"},  {.path = "/a/c/d/x"}};
    const char *expected[] = {"/z", "/a.b/x", "/a/y", "/a/b/x", "/a/c/d/x", "/a0/x"};
    ckpt__table table = {.datasets = {.items = datasets, .count = CKPT_COUNT(datasets)}};
    ckpt__image_turn *turns;
    CHECK_OK(ckpt__image_order(&table, &turns));
    for (size_t i = 0; i < CKPT_COUNT(datasets); i++)
        CHECK_TEXT(turns[i].dataset->path, expected[i]);
    free(turns);
}
