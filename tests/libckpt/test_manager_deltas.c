#include "managed.h"
#include "support/job.h"
#include "weights.h"

#include <stdio.h>
#include <string.h>

/* Such as "0 1:0 2:0 3", with each delta's base. */
static step_list bases_in_run(void)
{
    step_list list = {""};
    ckpt_steps *steps;
    CHECK_OK(ckpt_steps_list("run", &steps));
    for (size_t i = 0; i < ckpt_steps_count(steps); i++) {
        ckpt_step_info step = CKPT_STEP_INFO();
        size_t used = strlen(list.text);
        CHECK_OK(ckpt_steps_at(steps, i, &step));
        snprintf(list.text + used, sizeof list.text - used, "%s%d%s%s", i ? " " : "",
                 (int)step.number, step.base ? ":" : "",
                 step.base ? strrchr(step.base, '-') + 1 : "");
    }
    ckpt_steps_free(steps);
    return list;
}

/* As a new process would. */
static void train(ckpt_manager *manager, int64_t first, int64_t last)
{
    ckpt_checkpoint *state = new_weights(0);
    for (int64_t step = first; step <= last; step++) {
        set_weights(state, step);
        CHECK_OK(ckpt_manager_save(manager, state, step, NULL, 0));
        ckpt_manager_wait_taken(manager);
    }
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

static void check_steps(const char *expected)
{
    CHECK_TEXT(bases_in_run().text, expected);
    for (int step = 0; step < 10; step++) {
        char path[32];
        snprintf(path, sizeof path, "run/step-%d", step);
        CHECK(test_count_files(path) == 0 || stored_weights_are(path, step));
    }
}

TEST(every_third_save_is_whole_in_each_mode_and_across_restarts)
{
    const uint32_t modes[] = {CKPT_MANAGER_LINK_UNCHANGED, CKPT_MANAGER_BACKGROUND,
                              CKPT_MANAGER_LIVE};
    for (uint32_t i = 0; i < 3; i++) {
        ckpt_manager_options options =
            CKPT_MANAGER_OPTIONS(.flags = modes[i], .full_every = 3, .keep_base = i ? 1 : 0);
        test_remove_tree("run");
        train(new_manager(&options), 1, 4);
        train(new_manager(&options), 5, 7);
        check_steps("1 2:1 3:1 4 5:4 6:4 7");
    }
}

TEST(a_base_outlasts_its_deltas_under_any_manager_and_then_goes)
{
    train(NEW_MANAGER(.full_every = 4, .keep_last = 2), 0, 4);
    check_steps("0 3:0 4");
    train(NEW_MANAGER(.full_every = 4, .keep_last = 1, .keep_every = 5), 5, 6);
    check_steps("0 4 5:4 6:4");
    train(NEW_MANAGER(.keep_last = 2), 7, 7);
    check_steps("4 6:4 7");
    train(NEW_MANAGER(.keep_last = 2), 8, 8);
    check_steps("7 8");
}

TEST(a_step_stays_while_a_delta_that_is_no_step_needs_it)
{
    train(NEW_MANAGER(.keep_last = 1), 0, 0);
    save_weights("elsewhere/delta", 9, "run/step-0");
    train(NEW_MANAGER(.keep_last = 1), 1, 1);
    save_weights("run/for-evaluation", 9, "run/step-1");
    train(NEW_MANAGER(.keep_last = 1), 2, 2);
    check_steps("0 1 2");
    ckpt_manager *manager = NEW_MANAGER(.save = &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
    ckpt_checkpoint *state = new_weights(5);
    CHECK_FAILS(ckpt_manager_save(manager, state, 0, NULL, 0), CKPT_ERR_EXISTS, "elsewhere/delta");
    CHECK_FAILS(ckpt_manager_delete(manager, 1), CKPT_ERR_STATE, "run/for-evaluation");
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
    CHECK_OK(ckpt_delete("elsewhere/delta"));
    train(NEW_MANAGER(.keep_last = 1), 3, 3);
    check_steps("1 3");
}

TEST(a_needed_base_is_not_deleted_by_the_manager_nor_silently_by_another_call)
{
    train(NEW_MANAGER(.full_every = 4), 0, 2);
    ckpt_manager *manager = NEW_MANAGER();
    CHECK_OK(ckpt_manager_delete(manager, 1));
    CHECK_FAILS(ckpt_manager_delete(manager, 0), CKPT_ERR_STATE, "run/step-2");
    CHECK_OK(ckpt_manager_close(manager));
    forget_warnings();
    CHECK_OK(ckpt_delete("run/step-0"));
    CHECK(was_warned(CKPT_WARNING_SAVE, "run/step-2"));
}

TEST(deltas_are_made_whole_before_a_rewound_run_replaces_their_base)
{
    train(NEW_MANAGER(.full_every = 3), 0, 5);
    ckpt_manager *manager = NEW_MANAGER(.full_every = 3);
    ckpt_checkpoint *state = new_weights(-1);
    forget_warnings();
    CHECK_OK(ckpt_manager_restore(manager, state, 2, NULL, NULL));
    set_weights(state, 30);
    CHECK_OK(ckpt_manager_save(manager, state, 3, NULL, 0));
    CHECK(was_silent());
    CHECK_TEXT(bases_in_run().text, "0 1:0 2:0 4 5 3");
    CHECK_TEXT(steps_in(NULL).text, "0 1 2 4a 5a 3");
    CHECK(stored_weights_are("run/step-3", 30) && stored_weights_are("run/step-5", 5));
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(resuming_falls_back_past_a_lost_or_damaged_base_and_then_saves_a_whole_step)
{
    for (int lost = 0; lost < 2; lost++) {
        test_remove_tree("run");
        train(NEW_MANAGER(.full_every = 3), 0, 4);
        if (lost)
            test_remove_tree("run/step-3");
        else
            CHECK_OK(damage_data("run/step-3", "w"));
        CHECK_TEXT(steps_in(NULL).text, lost ? "0 1 2 4d" : "0 1 2 3 4");
        ckpt_manager *manager = NEW_MANAGER(.full_every = 100);
        ckpt_checkpoint *state = new_weights(-1);
        ckpt_resumed resumed = CKPT_RESUMED();
        CHECK_OK(ckpt_manager_restore_latest(manager, state, NULL, &resumed, NULL));
        CHECK(resumed.step == 2 && weights_are(state, 2) && strstr(resumed.warning, "step-3"));
        ckpt_checkpoint_free(state);
        train(manager, 3, 4);
        check_steps("0 1:0 2:0 3 4:3");
    }
}

TEST(a_base_that_is_damaged_during_a_run_does_not_stop_its_saves)
{
    for (uint32_t flags = 0; flags <= CKPT_MANAGER_BACKGROUND; flags++) {
        test_remove_tree("run");
        train(NEW_MANAGER(), 0, 0);
        ckpt_manager *manager =
            NEW_MANAGER(.flags = flags | CKPT_MANAGER_LINK_UNCHANGED, .full_every = 9);
        ckpt_checkpoint *state = new_weights(1);
        CHECK_OK(damage_data("run/step-0", "w"));
        forget_warnings();
        CHECK_OK(ckpt_manager_save(manager, state, 1, NULL, 0));
        if (flags)
            CHECK_FAILS(ckpt_manager_wait(manager), CKPT_ERR_DAMAGED, "step-0 as the base");
        else
            CHECK(was_warned(CKPT_WARNING_SAVE, "step-0 as the base"));
        ckpt_checkpoint_free(state);
        train(manager, 2, 3);
        test_remove_tree("run/step-0");
        check_steps(flags ? "2 3:2" : "1 2:1 3:1");
    }
}

/* A save that read the base would meet the damage. */
TEST(a_kept_base_is_read_at_most_once_and_only_while_it_is_the_base)
{
    for (int64_t round = 0; round < 4; round++) {
        int64_t restart = round % 2;
        test_remove_tree("run");
        ckpt_manager_options options =
            round < 2 ? CKPT_MANAGER_OPTIONS(.full_every = 9, .keep_base = CKPT_KEEP_BASE_ALWAYS)
                      : CKPT_MANAGER_OPTIONS(.full_every = 9, .keep_base_folder = ".");
        train(new_manager(&options), 0, restart - 1);
        ckpt_manager *manager = new_manager(&options);
        ckpt_checkpoint *state = new_weights(restart);
        CHECK_OK(ckpt_manager_save(manager, state, restart, NULL, 0));
        CHECK_OK(damage_data("run/step-0", "w"));
        set_weights(state, 2);
        CHECK_OK(ckpt_manager_save(manager, state, 2, NULL, 0));
        CHECK_OK(damage_data("run/step-0", "w")); /* which flips the bit back */
        check_steps(restart ? "0 1:0 2:0" : "0 2:0");

        ckpt_manager *other = NEW_MANAGER();
        set_weights(state, 3);
        CHECK_OK(ckpt_manager_save(other, state, 3, NULL, 0));
        CHECK_OK(ckpt_manager_close(other));
        train(manager, 4, 4);
        check_steps(restart ? "0 1:0 2:0 3 4:3" : "0 2:0 3 4:3");
        ckpt_checkpoint_free(state);
    }
}

TEST(no_delta_is_saved_of_a_kept_base_that_has_lost_a_file)
{
    ckpt_checkpoint *state = new_weights(1);
    for (int own = 0; own < 2; own++) {
        const char *data = own ? "run/step-0/data-*" : "model/data-*";
        test_remove_tree("run");
        save_weights("model", 0, NULL);
        ckpt_manager *manager =
            NEW_MANAGER(.full_every = own ? 9 : 0, .keep_base = CKPT_KEEP_BASE_ALWAYS,
                        .save = &CKPT_SAVE_OPTIONS(.base = own ? NULL : "model"));
        CHECK_OK(ckpt_manager_save(manager, state, 0, NULL, 0));
        CHECK(remove(test_find_file(data)) == 0);
        if (own) {
            CHECK_OK(ckpt_manager_save(manager, state, 1, NULL, 0));
            CHECK(stored_weights_are("run/step-1", 1));
        } else {
            CHECK_FAILS(ckpt_manager_save(manager, state, 1, NULL, 0), CKPT_ERR_DAMAGED,
                        "model as the base");
        }
        CHECK_OK(ckpt_manager_close(manager));
    }
    ckpt_checkpoint_free(state);
}

TEST(a_whole_step_shares_files_with_the_last_whole_one_and_never_with_a_delta)
{
    ckpt_manager *manager =
        NEW_MANAGER(.flags = CKPT_MANAGER_LINK_UNCHANGED, .full_every = 2, .keep_last = 1);
    ckpt_checkpoint *state = new_weights(2);
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    for (int64_t step = 0; step <= 2; step++)
        CHECK_OK(ckpt_manager_save(manager, state, step, NULL, 0));
    CHECK_OK(ckpt_manager_stats(manager, &stats));
    CHECK(stats.linked_bytes > WEIGHT_BYTES);
    check_steps("2");
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(every_step_can_be_a_delta_of_one_model)
{
    ckpt_manager *manager;
    ckpt_save_options save = CKPT_SAVE_OPTIONS(.base = "model-9");
    save_weights("model-9", 9, NULL);
    train(NEW_MANAGER(.keep_last = 2, .save = &save), 0, 2);
    check_steps("1:9 2:9");
    CHECK_FAILS(
        ckpt_manager_new("run", &CKPT_MANAGER_OPTIONS(.full_every = 2, .save = &save), &manager),
        CKPT_ERR_ARGUMENT, "give no `base`");
    save = CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE);
    CHECK_FAILS(
        ckpt_manager_new("run", &CKPT_MANAGER_OPTIONS(.full_every = 2, .save = &save), &manager),
        CKPT_ERR_ARGUMENT, "compression none");
}

static int save_three_steps(job *self, void *first)
{
    ckpt_manager *manager;
    TRY(ckpt_checkpoint_create(
        self->state, "w",
        &WEIGHTS_SPEC(.kind = CKPT_SHARDED, .shard_axis = self->size % 2, .devices = self->devices),
        NULL));
    TRY(ckpt_manager_new("run",
                         &CKPT_MANAGER_OPTIONS(.group = self->group, .full_every = 5,
                                               .keep_base = CKPT_KEEP_BASE_ALWAYS),
                         &manager));
    int status = ckpt_manager_restore_latest(manager, self->state, NULL, NULL, NULL);
    for (int64_t step = *(int64_t *)first; !status && step < *(int64_t *)first + 3; step++) {
        set_weights(self->state, step);
        status = ckpt_manager_save(manager, self->state, step, NULL, 0);
    }
    int closed = ckpt_manager_close(manager);
    return status ? status : closed;
}

TEST(ranks_keep_their_shares_of_a_base_that_other_ranks_saved)
{
    CHECK_OK(on_ranks(2, save_three_steps, &(int64_t){0}));
    CHECK_OK(on_ranks(3, save_three_steps, &(int64_t){3}));
    check_steps("0 1:0 2:0 3:0 4:0 5");
}
