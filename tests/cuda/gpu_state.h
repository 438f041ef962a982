/* Variables of int32 in simulated device memory, whose values follow from their place and a step.
 */
#pragma once

#include "cuda/driver/simulator.h"
#include "support/harness.h"
#include "support/job.h"

enum {
    MIB = 1 << 20,
    COLUMNS = 1024,
    ROWS_IN_MIB = 256
};

/* Starts a test with a clean simulator. Its end checks that the library made no mistake, and holds
 * no stream or event. */
void gpu_begin(void);
void gpu_end(void);

/* A variable of `rows` by COLUMNS. Each local replica has a device and a stream of its own, and the
 * memory is full of 0xEE. */
typedef struct gpu_variable {
    const char *name;
    ckpt_kind kind;
    int64_t rows;
    uint32_t shard_axis, flags;
    ckpt_aggregation aggregation;
    bool transposed;
} gpu_variable;

int gpu_add(ckpt_checkpoint *state, ckpt_devices *devices, gpu_variable wanted);

/* Puts kernels that write the values of a step in the streams of all variables. They run late. */
void gpu_train(ckpt_checkpoint *state, int32_t step);

/* The same, and runs them at once. */
void gpu_overwrite(ckpt_checkpoint *state, int32_t step);

/* Whether the devices hold a step's values now. */
bool gpu_holds(ckpt_checkpoint *state, int32_t step);

/* Whether a checkpoint has a step's values for a variable, read without any device. */
bool is_stored(const char *path, const char *name, int64_t rows, int32_t step);

/* A checkpoint object, and the devices cuda:0 onwards. */
typedef struct gpu_job {
    ckpt_checkpoint *state;
    ckpt_devices *devices;
} gpu_job;

gpu_job gpu_job_new(size_t devices, const gpu_variable *variables, size_t count);
void gpu_job_free(gpu_job made);

#define GPU_JOB(devices, ...)                                                                      \
    gpu_job_new(devices, (gpu_variable[]){__VA_ARGS__},                                            \
                sizeof((gpu_variable[]){__VA_ARGS__}) / sizeof(gpu_variable))
