#include "helpers.h"

TEST(packing_and_unpacking_take_snapshots)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        float numbers[MOST_REPLICAS];
        ckpt_tensor values[MOST_REPLICAS];
        for (size_t i = 0; i < n; i++) {
            numbers[i] = (float)i + 1;
            values[i] = CKPT_SCALAR(CKPT_FLOAT32, &numbers[i]);
        }
        VARIABLE packed = NULL;
        CHECK_OK(ckpt_variable_pack(devices, NULL, values, n, &packed));
        memset(numbers, 0, sizeof numbers);
        for (size_t i = 0; i < n; i++) {
            VARIABLE one = NULL;
            CHECK_OK(ckpt_variable_unpack(packed, i, &one));
            *(float *)ckpt_variable_data(packed, i) = -1;
            CHECK_INT(value_of(one), i + 1);
            CHECK_TEXT(ckpt_devices_name(ckpt_variable_devices(one), 0),
                       ckpt_devices_name(devices, i));
        }
    }
}

TEST(packing_the_values_of_variables_takes_a_snapshot)
{
    DEVICES devices = cpus(2);
    VARIABLE a = scalar(NULL, CKPT_PLAIN, CKPT_AGGREGATE_NONE, 1);
    VARIABLE b = scalar(NULL, CKPT_PLAIN, CKPT_AGGREGATE_NONE, 2);
    VARIABLE packed = NULL;
    ckpt_tensor values[] = {CKPT_TENSOR(), CKPT_TENSOR()};
    CHECK_OK(ckpt_variable_tensor(a, 0, &values[0]));
    CHECK_OK(ckpt_variable_tensor(b, 0, &values[1]));
    CHECK_OK(ckpt_variable_pack(devices, NULL, values, 2, &packed));
    CHECK_OK(ckpt_variable_assign(a, FLOAT(5)));
    CHECK_OK(ckpt_variable_add(b, FLOAT(5)));
    CHECK_TEXT(components(packed), "1; 2");
    CHECK(!ckpt_variable_is_packed_handle(packed));
}

static int take_argument(void *packed, size_t replica)
{
    (void)replica;
    return ckpt_replica_argument(packed, &CKPT_TENSOR());
}

TEST(an_unpacked_value_is_refused_with_a_short_quote)
{
    DEVICES devices = cpus(2);
    DEVICES three = cpus(3);
    VARIABLE large = made(SPEC(.dtype = CKPT_FLOAT32, .rank = 2, .shape = SHAPE(100, 100),
                               .initializer = &CKPT_CONSTANT(7)));
    VARIABLE ids = NULL;
    ckpt_variable *packed;
    CHECK_FAILS(ckpt_replicas_run(devices, take_argument, large, NULL), CKPT_ERR_ARGUMENT,
                "pack it first");
    const char *quote = strstr(ckpt_last_error(), "[[7, 7, 7");
    CHECK(quote && strlen(quote) == 150 && strcmp(quote + 147, "...") == 0);
    CHECK_FAILS(ckpt_variable_reduce(large, CKPT_AGGREGATE_SUM, FLOAT(0)), CKPT_ERR_ARGUMENT,
                "pack it first");
    CHECK_OK(ckpt_variable_pack_replica_ids(three, &ids));
    CHECK_FAILS(ckpt_replicas_run(devices, take_argument, ids, NULL), CKPT_ERR_ARGUMENT,
                "each of 2 replicas is due, so pack that many first with ckpt_variable_pack(); got "
                "3: 0, 1, 2");
    CHECK_FAILS(ckpt_variable_pack(devices, NULL, &FLOATS(5, 6), 1, &packed), CKPT_ERR_ARGUMENT,
                "got 1: [5, 6]");
    ckpt_tensor mixed[] = {*FLOAT(1), CKPT_SCALAR(CKPT_INT32, &(int32_t){1})};
    CHECK_FAILS(ckpt_variable_pack(devices, NULL, mixed, 2, &packed), CKPT_ERR_DTYPE,
                "float32 and int32");
}

TEST(packed_shapes_may_differ)
{
    DEVICES devices = cpus(2);
    VARIABLE lengths = NULL;
    VARIABLE ranks = NULL;
    VARIABLE alike = NULL;
    uint32_t rank;
    int64_t shape[CKPT_MAX_RANK];
    CHECK_OK(
        ckpt_variable_pack(devices, NULL, (ckpt_tensor[]){FLOATS(1, 2), FLOATS(5)}, 2, &lengths));
    CHECK_TEXT(components(lengths), "[1, 2]; [5]");
    CHECK_OK(ckpt_variable_common_shape(lengths, &rank, shape));
    CHECK(rank == 1 && shape[0] == CKPT_UNKNOWN_EXTENT);
    CHECK_FAILS(ckpt_variable_reduce(lengths, CKPT_AGGREGATE_SUM, &FLOATS(0, 0)), CKPT_ERR_SHAPE,
                "[1]");
    CHECK_OK(
        ckpt_variable_pack(devices, NULL, (ckpt_tensor[]){FLOATS(1, 2), FLOATS(5, 6)}, 2, &alike));
    CHECK_OK(ckpt_variable_common_shape(alike, &rank, shape));
    CHECK(rank == 1 && shape[0] == 2);
    CHECK_OK(
        ckpt_variable_pack(devices, NULL, (ckpt_tensor[]){FLOATS(1, 2), *FLOAT(5)}, 2, &ranks));
    CHECK_TEXT(components(ranks), "[1, 2]; 5");
    CHECK_FAILS(ckpt_variable_common_shape(ranks, &rank, shape), CKPT_ERR_SHAPE, "[2] and []");
}

TEST(text_shows_the_values_and_the_devices)
{
    DEVICES devices = cpus(2);
    VARIABLE packed = NULL;
    char text[200];
    CHECK_OK(
        ckpt_variable_pack(devices, NULL, (ckpt_tensor[]){FLOATS(5, 6), FLOATS(6, 7)}, 2, &packed));
    CHECK_OK(ckpt_variable_format(packed, text, sizeof text));
    CHECK_TEXT(text, "{" CPU(0) ": [5, 6], " CPU(1) ": [6, 7]}");
    CHECK_OK(ckpt_variable_format(packed, text, 10));
    CHECK_TEXT(text, "{/job:...");
}

/* A handle over the variables 1, 2, 3 and so on, which only it keeps alive. */
static ckpt_variable *handle_over(ckpt_devices *devices, ckpt_variable **variables)
{
    ckpt_variable *handle;
    size_t count = ckpt_devices_count(devices);
    for (size_t i = 0; i < count; i++) {
        DEVICES one = some_of(devices, 1, &i);
        variables[i] = scalar(one, CKPT_PLAIN, CKPT_AGGREGATE_NONE, (double)i + 1);
    }
    CHECK_OK(ckpt_variable_pack_handles(devices, NULL, variables, count, &handle));
    for (size_t i = 0; i < count; i++)
        ckpt_variable_free(variables[i]);
    return handle;
}

TEST(a_packed_handle_resolves_to_the_current_devices_variable)
{
    FOR_EACH_COUNT (n) {
        DEVICES devices = cpus(n);
        ckpt_variable *variables[MOST_REPLICAS], *none;
        VARIABLE handle = handle_over(devices, variables);
        CHECK(ckpt_variable_is_packed_handle(handle));
        for (size_t i = 0; i <= n; i++) {
            VARIABLE resolved = NULL;
            CHECK_OK(ckpt_set_current_device(ckpt_devices_name(devices, i)));
            CHECK_OK(ckpt_variable_bind(handle, CKPT_CURRENT, &resolved));
            CHECK(resolved == variables[i % n] && !ckpt_variable_is_packed_handle(resolved));
            CHECK_INT(value_of(handle), i % n + 1);
        }
        CHECK_OK(ckpt_set_current_device("CPU:12"));
        CHECK_FAILS(ckpt_variable_bind(handle, CKPT_CURRENT, &none), CKPT_ERR_NOT_FOUND, CPU(12));
        CHECK_FAILS(ckpt_variable_read(handle, FLOAT(0)), CKPT_ERR_NOT_FOUND, CPU(12));
        CHECK_FAILS(ckpt_variable_add(handle, FLOAT(1)), CKPT_ERR_NOT_FOUND, CPU(12));
        CHECK_OK(ckpt_set_current_device(NULL));
    }
}

TEST(updates_through_a_packed_handle_reach_one_variable)
{
    DEVICES devices = cpus(2);
    ckpt_variable *variables[2];
    VARIABLE handle = handle_over(devices, variables);
    CHECK_OK(update_in_run(devices, ckpt_variable_assign, handle, 2, 0));
    CHECK_OK(update_in_run(devices, ckpt_variable_add, handle, 1, 0));
    CHECK_TEXT(components(handle), "3; 3");
    CHECK_OK(ckpt_set_current_device("CPU:0"));
    CHECK_OK(ckpt_variable_add(handle, FLOAT(3)));
    CHECK_OK(ckpt_variable_subtract(handle, FLOAT(1)));
    CHECK_OK(ckpt_set_current_device("CPU:1"));
    CHECK_OK(ckpt_variable_subtract(handle, FLOAT(4)));
    CHECK_OK(ckpt_variable_subtract(handle, FLOAT(2)));
    CHECK_OK(ckpt_set_current_device(NULL));
    CHECK(value_of(variables[0]) == 5 && value_of(variables[1]) == -3);
}

TEST(a_bound_handle_ignores_the_current_device)
{
    DEVICES devices = cpus(2);
    const char *current[] = {NULL, "CPU:0", "CPU:1", "GPU:3"};
    for (size_t i = 0; i < 2 * CKPT_COUNT(current); i++) {
        ckpt_variable *variables[2];
        VARIABLE handle = i % 2 ? handle_over(devices, variables)
                                : scalar(devices, CKPT_MIRRORED, CKPT_AGGREGATE_SUM, 0);
        VARIABLE first = NULL;
        VARIABLE second = NULL;
        set_components(handle, (double[]){1, 2});
        CHECK_OK(ckpt_variable_bind(handle, 0, &first));
        CHECK_OK(ckpt_variable_bind(handle, 1, &second));
        CHECK_OK(ckpt_set_current_device(current[i / 2]));
        CHECK_OK(ckpt_variable_assign(second, FLOAT(3)));
        CHECK_OK(ckpt_variable_add(first, FLOAT(3)));
        CHECK_OK(ckpt_set_current_device(NULL));
        CHECK_TEXT(components(handle), "4; 3");
    }
}

TEST(memory_that_may_move_is_never_shared)
{
    DEVICES devices = cpus(1);
    VARIABLE resizable = made(SPEC(.dtype = CKPT_UINT8, .flags = CKPT_VARIABLE_RESIZABLE));
    VARIABLE mirrored = scalar(devices, CKPT_MIRRORED, CKPT_AGGREGATE_NONE, 0);
    ckpt_variable *handle;
    CHECK_FAILS(ckpt_variable_bind(resizable, 0, &handle), CKPT_ERR_ARGUMENT, "resizable");
    CHECK_FAILS(ckpt_variable_pack_handles(devices, NULL, &resizable, 1, &handle),
                CKPT_ERR_ARGUMENT, "resizable");
    CHECK_FAILS(ckpt_variable_pack_handles(devices, NULL, &mirrored, 1, &handle), CKPT_ERR_ARGUMENT,
                "only plain");
}
