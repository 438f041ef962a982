#include "launch.h"

TEST(all_ranks_save_and_resume_the_same_step)
{
    CHECK_CASES(3, "preemption background damage_on_one_rank");
    CHECK_INT(latest_step("preempted"), 7);
    CHECK_INT(test_count_files("preempted/*"), 1);
    CHECK_INT(test_count_files("background/*"), 2);
}

TEST(a_rank_killed_in_a_save_leaves_the_step_before_to_resume)
{
    static const char *const commands[] = {RANKS " kill_first_rank", RANKS " kill_last_rank"};
    for (int i = 0; i < 2; i++) {
        CHECK(launch(3, commands[i]) != 0);
        CHECK(test_count_files("killed/step-2/*.h5") > 0);
        CHECK_INT(test_count_files("killed/step-2/manifest.json"), 0);
        CHECK_INT(latest_step("killed"), 1);
        CHECK_CASES(2, "resume_after_kill");
        CHECK_INT(latest_step("killed"), 2);
        test_remove_tree("killed");
    }
}
