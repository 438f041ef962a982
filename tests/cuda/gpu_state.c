#include "gpu_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_REPLICAS = 8
};

void gpu_begin(void)
{
    sim_fail(SIZE_MAX, false);
    sim_stall(false);
    sim_reset();
}

void gpu_end(void)
{
    CHECK_TEXT(sim_last_mistake(), "");
    CHECK_INT(sim_count().handles, 0);
}

int gpu_add(ckpt_checkpoint *state, ckpt_devices *devices, gpu_variable wanted)
{
    ckpt_component components[MOST_REPLICAS];
    int64_t whole[] = {wanted.rows, COLUMNS}, numbers[MOST_REPLICAS][6];
    int64_t parts = (int64_t)ckpt_devices_count(devices), length = whole[wanted.shard_axis];
    size_t count = wanted.kind == CKPT_PLAIN ? 1 : ckpt_devices_local_count(devices);
    for (size_t i = 0; i < count; i++) {
        int64_t replica = (int64_t)ckpt_devices_local_replica(devices, i);
        int64_t *shape = memcpy(numbers[i], whole, sizeof whole), *offset = shape + 2;
        offset[0] = offset[1] = 0;
        if (wanted.kind == CKPT_SHARDED) {
            offset[wanted.shard_axis] = length * replica / parts;
            shape[wanted.shard_axis] = length * (replica + 1) / parts - offset[wanted.shard_axis];
        }
        numbers[i][4] = 4 * (wanted.transposed ? 1 : shape[1]);
        numbers[i][5] = 4 * (wanted.transposed ? shape[0] : 1);
        int device = (int)(replica % SIM_DEVICES);
        components[i] =
            CKPT_COMPONENT(.replica = (uint64_t)replica, .rank = 2, .shape = shape,
                           .offset = offset, .strides = &numbers[i][4],
                           .data = sim_allocate(device, (size_t)(4 * shape[0] * shape[1])),
                           .accelerator = ckpt_cuda(), .stream = sim_stream(device));
    }
    return ckpt_checkpoint_create(
        state, wanted.name,
        &CKPT_VARIABLE_SPEC(.kind = wanted.kind, .aggregation = wanted.aggregation,
                            .dtype = CKPT_INT32, .flags = wanted.flags, .rank = 2, .shape = whole,
                            .devices = devices, .components = components, .component_count = count),
        NULL);
}

static int32_t value_at(const char *name, int64_t row, int64_t column, int32_t step)
{
    return (int32_t)(row * COLUMNS + column) + 10000000 * step + 7 * *name;
}

enum action {
    ENQUEUE,
    RUN,
    COMPARE
};

static bool visit_component(const char *name, const ckpt_component *part, int32_t step,
                            enum action action)
{
    size_t size = (size_t)(4 * part->shape[0] * part->shape[1]);
    int32_t *values = malloc(size);
    for (int64_t i = 0; i < part->shape[0]; i++)
        for (int64_t k = 0; k < part->shape[1]; k++)
            values[(i * part->strides[0] + k * part->strides[1]) / 4] =
                value_at(name, part->offset[0] + i, part->offset[1] + k, step);
    bool equal = action == COMPARE && memcmp(sim_peek(part->data), values, size) == 0;
    if (action != COMPARE)
        sim_write(part->stream, part->data, values, size);
    if (action == RUN)
        sim_finish(0, part->stream);
    free(values);
    return equal;
}

static bool visit(ckpt_checkpoint *state, int32_t step, enum action action)
{
    bool equal = true;
    for (size_t i = 0; i < ckpt_checkpoint_count(state); i++) {
        const char *name = ckpt_checkpoint_name(state, i);
        const ckpt_variable *variable = ckpt_checkpoint_find(state, name);
        for (size_t k = 0; k < ckpt_variable_component_count(variable); k++) {
            ckpt_component part = CKPT_COMPONENT();
            if (ckpt_variable_component(variable, k, &part) == CKPT_OK && part.accelerator)
                equal &= visit_component(name, &part, step, action);
        }
    }
    return equal;
}

void gpu_train(ckpt_checkpoint *state, int32_t step)
{
    visit(state, step, ENQUEUE);
}

void gpu_overwrite(ckpt_checkpoint *state, int32_t step)
{
    visit(state, step, RUN);
}

bool gpu_holds(ckpt_checkpoint *state, int32_t step)
{
    return visit(state, step, COMPARE);
}

bool is_stored(const char *path, const char *name, int64_t rows, int32_t step)
{
    ckpt_reader *reader = NULL;
    size_t variable, component, size = (size_t)rows * COLUMNS * 4;
    int32_t *values = malloc(size);
    bool equal = ckpt_reader_open(path, 0, &reader) == CKPT_OK &&
                 ckpt_reader_find(reader, name, &variable, &component) == CKPT_OK &&
                 ckpt_reader_read(reader, variable, component, NULL, values, size) == CKPT_OK;
    for (int64_t i = 0; equal && i < rows * COLUMNS; i++)
        equal = values[i] == value_at(name, 0, i, step);
    ckpt_reader_free(reader);
    free(values);
    return equal;
}

gpu_job gpu_job_new(size_t devices, const gpu_variable *variables, size_t count)
{
    static const char *const names[MOST_REPLICAS] = {"cuda:0", "cuda:1", "cuda:2", "cuda:3",
                                                     "cuda:4", "cuda:5", "cuda:6", "cuda:7"};
    gpu_job made;
    CHECK_OK(ckpt_checkpoint_new(&made.state));
    CHECK_OK(ckpt_devices_new(names, devices, &made.devices));
    for (size_t i = 0; i < count; i++)
        CHECK_OK(gpu_add(made.state, made.devices, variables[i]));
    return made;
}

void gpu_job_free(gpu_job made)
{
    ckpt_checkpoint_free(made.state);
    ckpt_devices_free(made.devices);
}
