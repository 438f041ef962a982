/* Writes the golden files that come from C into the current folder. It replaces none. */
#include "golden/recipe.h"
#include "support/job.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static int add_filled(const golden_variable *recipe, job *self)
{
    TRY(golden_create(recipe, self->state, self->devices));
    const ckpt_variable *variable = ckpt_checkpoint_find(self->state, recipe->name);
    for (size_t i = 0; i < ckpt_variable_component_count(variable); i++) {
        ckpt_component part = CKPT_COMPONENT();
        TRY(ckpt_variable_component(variable, i, &part));
        golden_fill(recipe, part.replica, golden_box_of(recipe, part.replica), part.data);
    }
    return CKPT_OK;
}

static int save_checkpoint(const golden_checkpoint *golden, job *self)
{
    for (const golden_variable *recipe = golden->variables; recipe->name; recipe++)
        TRY(add_filled(recipe, self));
    TRY(ckpt_checkpoint_set_note(self->state, CKPT_METADATA, "folder", golden->folder));
    TRY(ckpt_checkpoint_set_note(self->state, CKPT_METADATA, "\xc3\xa9", " a\t\"b\" "));
    TRY(ckpt_checkpoint_set_note(self->state, CKPT_ANNOTATIONS, "golden.note", ""));
    return ckpt_checkpoint_save(self->state, golden->folder,
                                &CKPT_SAVE_OPTIONS(.compression = golden->compression));
}

static int play_rank(ckpt_group *group, void *context)
{
    const golden_checkpoint *golden = context;
    size_t devices = golden->ranks == 1 ? GOLDEN_REPLICAS : job_devices_of(ckpt_group_rank(group));
    job self;
    int status = job_begin(&self, group, devices);
    if (status == CKPT_OK)
        status = save_checkpoint(golden, &self);
    job_end(&self);
    return status;
}

static int save_step(ckpt_manager *manager, golden_job *training, int64_t step, double loss,
                     double odd)
{
    TRY(golden_job_draw(training));
    *(int64_t *)ckpt_variable_data(training->weight, 0) = 7 * step;
    ckpt_metric metrics[] = {{"loss", loss}, {"odd", odd}};
    return ckpt_manager_save(manager, training->state, step, metrics, 2);
}

static int train(ckpt_manager *manager, golden_job *training)
{
    TRY(golden_job_begin(training, 11));
    for (int32_t i = 0; i < GOLDEN_FROZEN_COUNT; i++)
        ((int32_t *)ckpt_variable_data(training->frozen, 0))[i] = i % 50;
    TRY(save_step(manager, training, 100, 0.1 + 0.2, NAN));
    TRY(save_step(manager, training, 200, 0.25, -INFINITY));
    TRY(save_step(manager, training, 300, 1e-300, INFINITY));
    TRY(ckpt_manager_restore(manager, training->state, 200, NULL, NULL));
    TRY(save_step(manager, training, 250, 0.5, -3));
    TRY(golden_job_draw(training));
    const int64_t *samples = training->samples;
    printf("After step 250 the job draws samples %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
           " and numbers %" PRIu32 ", %" PRIu32 "\n",
           samples[0], samples[1], samples[2], samples[3], training->numbers[0],
           training->numbers[1]);
    return CKPT_OK;
}

static int save_run(void)
{
    ckpt_manager *manager;
    golden_job training = {0};
    TRY(ckpt_manager_new("run", &CKPT_MANAGER_OPTIONS(.flags = CKPT_MANAGER_LINK_UNCHANGED),
                         &manager));
    int status = train(manager, &training), closed = ckpt_manager_close(manager);
    golden_job_end(&training);
    return status ? status : closed;
}

static int add_function(ckpt_model *model, const char *name, ckpt_builder *builder)
{
    ckpt_function *function;
    TRY(ckpt_builder_finish(builder, &function));
    int status = ckpt_model_add_function(model, name, function);
    ckpt_function_free(function);
    return status;
}

static int add_functions(ckpt_model *model, const ckpt_variable *kernel, const ckpt_variable *bias)
{
    ckpt_builder *builder;
    TRY(ckpt_builder_new(0, &builder));
    ckpt_builder_input(builder, "x", "float32[batch, 3]");
    ckpt_builder_variable(builder, "dense/kernel", kernel);
    ckpt_builder_variable(builder, "dense/bias", bias);
    ckpt_builder_node(builder, "Gemm", CKPT_NAMES("x", "dense/kernel", "dense/bias"),
                      CKPT_NAMES("y"));
    ckpt_builder_set_float(builder, "alpha", 2);
    ckpt_builder_output(builder, "y", "float32[batch, 2]");
    TRY(add_function(model, "predict", builder));

    TRY(ckpt_builder_new(0, &builder));
    ckpt_builder_variable(builder, "dense/bias", bias);
    ckpt_builder_constant(builder, "half", &CKPT_SCALAR(CKPT_FLOAT32, &(float){0.5F}));
    ckpt_builder_node(builder, "Mul", CKPT_NAMES("half", "dense/bias"), CKPT_NAMES("y"));
    ckpt_builder_output(builder, "y", "float32[2]");
    return add_function(model, "half_bias", builder);
}

static int build_and_save(ckpt_model *model, ckpt_devices *devices)
{
    ckpt_checkpoint *state = ckpt_model_checkpoint(model);
    ckpt_variable *kernel, *bias;
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_FLOAT32, .rank = 2,
                           .shape = (const int64_t[]){3, 2}, .devices = devices);
    TRY(ckpt_checkpoint_create(state, "dense/kernel", &spec, &kernel));
    TRY(ckpt_variable_assign(kernel, &CKPT_LIKE(kernel, ((float[]){1, 2, 3, 4, 5, 6}))));
    spec = CKPT_VARIABLE_SPEC(.kind = CKPT_PER_REPLICA, .dtype = CKPT_FLOAT32, .rank = 1,
                              .shape = (const int64_t[]){2}, .devices = devices);
    TRY(ckpt_checkpoint_create(state, "dense/bias", &spec, &bias));
    for (size_t i = 0; i < 4; i++)
        ((float *)ckpt_variable_data(bias, i / 2))[i % 2] = 1000 * (float)(i + 1);
    TRY(add_functions(model, kernel, bias));
    TRY(ckpt_checkpoint_attach(state, CKPT_ASSET, "words/vocab.txt", "a\r\n\0b", 5));
    return ckpt_model_save(model, "model", NULL);
}

static int save_model(void)
{
    ckpt_devices *devices;
    ckpt_model *model = NULL;
    TRY(ckpt_devices_cpu(2, &devices));
    int status = ckpt_model_new(&model);
    if (status == CKPT_OK)
        status = build_and_save(model, devices);
    ckpt_model_free(model);
    ckpt_devices_free(devices);
    return status;
}

static int save_all(void)
{
    for (const golden_checkpoint *golden = golden_checkpoints; golden->folder; golden++)
        TRY(test_run_ranks(&(test_ranks){.size = golden->ranks}, play_rank, (void *)golden));
    TRY(save_run());
    return save_model();
}

int main(void)
{
    if (save_all() == CKPT_OK)
        return 0;
    fprintf(stderr, "%s\n", ckpt_last_error());
    return 1;
}
