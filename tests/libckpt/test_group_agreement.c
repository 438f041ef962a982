/* Ranks that differ in what they are doing, or in their metadata, hear of it. */
#include "support/harness.h"
#include "support/job.h"

#include <string.h>

static int name_calls(job *self, void *unused)
{
    (void)unused;
    const char *words = "ranks 0 and 2 are not making the same calls";
    bool odd = self->rank == 2;
    TRY(ckpt_group_agree_on(self->group, CKPT_OK, "export"));
    EXPECT_FAILS(ckpt_group_agree_on(self->group, CKPT_OK, odd ? "import" : "export"),
                 CKPT_ERR_CONFLICT, words);
    EXPECT_FAILS(odd ? ckpt_group_agree(self->group, CKPT_OK)
                     : ckpt_group_agree_on(self->group, CKPT_OK, ""),
                 CKPT_ERR_CONFLICT, words);
    EXPECT_FAILS(ckpt_group_agree_on(self->group, CKPT_OK, odd ? NULL : "export"),
                 CKPT_ERR_ARGUMENT, "rank 2: the subject is NULL");
    return ckpt_group_agree_on(self->group, CKPT_OK, "export");
}

TEST(ranks_with_different_subjects_all_fail_and_stay_in_step)
{
    CHECK_OK(on_ranks(3, name_calls, NULL));
    CHECK_OK(ckpt_group_agree_on(NULL, CKPT_OK, "alone"));
}

static int save_notes(job *self, void *context)
{
    const char *const *values = context;
    if (values[self->rank])
        TRY(ckpt_checkpoint_set_note(self->state, CKPT_METADATA, "epoch", values[self->rank]));
    return ckpt_checkpoint_save(self->state, "saved",
                                &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
}

TEST(metadata_that_differs_between_ranks_gives_one_warning)
{
    char text[1024];
    while (ckpt_take_warning(NULL, 0))
        continue;
    CHECK_OK(on_ranks(4, save_notes, (const char *[]){NULL, "3", "3", NULL}));
    CHECK_INT(ckpt_take_warning(NULL, 0), CKPT_WARNING_NONE);
    CHECK_OK(on_ranks(4, save_notes, (const char *[]){"3", "3", "4", "5"}));
    CHECK_INT(ckpt_take_warning(text, sizeof text), CKPT_WARNING_SAVE);
    CHECK(strstr(text, "\"epoch\" differs between the ranks, first on rank 2"));
    CHECK_INT(ckpt_take_warning(NULL, 0), CKPT_WARNING_NONE);
}
