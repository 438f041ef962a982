#include "base/error.h"
#include "checkpoints.h"
#include "steps.h"

#include <stdio.h>

#define DELTAS .sample = {.weights = 3000, .frozen = 5000}

static void prepare_base(struct trial *trial)
{
    trial_store(trial, 1, DISK "/base");
}

static int act_save_delta(struct trial *trial)
{
    return ckpt_checkpoint_save(trial->state, trial_path(trial),
                                &CKPT_SAVE_OPTIONS(.threads = 2, .base = DISK "/base"));
}

/* The spare syncs are those of the note beside the base, without which the delta is still whole. */
static const struct scenario save = {
    DELTAS,          .path = "run/new", .after = 2, .prepare = prepare_base, .act = act_save_delta,
    .spare_syncs = 4};
SWEEP(a_delta, &save)
CUT_POWER(a_delta, &save)

static void prepare_delta(struct trial *trial)
{
    prepare_base(trial);
    sample_set(trial->state, 2);
    CHECK_OK(act_save_delta(trial));
}

#define STORED DELTAS, .path = "delta", .before = 2, .after = 2, .prepare = prepare_delta

static const struct scenario restore = {STORED, .act = act_restore};
SWEEP(a_restore_of_a_delta, &restore)

static int act_restore_onto_base(struct trial *trial)
{
    sample_set(trial->state, 1);
    CKPT_TRY(ckpt_checkpoint_restore(trial->state, trial_path(trial), NULL, NULL));
    if (sample_version(trial->state) != trial->scenario->after)
        trial->complaint = "the values are wrong";
    return CKPT_OK;
}

static const struct scenario onto_base = {STORED, .act = act_restore_onto_base};
SWEEP(a_restore_onto_the_base, &onto_base)

#define MANAGED                                                                                    \
    DELTAS, .full_every = 2, .path = "run", .prepare = prepare_steps, .observe = observe_steps

static const struct scenario first = {
    MANAGED, .before = 1, .after = 2, .act = act_save_step, .gradual = true, .spare_syncs = 4};
SWEEP(the_first_delta_of_a_manager, &first)
CUT_POWER(the_first_delta_of_a_manager, &first)

/* Step 1 has been kept for step 2, and now both go. */
static const struct scenario pruning = {
    MANAGED, .before = 3, .after = 4, .act = act_save_step, .gradual = true, .spare_syncs = 1};
SWEEP(pruning_a_delta_and_its_base, &pruning)
CUT_POWER(pruning_a_delta_and_its_base, &pruning)

TEST(the_scenario_does_prune_both)
{
    run_unharmed(&pruning);
    CHECK_INT(test_count_files(DISK "/run/step-[34]"), 2);
    CHECK_INT(test_count_files(DISK "/run/step-*"), 2);
}

static const struct scenario resume = {MANAGED, .before = 2, .after = 2, .act = act_resume};
SWEEP(resuming_from_a_delta, &resume)

/* Step 3 is replaced with other values, which would be wrong for step 4. */
static int act_replace_base(struct trial *trial)
{
    ckpt_manager *manager;
    sample_set(trial->state, 7);
    CKPT_TRY(ckpt_manager_new(
        trial_path(trial),
        &CKPT_MANAGER_OPTIONS(.save = &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)), &manager));
    int status = ckpt_manager_save(manager, trial->state, 3, NULL, 0);
    int closed = ckpt_manager_close(manager);
    return status != CKPT_OK ? status : closed;
}

static int observe_base(struct sample sample, const char *path)
{
    char step[256];
    snprintf(step, sizeof step, "%s/step-4", path);
    if (sample_stored_version(sample, step) != 4)
        return BROKEN;
    snprintf(step, sizeof step, "%s/step-3", path);
    return sample_stored_version(sample, step);
}

static void prepare_four_steps(struct trial *trial)
{
    for (int step = 1; step <= 4; step++)
        CHECK_OK(save_step(trial, step));
}

static const struct scenario replacing = {DELTAS,
                                          .full_every = 2,
                                          .path = "run",
                                          .before = 3,
                                          .after = 7,
                                          .prepare = prepare_four_steps,
                                          .act = act_replace_base,
                                          .observe = observe_base,
                                          .gradual = true,
                                          .rewrites = true,
                                          .spare_syncs = 3};
TEST(replacing_a_base_meets_each_io_error)
{
    sweep_io_errors(&replacing);
}
CUT_POWER(replacing_a_base, &replacing)
