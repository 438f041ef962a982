#include "helpers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int describe_self(void *packed, size_t replica)
{
    ckpt_devices *devices = ckpt_variable_devices(packed);
    ckpt_tensor argument = CKPT_TENSOR();
    EXPECT(ckpt_in_replica() && ckpt_replica_id() == replica);
    EXPECT(strcmp(ckpt_current_device(), ckpt_devices_name(devices, replica)) == 0);
    EXPECT(ckpt_set_current_device("CPU:0") == CKPT_ERR_STATE);
    CKPT_TRY(ckpt_replica_argument(packed, &argument));
    return ckpt_replica_return(FLOAT(100 * ckpt_replica_count() + *(int64_t *)argument.data));
}

TEST(replicas_know_themselves_and_return_a_packed_value)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE ids = NULL;
        VARIABLE result = NULL;
        CHECK_OK(ckpt_variable_pack_replica_ids(devices, &ids));
        CHECK_OK(ckpt_replicas_run(devices, describe_self, ids, &result));
        CHECK(ckpt_variable_kind(result) == CKPT_PER_REPLICA &&
              ckpt_variable_devices(result) == devices);
        for (size_t i = 0; i < n; i++)
            CHECK_INT(component(result, i), 100 * n + i);
        CHECK(!ckpt_in_replica() && ckpt_replica_count() == 1 && !ckpt_current_device());
    }
}

struct roll {
    atomic_size_t arrived;
    size_t runs[MOST_REPLICAS];
};

/* None can return until all have started, and none calls the library meanwhile. */
static int wait_for_all(void *context, size_t replica)
{
    static _Thread_local size_t runs_on_thread;
    struct roll *roll = context;
    roll->runs[replica] = ++runs_on_thread;
    for (roll->arrived++; roll->arrived < MOST_REPLICAS;)
        sched_yield();
    return CKPT_OK;
}

TEST(replicas_run_at_once_on_threads_that_persist)
{
    DEVICES devices = cpus(MOST_REPLICAS);
    for (size_t run = 1; run <= 3; run++) {
        struct roll roll = {0};
        CHECK_OK(ckpt_replicas_run(devices, wait_for_all, &roll, NULL));
        for (size_t i = 0; i < MOST_REPLICAS; i++)
            CHECK_INT(roll.runs[i], run);
    }
}

struct merging {
    size_t merges, total, numbers[MOST_REPLICAS];
    pthread_t caller;
};

static _Thread_local struct merging *led;

static int add_up(void *const *arguments, size_t count, void **result)
{
    EXPECT(!ckpt_in_replica() && !ckpt_current_device() &&
           pthread_equal(led->caller, pthread_self()));
    led->merges++;
    led->total = 0;
    for (size_t i = 0; i < count; i++) {
        EXPECT(arguments[i] == &led->numbers[i]);
        led->total += led->numbers[i];
    }
    *result = &led->total;
    return CKPT_OK;
}

static int merge_often(void *context, size_t replica)
{
    struct merging *merging = context;
    size_t n = ckpt_replica_count();
    for (size_t round = 0; round < 50; round++) {
        void *total;
        merging->numbers[replica] = round + replica;
        CKPT_TRY(ckpt_merge_call(add_up, &merging->numbers[replica], &total));
        EXPECT(*(size_t *)total == n * round + n * (n - 1) / 2 && ckpt_replica_id() == replica);
    }
    return CKPT_OK;
}

TEST(a_merge_call_runs_once_while_all_pause)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        static struct merging merging;
        merging = (struct merging){.caller = pthread_self()};
        led = &merging;
        CHECK_OK(ckpt_replicas_run(devices, merge_often, &merging, NULL));
        CHECK_INT(merging.merges, 50);
    }
}

struct trouble {
    enum {
        NONE,
        REPLICA_FAILS,
        MERGE_FAILS,
        EXTRA_MERGE,
        MISSING_MERGE,
        OTHER_CALL
    } kind;
    size_t culprit;
};

static int fail_merge(void *const *arguments, size_t count, void **result)
{
    (void)arguments, (void)count, (void)result;
    return ckpt_set_error(CKPT_ERR_IO, "no merging today");
}

static int make_trouble(void *context, size_t replica)
{
    const struct trouble *trouble = context;
    bool is_culprit = replica == trouble->culprit;
    CKPT_TRY(ckpt_merge_call(NULL, NULL, NULL));
    if (is_culprit && trouble->kind == REPLICA_FAILS)
        return ckpt_set_error(CKPT_ERR_SHAPE, "the loss is NaN");
    if (is_culprit && trouble->kind == MISSING_MERGE)
        return CKPT_OK;
    if (is_culprit && trouble->kind == OTHER_CALL)
        return ckpt_all_reduce(CKPT_AGGREGATE_SUM, FLOAT(1), NULL);
    /* Replicas that ignore the errors must not hang, nor hide them. */
    for (int i = 0; i < 2 + (is_culprit && trouble->kind == EXTRA_MERGE); i++)
        ckpt_merge_call(trouble->kind == MERGE_FAILS ? fail_merge : NULL, NULL, NULL);
    return CKPT_OK;
}

static int run_trouble(ckpt_devices *devices, struct trouble trouble)
{
    return ckpt_replicas_run(devices, make_trouble, &trouble, NULL);
}

TEST(any_failure_ends_the_run_and_the_next_one_works)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        for (size_t r = 0; r < n; r++) {
            CHECK_FAILS(run_trouble(devices, (struct trouble){REPLICA_FAILS, r}), CKPT_ERR_SHAPE,
                        ": the loss is NaN");
            CHECK_INT(strtol(ckpt_last_error() + strlen("replica "), NULL, 10), r);
            CHECK_FAILS(run_trouble(devices, (struct trouble){MERGE_FAILS, r}), CKPT_ERR_IO,
                        "no merging today");
            for (unsigned kind = EXTRA_MERGE; kind <= OTHER_CALL && n > 1; kind++) {
                CHECK_FAILS(run_trouble(devices, (struct trouble){kind, r}), CKPT_ERR_CONFLICT,
                            "a merge call");
                CHECK(test_error_has(kind == OTHER_CALL ? "an all-reduce" : "the end of the run"));
            }
            CHECK_OK(run_trouble(devices, (struct trouble){NONE, r}));
        }
    }
}

struct reduction {
    ckpt_aggregation aggregation;
    ckpt_variable *values;
};

static int all_reduce_in_place(void *context, size_t replica)
{
    const struct reduction *reduction = context;
    ckpt_tensor mine = CKPT_TENSOR();
    CKPT_TRY(ckpt_variable_tensor(reduction->values, replica, &mine));
    return ckpt_all_reduce(reduction->aggregation, &mine, &mine);
}

static const char *all_reduced(ckpt_aggregation aggregation, ckpt_dtype dtype, size_t count,
                               const double *values)
{
    DEVICES devices = cpus(count);
    VARIABLE packed = made(SPEC(.kind = CKPT_PER_REPLICA, .dtype = dtype, .devices = devices));
    double reduced[2] = {0};
    set_components(packed, values);
    CHECK_OK(ckpt_variable_reduce(packed, aggregation, &CKPT_SCALAR(dtype, reduced)));
    CHECK_OK(ckpt_replicas_run(devices, all_reduce_in_place,
                               &(struct reduction){aggregation, packed}, NULL));
    CHECK(memcmp(reduced, ckpt_variable_data(packed, 0), ckpt_dtype_size(dtype)) == 0);
    return components(packed);
}

TEST(sums_go_in_replica_order_and_in_the_dtype)
{
    const ckpt_aggregation sum = CKPT_AGGREGATE_SUM;
    CHECK_TEXT(all_reduced(sum, CKPT_FLOAT32, 2, (double[]){-1.5, 3.5}), "2; 2");
    CHECK_TEXT(all_reduced(CKPT_AGGREGATE_MEAN, CKPT_FLOAT32, 2, (double[]){4, 9}), "6.5; 6.5");
    CHECK_TEXT(all_reduced(CKPT_AGGREGATE_FIRST, CKPT_BOOL, 2, (double[]){1, 0}), "true; true");
    CHECK_TEXT(all_reduced(sum, CKPT_FLOAT32, 3, (double[]){1e8, 1, -1e8}), "0; 0; 0");
    CHECK_TEXT(all_reduced(sum, CKPT_FLOAT32, 3, (double[]){1e8, -1e8, 1}), "1; 1; 1");
    CHECK_TEXT(all_reduced(sum, CKPT_BFLOAT16, 3, (double[]){256, 1, 1}), "256; 256; 256");
    CHECK_TEXT(all_reduced(sum, CKPT_FLOAT16, 3, (double[]){2048, 1, 1}), "2048; 2048; 2048");
    CHECK_TEXT(all_reduced(sum, CKPT_INT32, 2, (double[]){INT32_MAX, 1}),
               "-2147483648; -2147483648");
}

TEST(a_large_all_reduce_matches_a_plain_loop)
{
    enum {
        LENGTH = 50021
    };
    static float expected[LENGTH];
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE values = made(SPEC(.kind = CKPT_PER_REPLICA, .dtype = CKPT_FLOAT32, .rank = 1,
                                    .shape = SHAPE(LENGTH), .devices = devices,
                                    .initializer = &CKPT_NORMAL(0, 1, 5)));
        for (size_t i = 0; i < LENGTH; i++) {
            float total = 0;
            for (size_t r = 0; r < n; r++)
                total += ((float *)ckpt_variable_data(values, r))[i];
            expected[i] = total / (float)n;
        }
        CHECK_OK(ckpt_replicas_run(devices, all_reduce_in_place,
                                   &(struct reduction){CKPT_AGGREGATE_MEAN, values}, NULL));
        for (size_t r = 0; r < n; r++)
            CHECK(memcmp(ckpt_variable_data(values, r), (char *)expected, sizeof expected) == 0);
    }
}

static int reduce_unlike_shapes(void *context, size_t replica)
{
    (void)context;
    float values[6] = {0};
    return ckpt_all_reduce(CKPT_AGGREGATE_SUM,
                           &CKPT_TENSOR(.dtype = CKPT_FLOAT32, .rank = 2,
                                        .shape = replica ? SHAPE(2, 3) : SHAPE(3, 2),
                                        .data = values),
                           NULL);
}

TEST(a_reduction_that_makes_no_sense_is_refused)
{
    DEVICES devices = cpus(2);
    CHECK_FAILS(ckpt_replicas_run(devices, reduce_unlike_shapes, NULL, NULL), CKPT_ERR_CONFLICT,
                "shapes");
    CHECK_FAILS(ckpt_all_reduce(CKPT_AGGREGATE_NONE, FLOAT(1), NULL), CKPT_ERR_ARGUMENT, "none");
    CHECK_FAILS(ckpt_all_reduce(CKPT_AGGREGATE_MEAN, &CKPT_SCALAR(CKPT_INT8, "a"), NULL),
                CKPT_ERR_DTYPE, "int8");
    CHECK_FAILS(ckpt_all_reduce(CKPT_AGGREGATE_SUM, FLOAT(1), &FLOATS(0)), CKPT_ERR_SHAPE, "[1]");
    CHECK_FAILS(ckpt_broadcast(1, FLOAT(1)), CKPT_ERR_ARGUMENT, "no replica 1");
}

static int broadcast_triple(void *root, size_t replica)
{
    float held = replica == *(size_t *)root ? 2 : 0, sent = 3 * held;
    CKPT_TRY(ckpt_broadcast(*(size_t *)root, &CKPT_SCALAR(CKPT_FLOAT32, &sent)));
    EXPECT(sent == 6);
    return CKPT_OK;
}

TEST(a_broadcast_reaches_every_replica)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        for (size_t root = 0; root < n; root++)
            CHECK_OK(ckpt_replicas_run(devices, broadcast_triple, &root, NULL));
    }
}

TEST(ten_additions_on_each_replica_reduce_to_ten_times_the_count)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        VARIABLE counts = scalar(devices, CKPT_PER_REPLICA, CKPT_AGGREGATE_NONE, 0);
        float total = 0;
        for (int i = 0; i < 10; i++)
            CHECK_OK(update_in_run(devices, ckpt_variable_add, counts, 1, 0));
        CHECK_OK(
            ckpt_variable_reduce(counts, CKPT_AGGREGATE_SUM, &CKPT_SCALAR(CKPT_FLOAT32, &total)));
        CHECK_INT(total, 10 * n);
    }
}

static int run_again(void *devices, size_t replica)
{
    return devices        ? ckpt_replicas_run(devices, run_again, NULL, NULL)
           : replica == 0 ? ckpt_replica_return(FLOAT(1))
                          : CKPT_OK;
}

TEST(runs_do_not_nest_and_a_result_needs_every_replica)
{
    DEVICES devices = cpus(2);
    ckpt_variable *result;
    CHECK_FAILS(ckpt_replicas_run(devices, run_again, devices, NULL), CKPT_ERR_STATE,
                "inside another");
    CHECK_FAILS(ckpt_replicas_run(devices, run_again, NULL, &result), CKPT_ERR_STATE,
                "replica 1 did not");
    CHECK_FAILS(ckpt_replica_return(FLOAT(1)), CKPT_ERR_STATE, "only a replica");
}

static void *run_many(void *devices)
{
    for (int i = 0; i < 100; i++)
        if (ckpt_replicas_run(devices, broadcast_triple, &(size_t){1}, NULL) != CKPT_OK)
            return NULL;
    return devices;
}

TEST(threads_may_run_on_one_list_at_the_same_time)
{
    DEVICES devices = cpus(3);
    pthread_t thread;
    void *theirs;
    CHECK(pthread_create(&thread, NULL, run_many, devices) == 0);
    void *ours = run_many(devices);
    CHECK(pthread_join(thread, &theirs) == 0 && ours && theirs);
}

/* ThreadSanitizer cannot follow the child of a process with threads. */
#ifndef __SANITIZE_THREAD__
TEST(a_forked_child_runs_on_new_threads)
{
    DEVICES devices = cpus(2);
    int outcome;
    CHECK(run_many(devices));
    pid_t child = fork();
    if (child == 0)
        _exit(run_many(devices) ? 0 : 1);
    CHECK(child > 0 && waitpid(child, &outcome, 0) == child);
    CHECK_INT(outcome, 0);
}
#endif
