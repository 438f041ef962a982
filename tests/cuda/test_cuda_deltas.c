#include "gpu_state.h"

enum {
    ROWS = 3 * ROWS_IN_MIB
};

TEST(deltas_of_device_memory_are_saved_in_each_mode_and_restored_to_it)
{
    const uint32_t modes[] = {0, CKPT_MANAGER_BACKGROUND, CKPT_MANAGER_LIVE};
    for (uint32_t i = 0; i < 3; i++) {
        gpu_begin();
        gpu_job gpu = GPU_JOB(2, {"table", CKPT_SHARDED, ROWS, .shard_axis = 1},
                              {"copies", CKPT_MIRRORED, ROWS},
                              {"weights", CKPT_PLAIN, ROWS, .transposed = true});
        ckpt_manager *manager;
        test_remove_tree("run");
        CHECK_OK(ckpt_manager_new(
            "run", &CKPT_MANAGER_OPTIONS(.flags = modes[i], .full_every = 9, .keep_base = i),
            &manager));
        for (int32_t step = 1; step <= 2; step++) {
            gpu_train(gpu.state, step);
            CHECK_OK(ckpt_manager_save(manager, gpu.state, step, NULL, 0));
            CHECK_OK(ckpt_manager_wait(manager));
        }
        CHECK_OK(ckpt_manager_close(manager));
        gpu_overwrite(gpu.state, 9);
        CHECK_OK(ckpt_checkpoint_restore(gpu.state, "run/step-2", NULL, NULL));
        CHECK(gpu_holds(gpu.state, 2));
        test_remove_tree("run/step-1");
        CHECK_FAILS(ckpt_checkpoint_restore(gpu.state, "run/step-2", NULL, NULL), CKPT_ERR_DAMAGED,
                    "step-1 is missing");
        gpu_job_free(gpu);
        gpu_end();
    }
}
