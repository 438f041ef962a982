/* Variables on device lists that span the processes. */
#include "cases.h"

#include <math.h>

enum {
    STEPS = 10,
    LONG_VECTOR = 300001
};

/* Each replica's loss is (kernel - 1)^2, so a step of 0.05 leaves 0.9 of the error. */
static int descend(void *kernel, size_t replica)
{
    (void)replica;
    for (int step = 0; step < STEPS; step++) {
        float value;
        TRY(ckpt_variable_read(kernel, &CKPT_LIKE(kernel, &value)));
        TRY(ckpt_variable_subtract(kernel, &CKPT_LIKE(kernel, &(float){0.05F * 2 * (value - 1)})));
    }
    return CKPT_OK;
}

static int train_kernel(job *self, ckpt_kind kind, ckpt_devices *devices)
{
    ckpt_variable *kernel;
    float first, last;
    TRY(ckpt_variable_new(&CKPT_VARIABLE_SPEC(.kind = kind, .aggregation = CKPT_AGGREGATE_MEAN,
                                              .dtype = CKPT_FLOAT32, .rank = 2,
                                              .shape = (const int64_t[]){1, 1}, .devices = devices,
                                              .initializer = &CKPT_GLOROT_UNIFORM(3)),
                          &kernel));
    TRY(ckpt_variable_read(kernel, &CKPT_LIKE(kernel, &first)));
    TRY(ckpt_replicas_run(self->devices, descend, kernel, NULL));
    TRY(ckpt_variable_read(kernel, &CKPT_LIKE(kernel, &last)));
    EXPECT(fabsf(first - 1) > 0.01F && fabs((last - 1) / (first - 1) - pow(0.9, STEPS)) < 1e-4);
    ckpt_variable_free(kernel);
    return CKPT_OK;
}

/* Long enough that each rank adds up a slice. */
static int exchange_vectors(void *unused, size_t replica)
{
    (void)unused;
    static int32_t vectors[TEST_MAX_RANKS][LONG_VECTOR];
    int32_t *mine = vectors[replica], count = (int32_t)ckpt_replica_count();
    ckpt_tensor vector = CKPT_ARRAY(CKPT_INT32, mine, LONG_VECTOR);
    for (int32_t i = 0; i < LONG_VECTOR; i++)
        mine[i] = i * (int32_t)(replica + 1);
    TRY(ckpt_all_reduce(CKPT_AGGREGATE_SUM, &vector, &vector));
    for (int32_t i = 0; i < LONG_VECTOR; i++) {
        EXPECT(mine[i] == i * count * (count + 1) / 2);
        mine[i] = i + (int32_t)replica;
    }
    TRY(ckpt_broadcast(2, &vector));
    for (int32_t i = 0; i < LONG_VECTOR; i++)
        EXPECT(mine[i] == i + 2);
    return CKPT_OK;
}

static int train(job *self, void *unused)
{
    (void)unused;
    ckpt_devices *server;
    TRY(train_kernel(self, CKPT_MIRRORED, self->devices));
    TRY(ckpt_devices_select(self->devices, &(size_t){ckpt_devices_count(self->devices) - 1}, 1,
                            &server));
    TRY(train_kernel(self, CKPT_PLAIN, server));
    ckpt_devices_free(server);
    return ckpt_replicas_run(self->devices, exchange_vectors, NULL, NULL);
}

CASE(training)
{
    return on_first(world, 3, true, train, NULL);
}
