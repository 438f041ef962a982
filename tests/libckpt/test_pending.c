/* Partial restores, their reports, and restore-on-create. */
#include "support/state.h"

#include <stdlib.h>
#include <string.h>

/* Saves one plain scalar for each letter of `names`, worth `base` plus the letter's position. */
static void save_letters(const char *path, const char *names, float base)
{
    ckpt_checkpoint *state = new_state();
    for (size_t i = 0; names[i]; i++)
        add_scalars(state, (char[]){names[i], 0}, CKPT_PLAIN, CKPT_AGGREGATE_NONE,
                    FLOATS(base + (float)i));
    CHECK_OK(ckpt_checkpoint_save(state, path, &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
    ckpt_checkpoint_free(state);
}

static float value_on_tracking(ckpt_checkpoint *state, const char *name)
{
    return *(float *)ckpt_variable_data(
        add_scalars(state, name, CKPT_PLAIN, CKPT_AGGREGATE_NONE, FLOATS(-5)), 0);
}

static int create_scalar(ckpt_checkpoint *state, const char *name)
{
    return ckpt_checkpoint_create(state, name, &CKPT_VARIABLE_SPEC(.dtype = CKPT_FLOAT32), NULL);
}

TEST(the_three_assertions_follow_what_matched)
{
    static const struct {
        const char *program, *unmatched, *unconsumed;
        bool nontrivial;
    } cases[] = {{"ab", "", "", true},   {"a", "", "b", true},     {"abc", "c", "", true},
                 {"ac", "c", "b", true}, {"c", "c", "a b", false}, {"", "", "a b", false}};
    save_letters("saved", "ab", 1);
    for (size_t i = 0; i < 2 * sizeof cases / sizeof *cases; i++) {
        const char *unmatched = cases[i / 2].unmatched, *unconsumed = cases[i / 2].unconsumed;
        ckpt_checkpoint *state = new_state();
        ckpt_restore *restore = NULL;
        /* The report is the same whether the variables come before the restore or after it. */
        if (i % 2)
            CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, &restore));
        for (const char *letter = cases[i / 2].program; *letter; letter++)
            CHECK_OK(create_scalar(state, (char[]){*letter, 0}));
        if (!restore)
            CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, &restore));
        ckpt_checkpoint_free(state);
        CHECK_TEXT(finding(restore, CKPT_UNMATCHED), unmatched);
        CHECK_TEXT(finding(restore, CKPT_UNCONSUMED), unconsumed);
        CHECK_INT(ckpt_restore_assert_consumed(restore) == CKPT_OK, !*unmatched && !*unconsumed);
        CHECK_INT(ckpt_restore_assert_existing_objects_matched(restore) == CKPT_OK, !*unmatched);
        CHECK_INT(ckpt_restore_assert_nontrivial_match(restore) == CKPT_OK,
                  cases[i / 2].nontrivial);
        ckpt_restore_free(restore);
    }
}

TEST(a_strict_restore_names_both_sides_and_changes_nothing)
{
    save_letters("saved", "ab", 1);
    ckpt_checkpoint *state = new_state();
    value_on_tracking(state, "a");
    value_on_tracking(state, "c");
    CHECK_FAILS(ckpt_checkpoint_restore(state, "saved",
                                        &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL),
                CKPT_ERR_UNMATCHED, "not in the checkpoint: c; stored but not restored: b");
    CHECK(holds(ckpt_checkpoint_find(state, "a"), FLOATS(-5)));
    CHECK(value_on_tracking(state, "b") == -5);
    ckpt_checkpoint_free(state);
}

static int count_and_fill(void *calls, const ckpt_tensor *value, const int64_t *offset,
                          size_t replica)
{
    (void)offset, (void)replica;
    ++*(int *)calls;
    *(float *)value->data = 42;
    return CKPT_OK;
}

TEST(a_created_variable_is_filled_and_only_new_replicas_are_initialized)
{
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "v", CKPT_PER_REPLICA, CKPT_AGGREGATE_NONE, FLOATS(-1, 3));
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
    for (size_t devices = 1; devices <= 3; devices++) {
        int calls = 0;
        CHECK_OK(ckpt_checkpoint_restore(state = new_state(), "saved", NULL, NULL));
        ckpt_variable *v = add_variable(
            state, "v", devices,
            (ckpt_variable_spec){.kind = CKPT_PER_REPLICA,
                                 .dtype = CKPT_FLOAT32,
                                 .initializer = &CKPT_FILLED_BY(count_and_fill, &calls)});
        CHECK(holds(v, (float[]){-1, 3, 42}, devices));
        CHECK_INT(calls, devices == 3);
        ckpt_checkpoint_free(state);
    }
}

TEST(the_newest_restore_wins_and_a_value_is_used_once)
{
    save_letters("old", "vx", 10);
    save_letters("new", "vy", 20);
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_checkpoint_restore(state, "old", NULL, NULL));
    CHECK_OK(ckpt_checkpoint_restore(state, "new", NULL, NULL));
    CHECK(value_on_tracking(state, "v") == 20);
    CHECK(value_on_tracking(state, "x") == 11);
    CHECK(value_on_tracking(state, "y") == 21);
    CHECK_OK(ckpt_checkpoint_untrack(state, "v"));
    CHECK(value_on_tracking(state, "v") == -5);
    ckpt_checkpoint_free(state);
}

TEST(a_variable_that_does_not_fit_is_not_tracked_and_the_value_stays_pending)
{
    save_letters("saved", "a", 1);
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    CHECK_FAILS(ckpt_checkpoint_create(state, "a", &CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32), NULL),
                CKPT_ERR_DTYPE, "a: stored as float32");
    CHECK(!ckpt_checkpoint_find(state, "a"));
    CHECK(value_on_tracking(state, "a") == 1);
    ckpt_checkpoint_free(state);
}

TEST(a_save_carries_pending_values_forward_and_they_then_refer_to_it)
{
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "slot", CKPT_PER_REPLICA, CKPT_AGGREGATE_NONE, FLOATS(4, 5));
    add_scalars(state, "w", CKPT_PLAIN, CKPT_AGGREGATE_NONE, FLOATS(1));
    CHECK_OK(ckpt_checkpoint_save(state, "1", NULL));
    ckpt_checkpoint_free(state);
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    const ckpt_save_options *options =
        &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .stats = &stats);
    value_on_tracking(state = new_state(), "w");
    CHECK_OK(ckpt_checkpoint_restore(state, "1", NULL, NULL));
    CHECK_OK(ckpt_checkpoint_save(state, "2", options));
    CHECK(stats.carried == 1 && stats.variables == 2);
    CHECK_OK(ckpt_delete("1"));
    CHECK_OK(ckpt_checkpoint_save(state, "2", options));
    CHECK(holds(add_scalars(state, "slot", CKPT_PER_REPLICA, CKPT_AGGREGATE_NONE, FLOATS(0, 0)),
                FLOATS(4, 5)));
    CHECK_OK(ckpt_checkpoint_save(state, "2", options));
    CHECK_INT(stats.carried, 0);
    ckpt_checkpoint_free(state);
}

TEST(a_partial_restore_carries_nothing_but_still_fills)
{
    save_letters("saved", "ab", 1);
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_checkpoint_restore(state, "saved",
                                     &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_PARTIAL), NULL));
    CHECK(value_on_tracking(state, "a") == 1);
    CHECK_OK(ckpt_checkpoint_save(state, "next", &CKPT_SAVE_OPTIONS(.stats = &stats)));
    CHECK(stats.variables == 1 && stats.carried == 0);
    CHECK(value_on_tracking(state, "b") == 2);
    ckpt_checkpoint_free(state);
}

TEST(a_pending_value_that_is_gone_fails_by_name)
{
    for (int carried = 0; carried < 2; carried++) {
        for (int replaced = 0; replaced < 2; replaced++) {
            const char *path = carried ? "next" : "saved";
            ckpt_checkpoint *state = new_state();
            ckpt_restore *restore;
            save_letters("saved", "q", 1);
            CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, &restore));
            if (carried)
                CHECK_OK(ckpt_checkpoint_save(state, path, NULL));
            CHECK_OK(ckpt_delete(path));
            if (replaced)
                save_letters(path, "q", 2);
            CHECK_FAILS(create_scalar(state, "q"), CKPT_ERR_NOT_FOUND, "q: ");
            CHECK_FAILS(ckpt_checkpoint_save(state, "last", NULL), CKPT_ERR_NOT_FOUND, "q: ");
            ckpt_restore_expect_partial(restore);
            CHECK_OK(ckpt_checkpoint_save(state, "last", NULL));
            CHECK_OK(ckpt_delete("last"));
            ckpt_restore_free(restore);
            ckpt_checkpoint_free(state);
        }
    }
}
