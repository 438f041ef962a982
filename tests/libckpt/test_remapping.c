/* Each row of the table in docs/restore.md, with its options and its report. */
#include "support/state.h"

static void save_scalars(ckpt_kind kind, ckpt_aggregation aggregation, const float *values,
                         size_t count)
{
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "v", kind, aggregation, values, count);
    CHECK_OK(
        ckpt_checkpoint_save(state, "saved", &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
    ckpt_checkpoint_free(state);
}

struct outcome {
    const char *unconsumed, *unmatched, *repeated;
};

/* Restores into components that start as 99. */
static void expect(ckpt_kind kind, ckpt_aggregation aggregation,
                   const ckpt_restore_options *options, struct outcome outcome, const float *values,
                   size_t count)
{
    static const float initial[] = {99, 99, 99, 99, 99, 99};
    ckpt_checkpoint *state = new_state();
    ckpt_restore *restore;
    ckpt_variable *v = add_scalars(state, "v", kind, aggregation, initial, count);
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", options, &restore));
    CHECK(holds(v, values, count));
    CHECK_TEXT(finding(restore, CKPT_MATCHED), "v");
    CHECK_TEXT(finding(restore, CKPT_UNCONSUMED_COMPONENTS),
               outcome.unconsumed ? outcome.unconsumed : "");
    CHECK_TEXT(finding(restore, CKPT_UNMATCHED_COMPONENTS),
               outcome.unmatched ? outcome.unmatched : "");
    CHECK_TEXT(finding(restore, CKPT_REPEATED), outcome.repeated ? outcome.repeated : "");
    CHECK_INT(ckpt_restore_assert_consumed(restore),
              outcome.unconsumed || outcome.unmatched ? CKPT_ERR_UNMATCHED : CKPT_OK);
    CHECK_INT(ckpt_restore_assert_existing_objects_matched(restore),
              outcome.unmatched ? CKPT_ERR_UNMATCHED : CKPT_OK);
    ckpt_restore_free(restore);
    ckpt_checkpoint_free(state);
}

#define NONE CKPT_AGGREGATE_NONE
#define SUM CKPT_AGGREGATE_SUM
#define MEAN CKPT_AGGREGATE_MEAN
#define REPORTS(...) ((struct outcome){__VA_ARGS__})
#define CLEAN REPORTS(0)
#define REMAP(mode) (&CKPT_RESTORE_OPTIONS(.remap = (mode)))
#define LIST(...)                                                                                  \
    (&CKPT_RESTORE_OPTIONS(.remap = CKPT_REMAP_LIST, .remap_list = (uint32_t[]){__VA_ARGS__},      \
                           .remap_count = sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)))

TEST(a_single_value_fills_any_kind)
{
    save_scalars(CKPT_MIRRORED, NONE, FLOATS(7, 7, 7));
    CHECK_INT(stored_variable("saved", "v").component_count, 1);
    CHECK_INT(stored_variable("saved", "v").replica_count, 3);
    expect(CKPT_PLAIN, NONE, NULL, CLEAN, FLOATS(7));
    expect(CKPT_MIRRORED, SUM, NULL, CLEAN, FLOATS(7, 7));
    expect(CKPT_SYNC_ON_READ, MEAN, NULL, CLEAN, FLOATS(7, 7, 7, 7));
    expect(CKPT_PER_REPLICA, NONE, NULL, REPORTS(.repeated = "v"), FLOATS(7, 7));
}

TEST(a_single_value_goes_into_a_sum_once)
{
    save_scalars(CKPT_PLAIN, NONE, FLOATS(7));
    expect(CKPT_SYNC_ON_READ, SUM, NULL, CLEAN, FLOATS(7, 0, 0, 0));
    expect(CKPT_SYNC_ON_READ, SUM, REMAP(CKPT_REMAP_FIRST), CLEAN, FLOATS(7, 0));
}

TEST(the_same_job_gets_each_component_back)
{
    save_scalars(CKPT_PER_REPLICA, NONE, FLOATS(-1, 3));
    expect(CKPT_PER_REPLICA, NONE, NULL, CLEAN, FLOATS(-1, 3));
    expect(CKPT_PER_REPLICA, NONE, REMAP(CKPT_REMAP_FIRST), CLEAN, FLOATS(-1, 3));
    save_scalars(CKPT_SYNC_ON_READ, SUM, FLOATS(1, 2, 4));
    expect(CKPT_SYNC_ON_READ, SUM, NULL, CLEAN, FLOATS(1, 2, 4));
    save_scalars(CKPT_MIRRORED, NONE, FLOATS(1, 2));
    expect(CKPT_MIRRORED, NONE, NULL, CLEAN, FLOATS(1, 2));
}

TEST(sync_on_read_state_becomes_its_aggregate_elsewhere)
{
    save_scalars(CKPT_SYNC_ON_READ, SUM, FLOATS(1, 2, 4));
    expect(CKPT_SYNC_ON_READ, SUM, NULL, CLEAN, FLOATS(7, 0));
    expect(CKPT_SYNC_ON_READ, MEAN, NULL, CLEAN, FLOATS(7, 7, 7));
    expect(CKPT_PLAIN, NONE, NULL, CLEAN, FLOATS(7));
    save_scalars(CKPT_SYNC_ON_READ, MEAN, FLOATS(1, 2, 4, 10));
    expect(CKPT_SYNC_ON_READ, MEAN, NULL, CLEAN, FLOATS(4.25F, 4.25F));
    save_scalars(CKPT_SYNC_ON_READ, CKPT_AGGREGATE_FIRST, FLOATS(5, 6));
    expect(CKPT_MIRRORED, NONE, NULL, CLEAN, FLOATS(5, 5, 5));
    save_scalars(CKPT_SYNC_ON_READ, SUM, FLOATS(1e8F, 1, -1e8F));
    expect(CKPT_PLAIN, NONE, NULL, CLEAN, FLOATS(0));
}

TEST(fewer_replicas_get_the_first_components)
{
    save_scalars(CKPT_PER_REPLICA, NONE, FLOATS(10, 11, 12, 13));
    expect(CKPT_PER_REPLICA, NONE, NULL,
           REPORTS(.unconsumed = "v@parallel_component_2 v@parallel_component_3"), FLOATS(10, 11));
    float value;
    read_stored("saved", "v@parallel_component_3", &value, sizeof value);
    CHECK(value == 13);
}

TEST(new_replicas_keep_their_initial_values)
{
    save_scalars(CKPT_PER_REPLICA, NONE, FLOATS(10, 11, 12, 13));
    expect(CKPT_PER_REPLICA, NONE, NULL,
           REPORTS(.unmatched = "v@parallel_component_4 v@parallel_component_5"),
           FLOATS(10, 11, 12, 13, 99, 99));
}

TEST(component_zero_stands_for_independent_state_elsewhere)
{
    save_scalars(CKPT_PER_REPLICA, NONE, FLOATS(-1, 3));
    expect(CKPT_PLAIN, NONE, NULL, REPORTS(.unconsumed = "v@parallel_component_1"), FLOATS(-1));
    expect(CKPT_MIRRORED, NONE, NULL, REPORTS(.unconsumed = "v@parallel_component_1"),
           FLOATS(-1, -1));
    expect(CKPT_SYNC_ON_READ, SUM, NULL, REPORTS(.unconsumed = "v@parallel_component_1"),
           FLOATS(-1, 0));
    save_scalars(CKPT_MIRRORED, NONE, FLOATS(1, 2));
    CHECK(stored_variable("saved", "v").diverged);
    expect(CKPT_MIRRORED, NONE, NULL, REPORTS(.unconsumed = "v@parallel_component_1"),
           FLOATS(1, 1, 1));
    expect(CKPT_PER_REPLICA, NONE, NULL,
           REPORTS(.unconsumed = "v@parallel_component_1", .repeated = "v"), FLOATS(1, 1));
}

TEST(a_remap_chooses_the_components)
{
    save_scalars(CKPT_PER_REPLICA, NONE, FLOATS(10, 11));
    expect(CKPT_PER_REPLICA, NONE, REMAP(CKPT_REMAP_FIRST),
           REPORTS(.unconsumed = "v@parallel_component_1", .repeated = "v"), FLOATS(10, 10, 10));
    expect(CKPT_PER_REPLICA, NONE, REMAP(CKPT_REMAP_CYCLE), REPORTS(.repeated = "v"),
           FLOATS(10, 11, 10, 11, 10));
    expect(CKPT_PER_REPLICA, NONE, LIST(1, 0), CLEAN, FLOATS(11, 10));
    expect(CKPT_PLAIN, NONE, LIST(1), REPORTS(.unconsumed = "v@parallel_component_0"), FLOATS(11));
}

TEST(a_remap_list_that_does_not_fit_changes_nothing)
{
    save_scalars(CKPT_PER_REPLICA, NONE, FLOATS(10, 11));
    ckpt_checkpoint *state = new_state();
    ckpt_variable *v = add_scalars(state, "v", CKPT_PER_REPLICA, NONE, FLOATS(0, 0, 0));
    CHECK_FAILS(ckpt_checkpoint_restore(state, "saved", LIST(0, 1), NULL), CKPT_ERR_ARGUMENT,
                "v: the remap list has 2 entries for 3 replicas");
    CHECK_FAILS(ckpt_checkpoint_restore(state, "saved", LIST(0, 1, 2), NULL), CKPT_ERR_ARGUMENT,
                "names component 2");
    CHECK(holds(v, FLOATS(0, 0, 0)));
    ckpt_checkpoint_free(state);
}

TEST(a_single_device_program_is_told_of_the_other_components)
{
    save_scalars(CKPT_PER_REPLICA, NONE, FLOATS(-1, 3));
    ckpt_checkpoint *state = new_state();
    ckpt_restore *restore;
    add_scalars(state, "v", CKPT_PLAIN, NONE, FLOATS(0));
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, &restore));
    CHECK_FAILS(ckpt_restore_assert_consumed(restore), CKPT_ERR_UNMATCHED, "parallel_component_1");
    CHECK(holds(add_scalars(state, "v@parallel_component_1", CKPT_PLAIN, NONE, FLOATS(0)),
                FLOATS(3)));
    CHECK_OK(ckpt_restore_assert_consumed(restore));
    ckpt_restore_free(restore);
    ckpt_checkpoint_free(state);
}

static int64_t integer_sum_on(size_t devices)
{
    ckpt_checkpoint *state = new_state();
    ckpt_variable *v = add_variable(
        state, "n", devices,
        (ckpt_variable_spec){.kind = CKPT_SYNC_ON_READ, .aggregation = SUM, .dtype = CKPT_INT64});
    for (size_t i = 0; i < devices; i++)
        *(int64_t *)ckpt_variable_data(v, i) = 5;
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    int64_t sum = 0;
    for (size_t i = 0; i < devices; i++)
        sum += *(int64_t *)ckpt_variable_data(v, i);
    ckpt_checkpoint_free(state);
    return sum;
}

TEST(integer_sums_stay_exact)
{
    static const int64_t totals[] = {10, ((int64_t)1 << 53) + 1};
    for (size_t i = 0; i < 2; i++) {
        ckpt_checkpoint *state = new_state();
        ckpt_variable *v =
            add_variable(state, "n", 2,
                         (ckpt_variable_spec){
                             .kind = CKPT_SYNC_ON_READ, .aggregation = SUM, .dtype = CKPT_INT64});
        *(int64_t *)ckpt_variable_data(v, 0) = totals[i] - 3;
        *(int64_t *)ckpt_variable_data(v, 1) = 3;
        CHECK_OK(
            ckpt_checkpoint_save(state, "saved", &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
        ckpt_checkpoint_free(state);
        CHECK_INT(integer_sum_on(3), totals[i]);
        CHECK_INT(integer_sum_on(4), totals[i]);
    }
}
