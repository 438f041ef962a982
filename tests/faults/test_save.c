#include "checkpoints.h"

#include <sys/stat.h>

static const struct scenario save = {.path = "run/new", .after = 1, .act = act_save};
SWEEP(a_save, &save)
CUT_POWER(a_save, &save)

static const struct scenario large = {.sample = LARGE, .path = "new", .after = 1, .act = act_save};
SWEEP(a_large_save, &large)
CUT_POWER(a_large_save, &large)

static const struct scenario uncompressed = {
    .sample = LARGE, .compression = CKPT_COMPRESS_NONE, .path = "new", .after = 1, .act = act_save};
TEST(an_uncompressed_save_meets_each_failed_system_call)
{
    sweep_system_calls(&uncompressed);
}

static const struct scenario crowded = {
    .sample = {.extras = 512}, .path = "new", .after = 1, .act = act_save};
TEST(a_save_of_many_variables_meets_each_io_error)
{
    sweep_io_errors(&crowded);
}

/* It is long enough for a worker to sync it early, and that failure must count too. */
static const struct scenario synced_early = {.sample = {.weights = 1700000},
                                             .compression = CKPT_COMPRESS_NONE,
                                             .path = "new",
                                             .after = 1,
                                             .act = act_save};
TEST(a_save_that_syncs_early_meets_each_io_error)
{
    sweep_io_errors(&synced_early);
}

static int save_where_another_died(struct trial *trial)
{
    mkdir(trial_path(trial), 0777);
    disk_created(trial_path(trial));
    return act_save(trial);
}

static const struct scenario second_try = {
    .path = "new", .after = 1, .act = save_where_another_died};
CUT_POWER(a_save_into_a_folder_that_is_not_yet_synced, &second_try)

/* The spare sync is the parent's, which the scenario above needs. */
static const struct scenario overwrite = {.path = "old",
                                          .before = 1,
                                          .after = 2,
                                          .prepare = prepare_checkpoint,
                                          .act = act_overwrite,
                                          .spare_syncs = 1};
SWEEP(an_overwrite, &overwrite)
CUT_POWER(an_overwrite, &overwrite)

static int act_delete(struct trial *trial)
{
    return ckpt_delete(trial_path(trial));
}

static const struct scenario delete = {.path = "old",
                                       .before = 1,
                                       .after = ABSENT,
                                       .prepare = prepare_checkpoint,
                                       .act = act_delete,
                                       .gradual = true};
SWEEP(a_deletion, &delete)
CUT_POWER(a_deletion, &delete)
