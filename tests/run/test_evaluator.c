#include "support/harness.h"

#include <ckpt/ckpt.h>
#include <ckpt/run.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_function(ckpt_model *model, ckpt_builder *builder)
{
    ckpt_function *function;
    CHECK_OK(ckpt_builder_finish(builder, &function));
    CHECK_OK(ckpt_model_add_function(model, "f", function));
    ckpt_function_free(function);
}

static ckpt_variable *create(ckpt_model *model, ckpt_variable_spec spec, size_t devices)
{
    ckpt_variable *variable;
    CHECK_OK(ckpt_devices_cpu(devices, &spec.devices));
    CHECK_OK(ckpt_checkpoint_create(ckpt_model_checkpoint(model), "v", &spec, &variable));
    ckpt_devices_free(spec.devices);
    return variable;
}

static void assign(const ckpt_model *model, float first, float second)
{
    const ckpt_variable *v = ckpt_checkpoint_find(ckpt_model_checkpoint(model), "v");
    *(float *)ckpt_variable_data(v, 0) = first;
    *(float *)ckpt_variable_data(v, 1) = second;
}

/* f = 2 * v, with v on two devices. Another process saves it, so that nothing but the files is
 * left of it. */
static void save_doubling(ckpt_kind kind, float first, float second)
{
    ckpt_model *model;
    ckpt_builder *builder;
    CHECK_OK(ckpt_model_new(&model));
    ckpt_variable *v = create(model, CKPT_VARIABLE_SPEC(.kind = kind, .dtype = CKPT_FLOAT32), 2);
    ckpt_builder_new(0, &builder);
    ckpt_builder_variable(builder, "v", v);
    ckpt_builder_constant(builder, "two", &CKPT_SCALAR(CKPT_FLOAT32, &(float){2}));
    ckpt_builder_node(builder, "Mul", CKPT_NAMES("two", "v"), CKPT_NAMES("y"));
    ckpt_builder_output(builder, "y", "float32[]");
    add_function(model, builder);
    pid_t child = fork();
    if (child == 0) {
        assign(model, first, second);
        _exit(ckpt_model_save(model, "m", &CKPT_SAVE_OPTIONS(.threads = 1)));
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    ckpt_model_free(model);
}

struct loaded {
    ckpt_devices *devices;
    ckpt_model *model;
    ckpt_evaluator *evaluator;
};

static struct loaded load_on(size_t count)
{
    struct loaded it;
    CHECK_OK(ckpt_devices_cpu(count, &it.devices));
    CHECK_OK(ckpt_model_load("m", &CKPT_LOAD_OPTIONS(.devices = it.devices), &it.model, NULL));
    CHECK_OK(ckpt_evaluator_new(it.model, NULL, NULL, &it.evaluator));
    return it;
}

static void unload(struct loaded it)
{
    ckpt_evaluator_free(it.evaluator);
    ckpt_model_free(it.model);
    ckpt_devices_free(it.devices);
}

static int call_in_replica(void *evaluator, size_t replica)
{
    ckpt_outputs *outputs;
    ckpt_tensor y = CKPT_TENSOR();
    int status = ckpt_evaluator_call(evaluator, replica, NULL, NULL, 0, &outputs);
    if (status == CKPT_OK && (status = ckpt_outputs_tensor(outputs, 0, &y)) == CKPT_OK)
        status = ckpt_replica_return(&y);
    ckpt_outputs_free(outputs);
    return status;
}

/* Calls on all the replicas at once. */
static void check_results(struct loaded it, const float *expected, size_t count)
{
    ckpt_variable *results;
    CHECK_OK(ckpt_replicas_run(it.devices, call_in_replica, it.evaluator, &results));
    CHECK_INT(ckpt_variable_component_count(results), count);
    for (size_t i = 0; i < count; i++)
        CHECK(*(float *)ckpt_variable_data(results, i) == expected[i]);
    ckpt_variable_free(results);
}

TEST(on_one_device_a_function_sees_component_zero)
{
    ckpt_outputs *outputs;
    save_doubling(CKPT_PER_REPLICA, -1, 3);
    struct loaded it = load_on(1);
    check_results(it, (float[]){-2}, 1);
    CHECK_FAILS(ckpt_evaluator_call(it.evaluator, 1, NULL, NULL, 0, &outputs), CKPT_ERR_ARGUMENT,
                "function 'f': node 0 (Mul, which makes 'y'): variable 'v': this process has no "
                "component of it for replica 1");
    unload(it);
}

TEST(on_two_devices_each_replica_sees_its_own_current_value)
{
    save_doubling(CKPT_PER_REPLICA, -1, 3);
    struct loaded it = load_on(2);
    check_results(it, (float[]){-2, 6}, 2);
    assign(it.model, 0.1F, 0.2F);
    check_results(it, (float[]){0.2F, 0.4F}, 2);
    unload(it);
}

TEST(a_mirrored_variable_is_initialised_on_one_two_and_three_devices)
{
    save_doubling(CKPT_MIRRORED, 5, 5);
    for (size_t count = 1; count <= 3; count++) {
        struct loaded it = load_on(count);
        check_results(it, (float[]){10, 10, 10}, count);
        unload(it);
    }
}

static void check_output(const ckpt_outputs *outputs, size_t index, const char *expected)
{
    ckpt_tensor tensor = CKPT_TENSOR();
    char text[100];
    CHECK_OK(ckpt_outputs_tensor(outputs, index, &tensor));
    CHECK_OK(ckpt_tensor_format(&tensor, text, sizeof text));
    CHECK_TEXT(text, expected);
}

/* Its outputs are some rows of an int32 [2, 3], and then all of it. */
static struct loaded look_up_in(const ckpt_component *shards, size_t count)
{
    struct loaded it = {0};
    ckpt_builder *builder;
    CHECK_OK(ckpt_model_new(&it.model));
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_INT32, .rank = 2,
                           .shape = SHAPE(2, 3), .components = shards, .component_count = count);
    ckpt_builder_new(0, &builder);
    ckpt_builder_variable(builder, "v", create(it.model, spec, 2));
    ckpt_builder_input(builder, "rows", "int64[n]");
    ckpt_builder_node(builder, "Gather", CKPT_NAMES("v", "rows"), CKPT_NAMES("y"));
    ckpt_builder_output(builder, "y", "int32[n, 3]");
    ckpt_builder_output(builder, "v", "int32[2, 3]");
    add_function(it.model, builder);
    CHECK_OK(ckpt_evaluator_new(it.model, "f", NULL, &it.evaluator));
    return it;
}

TEST(shards_of_any_boxes_and_strides_are_seen_whole_and_outputs_outlive_them)
{
    int32_t left[] = {1, 4, 2, 5}, top[] = {3}, bottom[] = {6};
    int64_t rows[] = {1, 99, -2, 99, 1};
    ckpt_component shards[] = {
        CKPT_COMPONENT(.rank = 2, .shape = SHAPE(1, 1), .offset = SHAPE(1, 2), .data = bottom),
        CKPT_COMPONENT(.rank = 2, .shape = SHAPE(2, 2), .data = left, .strides = SHAPE(4, 8)),
        CKPT_COMPONENT(.replica = 1, .rank = 2, .shape = SHAPE(1, 1), .offset = SHAPE(1, 2),
                       .data = bottom),
        CKPT_COMPONENT(.replica = 1, .rank = 2, .shape = SHAPE(1, 1), .offset = SHAPE(0, 2),
                       .data = top)};
    ckpt_tensor input = CKPT_ARRAY(CKPT_INT64, rows, 3);
    input.strides = SHAPE(16);
    ckpt_outputs *outputs;
    struct loaded it = look_up_in(shards, 4);
    CHECK_OK(ckpt_evaluator_call(it.evaluator, 1, CKPT_NAMES("rows"), &input, 1, &outputs));
    unload(it);
    memset(left, 0, sizeof left);
    check_output(outputs, 0, "[[4, 5, 6], [1, 2, 3], [4, 5, 6]]");
    check_output(outputs, 1, "[[1, 2, 3], [4, 5, 6]]");
    CHECK_FAILS(ckpt_outputs_tensor(outputs, 2, &input), CKPT_ERR_ARGUMENT, "no output 2");
    ckpt_outputs_free(outputs);

    it = look_up_in(shards, 3);
    CHECK_FAILS(ckpt_evaluator_call(it.evaluator, 0, NULL, &input, 1, &outputs), CKPT_ERR_SHAPE,
                "shards are not its whole value");
    input.data = NULL;
    CHECK_FAILS(ckpt_evaluator_call(it.evaluator, 0, NULL, &input, 1, &outputs), CKPT_ERR_ARGUMENT,
                "the input 'rows': its data is NULL");
    CHECK_OK(ckpt_checkpoint_untrack(ckpt_model_checkpoint(it.model), "v"));
    CHECK_FAILS(ckpt_evaluator_call(it.evaluator, 0, NULL, &input, 1, &outputs), CKPT_ERR_NOT_FOUND,
                "its variable 'v' is missing");
    unload(it);
}

TEST(every_kind_of_attribute_reaches_its_node)
{
    struct loaded it = {0};
    ckpt_builder *builder;
    ckpt_outputs *outputs;
    CHECK_OK(ckpt_model_new(&it.model));
    ckpt_builder_new(0, &builder);
    ckpt_builder_node(builder, "Einsum", CKPT_NAMES("leaky", "filled"), CKPT_NAMES("y"));
    ckpt_builder_set_text(builder, "equation", "i,ij");
    ckpt_builder_node(builder, "LeakyRelu", CKPT_NAMES("joined"), CKPT_NAMES("leaky"));
    ckpt_builder_set_float(builder, "alpha", 0.25F);
    ckpt_builder_node(builder, "Concat", CKPT_NAMES("pair", "pair"), CKPT_NAMES("joined"));
    ckpt_builder_set_int(builder, "axis", -1);
    ckpt_builder_node(builder, "Constant", NULL, CKPT_NAMES("pair"));
    ckpt_builder_set_floats(builder, "value_floats", (float[]){-4, 3}, 2);
    ckpt_builder_node(builder, "Constant", NULL, CKPT_NAMES("shape"));
    ckpt_builder_set_ints(builder, "value_ints", SHAPE(4, 2), 2);
    ckpt_builder_node(builder, "ConstantOfShape", CKPT_NAMES("shape"), CKPT_NAMES("filled"));
    ckpt_builder_set_tensor(builder, "value", &CKPT_ARRAY(CKPT_FLOAT32, &(float){10}, 1));
    ckpt_builder_output(builder, "y", "float32[...]");
    add_function(it.model, builder);
    CHECK_OK(ckpt_evaluator_new(it.model, NULL, NULL, &it.evaluator));
    CHECK_OK(ckpt_evaluator_call(it.evaluator, 0, NULL, NULL, 0, &outputs));
    check_output(outputs, 0, "[40, 40]");
    ckpt_outputs_free(outputs);
    unload(it);
}
