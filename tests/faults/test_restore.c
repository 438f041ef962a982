#include "base/error.h"
#include "checkpoints.h"
#include "steps.h"

#include <stdio.h>

#define RESTORE .path = "old", .before = 1, .after = 1, .prepare = prepare_checkpoint

static const struct scenario small = {RESTORE, .act = act_restore};
SWEEP(a_restore, &small)

static const struct scenario large = {RESTORE, .sample = LARGE, .act = act_restore};
SWEEP(a_large_restore, &large)

static const struct scenario resume = {STEPS, .before = 2, .after = 2, .act = act_resume};
SWEEP(resuming, &resume)

static void prepare_damage(struct trial *trial)
{
    prepare_steps(trial);
    CHECK_OK(save_step(trial, 3));
    ckpt_reader *reader;
    size_t variable, component;
    const char *file;
    uint64_t offset;
    CHECK_OK(ckpt_reader_open(DISK "/run/step-3", 0, &reader));
    CHECK_OK(ckpt_reader_find(reader, "head/weights@shard_1", &variable, &component));
    CHECK_OK(ckpt_reader_locate(reader, variable, component, &file, &offset));
    test_flip_bit(file, offset, 0);
    ckpt_reader_free(reader);
}

static int observe_second_step(struct sample sample, const char *path)
{
    char step[256];
    snprintf(step, sizeof step, "%s/step-2", path);
    return sample_stored_version(sample, step);
}

static const struct scenario fallback = {.path = "run",
                                         .before = 2,
                                         .after = 2,
                                         .prepare = prepare_damage,
                                         .observe = observe_second_step,
                                         .act = act_resume};
SWEEP(a_fallback_from_a_damaged_step, &fallback)

/* Restores into an empty object, and then gives it the variables, or only the first of them. */
static int restore_and_track(struct trial *trial, ckpt_checkpoint **late, size_t count)
{
    sample_set(trial->state, UNRESTORED);
    CKPT_TRY(ckpt_checkpoint_new(late));
    CKPT_TRY(ckpt_checkpoint_restore(*late, DISK "/old", NULL, NULL));
    for (size_t i = 0; i < count; i++) {
        const char *name = ckpt_checkpoint_name(trial->state, i);
        CKPT_TRY(ckpt_checkpoint_track(*late, name, ckpt_checkpoint_find(trial->state, name)));
    }
    return CKPT_OK;
}

static int act_restore_late(struct trial *trial)
{
    ckpt_checkpoint *late = NULL;
    int status = restore_and_track(trial, &late, ckpt_checkpoint_count(trial->state));
    if (status == CKPT_OK && sample_version(trial->state) != trial->scenario->after)
        trial->complaint = "the values are wrong";
    ckpt_checkpoint_free(late);
    return status;
}

static const struct scenario pending = {RESTORE, .act = act_restore_late};
SWEEP(a_pending_restore, &pending)

static void prepare_old(struct trial *trial)
{
    trial_store(trial, trial->scenario->after, DISK "/old");
}

static int act_carry(struct trial *trial)
{
    ckpt_checkpoint *late = NULL;
    int status = restore_and_track(trial, &late, 1);
    if (status == CKPT_OK)
        status = ckpt_checkpoint_save(late, trial_path(trial), NULL);
    ckpt_checkpoint_free(late);
    return status;
}

static const struct scenario carry = {
    .path = "new", .after = 1, .prepare = prepare_old, .act = act_carry};
SWEEP(a_save_of_pending_values, &carry)
