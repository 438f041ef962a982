/* A program of another project. It is both C and C++, and uses libckpt_mpi and libckpt_run where
 * WITH_MPI and WITH_RUN are defined. It writes in the current folder, and prints the version. */
#include <ckpt/ckpt.h>
#ifdef WITH_MPI
#include <ckpt/mpi.h>
#endif
#ifdef WITH_RUN
#include <ckpt/run.h>
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s\n", __LINE__, ckpt_last_error());                         \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)
#define MUST(call) REQUIRE((call) == CKPT_OK)

static ckpt_variable *create_scalar(ckpt_checkpoint *checkpoint)
{
    ckpt_variable *variable;
    ckpt_variable_spec spec;
    memset(&spec, 0, sizeof spec);
    spec.struct_size = sizeof spec;
    spec.dtype = CKPT_FLOAT32;
    MUST(ckpt_checkpoint_create(checkpoint, "w", &spec, &variable));
    return variable;
}

static void save_and_restore(const char *path, ckpt_group *group)
{
    ckpt_checkpoint *checkpoint;
    MUST(ckpt_checkpoint_new(&checkpoint));
    if (group)
        MUST(ckpt_checkpoint_set_group(checkpoint, group));
    float *value = (float *)ckpt_variable_data(create_scalar(checkpoint), 0);
    *value = 3;
    MUST(ckpt_checkpoint_save(checkpoint, path, NULL));
    *value = 0;
    MUST(ckpt_checkpoint_restore(checkpoint, path, NULL, NULL));
    REQUIRE(*value == 3);
    ckpt_checkpoint_free(checkpoint);
}

#ifdef WITH_MPI
static void use_mpi(void)
{
    ckpt_group *group;
    MPI_Init(NULL, NULL);
    MUST(ckpt_mpi_group_new(MPI_COMM_WORLD, 0, &group));
    save_and_restore("together", group);
    ckpt_group_free(group);
    MPI_Finalize();
}
#endif

#ifdef WITH_RUN
static void add_square(ckpt_model *model)
{
    const char *const inputs[] = {"w", "w", NULL}, *const outputs[] = {"y", NULL};
    ckpt_builder *builder;
    ckpt_function *function;
    ckpt_variable *variable = create_scalar(ckpt_model_checkpoint(model));
    *(float *)ckpt_variable_data(variable, 0) = 3;
    MUST(ckpt_builder_new(0, &builder));
    ckpt_builder_variable(builder, "w", variable);
    ckpt_builder_node(builder, "Mul", inputs, outputs);
    ckpt_builder_output(builder, "y", "float32[]");
    MUST(ckpt_builder_finish(builder, &function));
    MUST(ckpt_model_add_function(model, "square", function));
    ckpt_function_free(function);
}

static void use_run(void)
{
    ckpt_model *model;
    ckpt_evaluator *evaluator;
    ckpt_outputs *outputs;
    ckpt_tensor square;
    square.struct_size = sizeof square;
    MUST(ckpt_model_new(&model));
    add_square(model);
    MUST(ckpt_model_save(model, "model", NULL));
    MUST(ckpt_evaluator_new(model, "square", NULL, &evaluator));
    MUST(ckpt_evaluator_call(evaluator, 0, NULL, NULL, 0, &outputs));
    MUST(ckpt_outputs_tensor(outputs, 0, &square));
    REQUIRE(*(float *)square.data == 9);
    ckpt_outputs_free(outputs);
    ckpt_evaluator_free(evaluator);
    ckpt_model_free(model);
}
#endif

int main(void)
{
    save_and_restore("alone", NULL);
#ifdef WITH_MPI
    use_mpi();
#endif
#ifdef WITH_RUN
    use_run();
#endif
    puts(ckpt_version());
    return 0;
}
