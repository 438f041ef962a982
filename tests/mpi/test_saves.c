#include "launch.h"

#include <stdio.h>

static void check_without_mpi(uint32_t saved_ranks)
{
    char path[32];
    job alone;
    ckpt_reader *reader;
    snprintf(path, sizeof path, "from-%u", saved_ranks);
    CHECK_OK(job_begin(&alone, NULL, 2));
    CHECK_OK(job_add_all_kinds(&alone, 1));
    CHECK_OK(ckpt_checkpoint_restore(alone.state, path, NULL, NULL));
    CHECK_OK(job_expect_step(&alone, (int32_t)saved_ranks, job_replicas_of(saved_ranks)));
    job_end(&alone);
    CHECK_OK(ckpt_reader_open(path, 0, &reader));
    CHECK_OK(ckpt_reader_verify(reader, NULL));
    ckpt_reader_free(reader);
}

TEST(all_kinds_come_back_on_other_ranks_and_without_mpi)
{
    CHECK_CASES(4, "save_on_1_to_4");
    CHECK_CASES(5, "restore_on_1_2_3_5");
    for (uint32_t ranks = 1; ranks <= 4; ranks++)
        check_without_mpi(ranks);
    CHECK_INT(test_count_files("from-4/*.h5"), 4);
}

static int32_t stored_component(const char *path, const char *variable, int component)
{
    char name[64];
    int32_t value;
    snprintf(name, sizeof name, "%s@parallel_component_%d", variable, component);
    read_stored(path, name, &value, sizeof value);
    return value;
}

TEST(what_differs_between_ranks_is_all_kept)
{
    CHECK_CASES(6, "values_that_differ loader_state");
    CHECK(stored_variable("differing", "seed").diverged);
    for (int i = 0; i < 2; i++)
        CHECK_INT(stored_component("differing", "seed", i), 70 + i);
    for (int i = 0; i < 4; i++)
        CHECK_INT(stored_component("loaders", "position", i), 1000 + i);
}

TEST(one_rank_that_fails_or_disagrees_fails_all_and_commits_nothing)
{
    CHECK_CASES(3, "full_disk disagreement");
    CHECK_INT(test_count_files("refused*"), 0);
    CHECK_INT(test_count_files("afterwards/manifest.json"), 1);
}
