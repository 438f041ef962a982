/* Device lists that span a group. Rank r has 2, 1, 3, 2, 1, 3... devices. */
#include "helpers.h"

#include <stdlib.h>

enum {
    LONG_ROW = 700001 /* several rounds of an exchange, and a short last one */
};

typedef int (*spanned_fn)(ckpt_group *group, ckpt_devices *devices, void *context);

struct job {
    spanned_fn function;
    void *context;
};

static int span_and_call(ckpt_group *group, void *context)
{
    const struct job *job = context;
    DEVICES local = cpus((size_t[]){2, 1, 3}[ckpt_group_rank(group) % 3]);
    DEVICES devices = NULL;
    CKPT_TRY(ckpt_devices_span(group, local, &devices));
    return job->function(group, devices, job->context);
}

/* Three ranks have replicas 0 and 1; 2; and 3, 4 and 5. */
static void on_three_ranks(spanned_fn function, void *context)
{
    for (int minimal = 0; minimal < 2; minimal++)
        CHECK_OK(test_run_ranks(&(test_ranks){.size = 3, .minimal = minimal}, span_and_call,
                                &(struct job){function, context}));
}

static int look_at_list(ckpt_group *group, ckpt_devices *devices, void *context)
{
    (void)context;
    uint32_t rank = ckpt_group_rank(group);
    EXPECT(ckpt_devices_count(devices) == 6);
    EXPECT(strcmp(ckpt_devices_name(devices, 4), "/job:localhost/replica:0/task:2/device:CPU:1") ==
           0);
    EXPECT(ckpt_devices_local_replica(devices, 0) == (size_t[]){0, 2, 3}[rank]);
    VARIABLE sharded = made(SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_INT8, .rank = 1,
                                 .shape = SHAPE(8), .devices = devices));
    VARIABLE plain = scalar(devices, CKPT_PLAIN, CKPT_AGGREGATE_NONE, 5);
    ckpt_component shard = CKPT_COMPONENT();
    EXPECT(ckpt_variable_component_count(sharded) == ckpt_devices_local_count(devices));
    EXPECT(ckpt_variable_component_count(plain) == (rank == 0) && value_of(plain) == 5);
    CKPT_TRY(ckpt_set_current_device("CPU:0"));
    CKPT_TRY(ckpt_variable_component(sharded, CKPT_CURRENT, &shard));
    EXPECT(shard.offset[0] == (int64_t[]){0, 4, 5}[rank]);
    ckpt_variable *refused;
    EXPECT(ckpt_variable_new(SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_INT8, .devices = devices,
                                  .component_count = 1,
                                  .components = &CKPT_COMPONENT(.replica = rank ? 0 : 2)),
                             &refused) &&
           test_error_has("another process"));
    EXPECT(ckpt_variable_new(SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32, .devices = devices,
                                  .initializer = &CKPT_GLOROT_UNIFORM(0)),
                             &refused) &&
           test_error_has("needs a seed"));
    return CKPT_OK;
}

TEST(a_variable_holds_only_its_own_processes_components)
{
    on_three_ranks(look_at_list, NULL);
}

static int span_one_name(ckpt_group *group, void *context)
{
    DEVICES local = NULL;
    DEVICES devices = NULL;
    if (!context || ckpt_group_rank(group) == 0)
        CKPT_TRY(ckpt_devices_new((const char *[]){"/job:worker/CPU:0"}, 1, &local));
    return ckpt_devices_span(group, local, &devices);
}

TEST(a_list_that_one_rank_spoils_is_refused_on_all)
{
    test_ranks ranks = {.size = 2};
    CHECK_FAILS(test_run_ranks(&ranks, span_one_name, NULL), CKPT_ERR_ARGUMENT, "twice");
    CHECK_INT(ranks.statuses[1], CKPT_ERR_ARGUMENT);
    CHECK_FAILS(test_run_ranks(&ranks, span_one_name, &ranks), CKPT_ERR_ARGUMENT, "rank 1: ");
    CHECK_INT(ranks.statuses[1], CKPT_ERR_ARGUMENT);
}

/* Values whose sum depends on the order that they are added in. */
static float awkward(size_t replica, size_t index)
{
    uint32_t bits = (uint32_t)((replica + 1) * (index + 7)) * 2654435761U;
    return (float)(int32_t)bits / (float)(1 << bits % 23);
}

static int reduce_and_broadcast(float *values, size_t length, size_t replica)
{
    size_t n = ckpt_replica_count();
    ckpt_tensor tensor = CKPT_ARRAY(CKPT_FLOAT32, values, length);
    for (size_t i = 0; i < length; i++)
        values[i] = awkward(replica, i);
    CKPT_TRY(ckpt_all_reduce(CKPT_AGGREGATE_MEAN, &tensor, &tensor));
    for (size_t i = 0; i < length; i++) {
        float total = 0;
        for (size_t r = 0; r < n; r++)
            total += awkward(r, i);
        EXPECT(values[i] == total / (float)n);
        values[i] = awkward(replica, i);
    }
    CKPT_TRY(ckpt_broadcast(n - 1, &tensor));
    for (size_t i = 0; i < length; i++)
        EXPECT(values[i] == awkward(n - 1, i));
    return CKPT_OK;
}

static int exchange_all_lengths(void *longest, size_t replica)
{
    const size_t lengths[] = {0, 1, 5, 20011, *(size_t *)longest};
    float *values = malloc(LONG_ROW * sizeof *values);
    int status = values ? CKPT_OK : CKPT_ERR_MEMORY;
    for (size_t i = 0; status == CKPT_OK && i < CKPT_COUNT(lengths); i++)
        status = reduce_and_broadcast(values, lengths[i], replica);
    free(values);
    return status;
}

static int exchange_on(ckpt_group *group, ckpt_devices *devices, void *longest)
{
    (void)group;
    return ckpt_replicas_run(devices, exchange_all_lengths, longest, NULL);
}

TEST(sums_across_processes_have_the_bits_of_a_sum_in_replica_order)
{
    for (uint32_t size = 1; size <= 5; size++) {
        for (int minimal = 0; minimal < 2; minimal++) {
            test_ranks ranks = {.size = size, .minimal = minimal};
            CHECK_OK(
                test_run_ranks(&ranks, span_and_call,
                               &(struct job){exchange_on, &(size_t){size == 2 ? LONG_ROW : 7}}));
            CHECK((ranks.broadcasts > 0 && ranks.all_to_alls > 0) == (size > 1 && !minimal));
        }
    }
}

static int exchange_on_subsets(ckpt_group *group, ckpt_devices *devices, void *context)
{
    (void)context;
    DEVICES shuffled = some_of(devices, 5, (size_t[]){5, 0, 2, 3, 1});
    DEVICES without_first_rank = some_of(devices, 3, (size_t[]){4, 2, 3});
    DEVICES one = some_of(devices, 1, (size_t[]){2});
    CKPT_TRY(exchange_on(group, shuffled, &(size_t){7}));
    CKPT_TRY(exchange_on(group, without_first_rank, &(size_t){7}));
    CKPT_TRY(exchange_on(group, one, &(size_t){7}));
    VARIABLE everywhere = scalar(devices, CKPT_MIRRORED, CKPT_AGGREGATE_SUM, 0);
    VARIABLE inside = scalar(without_first_rank, CKPT_MIRRORED, CKPT_AGGREGATE_SUM, 0);
    EXPECT(update_in_run(without_first_rank, ckpt_variable_add, everywhere, 1, 0) ==
               CKPT_ERR_STATE &&
           test_error_has("no replica in this run"));
    CKPT_TRY(update_in_run(without_first_rank, ckpt_variable_add, inside, 1, 1));
    EXPECT(ckpt_group_rank(group) == 0 ? isnan(value_of(inside)) : value_of(inside) == 6);
    return CKPT_OK;
}

TEST(a_subset_may_reorder_replicas_and_leave_a_process_out)
{
    on_three_ranks(exchange_on_subsets, NULL);
}

static int update_and_read(ckpt_group *group, ckpt_devices *devices, void *context)
{
    (void)group, (void)context;
    const double expected[] = {
        [CKPT_AGGREGATE_SUM] = 21, [CKPT_AGGREGATE_MEAN] = 3.5, [CKPT_AGGREGATE_FIRST] = 1};
    for (ckpt_aggregation a = CKPT_AGGREGATE_SUM; a <= CKPT_AGGREGATE_FIRST; a++) {
        for (ckpt_kind kind = CKPT_PLAIN; kind <= CKPT_SYNC_ON_READ; kind++) {
            VARIABLE v = scalar(devices, kind, a, 0);
            CKPT_TRY(update_in_run(devices, ckpt_variable_add, v, 1, 1));
            EXPECT(value_of(v) == expected[a]);
            CKPT_TRY(ckpt_variable_assign(v, FLOAT(7)));
            EXPECT(value_of(v) == 7);
        }
    }
    VARIABLE ids = NULL;
    int64_t total;
    CKPT_TRY(ckpt_variable_pack_replica_ids(devices, &ids));
    CKPT_TRY(ckpt_variable_reduce(ids, CKPT_AGGREGATE_SUM, &CKPT_LIKE(ids, &total)));
    EXPECT(total == 15);
    return CKPT_OK;
}

TEST(updates_reads_and_reductions_take_in_all_processes)
{
    on_three_ranks(update_and_read, NULL);
}

static int double_shards(void *v, size_t replica)
{
    (void)replica;
    float whole[3 * 4];
    CKPT_TRY(ckpt_variable_read(v, &CKPT_LIKE(v, whole)));
    return ckpt_variable_add(v, &CKPT_LIKE(v, whole));
}

static int gather_shards(ckpt_group *group, ckpt_devices *devices, void *context)
{
    (void)context;
    ckpt_variable_spec spec =
        *SPEC(.aggregation = CKPT_AGGREGATE_SUM, .dtype = CKPT_FLOAT32, .rank = 2,
              .shape = SHAPE(3, 4), .shard_axis = 1, .initializer = &CKPT_UNIFORM(0, 1, 9));
    VARIABLE whole = made(&spec);
    spec.kind = CKPT_SHARDED;
    spec.devices = devices;
    VARIABLE sharded = made(&spec);
    float read[3 * 4];
    CKPT_TRY(ckpt_replicas_run(devices, double_shards, sharded, NULL));
    CKPT_TRY(ckpt_variable_read(sharded, &CKPT_LIKE(sharded, read)));
    for (size_t i = 0; i < CKPT_COUNT(read); i++)
        EXPECT(fabsf(read[i] - 7 * ((float *)ckpt_variable_data(whole, 0))[i]) < 1e-5F);
    int64_t row = ckpt_group_rank(group) % 2;
    spec.components = &CKPT_COMPONENT(.replica = ckpt_devices_local_replica(devices, 0), .rank = 2,
                                      .shape = SHAPE(1, 4), .offset = SHAPE(row, 0));
    spec.component_count = 1;
    VARIABLE with_gap = made(&spec);
    EXPECT(ckpt_variable_read(with_gap, &CKPT_LIKE(with_gap, read)) == CKPT_ERR_SHAPE &&
           test_error_has("[2, 0]"));
    return CKPT_OK;
}

TEST(shards_are_gathered_from_all_processes)
{
    on_three_ranks(gather_shards, NULL);
}

struct trouble {
    enum {
        FAILS,
        RETURNS_EARLY,
        OTHER_LENGTH,
        MERGE_FAILS,
        NONE
    } kind;
    size_t culprit;
    ckpt_group *group;
};

/* The other ranks wait in a collective of their own, as a save would, and ignore its failure. */
static int agree_unless_culprit(void *const *arguments, size_t count, void **result)
{
    (void)result;
    const struct trouble *trouble = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!arguments[i])
            return ckpt_set_error(CKPT_ERR_IO, "the merge went wrong");
        trouble = arguments[i];
    }
    for (int i = 0; trouble && i < 2; i++)
        ckpt_group_agree(trouble->group, CKPT_OK);
    return CKPT_OK;
}

static int make_trouble(void *context, size_t replica)
{
    const struct trouble *trouble = context;
    unsigned kind = replica == trouble->culprit ? trouble->kind : NONE;
    float values[2] = {0};
    CKPT_TRY(ckpt_merge_call(NULL, NULL, NULL));
    if (kind == FAILS || kind == RETURNS_EARLY)
        return kind == FAILS ? ckpt_set_error(CKPT_ERR_SHAPE, "the loss is NaN") : CKPT_OK;
    CKPT_TRY(ckpt_merge_call(agree_unless_culprit, kind == MERGE_FAILS ? NULL : context, NULL));
    return ckpt_all_reduce(CKPT_AGGREGATE_SUM,
                           &CKPT_ARRAY(CKPT_FLOAT32, values, 1 + (kind == OTHER_LENGTH)), NULL);
}

static int run_troubles(ckpt_group *group, ckpt_devices *devices, void *context)
{
    (void)context;
    const int statuses[] = {CKPT_ERR_SHAPE, CKPT_ERR_CONFLICT, CKPT_ERR_CONFLICT, CKPT_ERR_IO,
                            CKPT_OK};
    const char *words[] = {"the loss is NaN", "the end of the run", "of 2 float32", "went wrong",
                           ""};
    for (size_t culprit = 0; culprit < 6; culprit++) {
        for (unsigned kind = FAILS; kind <= NONE; kind++) {
            int status = ckpt_replicas_run(devices, make_trouble,
                                           &(struct trouble){kind, culprit, group}, NULL);
            EXPECT(status == statuses[kind] && test_error_has(words[kind]));
        }
    }
    DEVICES without_last_rank = some_of(devices, 3, (size_t[]){0, 1, 2});
    EXPECT(ckpt_replicas_run(without_last_rank, make_trouble, &(struct trouble){FAILS, 2, NULL},
                             NULL) == CKPT_ERR_SHAPE);
    EXPECT(ckpt_replicas_run(without_last_rank, make_trouble,
                             &(struct trouble){MERGE_FAILS, 0, NULL}, NULL) == CKPT_ERR_IO);
    return ckpt_replicas_run(without_last_rank, make_trouble, &(struct trouble){NONE, 0, NULL},
                             NULL);
}

TEST(an_error_on_one_rank_ends_the_run_on_all_and_the_next_works)
{
    on_three_ranks(run_troubles, NULL);
}

static int read_with_one_bad_rank(ckpt_group *group, void *context)
{
    (void)context;
    DEVICES local = cpus(1);
    DEVICES devices = NULL;
    uint32_t rank = ckpt_group_rank(group);
    float value = 1, read;
    remote_matrix matrix = {&value, 1, rank == 1};
    ckpt_component component = remote_component(&matrix, rank);
    CKPT_TRY(ckpt_devices_span(group, local, &devices));
    VARIABLE v = made(SPEC(.kind = CKPT_SYNC_ON_READ, .aggregation = CKPT_AGGREGATE_SUM,
                           .dtype = CKPT_FLOAT32, .rank = 2, .shape = SHAPE(1, 1),
                           .devices = devices, .components = &component, .component_count = 1));
    EXPECT(ckpt_variable_read(v, &CKPT_LIKE(v, &read)) == CKPT_ERR_IO &&
           test_error_has("rank 1: the accelerator"));
    matrix.fails = false;
    EXPECT(ckpt_variable_read(v, rank == 2 ? FLOAT(0) : &CKPT_LIKE(v, &read)) == CKPT_ERR_SHAPE &&
           test_error_has("rank 2"));
    CKPT_TRY(ckpt_variable_read(v, &CKPT_LIKE(v, &read)));
    EXPECT(read == 3);
    return CKPT_OK;
}

TEST(a_read_that_fails_on_one_rank_fails_on_all)
{
    CHECK_OK(test_run_ranks(&(test_ranks){.size = 3}, read_with_one_bad_rank, NULL));
}

static int leave_others_waiting(ckpt_group *group, ckpt_devices *devices, void *context)
{
    (void)context;
    if (ckpt_group_rank(group) == 1)
        return CKPT_OK;
    EXPECT(exchange_on(group, devices, &(size_t){1}) == CKPT_ERR_OUTCOME_UNKNOWN &&
           test_error_has("timed out"));
    EXPECT(exchange_on(group, devices, &(size_t){1}) == CKPT_ERR_OUTCOME_UNKNOWN &&
           test_error_has("unusable"));
    return CKPT_OK;
}

TEST(a_rank_that_never_arrives_ends_the_run_at_the_deadline)
{
    CHECK_OK(test_run_ranks(&(test_ranks){.size = 2, .timeout = 1}, span_and_call,
                            &(struct job){leave_others_waiting, NULL}));
}

static int draw_in_process(ckpt_group *group, ckpt_devices *devices, void *context)
{
    (void)context;
    ckpt_cursor *cursor;
    int64_t samples[8];
    ckpt_batch batch = CKPT_BATCH();
    uint32_t rank = ckpt_group_rank(group);
    CKPT_TRY(ckpt_cursor_new(
        &CKPT_CURSOR_SPEC(.sample_count = 20, .batch_size = 8, .devices = devices), &cursor));
    int status = ckpt_cursor_next(cursor, samples, 8, &batch);
    ckpt_cursor_free(cursor);
    EXPECT(status == CKPT_OK && batch.global_count == 8);
    EXPECT(batch.count == (uint64_t[]){4, 1, 3}[rank] && samples[0] == (int64_t[]){0, 4, 5}[rank]);
    return CKPT_OK;
}

TEST(each_process_gets_its_replicas_shares_of_a_batch)
{
    on_three_ranks(draw_in_process, NULL);
}
