#include "shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void write_tensors(const char *path, const tensor *tensors, size_t count)
{
    FILE *file = fopen(path, "wb");
    uint64_t header = 0, end = 0;
    CHECK(file && fseek(file, sizeof header, SEEK_SET) == 0);
    for (size_t i = 0; i < count; end += tensors[i++].size)
        header += (uint64_t)fprintf(
            file, "%c\"%s\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%zu,%zu]}%s",
            i ? ',' : '{', tensors[i].name, tensors[i].dtype, tensors[i].shape, (size_t)end,
            (size_t)end + tensors[i].size, i + 1 == count ? "}" : "");
    for (size_t i = 0; i < count; i++)
        CHECK(tensors[i].bytes
                  ? fwrite(tensors[i].bytes, 1, tensors[i].size, file) == tensors[i].size
                  : fseeko(file, (off_t)tensors[i].size, SEEK_CUR) == 0);
    rewind(file);
    CHECK(fwrite(&header, sizeof header, 1, file) == 1 && fclose(file) == 0);
    CHECK(truncate(path, (off_t)(sizeof header + header + end)) == 0);
}

void write_model(void)
{
    WRITE("model.safetensors", INTS("a.weight", "2,3", 1, 2, 3, 4, 5, 6),
          INTS("a.bias", "3", 7, 8, 9), INTS("norm.weight", "4", 10, 11, 12, 13),
          INTS("step", "", 14));
}

static ckpt_variable *add_scalar(ckpt_checkpoint *state, const char *name, ckpt_kind kind,
                                 int32_t first, int32_t step)
{
    ckpt_variable_spec spec = CKPT_VARIABLE_SPEC(.kind = kind, .dtype = CKPT_INT32);
    ckpt_variable *variable;
    spec.aggregation = kind == CKPT_SYNC_ON_READ ? CKPT_AGGREGATE_SUM : CKPT_AGGREGATE_NONE;
    CHECK_OK(ckpt_devices_cpu(3, &spec.devices));
    CHECK_OK(ckpt_checkpoint_create(state, name, &spec, &variable));
    ckpt_devices_free(spec.devices);
    for (int32_t replica = 0; replica < 3; replica++)
        *(int32_t *)ckpt_variable_data(variable, (size_t)replica) = first + step * replica;
    return variable;
}

void save_replica_state(void)
{
    ckpt_checkpoint *state;
    CHECK_OK(ckpt_checkpoint_new(&state));
    add_scalar(state, "rng", CKPT_PER_REPLICA, 1, 1);
    add_scalar(state, "sum", CKPT_SYNC_ON_READ, 1, 1);
    add_scalar(state, "drifted", CKPT_MIRRORED, 1, 1);
    CHECK_OK(ckpt_checkpoint_track(state, "w", add_scalar(state, "tied", CKPT_MIRRORED, 5, 0)));
    CHECK_OK(ckpt_checkpoint_save(state, "state", NULL));
    ckpt_checkpoint_free(state);
}

void damage(const char *pattern, const void *bytes, size_t size)
{
    size_t file_size;
    const char *path = test_find_file(pattern);
    char *contents = test_read_file(path, &file_size);
    const char *found = memmem(contents, file_size, bytes, size);
    CHECK(found);
    test_flip_bit(path, (uint64_t)(found - contents), 6);
    free(contents);
}

static void add_function(ckpt_model *model, const char *name, const char *type,
                         const ckpt_variable *v)
{
    ckpt_builder *builder;
    ckpt_function *function;
    CHECK_OK(ckpt_builder_new(0, &builder));
    ckpt_builder_input(builder, "x", "float32[batch, 2]");
    ckpt_builder_variable(builder, "v", v);
    ckpt_builder_node(builder, type, CKPT_NAMES("x", "v"), CKPT_NAMES("y"));
    ckpt_builder_output(builder, "y", "float32[batch, 2]");
    CHECK_OK(ckpt_builder_finish(builder, &function));
    CHECK_OK(ckpt_model_add_function(model, name, function));
    ckpt_function_free(function);
}

void save_functions(void)
{
    ckpt_model *model;
    ckpt_variable *v;
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(2));
    CHECK_OK(ckpt_model_new(&model));
    CHECK_OK(ckpt_checkpoint_create(ckpt_model_checkpoint(model), "v", &spec, &v));
    CHECK_OK(ckpt_checkpoint_create(ckpt_model_checkpoint(model), "spare", &spec, NULL));
    add_function(model, "scale", "Mul", v);
    add_function(model, "shift", "Add", v);
    CHECK_OK(ckpt_model_save(model, "model", NULL));
    ckpt_model_free(model);
}
