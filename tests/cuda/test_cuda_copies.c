/* Mirrored state, and copies of shards. */
#include "gpu_state.h"

enum {
    ROWS = 8 * ROWS_IN_MIB,
    SMALL_BYTES = 2 * COLUMNS * 4
};

#define LARGE ((gpu_variable){"large", CKPT_MIRRORED, ROWS})
#define SMALL ((gpu_variable){"small", CKPT_MIRRORED, 2})

static int32_t *last_element(ckpt_checkpoint *state, const char *name, size_t index)
{
    ckpt_component part = CKPT_COMPONENT();
    ckpt_variable_component(ckpt_checkpoint_find(state, name), index, &part);
    return (int32_t *)sim_peek(part.data) + part.shape[0] * part.shape[1] - 1;
}

TEST(four_copies_cross_four_times)
{
    gpu_begin();
    gpu_job gpu = GPU_JOB(4, LARGE, SMALL);
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    gpu_overwrite(gpu.state, 1);
    CHECK_OK(ckpt_checkpoint_track(gpu.state, "tied", ckpt_checkpoint_find(gpu.state, "large")));
    ++*last_element(gpu.state, "small", 2);
    CHECK_OK(ckpt_checkpoint_save(gpu.state, "c", &CKPT_SAVE_OPTIONS(.stats = &stats)));
    CHECK(is_stored("c", "large", ROWS, 1));
    CHECK_INT(sim_count().to_host, 4 * (8 * MIB + SMALL_BYTES));
    CHECK_INT(stats.bytes, 8 * MIB + 4 * SMALL_BYTES);
    CHECK_INT(stats.diverged, 1);
    gpu_job_free(gpu);
    gpu_end();
}

TEST(large_copies_that_differ_are_all_stored)
{
    for (size_t odd = 0; odd < 3; odd++) {
        gpu_begin();
        gpu_job gpu = GPU_JOB(3, {"w", CKPT_MIRRORED, 300});
        ckpt_save_stats stats = CKPT_SAVE_STATS();
        gpu_overwrite(gpu.state, 1);
        ++*last_element(gpu.state, "w", odd);
        CHECK_OK(ckpt_checkpoint_save(
            gpu.state, "c", &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .stats = &stats)));
        CHECK_INT(stats.diverged, 1);
        CHECK_INT(test_count_files("c/*"), 2);
        gpu_overwrite(gpu.state, 2);
        CHECK_OK(ckpt_checkpoint_restore(gpu.state, "c", NULL, NULL));
        --*last_element(gpu.state, "w", odd);
        CHECK(gpu_holds(gpu.state, 1));
        gpu_job_free(gpu);
        gpu_end();
    }
}

struct plan {
    uint32_t save_flags;
    enum {
        BLOCKING,
        SNAPSHOT,
        LIVE
    } mode;
    uint64_t budget;
    int64_t rows;
    bool rank_1_differs, rank_1_doubts;
    uint64_t diverged;
};

static int save_in_background(job *self, const struct plan *plan, const ckpt_save_options *options)
{
    ckpt_saver *saver;
    TRY(ckpt_saver_new(&CKPT_SAVER_OPTIONS(.flags = plan->mode == LIVE ? CKPT_SAVER_LIVE : 0,
                                           .snapshot_bytes = plan->budget),
                       &saver));
    int status = ckpt_saver_start(saver, self->state, "c", options);
    if (plan->mode == LIVE)
        ckpt_saver_wait_taken(saver);
    gpu_overwrite(self->state, 2);
    int closed = ckpt_saver_close(saver);
    return status != CKPT_OK ? status : closed;
}

static int save_on_rank(job *self, void *context)
{
    const struct plan *plan = context;
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    uint32_t flags = plan->rank_1_doubts && self->rank == 1 ? 0 : plan->save_flags;
    ckpt_save_options options =
        CKPT_SAVE_OPTIONS(.flags = flags | CKPT_SAVE_OVERWRITE, .threads = 1, .stats = &stats);
    TRY(gpu_add(self->state, self->devices, (gpu_variable){"large", CKPT_MIRRORED, plan->rows}));
    TRY(gpu_add(self->state, self->devices, SMALL));
    gpu_train(self->state, plan->rank_1_differs && self->rank == 1 ? 3 : 1);
    TRY(plan->mode == BLOCKING ? ckpt_checkpoint_save(self->state, "c", &options)
                               : save_in_background(self, plan, &options));
    EXPECT(stats.diverged == plan->diverged);
    return CKPT_OK;
}

/* Returns how much of the large variable crossed the bus. */
static uint64_t save_on_four_ranks(struct plan plan)
{
    gpu_begin();
    plan.rows = plan.rows ? plan.rows : ROWS;
    CHECK_OK(on_ranks(4, save_on_rank, &plan));
    CHECK(plan.rank_1_differs || is_stored("c", "large", plan.rows, 1));
    gpu_end();
    return sim_count().to_host - 4 * SMALL_BYTES;
}

TEST(each_rank_moves_its_copy_once_in_every_mode)
{
    for (int mode = BLOCKING; mode <= LIVE; mode++)
        CHECK_INT(save_on_four_ranks((struct plan){.mode = mode, .rows = 1234}),
                  4 * 1234 * COLUMNS * 4);
}

TEST(a_rank_whose_copy_differs_is_found_in_every_mode)
{
    for (int mode = BLOCKING; mode <= LIVE; mode++) {
        save_on_four_ranks(
            (struct plan){.mode = mode, .rows = 300, .rank_1_differs = true, .diverged = 2});
        CHECK(is_stored("c", "large", 300, 1) &&
              is_stored("c", "large@parallel_component_1", 300, 3));
    }
}

TEST(trusting_ranks_move_only_their_shares_in_every_mode)
{
    for (int mode = BLOCKING; mode <= LIVE; mode++) {
        struct plan plan = {.save_flags = CKPT_SAVE_TRUST_COPIES, .mode = mode};
        CHECK_INT(save_on_four_ranks(plan), 8 * MIB);
        plan.rows = 1234;
        plan.budget = mode == LIVE ? MIB : 0;
        CHECK_INT(save_on_four_ranks(plan), 1234 * COLUMNS * 4);
    }
}

TEST(trust_does_not_extend_to_small_variables)
{
    save_on_four_ranks((struct plan){
        .save_flags = CKPT_SAVE_TRUST_COPIES, .rows = 300, .rank_1_differs = true, .diverged = 1});
}

TEST(ranks_must_agree_on_trust)
{
    struct plan plan = {.save_flags = CKPT_SAVE_TRUST_COPIES, .rows = 300, .rank_1_doubts = true};
    gpu_begin();
    CHECK_FAILS(on_ranks(2, save_on_rank, &plan), CKPT_ERR_CONFLICT,
                "trusted on rank 0, but compared on rank 1");
    gpu_end();
}

/* Every rank has both shards of a variable on a list of its own. */
static int save_shard_copies(job *self, void *context)
{
    const struct plan *plan = context;
    ckpt_devices *two;
    TRY(ckpt_devices_cpu(2, &two));
    int status = gpu_add(self->state, two, (gpu_variable){"table", CKPT_SHARDED, 600});
    ckpt_devices_free(two);
    TRY(status);
    gpu_train(self->state, plan->rank_1_differs && self->rank == 1 ? 3 : 1);
    return ckpt_checkpoint_save(
        self->state, "c", &CKPT_SAVE_OPTIONS(.flags = plan->save_flags | CKPT_SAVE_OVERWRITE));
}

TEST(copies_of_a_shard_cross_once_each_and_must_be_equal)
{
    gpu_begin();
    CHECK_OK(on_ranks(3, save_shard_copies, &(struct plan){0}));
    CHECK_INT(sim_count().to_host, 3 * 600 * COLUMNS * 4);
    CHECK_OK(on_ranks(3, save_shard_copies, &(struct plan){.save_flags = CKPT_SAVE_TRUST_COPIES}));
    CHECK_INT(sim_count().to_host, 4 * 600 * COLUMNS * 4);
    CHECK_FAILS(on_ranks(3, save_shard_copies, &(struct plan){.rank_1_differs = true}),
                CKPT_ERR_CONFLICT, "the copies of the shard at");
    CHECK(is_stored("c", "table", 600, 1));
    gpu_end();
}
