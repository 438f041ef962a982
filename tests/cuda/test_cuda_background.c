#include "gpu_state.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    ROWS = 6 * ROWS_IN_MIB
};

#define STATE                                                                                      \
    {"table", CKPT_SHARDED, ROWS},                                                                 \
    {                                                                                              \
        "weights", CKPT_PLAIN, ROWS, .transposed = true                                            \
    }

static void check_step(const char *path, int32_t step)
{
    CHECK(is_stored(path, "table", ROWS, step) && is_stored(path, "weights", ROWS, step));
}

TEST(a_snapshot_is_one_copy_a_component_into_memory_that_is_kept)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(2, STATE);
    ckpt_saver *saver;
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    CHECK_OK(ckpt_saver_new(NULL, &saver));
    for (int32_t step = 1; step <= 2; step++) {
        gpu_train(gpu.state, step);
        CHECK_OK(
            ckpt_saver_start(saver, gpu.state, "c",
                             &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .stats = &stats)));
        gpu_overwrite(gpu.state, 9);
        CHECK_OK(ckpt_saver_wait(saver));
        check_step("c", step);
    }
    sim_counts counts = sim_count();
    CHECK_INT(counts.to_host, 2 * 12 * MIB);
    CHECK_INT(counts.copies, 2 * 3);
    CHECK_INT(counts.waits, 2 * 2);
    CHECK_INT(counts.pinnings, 1);
    CHECK_INT(counts.device_synchronizations, 0);
    CHECK(stats.snapshot_bytes == 12 * MIB && stats.excess_bytes == 0);
    CHECK_OK(ckpt_saver_close(saver));
    CHECK(sim_count().pinned_bytes <= counts.pinned_bytes - 12 * MIB);
    gpu_job_free(gpu);
    gpu_end();
}

static atomic_bool may_write;

/* Keeps a save from getting further than its first report. */
static int hold_storage(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    while (!may_write)
        usleep(1000);
    return 0;
}

TEST(a_live_save_returns_before_the_copy_and_is_taken_before_the_storage_has_it)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(2, STATE, {"mirrored", CKPT_MIRRORED, 100});
    int32_t counter = 1;
    ckpt_saver *saver;
    CHECK_OK(ckpt_checkpoint_track_array(gpu.state, "counter", CKPT_INT32, 0, NULL, &counter, 4));
    CHECK_OK(ckpt_saver_new(&CKPT_SAVER_OPTIONS(.flags = CKPT_SAVER_LIVE), &saver));
    gpu_train(gpu.state, 1);
    may_write = false;
    sim_stall(true);
    CHECK_OK(ckpt_saver_start(saver, gpu.state, "c", &CKPT_SAVE_OPTIONS(.progress = hold_storage)));
    CHECK_INT(sim_count().waits, 0);
    sim_stall(false);
    ckpt_saver_wait_taken(saver);
    CHECK(!ckpt_saver_done(saver));
    gpu_overwrite(gpu.state, 2);
    counter = 2;
    may_write = true;
    CHECK_OK(ckpt_saver_close(saver));
    check_step("c", 1);
    CHECK_INT(sim_count().to_host, 12 * MIB + 2 * 100 * COLUMNS * 4);
    CHECK_OK(ckpt_checkpoint_restore(gpu.state, "c", NULL, NULL));
    CHECK(gpu_holds(gpu.state, 1) && counter == 1);
    gpu_job_free(gpu);
    gpu_end();
}

/* Gives a job that was let go too early the time to change its state. */
static int dawdle(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    for (int i = 0; i < 200 && !may_write; i++)
        usleep(1000);
    may_write = true;
    return 0;
}

static void start_slow_save(ckpt_saver *saver, ckpt_checkpoint *state, ckpt_save_stats *stats)
{
    may_write = false;
    CHECK_OK(ckpt_saver_start(saver, state, "c",
                              &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .threads = 1,
                                                 .progress = dawdle, .stats = stats)));
}

static void save_with_excess(uint32_t flags, uint64_t budget, uint64_t pinnable, uint64_t excess)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(2, STATE);
    ckpt_saver *saver;
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    sim_limit_pinning(pinnable);
    CHECK_OK(ckpt_saver_new(&CKPT_SAVER_OPTIONS(.flags = flags, .snapshot_bytes = budget), &saver));
    gpu_train(gpu.state, 1);
    start_slow_save(saver, gpu.state, &stats);
    if (flags & CKPT_SAVER_LIVE)
        ckpt_saver_wait_taken(saver);
    gpu_overwrite(gpu.state, 2);
    CHECK_OK(ckpt_saver_close(saver));
    check_step("c", 1);
    CHECK_INT(stats.excess_bytes, excess);
    CHECK_INT(sim_count().to_host, 12 * MIB);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(what_is_past_the_budget_goes_through_the_ring_while_the_job_waits)
{
    save_with_excess(0, 4 * MIB, 0, 9 * MIB);
    save_with_excess(CKPT_SAVER_LIVE, 7 * MIB, 0, 6 * MIB);
}

TEST(a_live_save_is_not_taken_while_it_has_large_host_state_to_read)
{
    enum {
        COUNT = 65 * MIB / 4
    };
    static int32_t host[COUNT];
    gpu_begin();
    gpu_job gpu = GPU_JOB(1, {"weights", CKPT_PLAIN, 1});
    ckpt_saver *saver;
    CHECK_OK(ckpt_checkpoint_track_array(gpu.state, "host", CKPT_INT32, 1, (int64_t[]){COUNT}, host,
                                         sizeof host));
    CHECK_OK(ckpt_saver_new(&CKPT_SAVER_OPTIONS(.flags = CKPT_SAVER_LIVE), &saver));
    host[COUNT - 1] = 1;
    start_slow_save(saver, gpu.state, NULL);
    ckpt_saver_wait_taken(saver);
    host[COUNT - 1] = 2;
    CHECK_OK(ckpt_saver_close(saver));
    CHECK_OK(ckpt_checkpoint_restore(gpu.state, "c", NULL, NULL));
    CHECK_INT(host[COUNT - 1], 1);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(a_snapshot_that_cannot_be_pinned_is_done_without)
{
    save_with_excess(0, 0, 8 * MIB, 12 * MIB);
}

TEST(a_frozen_variable_is_left_out_of_the_snapshot)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(1, {"base", CKPT_PLAIN, ROWS, .flags = CKPT_VARIABLE_FROZEN},
                          {"adapter", CKPT_PLAIN, 1});
    ckpt_saver *saver;
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    CHECK_OK(ckpt_saver_new(NULL, &saver));
    gpu_train(gpu.state, 1);
    CHECK_OK(ckpt_saver_start(saver, gpu.state, "c", &CKPT_SAVE_OPTIONS(.stats = &stats)));
    CHECK_OK(ckpt_saver_close(saver));
    CHECK(is_stored("c", "base", ROWS, 1) && is_stored("c", "adapter", 1, 1));
    CHECK(stats.snapshot_bytes == 4 * COLUMNS && stats.excess_bytes == 0);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(a_manager_saves_and_resumes_in_each_mode)
{
    static const uint32_t modes[] = {0, CKPT_MANAGER_BACKGROUND, CKPT_MANAGER_LIVE,
                                     CKPT_MANAGER_LIVE | CKPT_MANAGER_LINK_UNCHANGED};
    for (int32_t step = 1; step <= 4; step++) {
        gpu_begin();
        gpu_job gpu = GPU_JOB(2, {"table", CKPT_SHARDED, 300}, {"copies", CKPT_MIRRORED, 300});
        ckpt_manager *manager;
        CHECK_OK(
            ckpt_manager_new("run", &CKPT_MANAGER_OPTIONS(.flags = modes[step - 1]), &manager));
        CHECK_OK(ckpt_manager_restore_latest(manager, gpu.state, NULL, NULL, NULL));
        CHECK(step == 1 || gpu_holds(gpu.state, step - 1));
        gpu_train(gpu.state, step);
        CHECK_OK(ckpt_manager_save(manager, gpu.state, step, NULL, 0));
        ckpt_manager_wait_taken(manager);
        gpu_overwrite(gpu.state, 9);
        CHECK_OK(ckpt_manager_close(manager));
        CHECK_INT(sim_count().to_host, 3 * 300 * COLUMNS * 4);
        gpu_job_free(gpu);
        gpu_end();
    }
    CHECK(is_stored("run/step-4", "table", 300, 4));
}
