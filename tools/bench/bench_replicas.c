/* What it costs to run replicas, to meet, and to move values between them.
 *
 * Usage: bench-replicas [REPLICAS] */
#include "measure.h"

#include <ckpt/ckpt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BYTES = 64 << 20,
    ROUNDS = 15,
    REPEATS = 20000,
    VARIABLES = 100000
};

struct bench {
    ckpt_devices *devices;
    ckpt_variable *values, *copies, *weights;
};

static double time_run(struct bench *bench, ckpt_replica_fn function)
{
    double start = now();
    must(ckpt_replicas_run(bench->devices, function, bench, NULL));
    return now() - start;
}

static ckpt_variable *make_large(const struct bench *bench, ckpt_kind kind, ckpt_dtype dtype)
{
    ckpt_variable *variable;
    int64_t length = BYTES / (int64_t)ckpt_dtype_size(dtype);
    must(ckpt_variable_new(&CKPT_VARIABLE_SPEC(.kind = kind, .aggregation = CKPT_AGGREGATE_MEAN,
                                               .dtype = dtype, .rank = 1, .shape = &length,
                                               .devices = bench->devices,
                                               .initializer = &CKPT_UNIFORM(1e-4, 2e-4, 1)),
                           &variable));
    return variable;
}

static int copy_own(void *context, size_t replica)
{
    const struct bench *bench = context;
    memcpy(ckpt_variable_data(bench->copies, replica), ckpt_variable_data(bench->values, replica),
           BYTES);
    return CKPT_OK;
}

static int all_reduce_own(void *context, size_t replica)
{
    const struct bench *bench = context;
    ckpt_tensor own = CKPT_LIKE(bench->values, ckpt_variable_data(bench->values, replica));
    return ckpt_all_reduce(CKPT_AGGREGATE_SUM, &own, &own);
}

static int update_weights(void *context, size_t replica)
{
    const struct bench *bench = context;
    return ckpt_variable_subtract(
        bench->weights, &CKPT_LIKE(bench->weights, ckpt_variable_data(bench->copies, replica)));
}

static double time_serial_copies(struct bench *bench)
{
    double start = now();
    for (size_t replica = 0; replica < ckpt_devices_count(bench->devices); replica++)
        copy_own(bench, replica);
    return now() - start;
}

static void print_ratio(const char *label, const series *ours, const series *baseline)
{
    series ratio = series_ratio(ours, baseline);
    series_print(label, &ratio, "times");
}

static void measure_bulk(struct bench *bench, ckpt_dtype dtype)
{
    series serial = {0}, parallel = {0}, reduce = {0}, update = {0};
    bench->values = make_large(bench, CKPT_PER_REPLICA, dtype);
    bench->copies = make_large(bench, CKPT_PER_REPLICA, dtype);
    bench->weights = make_large(bench, CKPT_MIRRORED, dtype);
    for (int round = 0; round < ROUNDS; round++) {
        series_add(&serial, 1e3 * time_serial_copies(bench));
        series_add(&parallel, 1e3 * time_run(bench, copy_own));
        series_add(&reduce, 1e3 * time_run(bench, all_reduce_own));
        series_add(&update, 1e3 * time_run(bench, update_weights));
    }
    printf("\n64 MiB of %s on each replica\n", ckpt_dtype_name(dtype));
    series_print("memcpy of each replica's bytes, in turn", &serial, "ms");
    series_print("memcpy of each replica's bytes, all at once", &parallel, "ms");
    series_print("all-reduce in place", &reduce, "ms");
    series_print("subtracting the mean from a mirrored variable", &update, "ms");
    print_ratio("all-reduce / memcpy in turn", &reduce, &serial);
    print_ratio("all-reduce / memcpy all at once", &reduce, &parallel);
    ckpt_variable_free(bench->values);
    ckpt_variable_free(bench->copies);
    ckpt_variable_free(bench->weights);
}

static int do_nothing(void *context, size_t replica)
{
    (void)context, (void)replica;
    return CKPT_OK;
}

static int merge_nothing(void *const *arguments, size_t count, void **result)
{
    (void)arguments, (void)count, (void)result;
    return CKPT_OK;
}

static int merge_often(void *context, size_t replica)
{
    (void)context, (void)replica;
    int status = CKPT_OK;
    for (int i = 0; i < REPEATS && status == CKPT_OK; i++)
        status = ckpt_merge_call(merge_nothing, NULL, NULL);
    return status;
}

static int all_reduce_often(void *context, size_t replica)
{
    (void)context;
    float value = (float)replica;
    ckpt_tensor scalar = CKPT_SCALAR(CKPT_FLOAT32, &value);
    int status = CKPT_OK;
    for (int i = 0; i < REPEATS && status == CKPT_OK; i++)
        status = ckpt_all_reduce(CKPT_AGGREGATE_MEAN, &scalar, &scalar);
    return status;
}

static double time_creation(const struct bench *bench)
{
    static ckpt_variable *variables[VARIABLES];
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32, .rank = 1,
                           .shape = (int64_t[]){16}, .devices = bench->devices);
    double start = now();
    for (size_t i = 0; i < VARIABLES; i++)
        must(ckpt_variable_new(&spec, &variables[i]));
    for (size_t i = 0; i < VARIABLES; i++)
        ckpt_variable_free(variables[i]);
    return now() - start;
}

static void measure_overheads(struct bench *bench)
{
    series run = {0}, merge = {0}, reduce = {0}, creation = {0};
    for (int round = 0; round < ROUNDS / 3; round++) {
        double total = 0;
        for (int i = 0; i < REPEATS; i++)
            total += time_run(bench, do_nothing);
        series_add(&run, 1e6 * total / REPEATS);
        series_add(&merge, 1e6 * time_run(bench, merge_often) / REPEATS);
        series_add(&reduce, 1e6 * time_run(bench, all_reduce_often) / REPEATS);
        series_add(&creation, 1e6 * time_creation(bench) / VARIABLES);
    }
    series_print("an empty run", &run, "us");
    series_print("a merge call", &merge, "us");
    series_print("an all-reduce of one number", &reduce, "us");
    series_print("making and freeing a small mirrored variable", &creation, "us");
}

int main(int argc, char **argv)
{
    struct bench bench = {0};
    must(ckpt_devices_cpu(argc > 1 ? strtoul(argv[1], NULL, 10) : 2, &bench.devices));
    printf("%zu replicas\n", ckpt_devices_count(bench.devices));
    measure_overheads(&bench);
    measure_bulk(&bench, CKPT_FLOAT32);
    measure_bulk(&bench, CKPT_BFLOAT16);
    ckpt_devices_free(bench.devices);
    return 0;
}
