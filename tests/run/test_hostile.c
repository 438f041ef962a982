/* Every operator on random operands and attributes, many of them extreme. It must give a result or
 * an error that names the node. The sanitizers see whatever else it does. */
#include "support/harness.h"

#include <ckpt/run.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PICK(array) ((array)[test_random_below(&seed, COUNT(array))])

static uint64_t seed = 1;

static bool one_in(uint64_t count)
{
    return test_random_below(&seed, count) == 0;
}

static int64_t any_integer(void)
{
    static const int64_t usual[] = {0, 0, 1, 1, 1, 2, 2, 3, -1, -1, -2};
    static const int64_t extreme[] = {INT64_MIN, INT64_MAX, INT64_MIN + 1,    INT32_MAX, -33,
                                      32,        64,        (int64_t)1 << 40, 7,         11};
    return one_in(12) ? PICK(extreme) : PICK(usual);
}

static double any_real(void)
{
    static const double odd[] = {NAN, INFINITY, -INFINITY, 0.5, -0.0, 1e30, 1e-30};
    return one_in(10) ? PICK(odd) : (double)any_integer();
}

struct operand {
    ckpt_dtype dtype;
    uint32_t rank;
    int64_t shape[CKPT_MAX_RANK];
};

static ckpt_dtype any_dtype(void)
{
    static const ckpt_dtype usual[] = {CKPT_FLOAT32, CKPT_FLOAT32, CKPT_INT64, CKPT_BOOL};
    return one_in(3) ? (ckpt_dtype)(1 + test_random_below(&seed, CKPT_COMPLEX64)) : PICK(usual);
}

static void choose_shape(struct operand *out, uint32_t rank)
{
    static const int64_t extents[] = {1, 1, 2, 2, 2, 2, 3, 4};
    out->rank = one_in(50) ? CKPT_MAX_RANK : rank;
    for (size_t i = 0; i < out->rank; i++)
        out->shape[i] = i >= 4 ? 1 : PICK(extents);
    if (out->rank > 0 && one_in(8)) {
        out->shape[test_random_below(&seed, out->rank)] = one_in(2) ? (int64_t)1 << 45 : 2;
        out->shape[test_random_below(&seed, out->rank)] = 0;
    }
}

/* Most operands are related to the first, or else few nodes would get past their first check. */
static struct operand relative_of(const struct operand *first)
{
    struct operand next = *first;
    uint64_t choice = test_random_below(&seed, 11);
    if (choice == 7)
        next = (struct operand){first->dtype, (uint32_t)test_random_below(&seed, 4), {1, 1, 1}};
    if (choice == 0)
        next.dtype = any_dtype();
    if (choice == 1 || choice == 2)
        choose_shape(&next, (uint32_t)test_random_below(&seed, 4));
    if (choice >= 2 && choice <= 5)
        next.dtype = one_in(4) ? first->dtype : CKPT_INT64;
    if (choice >= 3 && choice <= 6) {
        next.rank = !one_in(3);
        next.shape[0] = choice == 3 ? first->rank : choice == 6 ? 2 : 1;
    }
    return next;
}

static void add_constant(ckpt_builder *builder, const char *name, const struct operand *operand)
{
    static int64_t integers[256], data[256];
    static double reals[256];
    ckpt_tensor tensor = CKPT_TENSOR(.dtype = operand->dtype, .rank = operand->rank,
                                     .shape = operand->shape, .data = data);
    size_t count = ckpt_tensor_count(&tensor), size = ckpt_dtype_size(operand->dtype);
    ckpt_dtype_class class = ckpt_dtype_classify(operand->dtype);
    for (size_t i = 0; i < count; i++) {
        integers[i] = any_integer();
        reals[i] = any_real();
        memcpy((char *)data + i * size, &integers[i], size);
    }
    if (class == CKPT_CLASS_FLOAT || class == CKPT_CLASS_COMPLEX)
        CHECK_OK(ckpt_cast(data, operand->dtype, reals, CKPT_FLOAT64, count));
    if (name)
        ckpt_builder_constant(builder, name, &tensor);
    else
        ckpt_builder_set_tensor(builder, "value", &tensor);
}

/* The first letter is the type. */
// clang-format off
static const char *const attributes[] = {
    "iaxis", "ikeepdims", "iallowzero", "ibatch_dims", "iend", "istart", "iexclusive", "ireverse",
    "ifmod", "iinterleaved", "iis_causal", "ikv_num_heads", "iq_num_heads", "inum_heads", "ip",
    "ileft_window_size", "iright_window_size", "inoop_with_empty_axes", "inum_outputs", "ito",
    "iqk_matmul_output_mode", "irotary_embedding_dim", "iselect_last_index", "istash_type",
    "itraining_mode", "itransA", "itransB", "iupper", "ivalue_int", "falpha", "fbeta", "fepsilon",
    "fmin", "fmax", "fscale", "fsoftcap", "Iaxes", "Iperm", "Isplit", "Istarts", "Iends",
    "Ivalue_ints", "sequation", "sreduction", "sapproximate", "tvalue"};
// clang-format on

static void add_attribute(ckpt_builder *builder, const char *attribute)
{
    static const char *const words[] = {"add", "mean", "max", "none", "tanh", ""};
    static const char *const pieces[] = {"...", "...", "a",  "a", "b", "c",
                                         ",",   ",",   "->", "-", "."};
    const char *name = attribute + 1;
    int64_t list[] = {any_integer(), any_integer(), any_integer(), any_integer()};
    char text[32] = "";
    for (uint64_t left = test_random_below(&seed, 8); left > 0; left--)
        strncat(text, PICK(pieces), 4);
    struct operand single = {any_dtype(), 1, {one_in(4) ? 2 : 1}};
    if (*attribute == 'i')
        ckpt_builder_set_int(builder, name, any_integer());
    else if (*attribute == 'f')
        ckpt_builder_set_float(builder, name, (float)any_real());
    else if (*attribute == 'I')
        ckpt_builder_set_ints(builder, name, list, test_random_below(&seed, 5));
    else if (*attribute == 's')
        ckpt_builder_set_text(builder, name, *name == 'e' ? text : PICK(words));
    else
        add_constant(builder, NULL, &single);
}

enum outcome {
    MALFORMED,
    REFUSED,
    RAN
};

static enum outcome try_node(const ckpt_operator_info *row, size_t input_count, uint64_t chosen)
{
    const char *inputs[] = {"a", "b", "c", "d", "e", "f", "g", NULL};
    const char *outputs[] = {"y", "y1", "y2", "y3", NULL};
    struct operand first = {any_dtype(), 0, {0}};
    ckpt_builder *builder;
    CHECK_OK(ckpt_builder_new(one_in(3) ? row->first_opset : row->last_opset, &builder));
    choose_shape(&first, (uint32_t)test_random_below(&seed, 5));
    struct operand next = first;
    for (size_t i = 0; i < input_count; i++) {
        next = i == 0 || one_in(i == 1 ? 8 : 3) ? next : relative_of(&first);
        add_constant(builder, inputs[i], &next);
        inputs[i] = i > 2 && i + 1 < input_count && one_in(3) ? "" : inputs[i];
    }
    inputs[input_count] = outputs[one_in(6) ? 1 + test_random_below(&seed, 4) : 1] = NULL;
    ckpt_builder_node(builder, row->name, inputs, outputs);
    for (size_t i = 0; i < COUNT(attributes); i++)
        if (chosen >> i & 1)
            add_attribute(builder, attributes[i]);
    /* The cast reads every element of the result. */
    ckpt_builder_node(builder, "Cast", CKPT_NAMES("y"), CKPT_NAMES("z"));
    ckpt_builder_set_int(builder, "to", 11);
    ckpt_builder_output(builder, "z", "float64[...]");

    ckpt_function *function;
    ckpt_model *model;
    ckpt_evaluator *evaluator;
    ckpt_outputs *results = NULL;
    CHECK_OK(ckpt_builder_finish(builder, &function));
    CHECK_OK(ckpt_model_new(&model));
    CHECK_OK(ckpt_model_add_function(model, "f", function));
    int status = ckpt_evaluator_new(model, NULL, &CKPT_EVALUATOR_OPTIONS(.memory_limit = 1 << 20),
                                    &evaluator);
    if (status == CKPT_OK)
        status = ckpt_evaluator_call(evaluator, 0, NULL, NULL, 0, &results);
    CHECK(status == CKPT_OK || test_error_has("function 'f': node "));
    enum outcome outcome = !evaluator ? MALFORMED : results ? RAN : REFUSED;
    ckpt_outputs_free(results);
    ckpt_evaluator_free(evaluator);
    ckpt_model_free(model);
    ckpt_function_free(function);
    return outcome;
}

/* Learns from the errors how many inputs an operator takes, and which attributes. */
static uint64_t probe(const ckpt_operator_info *row, size_t *least, size_t *most)
{
    uint64_t known = 0;
    *least = SIZE_MAX;
    for (size_t count = 0; count <= 7; count++) {
        bool fits = false;
        for (int attempt = 0; attempt < 8 && !fits; attempt++)
            fits = try_node(row, count, 0) != MALFORMED || test_error_has("attribute");
        *least = fits && count < *least ? count : *least;
        *most = fits ? count : *most;
    }
    CHECK(*least <= *most);
    for (size_t i = 0; i < COUNT(attributes); i++) {
        uint64_t bit = (uint64_t)1 << i;
        enum outcome outcome;
        while ((outcome = try_node(row, *least, bit)) == MALFORMED && !test_error_has("attribute"))
            continue;
        known |= outcome != MALFORMED ? bit : 0;
    }
    return known;
}

TEST(every_operator_runs_or_names_its_node_whatever_it_is_given)
{
    const char *rounds_text = getenv("CKPT_TEST_ROUNDS");
    long rounds = rounds_text ? strtol(rounds_text, NULL, 10) : 600;
    for (size_t i = 0; i < ckpt_operator_count(); i++) {
        ckpt_operator_info row = {.struct_size = sizeof row};
        size_t least, most = 0;
        CHECK_OK(ckpt_operator_describe(i, &row));
        uint64_t known = probe(&row, &least, &most);
        /* An operator with strict rules gets more rounds, until some have passed them. */
        for (long round = 0, ran = 0; round < rounds || ran < rounds / 100; round++) {
            if (round > 200 * rounds)
                test_stop(__FILE__, __LINE__, "%s hardly ever ran", row.name);
            size_t count = least + test_random_below(&seed, one_in(2) ? most - least + 1 : 1);
            uint64_t chosen = known & test_random(&seed);
            ran += try_node(&row, count, one_in(2) ? chosen : chosen & test_random(&seed)) == RAN;
        }
    }
}
