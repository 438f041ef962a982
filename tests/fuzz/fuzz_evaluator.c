/* The input is a series of choices that build a function of a few nodes. It is evaluated twice:
 * with all its operands as constants, and with some of them as inputs or sharded variables. Both
 * must give the same values, or an error that names a node. */
#include "base/box.h"
#include "fuzz.h"
#include "libckpt/run/operator.h"

#include <ckpt/ckpt.h>
#include <ckpt/run.h>
#include <math.h>
#include <stdio.h>

enum {
    MOST_NODES = 4,
    MOST_INPUTS = 8, /* of a node */
    MOST_OUTPUTS = 4,
    MOST_OPERANDS = MOST_NODES * MOST_INPUTS,
    MOST_ELEMENTS = 256
};

struct operand {
    ckpt_dtype dtype;
    size_t rank;
    int64_t shape[CKPT_MAX_RANK];
};

struct making {
    ckpt__cursor input;
    bool varied;     /* operands may be inputs and variables */
    bool has_choice; /* some operand would then be one */
    bool full;       /* it met the limit on memory */
    ckpt_builder *builder;
    ckpt_model *model;
    ckpt__arena arena;
    struct operand last;
    const char *values[MOST_OPERANDS + MOST_NODES * MOST_OUTPUTS];
    ckpt_tensor inputs[MOST_OPERANDS];
    size_t value_count, input_count;
};

static size_t choose(struct making *making, size_t count)
{
    const unsigned char *byte = ckpt__take(&making->input, 1);
    return byte ? *byte % count : 0;
}

static int64_t choose_integer(struct making *making)
{
    static const int64_t usual[] = {0, 1, 2, 3, 4, 1, 2, -1};
    size_t byte = choose(making, 256);
    if (byte < 224)
        return byte < 192 ? usual[byte % 8] : (int64_t)byte - 208;
    uint64_t power = (uint64_t)1 << choose(making, 64);
    return (int64_t)((byte & 4 ? 0 - power : power) + byte % 3 - 1);
}

static double choose_real(struct making *making)
{
    static const double odd[] = {NAN, INFINITY, -INFINITY, 0.5, -0.0, 1e30, 1e-30, 1e300};
    int64_t number = choose_integer(making);
    return number >= 8 && number < 16 ? odd[number - 8] : (double)number;
}

/* Each part may stay as the last operand had it, or else few nodes would pass their first check. */
static void choose_type(struct making *making, size_t changes)
{
    struct operand *operand = &making->last;
    if (changes & 1)
        operand->dtype = (ckpt_dtype)(1 + choose(making, CKPT_COMPLEX64));
    if (changes & 2) {
        size_t rank = choose(making, 256);
        operand->rank = rank < 250 ? rank % 5 : CKPT_MAX_RANK - rank % 3;
        for (size_t i = 0; i < operand->rank; i++)
            operand->shape[i] = i < 5 ? choose_integer(making) & INT64_MAX : 1;
    }
    uint64_t count;
    while (ckpt__shape_check(operand->rank, operand->shape, 8, &count) != CKPT_OK ||
           count / 8 > MOST_ELEMENTS)
        operand->rank--;
}

/* The first few elements are chosen, and the rest repeat them. */
static ckpt_tensor choose_tensor(struct making *making, size_t changes)
{
    choose_type(making, changes);
    const struct operand *type = ckpt__arena_copy(&making->arena, &making->last, sizeof *type);
    size_t count = ckpt__shape_elements(type->rank, type->shape);
    size_t size = ckpt_dtype_size(type->dtype);
    char *data = ckpt__arena_alloc(&making->arena, count, size);
    for (size_t i = 0; i < count; i++) {
        if (i >= 7)
            memcpy(data + i * size, data + (i - 7) * size, size);
        else if (type->dtype >= CKPT_FLOAT16)
            MUST(ckpt_cast(data + i * size, type->dtype, &(double){choose_real(making)},
                           CKPT_FLOAT64, 1));
        else
            memcpy(data + i * size, &(int64_t){choose_integer(making)}, size);
    }
    return CKPT_TENSOR(.dtype = type->dtype, .rank = (uint32_t)type->rank, .shape = type->shape,
                       .data = data);
}

static const char *new_name(struct making *making)
{
    const char **name = &making->values[making->value_count];
    MUST(ckpt__arena_format(&making->arena, name, "v%zu", making->value_count++));
    return *name;
}

static void add_variable(struct making *making, const char *name, const ckpt_tensor *value,
                         size_t axis)
{
    ckpt_devices *devices;
    ckpt_variable *variable;
    MUST(ckpt_devices_cpu(3, &devices));
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = axis < value->rank ? CKPT_SHARDED : CKPT_MIRRORED,
                           .dtype = value->dtype, .rank = value->rank, .shape = value->shape,
                           .shard_axis = axis < value->rank ? (uint32_t)axis : 0,
                           .devices = devices);
    MUST(ckpt_checkpoint_create(ckpt_model_checkpoint(making->model), name, &spec, &variable));
    MUST(ckpt_variable_assign(variable, value));
    ckpt_builder_variable(making->builder, name, variable);
    ckpt_devices_free(devices);
}

static const char *choose_operand(struct making *making)
{
    size_t choice = choose(making, 256), role = choice / 4 % 16;
    if (choice >= 224)
        return "";
    if (role >= 12 && making->value_count > 0)
        return making->values[making->value_count - 1 - choose(making, making->value_count)];
    ckpt_tensor tensor = choose_tensor(making, choice);
    const char *name = new_name(making), *type;
    bool constant = role < 8 || role >= 12 || tensor.dtype > CKPT_FLOAT64;
    making->has_choice |= !constant;
    if (constant || !making->varied) {
        ckpt_builder_constant(making->builder, name, &tensor);
    } else if (role == 8) {
        MUST(ckpt__arena_format(&making->arena, &type, "%s[...]", ckpt_dtype_name(tensor.dtype)));
        ckpt_builder_input(making->builder, name, type);
        making->inputs[making->input_count++] = tensor;
    } else {
        add_variable(making, name, &tensor, role - 9);
    }
    return name;
}

static void set_text(struct making *making, const char *name)
{
    static const char *const words[] = {"add", "mean", "max", "min", "mul", "none", "tanh"};
    static const char *const pieces[] = {"a", "b", "c", "D", ",", "->", "...", " ", "-", "."};
    char text[64] = "";
    if (strcmp(name, "equation") != 0)
        strncat(text, words[choose(making, CKPT_COUNT(words))], 4);
    else
        for (size_t left = choose(making, 16); left > 0; left--)
            strncat(text, pieces[choose(making, CKPT_COUNT(pieces))], 4);
    ckpt_builder_set_text(making->builder, name, text);
}

static void set_attribute(struct making *making, const char *name, char type)
{
    int64_t integers[8];
    float reals[8];
    size_t count = type == 'I' || type == 'F' ? choose(making, 8) : type == 'i' || type == 'f';
    for (size_t i = 0; i < count; i++) {
        if (type == 'i' || type == 'I')
            integers[i] = choose_integer(making);
        else
            MUST(ckpt_cast(&reals[i], CKPT_FLOAT32, &(double){choose_real(making)}, CKPT_FLOAT64,
                           1));
    }
    if (type == 'i')
        ckpt_builder_set_int(making->builder, name, *integers);
    else if (type == 'f')
        ckpt_builder_set_float(making->builder, name, *reals);
    else if (type == 'I')
        ckpt_builder_set_ints(making->builder, name, integers, count);
    else if (type == 'F')
        ckpt_builder_set_floats(making->builder, name, reals, count);
    else if (type == 's')
        set_text(making, name);
    else
        ckpt_builder_set_tensor(making->builder, name, (ckpt_tensor[]){choose_tensor(making, 3)});
}

/* Each output leaves the function through a cast, which reads all of its elements. */
static void expose(struct making *making, const char *value)
{
    const char *name;
    MUST(ckpt__arena_format(&making->arena, &name, "%s-out", value));
    ckpt_builder_node(making->builder, "Cast", CKPT_NAMES(value), CKPT_NAMES(name));
    ckpt_builder_set_int(making->builder, "to", ckpt__dtype_to_onnx(CKPT_FLOAT64));
    ckpt_builder_output(making->builder, name, "float64[...]");
}

static void add_node(struct making *making)
{
    const ckpt__operator *row = ckpt__operator_at(choose(making, ckpt_operator_count()));
    const char *inputs[MOST_INPUTS + 1] = {0}, *outputs[MOST_OUTPUTS + 1] = {0};
    size_t least = strcspn(row->inputs, "|*");
    size_t most = strchr(row->inputs, '*') ? 4 : strlen(row->inputs) - (row->inputs[least] != 0);
    size_t input_count = least + choose(making, most - least + 1);
    size_t output_count = 1 + choose(making, CKPT_MIN(row->most_outputs, MOST_OUTPUTS));
    for (size_t i = 0; i < input_count; i++)
        inputs[i] = choose_operand(making);
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = new_name(making);
    ckpt_builder_node(making->builder, row->name, inputs, outputs);
    for (const char *at = row->attributes; *at; at += strcspn(at, " "), at += *at == ' ') {
        char name[64];
        int length = snprintf(name, sizeof name, "%.*s", (int)strcspn(at, ":"), at);
        if (at[length + 2] == '!' || choose(making, 2))
            set_attribute(making, name, at[length + 1]);
    }
    for (size_t i = 0; i < output_count; i++)
        expose(making, outputs[i]);
}

/* NULL if the function is refused. */
static ckpt_outputs *evaluate(struct making *making)
{
    ckpt_function *function;
    ckpt_evaluator *evaluator;
    ckpt_outputs *outputs = NULL;
    making->last = (struct operand){CKPT_FLOAT32, 2, {2, 2}};
    MUST(ckpt_model_new(&making->model));
    MUST(ckpt_builder_new(CKPT__NEWEST_OPSET - choose(making, CKPT__NEWEST_OPSET - 6),
                          &making->builder));
    for (size_t i = 0; i == 0 || (i < MOST_NODES && making->input.left > 0); i++)
        add_node(making);
    MUST(ckpt_builder_finish(making->builder, &function));
    MUST(ckpt_model_add_function(making->model, "f", function));
    ckpt_evaluator_options options = CKPT_EVALUATOR_OPTIONS(.memory_limit = 1 << 18);
    int status = ckpt_evaluator_new(making->model, NULL, &options, &evaluator);
    if (status == CKPT_OK)
        status =
            ckpt_evaluator_call(evaluator, 0, NULL, making->inputs, making->input_count, &outputs);
    EXPECT(status == CKPT_OK || strstr(ckpt_last_error(), "function 'f': node "));
    EXPECT(status != CKPT_ERR_MEMORY);
    making->full = status == CKPT_ERR_LIMIT;
    ckpt_evaluator_free(evaluator);
    ckpt_function_free(function);
    ckpt_model_free(making->model);
    ckpt__arena_clear(&making->arena);
    return outputs;
}

static void compare(const ckpt_outputs *first, const ckpt_outputs *second)
{
    ckpt_tensor a = {.struct_size = sizeof a}, b = a;
    for (size_t i = 0; ckpt_outputs_tensor(first, i, &a) == CKPT_OK; i++) {
        MUST(ckpt_outputs_tensor(second, i, &b));
        EXPECT(ckpt__shape_equal(a.rank, a.shape, b.rank, b.shape));
        const double *x = a.data, *y = b.data;
        for (size_t left = ckpt__shape_elements(a.rank, a.shape); left > 0; left--, x++, y++)
            EXPECT(*x == *y || (isnan(*x) && isnan(*y)));
    }
}

void fuzz(const unsigned char *bytes, size_t size)
{
    struct making plain = {.input = ckpt__cursor_over(bytes, size)}, varied = plain;
    varied.varied = true;
    ckpt_outputs *first = evaluate(&plain), *second = plain.has_choice ? evaluate(&varied) : NULL;
    /* Joining shards takes memory that a constant does not. */
    EXPECT(!first == !second || !plain.has_choice || plain.full || varied.full);
    if (first && second)
        compare(first, second);
    ckpt_outputs_free(first);
    ckpt_outputs_free(second);
}
