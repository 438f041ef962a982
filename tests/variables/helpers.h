/* Short ways to make, change and look at variables. Any thread may use them. */
#pragma once

#include "base/error.h"
#include "support/harness.h"
#include "support/thread_group.h"

#include <ckpt/ckpt.h>
#include <math.h>
#include <string.h>

/* Each of these declares a handle that is freed at the end of its block. */
#define DEVICES __attribute__((cleanup(release_devices))) ckpt_devices *
#define VARIABLE __attribute__((cleanup(release_variable))) ckpt_variable *
#define SCOPE __attribute__((cleanup(release_scope))) ckpt_scope *
void release_devices(ckpt_devices **devices);
void release_variable(ckpt_variable **variable);
void release_scope(ckpt_scope **scope);

enum {
    MOST_REPLICAS = 12
};

/* 1, 2, 3 and 12. */
#define FOR_EACH_COUNT(n)                                                                          \
    for (size_t n = 1; n <= MOST_REPLICAS; n = n == 3 ? MOST_REPLICAS : n + 1) /* NOLINT */

#define FLOAT(value) (&CKPT_SCALAR(CKPT_FLOAT32, &(float){(float)(value)}))
#define FLOATS(...)                                                                                \
    CKPT_ARRAY(CKPT_FLOAT32, ((float[]){__VA_ARGS__}),                                             \
               sizeof((float[]){__VA_ARGS__}) / sizeof(float))
#define SPEC(...) (&CKPT_VARIABLE_SPEC(__VA_ARGS__))
#define CPU(index) "/job:localhost/replica:0/task:0/device:CPU:" #index

/* These abort if they fail. */
ckpt_devices *cpus(size_t count);
ckpt_devices *some_of(const ckpt_devices *devices, size_t count, const size_t *replicas);
ckpt_variable *made(const ckpt_variable_spec *spec);
ckpt_variable *scalar(ckpt_devices *devices, ckpt_kind kind, ckpt_aggregation aggregation,
                      double value);

typedef int (*update_fn)(ckpt_variable *variable, const ckpt_tensor *value);

/* Updates a scalar of any dtype. */
int update_by(update_fn update, ckpt_variable *variable, double value);

/* A run in which replica r updates a scalar by `base + r * step`. */
int update_in_run(ckpt_devices *devices, update_fn update, ckpt_variable *variable, double base,
                  double step);

/* What a scalar reads as; NaN if it cannot be read. */
double value_of(ckpt_variable *variable);

/* The first element of a component. */
double component(const ckpt_variable *variable, size_t index);
void set_components(ckpt_variable *variable, const double *values);

/* All the components, as "7; 12" or "[1, 2]; [5]". It lasts until the thread's next call. */
const char *components(const ckpt_variable *variable);

/* Memory that a variable reaches only through callbacks: a dense matrix of floats. */
typedef struct remote_matrix {
    float *values;
    int64_t columns;
    bool fails;
} remote_matrix;

ckpt_component remote_component(remote_matrix *matrix, size_t replica);
