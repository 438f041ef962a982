#include "helpers.h"

TEST(sync_on_read_with_only_first_reads_the_first_component)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE v = scalar(devices, CKPT_SYNC_ON_READ, CKPT_AGGREGATE_FIRST, 2);
        CHECK_OK(update_in_run(devices, ckpt_variable_add, v, 5, 5));
        CHECK(component(v, n - 1) == 2 + 5 * n && value_of(v) == 7);
        CHECK_OK(update_in_run(devices, ckpt_variable_add, v, 11, 11));
        for (size_t r = 0; r < n; r++)
            CHECK_INT(component(v, r), 2 + 16 * (r + 1));
        CHECK_INT(value_of(v), 18);
    }
}

static bool all_are(const ckpt_variable *variable, double value)
{
    for (size_t i = 0; i < ckpt_variable_component_count(variable); i++)
        if (component(variable, i) != value)
            return false;
    return true;
}

TEST(mirrored_with_only_first_applies_the_first_replicas_update)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE v = scalar(devices, CKPT_MIRRORED, CKPT_AGGREGATE_FIRST, 3);
        CHECK_OK(update_in_run(devices, ckpt_variable_add, v, 7, 7));
        CHECK(all_are(v, 10));
        CHECK_OK(update_in_run(devices, ckpt_variable_add, v, 13, 13));
        CHECK(all_are(v, 23));
    }
}

TEST(sync_on_read_reads_the_sum_or_the_mean)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE sum = scalar(devices, CKPT_SYNC_ON_READ, CKPT_AGGREGATE_SUM, 1);
        VARIABLE mean = scalar(devices, CKPT_SYNC_ON_READ, CKPT_AGGREGATE_MEAN, 4);
        CHECK_OK(update_in_run(devices, ckpt_variable_add, sum, 2, 1));
        CHECK_OK(update_in_run(devices, ckpt_variable_assign, mean, 0, 6));
        for (size_t r = 0; r < n; r++)
            CHECK(component(sum, r) == 3 + r && component(mean, r) == 6 * r);
        CHECK(2 * value_of(sum) == n * (n + 5) && value_of(mean) == 3 * (n - 1));
    }
}

static int make_five(void *context, const ckpt_tensor *value, const int64_t *offset, size_t replica)
{
    (void)context, (void)offset, (void)replica;
    return ckpt_tensor_copy(value, FLOAT(5));
}

TEST(updating_every_component_of_a_sum_does_not_divide)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE v = scalar(devices, CKPT_SYNC_ON_READ, CKPT_AGGREGATE_SUM, 1);
        CHECK_INT(value_of(v), n);
        CHECK_OK(ckpt_variable_update(v, make_five, NULL));
        CHECK_INT(value_of(v), 5 * n);
    }
}

TEST(an_integer_assigned_to_a_sum_reads_back_exactly)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE v =
            made(SPEC(.kind = CKPT_SYNC_ON_READ, .aggregation = CKPT_AGGREGATE_SUM,
                      .dtype = CKPT_INT64, .devices = devices, .initializer = &CKPT_CONSTANT(1)));
        int64_t large = INT64_MAX, read;
        CHECK_OK(update_by(ckpt_variable_assign, v, 7));
        CHECK_FAILS(update_by(ckpt_variable_add, v, 7), CKPT_ERR_STATE, "only a replica");
        CHECK_FAILS(update_by(ckpt_variable_subtract, v, 7), CKPT_ERR_STATE, "only a replica");
        CHECK_INT(value_of(v), 7);
        CHECK_OK(ckpt_variable_assign(v, &CKPT_LIKE(v, &large)));
        CHECK_OK(ckpt_variable_read(v, &CKPT_LIKE(v, &read)));
        CHECK_INT(read, INT64_MAX);
    }
}

TEST(a_mirrored_mean_counts_each_run_once)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE v = scalar(devices, CKPT_MIRRORED, CKPT_AGGREGATE_MEAN, 0);
        for (int run = 0; run < 2; run++)
            CHECK_OK(update_in_run(devices, ckpt_variable_add, v, 1, 0));
        CHECK(all_are(v, 2));
    }
}

static int all_reduce_own_component(void *v, size_t replica)
{
    float total;
    CKPT_TRY(ckpt_variable_add(v, FLOAT(replica)));
    CKPT_TRY(ckpt_all_reduce(CKPT_AGGREGATE_SUM, FLOAT(value_of(v)), &CKPT_LIKE(v, &total)));
    return ckpt_replica_return(FLOAT(total + (float)replica));
}

TEST(an_all_reduce_of_a_sync_on_read_variable_leaves_it_alone)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE v = scalar(devices, CKPT_SYNC_ON_READ, CKPT_AGGREGATE_FIRST, 0);
        VARIABLE result = NULL;
        CHECK_OK(ckpt_replicas_run(devices, all_reduce_own_component, v, &result));
        for (size_t r = 0; r < n; r++)
            CHECK_INT(component(result, r), n * (n - 1) / 2 + r);
        CHECK(value_of(v) == 0);
    }
}

static const update_fn updates[] = {ckpt_variable_assign, ckpt_variable_add,
                                    ckpt_variable_subtract};

/* From 50, replicas 0, 1 and 2 pass 2, 6 and 10. */
static double after_run(ckpt_kind kind, ckpt_aggregation aggregation, size_t update, size_t replica)
{
    const double aggregates[] = {
        [CKPT_AGGREGATE_SUM] = 18, [CKPT_AGGREGATE_MEAN] = 6, [CKPT_AGGREGATE_FIRST] = 2};
    bool is_own =
        aggregation == CKPT_AGGREGATE_NONE || kind == CKPT_SYNC_ON_READ || kind == CKPT_PER_REPLICA;
    double operand = is_own ? 2 + 4 * (double)replica : aggregates[aggregation];
    return update == 0 ? operand : update == 1 ? 50 + operand : 50 - operand;
}

static void check_updates(ckpt_devices *devices, ckpt_kind kind, ckpt_aggregation aggregation,
                          ckpt_dtype dtype)
{
    for (size_t u = 0; u < CKPT_COUNT(updates); u++) {
        VARIABLE v = made(SPEC(.kind = kind, .aggregation = aggregation, .dtype = dtype,
                               .devices = devices, .initializer = &CKPT_CONSTANT(50)));
        CHECK_OK(update_in_run(devices, updates[u], v, 2, 4));
        for (size_t r = 0; r < ckpt_variable_component_count(v); r++)
            CHECK_INT(component(v, r), after_run(kind, aggregation, u, r));
        if (kind == CKPT_SYNC_ON_READ && aggregation == CKPT_AGGREGATE_SUM)
            continue;
        const double before[] = {11, 12, 14};
        set_components(v, before);
        CHECK_OK(update_by(updates[u], v, 7));
        for (size_t r = 0; r < ckpt_variable_component_count(v); r++)
            CHECK_INT(component(v, r), kind == CKPT_PER_REPLICA && r > 0 ? before[r]
                                       : u == 0                          ? 7
                                       : u == 1                          ? before[r] + 7
                                                                         : before[r] - 7);
    }
}

TEST(every_update_works_for_every_kind_aggregation_and_dtype)
{
    DEVICES devices = cpus(3);
    for (ckpt_dtype dtype = CKPT_INT8; dtype <= CKPT_COMPLEX128; dtype++)
        for (ckpt_kind kind = CKPT_PLAIN; kind <= CKPT_PER_REPLICA; kind++)
            for (ckpt_aggregation a = kind == CKPT_PLAIN; a <= CKPT_AGGREGATE_FIRST; a++)
                if (a != CKPT_AGGREGATE_MEAN || ckpt_dtype_classify(dtype) == CKPT_CLASS_FLOAT)
                    check_updates(devices, kind, a, dtype);
}

TEST(replicas_take_turns_at_a_plain_variable_with_no_aggregation)
{
    DEVICES devices = cpus(MOST_REPLICAS);
    VARIABLE v = scalar(NULL, CKPT_PLAIN, CKPT_AGGREGATE_NONE, 0);
    for (int run = 0; run < 100; run++)
        CHECK_OK(update_in_run(devices, ckpt_variable_add, v, 1, 0));
    CHECK_INT(value_of(v), 100 * MOST_REPLICAS);
}

TEST(diverged_copies_stay_apart_and_read_as_the_current_devices)
{
    DEVICES devices = cpus(3);
    VARIABLE v = scalar(devices, CKPT_MIRRORED, CKPT_AGGREGATE_SUM, 0);
    set_components(v, (double[]){1, 2, 4});
    CHECK_OK(ckpt_set_current_device("CPU:1"));
    double on_second = value_of(v);
    CHECK_OK(ckpt_set_current_device("CPU:9"));
    double elsewhere = value_of(v);
    CHECK_OK(ckpt_set_current_device(NULL));
    CHECK(on_second == 2 && elsewhere == 1 && value_of(v) == 1);
    CHECK_OK(ckpt_variable_add(v, &CKPT_LIKE(v, ckpt_variable_data(v, 0))));
    CHECK_OK(update_in_run(devices, ckpt_variable_add, v, 1, 1));
    CHECK_TEXT(components(v), "8; 9; 11");
}

static int update_and_read_shards(void *v, size_t replica)
{
    float values[15], whole[15], n = (float)ckpt_replica_count();
    for (size_t i = 0; i < 15; i++)
        values[i] = (float)(i * (replica + 1));
    CKPT_TRY(ckpt_variable_add(v, &CKPT_LIKE(v, values)));
    CKPT_TRY(ckpt_variable_read(v, &CKPT_LIKE(v, whole)));
    for (size_t i = 0; i < 15; i++) {
        float holder = (float)(n == 3 ? i % 5 / 2 : i % 5) + 1;
        EXPECT(whole[i] ==
               1 + (float)i * (ckpt_variable_aggregation(v) ? n * (n + 1) / 2 : holder));
    }
    return CKPT_OK;
}

TEST(each_shard_takes_its_box_of_an_update)
{
    for (size_t n = 3; n <= MOST_REPLICAS; n += 9) {
        DEVICES devices = cpus(n);
        for (ckpt_aggregation a = CKPT_AGGREGATE_NONE; a <= CKPT_AGGREGATE_SUM; a++) {
            VARIABLE v = made(SPEC(.kind = CKPT_SHARDED, .aggregation = a, .dtype = CKPT_FLOAT32,
                                   .rank = 2, .shape = SHAPE(3, 5), .shard_axis = 1,
                                   .devices = devices, .initializer = &CKPT_CONSTANT(1)));
            CHECK_OK(ckpt_replicas_run(devices, update_and_read_shards, v, NULL));
            CHECK_OK(ckpt_variable_assign(v, &CKPT_LIKE(v, ((float[15]){[2] = 8}))));
            CHECK_INT(component(v, n == 3 ? 1 : 2), 8);
        }
    }
}

static int update_own_choice(void *variables, size_t replica)
{
    ckpt_variable *chosen = ((ckpt_variable **)variables)[replica];
    return chosen ? ckpt_variable_add(chosen, FLOAT(1)) : CKPT_OK;
}

TEST(an_aggregated_update_that_some_replicas_skip_changes_nothing)
{
    DEVICES devices = cpus(2);
    VARIABLE a = made(SPEC(.kind = CKPT_MIRRORED, .aggregation = CKPT_AGGREGATE_SUM,
                           .dtype = CKPT_FLOAT32, .devices = devices, .name = "a"));
    VARIABLE b = made(SPEC(.kind = CKPT_MIRRORED, .aggregation = CKPT_AGGREGATE_SUM,
                           .dtype = CKPT_FLOAT32, .devices = devices, .name = "b"));
    CHECK_FAILS(ckpt_replicas_run(devices, update_own_choice, (ckpt_variable *[]){a, NULL}, NULL),
                CKPT_ERR_CONFLICT, "the end of the run");
    CHECK_FAILS(ckpt_replicas_run(devices, update_own_choice, (ckpt_variable *[]){a, b}, NULL),
                CKPT_ERR_CONFLICT, "of 'a', but replica 1 reached an addition of 'b'");
    CHECK(all_are(a, 0) && all_are(b, 0));
}

TEST(a_value_that_does_not_fit_is_refused_by_the_variables_name)
{
    float fixed = 1;
    VARIABLE v = made(SPEC(.dtype = CKPT_FLOAT32, .name = "v"));
    VARIABLE flag = made(SPEC(.dtype = CKPT_BOOL, .name = "flag"));
    VARIABLE local = scalar(NULL, CKPT_SYNC_ON_READ, CKPT_AGGREGATE_NONE, 0);
    VARIABLE constant =
        made(SPEC(.dtype = CKPT_FLOAT32, .flags = CKPT_VARIABLE_READ_ONLY,
                  .components = &CKPT_COMPONENT(.data = &fixed), .component_count = 1));
    CHECK_FAILS(ckpt_variable_assign(v, &FLOATS(1)), CKPT_ERR_SHAPE, "v: a tensor of shape [1]");
    CHECK_FAILS(ckpt_variable_read(v, &CKPT_SCALAR(CKPT_INT32, &fixed)), CKPT_ERR_DTYPE,
                "v: a tensor of int32");
    CHECK_FAILS(ckpt_variable_add(v, NULL), CKPT_ERR_ARGUMENT, "v: a tensor is NULL");
    CHECK_FAILS(update_by(ckpt_variable_add, flag, 1), CKPT_ERR_DTYPE,
                "flag: bool has no arithmetic");
    CHECK_FAILS(ckpt_variable_read(local, FLOAT(0)), CKPT_ERR_STATE, "no aggregation");
    CHECK_FAILS(ckpt_variable_assign(constant, FLOAT(0)), CKPT_ERR_STATE, "read-only");
    CHECK_FAILS(ckpt_variable_update(constant, make_five, NULL), CKPT_ERR_STATE, "read-only");
    CHECK(fixed == 1);
}
