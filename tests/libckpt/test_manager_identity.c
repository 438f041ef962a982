/* Whose step is this? In the lists of steps, "o" marks one of another run. */
#include "format/native/manifest/manifest.h"
#include "managed.h"

#include <stdio.h>
#include <stdlib.h>

static void shell(const char *command)
{
    CHECK_INT(system(command), 0);
}

/* Leaves a step's manifest as release 1.0 would have written it. */
static void remove_run_name(int step)
{
    char path[64];
    size_t size;
    ckpt__hash before, after;
    snprintf(path, sizeof path, "run/step-%d/manifest.json", step);
    char *text = test_read_file(path, &size);
    CHECK_OK(ckpt__manifest_checksum(text, size, &before));
    char *start = strstr(text, ",\"run\":");
    memset(start, ' ', (size_t)(strstr(start, ",\"metrics\"") - start));
    CHECK_OK(ckpt__manifest_checksum(text, size, &after));
    memcpy(strstr(text, ckpt__hash_text(before).text), ckpt__hash_text(after).text, 32);
    test_write_file(path, text, size);
    free(text);
}

static void save_as_release_1_0(int first, int last)
{
    save_steps(0, first, last);
    for (int step = first; step <= last; step++)
        remove_run_name(step);
    CHECK(remove("run/.libckpt-run") == 0);
}

static void make_other_run(int first, int last)
{
    save_steps(0, first, last);
    CHECK(rename("run", "other") == 0);
}

TEST(a_step_of_another_run_never_outranks_and_is_never_pruned)
{
    make_other_run(11, 15);
    save_steps(0, 1, 2);
    shell("cp -r other/step-15 run/ && mv other/step-14 run/ && ln -s ../other/step-13 run/");
    CHECK_TEXT(steps_in(NULL).text, "13o 14o 15o 1 2");
    forget_warnings();
    CHECK_INT(resumed_step(), 2);
    CHECK(was_warned(CKPT_WARNING_RESTORE, "step 15 was saved by another run"));
    save_steps(1, 3, 4);
    CHECK_TEXT(steps_in(NULL).text, "13o 14o 15o 4");
    CHECK_INT(resumed_step(), 4);
    CHECK(was_silent());
}

TEST(a_damaged_manifest_that_names_another_run_is_not_pruned)
{
    make_other_run(1, 1);
    save_steps(0, 2, 4);
    shell("mv other/step-1 run/ && truncate -s -9 run/step-[12]/manifest.json && "
          "sed -i -E 's/(\"run\":\").{8}/\\100000000/' run/step-3/manifest.json");
    save_steps(1, 5, 5);
    CHECK_TEXT(steps_in(NULL).text, "5 1d");
}

TEST(a_step_that_is_still_being_copied_in_keeps_its_old_files)
{
    make_other_run(1, 1);
    save_steps(0, 2, 2);
    shell("cp -r other/step-1 run/ && cd run/step-1 && rm manifest.json && touch -d yesterday * && "
          "touch .$(ls | sed s/00000.h5/00001.h5/).Xa1b2C");
    save_steps(1, 3, 3);
    shell("test -e run/step-1/data-* && rm run/step-1/.data-*");
    save_steps(1, 4, 4);
    shell("test ! -e run/step-1/data-*");
}

TEST(steps_that_seed_a_new_folder_are_resumed_and_stay)
{
    make_other_run(1, 3);
    shell("mkdir run && mv other/step-[23] run/");
    forget_warnings();
    CHECK_INT(resumed_step(), 3);
    save_steps(1, 4, 6);
    CHECK_TEXT(steps_in(NULL).text, "2o 3o 6");
    CHECK(was_silent());
}

TEST(a_step_of_another_run_takes_no_place_among_the_best)
{
    ckpt_checkpoint *state = new_counter();
    ckpt_steps *steps;
    for (int step = 1; step <= 4; step++) {
        ckpt_manager *manager = NEW_MANAGER(.keep_best = 1, .best_metric = "loss");
        CHECK_OK(ckpt_manager_save(manager, state, step, &(ckpt_metric){"loss", step}, 1));
        CHECK_OK(ckpt_manager_close(manager));
        if (step == 1)
            shell("mv run other && mkdir run && mv other/step-1 run/");
    }
    CHECK_TEXT(steps_in(NULL).text, "1o 2 4");
    CHECK_OK(ckpt_steps_list("run", &steps));
    CHECK_INT(ckpt_steps_best(steps, "loss", CKPT_LOWEST), 2);
    ckpt_steps_free(steps);
    ckpt_checkpoint_free(state);
}

TEST(a_step_of_another_run_is_the_last_resort_and_is_replaced_only_on_request)
{
    make_other_run(5, 5);
    save_steps(0, 7, 7);
    save_steps(0, 2, 2);
    shell("mv other/step-5 run/ && rm run/step-2/data-*");
    CHECK_INT(resumed_step(), 7);
    shell("rm run/step-7/data-*");
    CHECK_INT(resumed_step(), 5);
    ckpt_manager *manager = new_manager(NULL);
    ckpt_checkpoint *state = new_counter();
    CHECK_FAILS(ckpt_manager_save(manager, state, 5, NULL, 0), CKPT_ERR_EXISTS, "did not save it");
    CHECK_OK(ckpt_manager_delete(manager, 5));
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(a_copy_under_another_number_is_not_the_runs_own)
{
    save_steps(0, 1, 2);
    shell("cp -r run/step-2 run/step-900");
    CHECK_INT(resumed_step(), 2);
    save_steps(1, 3, 3);
    CHECK_TEXT(steps_in(NULL).text, "900o 3");
}

TEST(a_folder_carries_on_when_it_is_moved_or_copied_or_loses_its_file)
{
    const char *const events[] = {"mv run a && mkdir b && mv a/* a/.libckpt-run b && mv b run",
                                  "mv run c && cp -r c run",
                                  "rm run/.libckpt-run",
                                  "echo nonsense >run/.libckpt-run",
                                  "cp c/.libckpt-run run/",
                                  "mv run d && cp -r d run && sed -i 's/$/\\r/' run/.libckpt-run"};
    save_steps(2, 1, 2);
    forget_warnings();
    for (int i = 0, step = 2; i < (int)CKPT_COUNT(events); i++, step += 2) {
        shell(events[i]);
        CHECK_INT(resumed_step(), step);
        save_steps(2, step + 1, step + 2);
        CHECK_INT(test_count_files("run/*"), 2);
        CHECK_INT(test_count_files("run/.l*"), 1);
    }
    CHECK(was_silent());
}

TEST(two_copies_of_a_folder_are_two_runs_from_their_next_saves)
{
    save_steps(0, 1, 2);
    shell("cp -r run copy");
    save_steps(0, 13, 16);
    shell("mv run original && mv copy run");
    save_steps(0, 3, 3);
    shell("cp -r original/step-16 run/ && cp -r run/step-3 original/");
    CHECK_TEXT(steps_in(NULL).text, "16o 1 2 3");
    shell("mv run copy && mv original run");
    CHECK_TEXT(steps_in(NULL).text, "3o 1 2 13 14 15 16");
}

TEST(a_folder_that_was_emptied_starts_another_run)
{
    save_steps(0, 1, 3);
    shell("mv run/step-3 . && rm -r run/*");
    save_steps(0, 1, 1);
    shell("mv step-3 run/");
    CHECK_TEXT(steps_in(NULL).text, "3o 1");
}

TEST(release_1_0_and_this_one_can_take_turns)
{
    save_as_release_1_0(1, 3);
    save_steps(3, 4, 4);
    CHECK_TEXT(steps_in(NULL).text, "2 3 4");
    save_steps(0, 5, 5);
    remove_run_name(5);
    CHECK_INT(resumed_step(), 5);
    save_steps(2, 6, 6);
    CHECK_TEXT(steps_in(NULL).text, "5 6");
}

TEST(a_run_that_began_under_1_0_does_not_go_back_if_its_steps_alone_are_copied)
{
    save_as_release_1_0(1, 1);
    save_steps(0, 2, 3);
    shell("mv run other && mkdir run && cp -r other/* run/");
    CHECK_INT(resumed_step(), 3);
}

TEST(an_older_step_of_1_0_that_is_copied_in_does_not_take_over)
{
    save_as_release_1_0(11, 15);
    shell("mv run other && sleep 0.01");
    save_steps(0, 1, 1);
    shell("cp -r other/step-15 run/");
    CHECK_INT(resumed_step(), 1);
    save_steps(1, 2, 3);
    CHECK_TEXT(steps_in(NULL).text, "15o 3");
}

TEST(nothing_is_pruned_replaced_or_deleted_through_a_link_however_new)
{
    ckpt_manager *manager =
        NEW_MANAGER(.keep_last = 2, .save = &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
    ckpt_checkpoint *state = new_counter();
    save_counter(manager, state, 1);
    save_counter(manager, state, 2);
    shell("mv run/step-1 one && ln -s ../one run/step-1");
    shell("mv run/step-2 two && cp -rs \"$PWD/two\" run/step-2");
    for (int step = 3; step <= 5; step++)
        save_counter(manager, state, step);
    CHECK_FAILS(ckpt_manager_save(manager, state, 1, NULL, 0), CKPT_ERR_EXISTS, "link");
    CHECK_FAILS(ckpt_manager_delete(manager, 1), CKPT_ERR_ARGUMENT, "link");
    CHECK_TEXT(steps_in(NULL).text, "1 2 4 5");
    CHECK(stored_vector_is("one", "step", 1, 1) && stored_vector_is("two", "step", 1, 2));
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

static int cancel(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    return 1;
}

TEST(stale_leftovers_go_even_if_the_save_then_fails)
{
    ckpt_manager *manager = NEW_MANAGER(.save = &CKPT_SAVE_OPTIONS(.progress = cancel));
    ckpt_checkpoint *state = new_counter();
    CHECK_FAILS(ckpt_manager_save(manager, state, 1, NULL, 0), CKPT_ERR_CANCELLED, "");
    CHECK_INT(test_count_files("*"), 0);
    save_steps(0, 1, 4);
    shell("rm run/step-[234]/manifest.json && mv run/step-3/* run/step-1/ && mv run/step-4 away && "
          "ln -s ../away run/step-4 && find . -exec touch -d '2 days ago' {} +");
    CHECK_FAILS(ckpt_manager_save(manager, state, 9, NULL, 0), CKPT_ERR_CANCELLED, "");
    CHECK_INT(test_count_files("run/step-[239]"), 0);
    CHECK_INT(test_count_files("run/step-1/*"), 2);
    CHECK_INT(test_count_files("away/*"), 1);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}
