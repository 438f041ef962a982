#include "launch.h"

TEST(collectives_move_the_right_bytes_and_keep_to_themselves)
{
    CHECK_CASES(3, "bad_arguments parts_of_any_size own_communicator long_wait training");
}

TEST(collectives_move_more_than_an_int_counts)
{
    CHECK_CASES(2, "huge_parts");
}

TEST(a_rank_that_never_arrives_times_the_others_out)
{
    int32_t value;
    CHECK_CASES(3, "absent_rank");
    read_stored("saved", "step", &value, sizeof value);
    CHECK_INT(value, 1);
    CHECK_INT(test_count_files("saved/*"), 4);
}

TEST(without_threads_all_but_background_saves_works)
{
    CHECK_CASES(2, "--funneled thread_levels");
    CHECK_INT(test_count_files("*/manifest.json"), 1);
}
