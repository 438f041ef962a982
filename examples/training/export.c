#include "export.h"

#include "step.h"

#include <stdio.h>
#include <string.h>

enum {
    EXAMPLE_COUNT = 8,
    NUMBER_BYTES = 17 /* of a float with nine digits, and what follows it */
};

/* The model shares the variables that its function needs, and leaves out those of the optimizer. */
static int add_parameters(const struct state *state, ckpt_model *model, ckpt_builder *builder)
{
    const char *name;
    for (size_t i = 0; (name = ckpt_checkpoint_name(state->checkpoint, i)); i++) {
        if (strncmp(name, "model/", strlen("model/")) != 0)
            continue;
        ckpt_variable *variable = ckpt_checkpoint_find(state->checkpoint, name);
        TRY(ckpt_checkpoint_track(ckpt_model_checkpoint(model), name, variable));
        TRY(ckpt_builder_variable(builder, name, variable));
    }
    return CKPT_OK;
}

/* The builder remembers a failure until it is finished, so these calls need no checks. */
static void describe_network(ckpt_builder *builder)
{
    char input[32], output[32];
    snprintf(input, sizeof input, "float32[batch, %d]", INPUTS);
    snprintf(output, sizeof output, "float32[batch, %d]", OUTPUTS);
    ckpt_builder_input(builder, "x", input);
    ckpt_builder_node(builder, "Gemm", CKPT_NAMES("x", "model/hidden/kernel", "model/hidden/bias"),
                      CKPT_NAMES("sum"));
    ckpt_builder_node(builder, "Tanh", CKPT_NAMES("sum"), CKPT_NAMES("hidden"));
    ckpt_builder_node(builder, "Gemm",
                      CKPT_NAMES("hidden", "model/output/kernel", "model/output/bias"),
                      CKPT_NAMES("y"));
    ckpt_builder_output(builder, "y", output);
}

static int add_network(const struct state *state, ckpt_model *model)
{
    ckpt_builder *builder;
    ckpt_function *function = NULL;
    TRY(ckpt_builder_new(0, &builder));
    describe_network(builder);
    int status = add_parameters(state, model, builder);
    if (status != CKPT_OK) {
        ckpt_builder_finish(builder, NULL);
        return status;
    }
    TRY(ckpt_builder_finish(builder, &function));
    status = ckpt_model_add_function(model, "predict", function);
    ckpt_function_free(function);
    return status;
}

static int add_examples(const struct weights *weights, ckpt_model *model)
{
    char text[EXAMPLE_COUNT * (INPUTS + OUTPUTS) * NUMBER_BYTES];
    size_t size = 0;
    for (int64_t number = 0; number < EXAMPLE_COUNT; number++) {
        float row[INPUTS + OUTPUTS];
        struct sample sample = sample_make(number);
        memcpy(row, sample.input, sizeof sample.input);
        network_predict(weights, row, row + INPUTS);
        for (int i = 0; i < INPUTS + OUTPUTS; i++)
            size += (size_t)snprintf(text + size, sizeof text - size, "%.9g%c", row[i],
                                     i + 1 < INPUTS + OUTPUTS ? ',' : '\n');
    }
    return ckpt_checkpoint_attach(ckpt_model_checkpoint(model), CKPT_ASSET, "examples.csv", text,
                                  size);
}

static int make_model(const struct state *state, ckpt_model **model)
{
    struct weights weights;
    TRY(step_read_weights(state, &weights));
    TRY(ckpt_model_new(model));
    TRY(ckpt_checkpoint_set_group(ckpt_model_checkpoint(*model), state->group));
    TRY(add_network(state, *model));
    return add_examples(&weights, *model);
}

int export_model(const struct state *state, const char *path)
{
    ckpt_model *model = NULL;
    int status = ckpt_group_agree(state->group, make_model(state, &model));
    if (status == CKPT_OK)
        status = ckpt_model_save(model, path, &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
    ckpt_model_free(model);
    return status;
}
