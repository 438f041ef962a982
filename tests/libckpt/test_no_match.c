#include "support/state.h"

#include <string.h>

static int32_t values[4];

static ckpt_checkpoint *state_of(const char *const *names)
{
    ckpt_checkpoint *state = new_state();
    for (size_t i = 0; names[i]; i++)
        CHECK_OK(ckpt_checkpoint_track_array(state, names[i], CKPT_INT32, 0, NULL, &values[i],
                                             sizeof *values));
    return state;
}

static void save(ckpt_checkpoint *state)
{
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
}

#define STATE(...) state_of((const char *[]){__VA_ARGS__, NULL})

/* The warning of a restore into `state`, which this frees. */
static const char *warning_for(ckpt_checkpoint *state)
{
    static char text[1024];
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    ckpt_checkpoint_free(state);
    ckpt_warning_kind kind = ckpt_take_warning(text, sizeof text);
    CHECK_INT(kind, *text ? CKPT_WARNING_RESTORE : CKPT_WARNING_NONE);
    return text;
}

TEST(a_restore_that_matches_nothing_suggests_the_prefix_that_would)
{
    save(STATE("ema/fc.w", "model/fc.w", "model/fc.b", "step"));
    CHECK(strstr(warning_for(STATE("fc.w", "fc.b")),
                 "2 of your names would match with the prefix 'model/'"));
    CHECK(strstr(warning_for(STATE("run/step", "run/model/fc.b")), "without the prefix 'run/'"));
    CHECK(
        strstr(warning_for(STATE("module.fc.w", "module.fc.b")), "'model/' in place of 'module.'"));
    CHECK(strstr(warning_for(STATE("tep")), "you ask for 'tep', and it has names such as '"));
}

TEST(a_strict_restore_gives_the_prefix_in_its_error)
{
    save(STATE("model/w"));
    ckpt_checkpoint *state = STATE("w");
    CHECK_FAILS(ckpt_checkpoint_restore(state, "saved",
                                        &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL),
                CKPT_ERR_UNMATCHED, "with the prefix 'model/'");
    CHECK(!ckpt_take_warning(NULL, 0));
    ckpt_checkpoint_free(state);
}

TEST(a_partial_restore_and_one_before_any_variable_are_silent)
{
    save(STATE("model/w", "step"));
    CHECK_TEXT(warning_for(STATE("step", "other")), "");
    CHECK_TEXT(warning_for(new_state()), "");
}
