#include "checkpoints.h"

static int act_in_background(struct trial *trial)
{
    ckpt_saver *saver;
    ckpt_saver_options options =
        CKPT_SAVER_OPTIONS(.flags = trial->scenario->flags,
                           .snapshot_bytes = trial->scenario->snapshot_bytes);
    int status = ckpt_saver_new(&options, &saver);
    if (status != CKPT_OK)
        return status;
    status =
        ckpt_saver_start(saver, trial->state, trial_path(trial), &CKPT_SAVE_OPTIONS(.threads = 2));
    ckpt_saver_wait_taken(saver);
    sample_set(trial->state, UNRESTORED);
    int closed = ckpt_saver_close(saver);
    return status != CKPT_OK ? status : closed;
}

#define BACKGROUND .path = "new", .after = 1, .act = act_in_background

static const struct scenario snapshot = {BACKGROUND};
SWEEP(a_save_from_a_snapshot, &snapshot)

static const struct scenario live = {BACKGROUND, .flags = CKPT_SAVER_LIVE};
SWEEP(a_save_from_live_memory, &live)

static const struct scenario excess = {BACKGROUND, .sample = {.weights = 4000},
                                       .snapshot_bytes = 12000};
SWEEP(a_save_past_its_budget, &excess)
CUT_POWER(a_save_past_its_budget, &excess)
