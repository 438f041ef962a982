/* Fails each of the driver's calls in turn, once and then for good. */
#include "gpu_state.h"

#include <string.h>

enum {
    ROWS = 40
};

enum action {
    SAVE,
    SNAPSHOT,
    LIVE,
    RESTORE
};

static int act(ckpt_checkpoint *state, enum action action, uint32_t flags)
{
    ckpt_save_options options = CKPT_SAVE_OPTIONS(.flags = flags);
    ckpt_saver *saver;
    if (action == RESTORE)
        return ckpt_checkpoint_restore(state, "old", NULL, NULL);
    if (action == SAVE)
        return ckpt_checkpoint_save(state, "new", &options);
    CHECK_OK(
        ckpt_saver_new(&CKPT_SAVER_OPTIONS(.flags = action == LIVE ? CKPT_SAVER_LIVE : 0), &saver));
    int status = ckpt_saver_start(saver, state, "new", &options);
    ckpt_saver_wait_taken(saver);
    gpu_overwrite(state, 3);
    int closed = ckpt_saver_close(saver);
    return status != CKPT_OK ? status : closed;
}

#define STATE                                                                                      \
    {"table", CKPT_SHARDED, ROWS, .transposed = true}, {"large", CKPT_MIRRORED, ROWS},             \
    {                                                                                              \
        "small", CKPT_MIRRORED, 1                                                                  \
    }

/* Returns whether the fault struck. */
static bool run_trial(enum action action, uint32_t flags, size_t call, bool lasting)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(2, STATE);
    gpu_train(gpu.state, 2);
    sim_fail(call, lasting);
    int status = act(gpu.state, action, flags);
    const char *struck = sim_fail(SIZE_MAX, false);
    if (status != CKPT_OK) {
        CHECK(struck && status == CKPT_ERR_IO && test_error_has("simulated failure"));
        CHECK_INT(test_count_files("new"), 0);
    } else if (action == RESTORE) {
        CHECK(gpu_holds(gpu.state, 1));
    } else {
        CHECK(is_stored("new", "table", ROWS, 2) && is_stored("new", "large", ROWS, 2) &&
              is_stored("new", "small", 1, 2));
        test_remove_tree("new");
    }
    gpu_job_free(gpu);
    CHECK_TEXT(sim_last_mistake(), "");
    /* A device that cannot be selected cannot be given its streams back. */
    if (!struck || (!lasting && strcmp(struck, "cuCtxPushCurrent_v2") != 0))
        CHECK_INT(sim_count().handles, 0);
    return struck;
}

static void sweep(enum action action, uint32_t flags)
{
    for (int lasting = 0; lasting < 2; lasting++) {
        size_t call = 0;
        while (run_trial(action, flags, call, lasting))
            call++;
        CHECK(call > 20);
    }
}

TEST(a_blocking_save_meets_each_failure)
{
    sweep(SAVE, 0);
}

TEST(a_snapshot_meets_each_failure)
{
    sweep(SNAPSHOT, 0);
}

TEST(a_live_save_of_trusted_copies_meets_each_failure)
{
    sweep(LIVE, CKPT_SAVE_TRUST_COPIES);
}

TEST(a_restore_meets_each_failure)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(2, STATE);
    gpu_train(gpu.state, 1);
    CHECK_OK(ckpt_checkpoint_save(gpu.state, "old", NULL));
    gpu_job_free(gpu);
    sweep(RESTORE, 0);
}
