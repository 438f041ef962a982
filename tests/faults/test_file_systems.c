/* File systems that lack a feature, such as FUSE mounts of object stores. */
#include "checkpoints.h"
#include "seam.h"
#include "steps.h"

#include <errno.h>
#include <stdlib.h>

static const struct scenario save = {
    .sample = LARGE, .compression = CKPT_COMPRESS_NONE, .path = "new", .after = 1, .act = act_save};
static const struct scenario compressed = {
    .sample = LARGE, .path = "new", .after = 1, .act = act_save};
static const struct scenario small = {.path = "new", .after = 1, .act = act_save};
static const struct scenario restore = {.sample = LARGE,
                                        .compression = CKPT_COMPRESS_NONE,
                                        .path = "old",
                                        .before = 1,
                                        .after = 1,
                                        .prepare = prepare_checkpoint,
                                        .act = act_restore};
static const struct scenario linking = {
    STEPS,       .sample = BACKBONE, .flags = CKPT_MANAGER_LINK_UNCHANGED,
    .before = 3, .after = 4,         .act = act_save_step};

static void run_without(unsigned features, int error, const struct scenario *scenario)
{
    seam_refuse(features, error);
    run_unharmed(scenario);
    CHECK_INT(seam_features_asked() & features, features);
    seam_refuse(0, 0);
}

TEST(direct_io_may_be_refused_at_open)
{
    run_without(FEATURE_DIRECT_OPEN, EINVAL, &save);
    run_without(FEATURE_DIRECT_OPEN, EINVAL, &compressed);
    run_without(FEATURE_DIRECT_OPEN, EINVAL, &restore);
}

TEST(direct_io_may_be_refused_at_the_transfer)
{
    run_without(FEATURE_DIRECT_WRITE, EINVAL, &save);
    run_without(FEATURE_DIRECT_WRITE, EOPNOTSUPP, &compressed);
    run_without(FEATURE_DIRECT_READ, EINVAL, &restore);
    run_without(FEATURE_DIRECT_READ, EOPNOTSUPP, &restore);
}

TEST(mapping_may_be_refused)
{
    run_without(FEATURE_MMAP, ENODEV, &restore);
}

TEST(another_users_file_is_not_taken_for_cached)
{
    const unsigned lacks[] = {FEATURE_RESIDENCE, FEATURE_RESIDENCE | FEATURE_READ_NOWAIT};
    for (size_t i = 0; i < sizeof lacks / sizeof *lacks; i++) {
        seam_refuse(lacks[i], EOPNOTSUPP);
        run_unharmed(&restore);
        CHECK(seam_features_asked() & FEATURE_READ_NOWAIT);
        CHECK(seam_features_asked() & FEATURE_DIRECT_READ);
    }
    seam_refuse(0, 0);
}

static size_t count_syncs(unsigned lacks, int64_t bytes, const char *path)
{
    ckpt_checkpoint *state;
    void *zeros = calloc(1, (size_t)bytes);
    CHECK_OK(ckpt_checkpoint_new(&state));
    CHECK_OK(ckpt_checkpoint_track_array(state, "w", CKPT_UINT8, 1, &bytes, zeros, (size_t)bytes));
    seam_refuse(lacks, 0);
    CHECK_OK(
        ckpt_checkpoint_save(state, path, &CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE)));
    size_t syncs = seam_syncs();
    seam_refuse(0, 0);
    ckpt_checkpoint_free(state);
    free(zeros);
    return syncs;
}

TEST(only_a_local_disk_gets_early_syncs)
{
    size_t needed = count_syncs(0, 1, "tiny");
    CHECK(count_syncs(0, 16 << 20, "local") > needed);
    CHECK_INT(count_syncs(FEATURE_LOCAL, 16 << 20, "mounted"), needed);
}

TEST(preallocation_may_be_refused)
{
    run_without(FEATURE_FALLOCATE, EOPNOTSUPP, &save);
    run_without(FEATURE_FALLOCATE, EOPNOTSUPP, &compressed);
}

TEST(without_hard_links_unchanged_variables_are_written_again)
{
    static const int errors[] = {EPERM, EOPNOTSUPP, ENOSYS, EMLINK, EXDEV};
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        run_without(FEATURE_LINK, errors[i], &linking);
        CHECK(!shares_a_file(4));
    }
}

TEST(a_commit_without_an_exclusive_rename_is_as_safe)
{
    static const unsigned lacks[] = {FEATURE_NOREPLACE, FEATURE_NOREPLACE | FEATURE_LINK};
    for (size_t i = 0; i < sizeof lacks / sizeof *lacks; i++) {
        run_without(lacks[i], ENOSYS, &small);
        seam_refuse(lacks[i], EINVAL);
        sweep_system_calls(&small);
        sweep_power_losses(&small);
    }
    seam_refuse(0, 0);
}

TEST(plain_reads_and_writes_are_enough)
{
    const struct scenario *scenarios[] = {&save, &compressed, &restore, &linking};
    seam_refuse(~0U, EOPNOTSUPP);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        run_unharmed(scenarios[i]);
    seam_refuse(0, 0);
}
