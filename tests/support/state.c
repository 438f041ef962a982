#include "support/state.h"

#include "support/job.h"

ckpt_checkpoint *new_state(void)
{
    ckpt_checkpoint *state;
    CHECK_OK(ckpt_checkpoint_new(&state));
    return state;
}

ckpt_variable *add_variable(ckpt_checkpoint *state, const char *name, size_t devices,
                            ckpt_variable_spec spec)
{
    ckpt_variable *variable;
    spec.struct_size = sizeof spec;
    CHECK_OK(ckpt_devices_cpu(devices, &spec.devices));
    CHECK_OK(ckpt_checkpoint_create(state, name, &spec, &variable));
    ckpt_devices_free(spec.devices);
    return variable;
}

ckpt_variable *add_scalars(ckpt_checkpoint *state, const char *name, ckpt_kind kind,
                           ckpt_aggregation aggregation, const float *values, size_t count)
{
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = kind, .aggregation = aggregation, .dtype = CKPT_FLOAT32);
    ckpt_variable *variable;
    CHECK_OK(ckpt_devices_cpu(count, &spec.devices));
    CHECK_OK(ckpt_variable_new(&spec, &variable));
    for (size_t i = 0; i < count; i++)
        *(float *)ckpt_variable_data(variable, i) = values[i];
    CHECK_OK(ckpt_checkpoint_track(state, name, variable));
    ckpt_variable_free(variable);
    ckpt_devices_free(spec.devices);
    return variable;
}

bool holds(const ckpt_variable *variable, const float *values, size_t count)
{
    bool equal = ckpt_variable_component_count(variable) == count;
    for (size_t i = 0; equal && i < count; i++)
        equal = *(const float *)ckpt_variable_data(variable, i) == values[i];
    return equal;
}

const char *finding(ckpt_restore *restore, ckpt_finding which)
{
    static char text[4096];
    CHECK_OK(join_finding(restore, which, text, sizeof text));
    return text;
}

ckpt_stored_variable stored_variable(const char *path, const char *name)
{
    ckpt_stored_variable stored = CKPT_STORED_VARIABLE();
    ckpt_reader *reader;
    size_t variable;
    CHECK_OK(ckpt_reader_open(path, 0, &reader));
    CHECK_OK(ckpt_reader_find(reader, name, &variable, NULL));
    CHECK_OK(ckpt_reader_variable(reader, variable, &stored));
    ckpt_reader_free(reader);
    return stored;
}

void read_stored(const char *path, const char *name, void *out, size_t size)
{
    ckpt_reader *reader;
    size_t variable, component;
    CHECK_OK(ckpt_reader_open(path, 0, &reader));
    CHECK_OK(ckpt_reader_find(reader, name, &variable, &component));
    CHECK_OK(ckpt_reader_read(reader, variable, component, NULL, out, size));
    ckpt_reader_free(reader);
}
