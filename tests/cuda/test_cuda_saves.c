/* Blocking saves and restores. */
#include "gpu_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 12 * ROWS_IN_MIB
};

TEST(a_save_comes_after_the_work_in_each_stream_and_moves_each_byte_once)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(3, {"table", CKPT_SHARDED, ROWS}, {"bias", CKPT_PLAIN, ROWS});
    gpu_train(gpu.state, 1);
    CHECK_OK(ckpt_checkpoint_save(gpu.state, "c", &CKPT_SAVE_OPTIONS(.threads = 2)));
    CHECK(is_stored("c", "table", ROWS, 1) && is_stored("c", "bias", ROWS, 1));
    sim_counts counts = sim_count();
    CHECK_INT(counts.to_host, 24 * MIB);
    CHECK(counts.to_host / counts.copies >= 2 * MIB);
    CHECK_INT(counts.device_synchronizations, 0);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(a_restore_comes_after_the_work_in_each_stream_and_is_complete_when_it_returns)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(2, {"table", CKPT_SHARDED, ROWS});
    gpu_train(gpu.state, 1);
    CHECK_OK(ckpt_checkpoint_save(gpu.state, "c", NULL));
    gpu_train(gpu.state, 2);
    ckpt_component part = CKPT_COMPONENT();
    int32_t read_before;
    CHECK_OK(ckpt_variable_component(ckpt_checkpoint_find(gpu.state, "table"), 0, &part));
    sim_read(part.stream, &read_before, part.data, sizeof read_before);
    uint64_t copies = sim_count().copies;

    CHECK_OK(ckpt_checkpoint_restore(gpu.state, "c", &CKPT_RESTORE_OPTIONS(.threads = 2), NULL));
    CHECK(gpu_holds(gpu.state, 1));
    sim_finish(0, part.stream);
    CHECK(gpu_holds(gpu.state, 1));
    CHECK_INT(read_before / 10000000, 2);
    sim_counts counts = sim_count();
    CHECK_INT(counts.to_device, 12 * MIB);
    CHECK(counts.to_device / (counts.copies - copies) >= 2 * MIB);
    CHECK_INT(counts.device_synchronizations, 0);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(other_streams_are_not_waited_for)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(1, {"w", CKPT_PLAIN, 8});
    void *other = sim_stream(0), *elsewhere = sim_allocate(0, 4);
    sim_write(other, elsewhere, "busy", 4);
    sim_write(NULL, elsewhere, "busy", 4);
    CHECK_OK(ckpt_checkpoint_save(gpu.state, "c", NULL));
    CHECK_OK(ckpt_checkpoint_restore(gpu.state, "c", NULL, NULL));
    CHECK(sim_backlog(0, other) == 1 && sim_backlog(0, NULL) == 1);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(small_shards_cross_whole_and_many_to_a_wait)
{
    enum {
        COUNT = 32,
        SHARD_ROWS = ROWS_IN_MIB / 2
    };
    gpu_begin();
    gpu_job gpu = gpu_job_new(1, NULL, 0);
    for (int i = 0; i < COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "%c", 'A' + i);
        CHECK_OK(gpu_add(gpu.state, gpu.devices, (gpu_variable){name, CKPT_SHARDED, SHARD_ROWS}));
    }
    gpu_train(gpu.state, 1);
    CHECK_OK(ckpt_checkpoint_save(gpu.state, "c", &CKPT_SAVE_OPTIONS(.threads = 1)));
    gpu_overwrite(gpu.state, 2);
    CHECK_OK(ckpt_checkpoint_restore(gpu.state, "c", &CKPT_RESTORE_OPTIONS(.threads = 1), NULL));
    CHECK(gpu_holds(gpu.state, 1));
    sim_counts counts = sim_count();
    CHECK(counts.waits <= 10);
    CHECK(counts.copies <= 2 * COUNT + counts.waits);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(the_ring_is_bounded_and_its_slots_are_pinned_once)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(1, {"w", CKPT_PLAIN, 48 * ROWS_IN_MIB});
    gpu_train(gpu.state, 1);
    ckpt_save_options options = CKPT_SAVE_OPTIONS(.threads = 64, .flags = CKPT_SAVE_OVERWRITE,
                                                  .compression = CKPT_COMPRESS_NONE);
    uint64_t pinned = sim_count().pinned_bytes;
    for (int i = 0; i < 2; i++)
        CHECK_OK(ckpt_checkpoint_save(gpu.state, "c", &options));
    CHECK(is_stored("c", "w", 48 * ROWS_IN_MIB, 1));
    CHECK(sim_count().pinnings <= 32 && sim_count().pinned_bytes - pinned <= 256 * MIB);
    CHECK_INT(sim_count().device_synchronizations, 0);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(shards_are_restored_onto_other_devices_axes_and_strides)
{
    gpu_begin();
    gpu_job saved = GPU_JOB(2, {"table", CKPT_SHARDED, 700, .shard_axis = 1, .transposed = true});
    gpu_train(saved.state, 1);
    CHECK_OK(ckpt_checkpoint_save(saved.state, "c", NULL));
    CHECK(is_stored("c", "table", 700, 1));
    CHECK(sim_count().copies <= 2 * 9);
    const gpu_variable targets[] = {{"table", CKPT_SHARDED, 700},
                                    {"table", CKPT_SHARDED, 700, .shard_axis = 1},
                                    {"table", CKPT_SHARDED, 700, .transposed = true},
                                    {"table", CKPT_MIRRORED, 700}};
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
        gpu_job gpu = gpu_job_new(3, &targets[i], 1);
        uint64_t copies = sim_count().copies;
        CHECK_OK(ckpt_checkpoint_restore(gpu.state, "c", NULL, NULL));
        CHECK(gpu_holds(gpu.state, 1));
        CHECK(sim_count().copies - copies <= 2 * 9 * 3);
        gpu_job_free(gpu);
    }
    gpu_job_free(saved);
    gpu_end();
}

static ckpt_checkpoint *track_device_array(ckpt_dtype dtype, int64_t length, void **data)
{
    ckpt_checkpoint *state;
    *data = sim_allocate(1, (size_t)length * ckpt_dtype_size(dtype));
    CHECK_OK(ckpt_checkpoint_new(&state));
    CHECK_OK(ckpt_checkpoint_create(
        state, "w",
        &CKPT_VARIABLE_SPEC(.dtype = dtype, .rank = 1, .shape = &length, .component_count = 1,
                            .components =
                                &CKPT_COMPONENT(.data = *data, .accelerator = ckpt_cuda())),
        NULL));
    return state;
}

/* One stored chunk then fills more than a slot. */
TEST(a_restore_casts_to_a_type_sixteen_times_as_wide)
{
    enum {
        LENGTH = MIB - 1
    };
    gpu_begin();
    void *narrow, *wide;
    ckpt_checkpoint *saved = track_device_array(CKPT_INT8, LENGTH, &narrow);
    ckpt_checkpoint *state = track_device_array(CKPT_COMPLEX128, LENGTH, &wide);
    int8_t *from = sim_peek(narrow);
    test_random_bytes(&(uint64_t){1}, from, LENGTH);
    CHECK_OK(ckpt_checkpoint_save(saved, "c", NULL));
    CHECK_OK(ckpt_checkpoint_restore(state, "c", &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_CAST),
                                     NULL));
    const double *to = sim_peek(wide);
    size_t wrong = 0;
    for (size_t i = 0; i < LENGTH; i++)
        wrong += to[2 * i] != from[i] || to[2 * i + 1] != 0;
    CHECK_INT(wrong, 0);
    ckpt_checkpoint_free(saved);
    ckpt_checkpoint_free(state);
    gpu_end();
}

TEST(a_sum_is_restored_to_the_first_replica_and_the_others_become_zero)
{
    gpu_begin();
    gpu_job saved = GPU_JOB(1, {"sum", CKPT_PLAIN, 3});
    gpu_job gpu = GPU_JOB(2, {"sum", CKPT_SYNC_ON_READ, 3, .aggregation = CKPT_AGGREGATE_SUM});
    gpu_train(saved.state, 1);
    gpu_train(gpu.state, 2);
    CHECK_OK(ckpt_checkpoint_save(saved.state, "one", NULL));
    CHECK_OK(ckpt_checkpoint_restore(gpu.state, "one", NULL, NULL));
    CHECK_OK(ckpt_checkpoint_save(gpu.state, "two", NULL));
    CHECK(is_stored("two", "sum", 3, 1));
    gpu_job_free(saved);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(a_pending_value_fills_a_variable_that_is_made_later)
{
    gpu_begin();
    gpu_job saved = GPU_JOB(1, {"late", CKPT_PLAIN, 40}), gpu = gpu_job_new(2, NULL, 0);
    gpu_train(saved.state, 1);
    CHECK_OK(ckpt_checkpoint_save(saved.state, "c", NULL));
    CHECK_OK(ckpt_checkpoint_restore(gpu.state, "c", NULL, NULL));
    CHECK_OK(gpu_add(gpu.state, gpu.devices, (gpu_variable){"late", CKPT_SHARDED, 40}));
    CHECK(gpu_holds(gpu.state, 1));
    gpu_job_free(saved);
    gpu_job_free(gpu);
    gpu_end();
}
