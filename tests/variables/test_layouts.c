/* Components and tensors: where their memory is, and what is refused. */
#include "helpers.h"

TEST(an_even_split_keeps_empty_shards_and_aligns_its_memory)
{
    DEVICES devices = cpus(4);
    const int64_t cases[][5] = {{10, 3, 3, 2, 2}, {2, 1, 1, 0, 0}, {0, 0, 0, 0, 0}};
    for (size_t c = 0; c < CKPT_COUNT(cases); c++) {
        VARIABLE v =
            made(SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_INT8, .rank = 2,
                      .shape = SHAPE(3, cases[c][0]), .shard_axis = 1, .devices = devices));
        int64_t offset = 0;
        CHECK_INT(ckpt_variable_component_count(v), 4);
        for (size_t i = 0; i < 4; offset += cases[c][++i]) {
            ckpt_component shard = CKPT_COMPONENT();
            CHECK_OK(ckpt_variable_component(v, i, &shard));
            CHECK(shard.replica == i && shard.offset[1] == offset &&
                  shard.shape[1] == cases[c][i + 1]);
            CHECK(shard.data && (uintptr_t)shard.data % 64 == 0);
        }
    }
}

TEST(given_components_are_ordered_by_replica_whatever_their_struct_size)
{
    DEVICES devices = cpus(2);
    float memory[] = {0, 1, 2, 3};
    struct {
        ckpt_component known;
        uint64_t later;
    } given[4];
    for (int64_t i = 0; i < 4; i++) {
        static const int64_t offsets[] = {0, 1, 2, 3}, one = 1;
        given[i].known = CKPT_COMPONENT(.replica = i % 2 == 0, .rank = 1, .shape = &one,
                                        .offset = &offsets[i], .data = &memory[i]);
        given[i].known.struct_size = sizeof *given;
        given[i].later = 0;
    }
    VARIABLE v =
        made(SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(4),
                  .devices = devices, .components = &given->known, .component_count = 4));
    CHECK_TEXT(components(v), "[1]; [3]; [0]; [2]");
    CHECK_OK(ckpt_set_current_device("CPU:1"));
    void *current = ckpt_variable_data(v, CKPT_CURRENT);
    CHECK_OK(ckpt_set_current_device(NULL));
    CHECK(current == memory && !ckpt_variable_data(v, 4));
}

static int try_components(ckpt_kind kind, size_t count, const ckpt_component *given)
{
    DEVICES devices = cpus(2);
    VARIABLE v = NULL;
    return ckpt_variable_new(SPEC(.kind = kind, .dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(4),
                                  .devices = devices, .components = given,
                                  .component_count = count),
                             &v);
}

TEST(components_that_do_not_fit_are_refused)
{
    ckpt_component first = CKPT_COMPONENT(),
                   short_one = CKPT_COMPONENT(.replica = 1, .rank = 1, .shape = SHAPE(3));
    ckpt_component both = remote_component(NULL, 0);
    both.data = &both;
    CHECK_OK(try_components(CKPT_PER_REPLICA, 2, (ckpt_component[]){first, short_one}));
    CHECK_FAILS(try_components(CKPT_MIRRORED, 2, (ckpt_component[]){first, short_one}),
                CKPT_ERR_SHAPE, "component 1: its shape [3]");
    CHECK_FAILS(try_components(CKPT_MIRRORED, 1, &first), CKPT_ERR_ARGUMENT,
                "1 components were given for 2");
    CHECK_FAILS(try_components(CKPT_MIRRORED, 2, (ckpt_component[]){first, first}),
                CKPT_ERR_ARGUMENT, "two components are for replica 0");
    CHECK_FAILS(try_components(CKPT_PLAIN, 1, &short_one), CKPT_ERR_ARGUMENT, "no replica 1");
    CHECK_FAILS(try_components(CKPT_PLAIN, 1, &both), CKPT_ERR_ARGUMENT, "both data and callbacks");
    CHECK_FAILS(try_components(CKPT_SHARDED, 1, &CKPT_COMPONENT(.offset = SHAPE(1))),
                CKPT_ERR_SHAPE, "not inside");
    ckpt_variable *v;
    CHECK_FAILS(ckpt_variable_new(SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_INT8), &v),
                CKPT_ERR_SHAPE, "no axis 0");
    CHECK_FAILS(ckpt_variable_new(SPEC(.dtype = CKPT_INT8, .rank = 1, .shape = SHAPE(-1)), &v),
                CKPT_ERR_SHAPE, "negative");
}

TEST(shards_with_a_gap_cannot_be_read_as_a_whole)
{
    ckpt_component shard = CKPT_COMPONENT(.rank = 1, .shape = SHAPE(1));
    VARIABLE gap = made(SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_FLOAT32, .rank = 1,
                             .shape = SHAPE(2), .components = &shard, .component_count = 1));
    VARIABLE twice =
        made(SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(1),
                  .components = (ckpt_component[]){shard, shard}, .component_count = 2));
    CHECK_FAILS(ckpt_variable_read(gap, &FLOATS(0, 0)), CKPT_ERR_SHAPE, "[1]");
    CHECK_OK(ckpt_variable_read(twice, &FLOATS(0)));
}

enum {
    ROWS = 37,
    COLUMNS = 701,
    AREA = ROWS * COLUMNS
};

static int add_ramp(void *variable, size_t replica)
{
    static _Thread_local float backwards[AREA];
    for (size_t i = 0; i < AREA; i++)
        backwards[AREA - 1 - i] = (float)(replica * i);
    ckpt_tensor value = CKPT_LIKE(variable, &backwards[AREA - 1]);
    value.strides = SHAPE(-4 * COLUMNS, -4);
    return ckpt_variable_add(variable, &value);
}

TEST(strided_and_callback_memory_is_updated_like_any_other)
{
    static float transposed[COLUMNS][ROWS], far[AREA], read[AREA];
    DEVICES devices = cpus(3);
    remote_matrix matrix = {far, COLUMNS, false};
    ckpt_component given[] = {
        remote_component(&matrix, 0),
        CKPT_COMPONENT(.replica = 1, .data = transposed, .strides = SHAPE(4, 4 * ROWS)),
        CKPT_COMPONENT(.replica = 2)};
    VARIABLE v =
        made(SPEC(.kind = CKPT_MIRRORED, .aggregation = CKPT_AGGREGATE_MEAN, .dtype = CKPT_FLOAT32,
                  .rank = 2, .shape = SHAPE(ROWS, COLUMNS), .devices = devices, .components = given,
                  .component_count = 3, .initializer = &CKPT_CONSTANT(0.5)));
    CHECK_OK(ckpt_replicas_run(devices, add_ramp, v, NULL));
    CHECK_OK(ckpt_variable_read(v, &CKPT_LIKE(v, read)));
    const float *owned = ckpt_variable_data(v, 2);
    size_t wrong = 0;
    for (size_t i = 0; i < AREA; i++)
        wrong += far[i] != (float)i + 0.5F || read[i] != far[i] || owned[i] != far[i] ||
                 transposed[i % COLUMNS][i / COLUMNS] != far[i];
    CHECK_INT(wrong, 0);
    CHECK(!ckpt_variable_data(v, 0));
    matrix.fails = true;
    CHECK_FAILS(ckpt_replicas_run(devices, add_ramp, v, NULL), CKPT_ERR_IO, "accelerator is gone");
}

TEST(a_resizable_variable_takes_the_shape_that_it_is_assigned)
{
    DEVICES devices = cpus(2);
    VARIABLE v = made(SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32, .devices = devices,
                           .flags = CKPT_VARIABLE_RESIZABLE));
    CHECK_OK(ckpt_variable_assign(v, &FLOATS(1, 2, 3)));
    CHECK_OK(ckpt_variable_assign(v, &CKPT_ARRAY(CKPT_FLOAT32, ckpt_variable_data(v, 0), 2)));
    CHECK_TEXT(components(v), "[1, 2]; [1, 2]");
    CHECK(ckpt_variable_rank(v) == 1 && ckpt_variable_shape(v)[0] == 2);
}

TEST(a_tensor_copy_converts_and_follows_strides)
{
    int16_t from[] = {1, 2, 3, 4, 5, 6};
    double to[6];
    char text[64];
    ckpt_tensor source = CKPT_TENSOR(.dtype = CKPT_INT16, .rank = 2, .shape = SHAPE(2, 3),
                                     .data = from, .strides = SHAPE(2, 4));
    ckpt_tensor target =
        CKPT_TENSOR(.dtype = CKPT_FLOAT64, .rank = 2, .shape = source.shape, .data = to);
    CHECK_OK(ckpt_tensor_copy(&target, &source));
    CHECK_OK(ckpt_tensor_format(&target, text, sizeof text));
    CHECK_TEXT(text, "[[1, 3, 5], [2, 4, 6]]");
    CHECK_INT(ckpt_tensor_count(&target), 6);
    CHECK_FAILS(ckpt_tensor_copy(&target, &FLOATS(1)), CKPT_ERR_SHAPE, "[2, 3]");
    target.strides = SHAPE(0, 8);
    CHECK_FAILS(ckpt_tensor_copy(&target, &source), CKPT_ERR_ARGUMENT, "stride of 0");
    CHECK_FAILS(ckpt_tensor_copy(&CKPT_SCALAR(CKPT_INT8, NULL), FLOAT(1)), CKPT_ERR_ARGUMENT,
                "NULL");
}

TEST(floats_are_written_with_the_fewest_digits_that_identify_them)
{
    char text[80];
    CHECK_OK(
        ckpt_tensor_format(&FLOATS(0.1F, 100, 1e20F, 1.0F / 3, -INFINITY, NAN), text, sizeof text));
    CHECK_TEXT(text, "[0.1, 100, 1e+20, 0.33333334, -inf, nan]");
    CHECK_OK(
        ckpt_tensor_format(&CKPT_SCALAR(CKPT_COMPLEX64, ((float[]){1, 2.5F})), text, sizeof text));
    CHECK_TEXT(text, "1+2.5i");
    CHECK_FAILS(ckpt_tensor_format(FLOAT(1), text, 3), CKPT_ERR_ARGUMENT, "at least 4");
}
