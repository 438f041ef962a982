#include "helpers.h"

#include <stdio.h>
#include <stdlib.h>

void release_devices(ckpt_devices **devices)
{
    ckpt_devices_free(*devices);
}

void release_variable(ckpt_variable **variable)
{
    ckpt_variable_free(*variable);
}

void release_scope(ckpt_scope **scope)
{
    ckpt_scope_free(*scope);
}

static void insist(int status)
{
    if (status == CKPT_OK)
        return;
    fprintf(stderr, "%s\n", ckpt_last_error());
    abort();
}

ckpt_devices *cpus(size_t count)
{
    ckpt_devices *devices;
    insist(ckpt_devices_cpu(count, &devices));
    return devices;
}

ckpt_devices *some_of(const ckpt_devices *devices, size_t count, const size_t *replicas)
{
    ckpt_devices *some;
    insist(ckpt_devices_select(devices, replicas, count, &some));
    return some;
}

ckpt_variable *made(const ckpt_variable_spec *spec)
{
    ckpt_variable *variable;
    insist(ckpt_variable_new(spec, &variable));
    return variable;
}

ckpt_variable *scalar(ckpt_devices *devices, ckpt_kind kind, ckpt_aggregation aggregation,
                      double value)
{
    return made(SPEC(.kind = kind, .aggregation = aggregation, .dtype = CKPT_FLOAT32,
                     .devices = devices, .initializer = &CKPT_CONSTANT(value)));
}

int update_by(update_fn update, ckpt_variable *variable, double value)
{
    double element[2];
    CKPT_TRY(ckpt_cast(element, ckpt_variable_dtype(variable), &value, CKPT_FLOAT64, 1));
    return update(variable, &CKPT_SCALAR(ckpt_variable_dtype(variable), element));
}

struct ramp {
    update_fn update;
    ckpt_variable *variable;
    double base, step;
};

static int update_replica(void *context, size_t replica)
{
    const struct ramp *ramp = context;
    return update_by(ramp->update, ramp->variable, ramp->base + (double)replica * ramp->step);
}

int update_in_run(ckpt_devices *devices, update_fn update, ckpt_variable *variable, double base,
                  double step)
{
    return ckpt_replicas_run(devices, update_replica, &(struct ramp){update, variable, base, step},
                             NULL);
}

static double real_part(const void *element, ckpt_dtype dtype)
{
    double number[2];
    insist(ckpt_cast(number, CKPT_COMPLEX128, element, dtype, 1));
    return number[0];
}

double value_of(ckpt_variable *variable)
{
    double element[2];
    ckpt_dtype dtype = ckpt_variable_dtype(variable);
    return ckpt_variable_read(variable, &CKPT_SCALAR(dtype, element)) == CKPT_OK
               ? real_part(element, dtype)
               : NAN;
}

double component(const ckpt_variable *variable, size_t index)
{
    return real_part(ckpt_variable_data(variable, index), ckpt_variable_dtype(variable));
}

void set_components(ckpt_variable *variable, const double *values)
{
    for (size_t i = 0; i < ckpt_variable_component_count(variable); i++)
        insist(ckpt_cast(ckpt_variable_data(variable, i), ckpt_variable_dtype(variable), &values[i],
                         CKPT_FLOAT64, 1));
}

const char *components(const ckpt_variable *variable)
{
    static _Thread_local char all[4096];
    size_t length = 0;
    *all = '\0';
    for (size_t i = 0; i < ckpt_variable_component_count(variable); i++) {
        char one[256];
        ckpt_tensor tensor = CKPT_TENSOR();
        insist(ckpt_variable_tensor(variable, i, &tensor));
        insist(ckpt_tensor_format(&tensor, one, sizeof one));
        length += (size_t)snprintf(all + length, sizeof all - length, "%s%s", i ? "; " : "", one);
    }
    return all;
}

static int move_rows(const remote_matrix *matrix, const int64_t *offset, const int64_t *shape,
                     float *host, bool writes)
{
    if (matrix->fails)
        return ckpt_set_error(CKPT_ERR_IO, "the accelerator is gone");
    for (int64_t row = 0; row < shape[0]; row++, host += shape[1]) {
        float *there = &matrix->values[(offset[0] + row) * matrix->columns + offset[1]];
        memcpy(writes ? there : host, writes ? host : there, (size_t)shape[1] * sizeof *host);
    }
    return CKPT_OK;
}

static int read_rows(void *context, const int64_t *offset, const int64_t *shape, void *host)
{
    return move_rows(context, offset, shape, host, false);
}

static int write_rows(void *context, const int64_t *offset, const int64_t *shape, const void *host)
{
    return move_rows(context, offset, shape, (float *)host, true);
}

ckpt_component remote_component(remote_matrix *matrix, size_t replica)
{
    return CKPT_COMPONENT(.replica = replica, .read = read_rows, .write = write_rows,
                          .context = matrix);
}
