#include "checkpoints.h"

enum {
    THREADS = 2
};

static int save(struct trial *trial, uint32_t flags)
{
    return ckpt_checkpoint_save(trial->state, trial_path(trial),
                                &CKPT_SAVE_OPTIONS(.flags = flags, .threads = THREADS,
                                                   .compression = trial->scenario->compression));
}

int act_save(struct trial *trial)
{
    return save(trial, 0);
}

int act_overwrite(struct trial *trial)
{
    return save(trial, CKPT_SAVE_OVERWRITE);
}

int act_restore(struct trial *trial)
{
    ckpt_restore *restore = NULL;
    sample_set(trial->state, UNRESTORED);
    int status = ckpt_checkpoint_restore(trial->state, trial_path(trial),
                                         &CKPT_RESTORE_OPTIONS(.threads = THREADS), &restore);
    int version = sample_version(trial->state);
    if (status == CKPT_OK && version != trial->scenario->after)
        trial->complaint = "the values are wrong";
    if (status != CKPT_OK && !restore && version != UNRESTORED)
        trial->complaint = "values changed, and there is no report of it";
    if (status == CKPT_OK)
        status = ckpt_restore_assert_consumed(restore);
    ckpt_restore_free(restore);
    return status;
}

void prepare_checkpoint(struct trial *trial)
{
    trial_store(trial, trial->scenario->before, trial_path(trial));
}
