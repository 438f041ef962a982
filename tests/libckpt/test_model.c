#include "support/harness.h"

#include <ckpt/ckpt.h>
#include <stdlib.h>
#include <string.h>

static ckpt_model *load_on(const char *path, size_t count, ckpt_restore **report)
{
    ckpt_devices *devices;
    ckpt_model *model;
    CHECK_OK(ckpt_devices_cpu(count, &devices));
    CHECK_OK(ckpt_model_load(path, &CKPT_LOAD_OPTIONS(.devices = devices), &model, report));
    ckpt_devices_free(devices);
    return model;
}

/* Creates float32 [2, 3] on two devices. Element j of component i is 10 * i + j + 1, except that
 * mirrored copies are equal. Shards split the columns. */
static ckpt_variable *add_variable(ckpt_model *model, const char *name, ckpt_kind kind)
{
    ckpt_devices *devices;
    ckpt_variable *variable;
    CHECK_OK(ckpt_devices_cpu(2, &devices));
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = kind,
                           .aggregation = kind == CKPT_SYNC_ON_READ ? CKPT_AGGREGATE_SUM : 0,
                           .dtype = CKPT_FLOAT32, .rank = 2, .shape = SHAPE(2, 3), .shard_axis = 1,
                           .devices = devices);
    CHECK_OK(ckpt_checkpoint_create(ckpt_model_checkpoint(model), name, &spec, &variable));
    for (size_t i = 0; i < ckpt_variable_component_count(variable); i++) {
        ckpt_tensor part = CKPT_TENSOR();
        CHECK_OK(ckpt_variable_tensor(variable, i, &part));
        for (size_t j = 0; j < ckpt_tensor_count(&part); j++)
            ((float *)part.data)[j] = (float)((kind == CKPT_MIRRORED ? 0 : 10 * i) + j + 1);
    }
    ckpt_devices_free(devices);
    return variable;
}

/* The first element of each component, as a text such as "1 11 1". */
static void check_firsts(ckpt_model *model, const char *name, const char *expected)
{
    const ckpt_variable *variable = ckpt_checkpoint_find(ckpt_model_checkpoint(model), name);
    size_t count = 0;
    for (char *end; *expected; expected = end)
        CHECK(strtof(expected, &end) == *(float *)ckpt_variable_data(variable, count++));
    CHECK_INT(ckpt_variable_component_count(variable), count);
}

static void save_every_kind(const char *path)
{
    ckpt_model *model;
    CHECK_OK(ckpt_model_new(&model));
    ckpt_checkpoint *checkpoint = ckpt_model_checkpoint(model);
    for (ckpt_kind kind = CKPT_PLAIN; ckpt_kind_name(kind); kind++)
        add_variable(model, ckpt_kind_name(kind), kind);
    CHECK_OK(ckpt_checkpoint_track(checkpoint, "tied", ckpt_checkpoint_find(checkpoint, "plain")));
    CHECK_OK(ckpt_checkpoint_set_note(checkpoint, CKPT_METADATA, "key", "value"));
    test_write_file("vocab.txt", "a\0b", 3);
    CHECK_OK(ckpt_checkpoint_attach_file(checkpoint, CKPT_ASSET, "vocab", "vocab.txt"));
    CHECK_OK(ckpt_checkpoint_attach(checkpoint, CKPT_ASSET, "nothing", "", 0));
    CHECK_OK(ckpt_model_save(model, path, NULL));
    ckpt_model_free(model);
}

TEST(every_component_of_every_kind_is_filled_on_one_two_and_three_devices)
{
    static const char *const expected[][5] = {{"1", "1", "12", "1", "1"},
                                              {"1", "1 1", "1 11", "1 11", "1 11"},
                                              {"1", "1 1 1", "12 0 0", "1 11 1", "1 2 11"}};
    save_every_kind("m");
    for (size_t count = 1; count <= 3; count++) {
        ckpt_model *model = load_on("m", count, NULL);
        ckpt_checkpoint *checkpoint = ckpt_model_checkpoint(model);
        for (ckpt_kind kind = CKPT_PLAIN; ckpt_kind_name(kind); kind++) {
            check_firsts(model, ckpt_kind_name(kind), expected[count - 1][kind]);
            CHECK_INT(ckpt_variable_kind(ckpt_checkpoint_find(checkpoint, ckpt_kind_name(kind))),
                      kind);
        }
        CHECK(ckpt_checkpoint_find(checkpoint, "tied") ==
              ckpt_checkpoint_find(checkpoint, "plain"));
        ckpt_model_free(model);
    }
}

TEST(a_load_reports_components_that_it_leaves_out_and_takes_another_remap)
{
    ckpt_restore *report;
    ckpt_devices *devices;
    save_every_kind("m");
    ckpt_model *model = load_on("m", 1, &report);
    CHECK_FAILS(ckpt_restore_assert_consumed(report), CKPT_ERR_UNMATCHED,
                "per_replica@parallel_component_1");
    ckpt_model_free(model);
    ckpt_restore_free(report);

    CHECK_OK(ckpt_devices_cpu(3, &devices));
    ckpt_restore_options first = CKPT_RESTORE_OPTIONS(.remap = CKPT_REMAP_FIRST);
    CHECK_OK(ckpt_model_load("m", &CKPT_LOAD_OPTIONS(.devices = devices, .restore = &first), &model,
                             NULL));
    check_firsts(model, "per_replica", "1 1 1");
    ckpt_model_free(model);
    ckpt_devices_free(devices);
}

TEST(components_of_different_shapes_and_sharded_scalars_load)
{
    ckpt_devices *devices;
    ckpt_model *model;
    float values[] = {7, 8, 9};
    ckpt_component ragged[] = {
        CKPT_COMPONENT(.replica = 0, .rank = 1, .shape = SHAPE(1), .data = values),
        CKPT_COMPONENT(.replica = 1, .rank = 2, .shape = SHAPE(2, 1), .data = values + 1)};
    CHECK_OK(ckpt_devices_cpu(2, &devices));
    CHECK_OK(ckpt_model_new(&model));
    ckpt_variable_spec spec = CKPT_VARIABLE_SPEC(.kind = CKPT_PER_REPLICA, .dtype = CKPT_FLOAT32,
                                                 .rank = 1, .shape = SHAPE(1), .devices = devices,
                                                 .components = ragged, .component_count = 2);
    CHECK_OK(ckpt_checkpoint_create(ckpt_model_checkpoint(model), "ragged", &spec, NULL));
    spec =
        CKPT_VARIABLE_SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_FLOAT32, .devices = devices,
                           .components = &CKPT_COMPONENT(.data = values + 2), .component_count = 1);
    CHECK_OK(ckpt_checkpoint_create(ckpt_model_checkpoint(model), "scalar", &spec, NULL));
    CHECK_OK(ckpt_model_save(model, "m", NULL));
    ckpt_model_free(model);
    model = load_on("m", 4, NULL);
    check_firsts(model, "ragged", "7 8 7 8");
    check_firsts(model, "scalar", "9 9 9 9");
    ckpt_model_free(model);
    ckpt_devices_free(devices);
}

TEST(a_loaded_model_needs_no_files_and_saves_all_that_it_had)
{
    ckpt_reader *reader;
    const void *bytes;
    size_t size;
    save_every_kind("m");
    ckpt_model *model = load_on("m", 2, NULL);
    test_remove_tree("m");
    CHECK_OK(ckpt_model_save(model, "again", NULL));
    ckpt_model_free(model);
    model = load_on("again", 2, NULL);
    CHECK_OK(ckpt_model_asset(model, "vocab", &bytes, &size));
    CHECK(size == 3 && memcmp(bytes, "a\0b", 3) == 0);
    CHECK_TEXT(ckpt_model_attachment_name(model, CKPT_ASSET, 1), "nothing");
    CHECK(!ckpt_model_attachment_name(model, CKPT_ASSET, 2));
    CHECK_FAILS(ckpt_model_asset(model, "other", &bytes, &size), CKPT_ERR_NOT_FOUND, "'other'");
    CHECK_OK(ckpt_reader_open("again", 0, &reader));
    CHECK_TEXT(ckpt_reader_note(reader, CKPT_METADATA, "key"), "value");
    ckpt_reader_free(reader);
    ckpt_model_free(model);
}

TEST(a_damaged_asset_fails_the_load)
{
    ckpt_reader *reader;
    ckpt_model *model;
    ckpt_stored_attachment asset = CKPT_STORED_ATTACHMENT();
    char path[256] = "m/";
    save_every_kind("m");
    CHECK_OK(ckpt_reader_open("m", 0, &reader));
    CHECK_OK(ckpt_reader_attachment(reader, 0, &asset));
    test_flip_bit(strncat(path, asset.file, sizeof path - 3), 1, 0);
    ckpt_reader_free(reader);
    CHECK_FAILS(ckpt_model_load("m", NULL, &model, NULL), CKPT_ERR_DAMAGED, "vocab");
    CHECK(!model);
}

TEST(a_reader_of_tensors_has_its_own_dense_copies)
{
    int16_t values[] = {1, 2, 3, 4, 5, 6}, found[6];
    ckpt_tensor turned = CKPT_TENSOR(.dtype = CKPT_INT16, .rank = 2, .shape = SHAPE(3, 2),
                                     .data = values, .strides = SHAPE(2, 6));
    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_from_tensors(CKPT_NAMES("t"), &turned, 1, &reader));
    values[0] = 0;
    CHECK_OK(ckpt_reader_read(reader, 0, CKPT_VALUE, NULL, found, sizeof found));
    CHECK(memcmp(found, (int16_t[]){1, 4, 2, 5, 3, 6}, sizeof found) == 0);
    ckpt_reader_free(reader);
    CHECK_FAILS(
        ckpt_reader_from_tensors(CKPT_NAMES("t", "t"), (ckpt_tensor[]){turned, turned}, 2, &reader),
        CKPT_ERR_EXISTS, "'t'");
}

static ckpt_builder *start(void)
{
    ckpt_builder *builder;
    CHECK_OK(ckpt_builder_new(0, &builder));
    ckpt_builder_input(builder, "x", "float32[batch, 2]");
    ckpt_builder_output(builder, "y", "float32[ batch ,? ]");
    return builder;
}

TEST(the_builder_keeps_its_first_failure)
{
    static const char *const wrong[] = {"float32",     "float32[2,]", "float32[-1]", "float32[2x]",
                                        "float32[2]]", "[2]",         "real[2]"};
    ckpt_function *function;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        ckpt_builder *builder = start();
        int status = ckpt_builder_input(builder, "z", wrong[i]);
        CHECK(status != CKPT_OK);
        CHECK_FAILS(ckpt_builder_set_int(builder, "axis", 0), status, "'z'");
        CHECK_FAILS(ckpt_builder_finish(builder, &function), status, "'z'");
        CHECK(!function);
    }
    ckpt_builder *builder = start();
    CHECK_FAILS(ckpt_builder_set_int(builder, "axis", 0), CKPT_ERR_STATE, "before any node");
    CHECK_OK(ckpt_builder_finish(builder, NULL));
}

TEST(the_builder_names_the_node_of_a_cycle_or_an_unbound_name)
{
    ckpt_function *function;
    ckpt_builder *builder = start();
    ckpt_builder_node(builder, "Add", CKPT_NAMES("x", "z"), CKPT_NAMES("y"));
    CHECK_FAILS(ckpt_builder_finish(builder, &function), CKPT_ERR_NOT_FOUND,
                "node 0 (Add, which makes 'y'): its input 'z' is unbound");
    builder = start();
    ckpt_builder_node(builder, "Add", CKPT_NAMES("x", "z"), CKPT_NAMES("y"));
    ckpt_builder_node(builder, "Relu", CKPT_NAMES("y"), CKPT_NAMES("z"));
    CHECK_FAILS(ckpt_builder_finish(builder, &function), CKPT_ERR_ARGUMENT,
                "node 1 (Relu, which makes 'z'): it is part of a cycle");
}

#ifdef CKPT_WITH_ONNX

static void add_product(ckpt_model *model, const char *name, const ckpt_variable *like)
{
    ckpt_function *function;
    ckpt_builder *builder = start();
    ckpt_builder_variable(builder, "layer/w", like);
    ckpt_builder_node(builder, "MatMul", CKPT_NAMES("x", "layer/w"), CKPT_NAMES("y"));
    CHECK_OK(ckpt_builder_finish(builder, &function));
    CHECK_OK(ckpt_model_add_function(model, name, function));
    ckpt_function_free(function);
}

TEST(functions_come_back_with_their_signatures)
{
    ckpt_model *model;
    ckpt_function *function;
    ckpt_parameter found = CKPT_PARAMETER();
    CHECK_OK(ckpt_model_new(&model));
    CHECK_FAILS(ckpt_model_function(model, NULL, &function), CKPT_ERR_NOT_FOUND, "no functions");
    const ckpt_variable *w = add_variable(model, "layer/w", CKPT_SHARDED);
    add_product(model, "f", w);
    add_product(model, "g", w);
    add_product(model, "f", w);
    CHECK_OK(ckpt_model_save(model, "m", NULL));
    ckpt_model_free(model);

    model = load_on("m", 3, NULL);
    CHECK_FAILS(ckpt_model_function(model, NULL, &function), CKPT_ERR_ARGUMENT, "among 'f', 'g'");
    CHECK(!ckpt_model_attachment_name(model, CKPT_FUNCTION, 2));
    CHECK_OK(ckpt_model_function(model, "g", &function));
    CHECK_TEXT(ckpt_function_signature(function),
               "(x: float32[batch, 2]) -> (y: float32[batch, ?])");
    CHECK_OK(ckpt_function_parameter(function, CKPT_INPUT, 0, &found));
    CHECK(found.dtype == CKPT_FLOAT32 && found.rank == 2 && !found.symbols[1]);
    CHECK(found.shape[0] == -1 && found.shape[1] == 2);
    CHECK_TEXT(found.symbols[0], "batch");
    CHECK_OK(ckpt_function_parameter(function, CKPT_WEIGHT, 0, &found));
    CHECK_TEXT(found.name, "layer/w");
    CHECK_TEXT(found.type, "float32[2, 3]");
    CHECK_FAILS(ckpt_function_parameter(function, CKPT_WEIGHT, 1, &found), CKPT_ERR_ARGUMENT, "1");
    ckpt_model_free(model);
}

TEST(a_model_is_not_saved_while_a_weight_has_no_variable_that_fits)
{
    ckpt_model *model;
    CHECK_OK(ckpt_model_new(&model));
    ckpt_checkpoint *checkpoint = ckpt_model_checkpoint(model);
    add_product(model, "f", add_variable(model, "other", CKPT_PLAIN));
    CHECK_FAILS(ckpt_model_save(model, "m", NULL), CKPT_ERR_NOT_FOUND,
                "function 'f': its variable 'layer/w' is missing");
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .rank = 2, .shape = SHAPE(2, 3));
    CHECK_OK(ckpt_checkpoint_create(checkpoint, "layer/w", &spec, NULL));
    CHECK_FAILS(ckpt_model_save(model, "m", NULL), CKPT_ERR_DTYPE, "'layer/w' is int32");
    CHECK_OK(ckpt_checkpoint_untrack(checkpoint, "layer/w"));
    spec.dtype = CKPT_BFLOAT16;
    spec.rank = 1;
    CHECK_OK(ckpt_checkpoint_create(checkpoint, "layer/w", &spec, NULL));
    CHECK_FAILS(ckpt_model_save(model, "m", NULL), CKPT_ERR_SHAPE, "has the shape [2], but");
    CHECK_INT(test_count_files("*"), 0);
    ckpt_model_free(model);
}

#endif
