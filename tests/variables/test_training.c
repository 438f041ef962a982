/* Steps of gradient descent, with the gradients worked out by hand. */
#include "helpers.h"

enum {
    OUTPUTS = 5
};

struct dense {
    ckpt_variable *kernel, *bias;
};

static int step_dense(void *context, size_t replica)
{
    const struct dense *layer = context;
    float input = replica ? 0.5F : -0.5F, kernel[OUTPUTS], bias[OUTPUTS];
    CKPT_TRY(ckpt_variable_read(layer->kernel, &CKPT_LIKE(layer->kernel, kernel)));
    CKPT_TRY(ckpt_variable_read(layer->bias, &CKPT_LIKE(layer->bias, bias)));
    for (int k = 0; k < OUTPUTS; k++) {
        bias[k] = 0.01F * 2 * (kernel[k] * input + bias[k] - (float)k);
        kernel[k] = bias[k] * input;
    }
    CKPT_TRY(ckpt_variable_subtract(layer->kernel, &CKPT_LIKE(layer->kernel, kernel)));
    return ckpt_variable_subtract(layer->bias, &CKPT_LIKE(layer->bias, bias));
}

static void check_dense_step(ckpt_kind kind, ckpt_aggregation aggregation)
{
    DEVICES devices = cpus(2);
    ckpt_variable_spec spec =
        *SPEC(.kind = kind, .aggregation = aggregation, .dtype = CKPT_FLOAT32, .rank = 1,
              .shape = SHAPE(OUTPUTS), .devices = devices, .initializer = &CKPT_CONSTANT(1));
    VARIABLE kernel = made(&spec);
    VARIABLE bias = made(&spec);
    CHECK_OK(ckpt_replicas_run(devices, step_dense, &(struct dense){kernel, bias}, NULL));
    bool summed = aggregation == CKPT_AGGREGATE_SUM;
    CHECK((memcmp(ckpt_variable_data(kernel, 0), ckpt_variable_data(kernel, 1),
                  OUTPUTS * sizeof(float)) == 0) == summed);
    for (int r = 0; r < 2; r++)
        for (int k = 0; k < OUTPUTS; k++) {
            double expected = summed ? 1 - 0.04 * (1 - k) : 1 - 0.02 * (0.5 + r - k);
            CHECK(fabs(((float *)ckpt_variable_data(bias, (size_t)r))[k] - expected) < 1e-6);
        }
}

TEST(summed_gradients_keep_a_dense_layer_equal)
{
    check_dense_step(CKPT_MIRRORED, CKPT_AGGREGATE_SUM);
}

TEST(each_replicas_own_gradient_lets_a_dense_layer_differ)
{
    check_dense_step(CKPT_PER_REPLICA, CKPT_AGGREGATE_NONE);
    check_dense_step(CKPT_MIRRORED, CKPT_AGGREGATE_NONE);
}

/* Each step of 0.05 down the mean gradient of (kernel - 1)^2 takes a tenth off the error. */
static int descend(void *kind, size_t replica)
{
    (void)replica;
    VARIABLE kernel = NULL;
    CKPT_TRY(ckpt_variable_new(SPEC(.kind = *(ckpt_kind *)kind, .aggregation = CKPT_AGGREGATE_MEAN,
                                    .dtype = CKPT_FLOAT32, .rank = 2, .shape = SHAPE(1, 1),
                                    .initializer = &CKPT_GLOROT_UNIFORM(3)),
                               &kernel));
    const char *device = ckpt_devices_name(ckpt_variable_devices(kernel), 0);
    EXPECT((*(ckpt_kind *)kind == CKPT_PLAIN) == (strstr(device, "/job:ps/") != NULL));
    float first, value;
    CKPT_TRY(ckpt_variable_read(kernel, &CKPT_LIKE(kernel, &first)));
    value = first;
    for (int step = 0; step < 10; step++) {
        CKPT_TRY(
            ckpt_variable_subtract(kernel, &CKPT_LIKE(kernel, &(float){0.05F * 2 * (value - 1)})));
        CKPT_TRY(ckpt_variable_read(kernel, &CKPT_LIKE(kernel, &value)));
    }
    EXPECT(fabsf(first - 1) > 0.01F && fabs((value - 1) / (first - 1) - pow(0.9, 10)) < 1e-4);
    return CKPT_OK;
}

static int train(ckpt_group *group, ckpt_kind kind, size_t local_count)
{
    DEVICES local = cpus(local_count);
    DEVICES devices = NULL;
    DEVICES own_server = NULL;
    DEVICES servers = NULL;
    SCOPE scope = NULL;
    char name[] = "/job:ps/task:0/CPU:0";
    name[strlen("/job:ps/task:")] = "0123"[ckpt_group_rank(group)];
    CKPT_TRY(ckpt_devices_new((const char *[]){name}, 1, &own_server));
    CKPT_TRY(ckpt_devices_span(group, own_server, &servers));
    CKPT_TRY(ckpt_devices_span(group, local, &devices));
    CKPT_TRY(ckpt_scope_new(&CKPT_SCOPE_OPTIONS(.servers = servers), &scope));
    CKPT_TRY(ckpt_scope_enter(scope, NULL));
    int status = CKPT_OK;
    for (int server = 0; server < 2 && status == CKPT_OK; server++)
        status = ckpt_replicas_run(devices, descend, &kind, NULL);
    ckpt_scope_leave();
    return status;
}

TEST(the_error_falls_when_mirrored_and_on_a_parameter_server)
{
    FOR_EACH_COUNT (n) {
        CHECK_OK(train(NULL, CKPT_MIRRORED, n));
        CHECK_OK(train(NULL, CKPT_PLAIN, n));
    }
}

static int train_rank(ckpt_group *group, void *kind)
{
    return train(group, *(ckpt_kind *)kind, 1 + ckpt_group_rank(group) % 2);
}

TEST(the_error_falls_across_processes)
{
    for (ckpt_kind kind = CKPT_PLAIN; kind <= CKPT_MIRRORED; kind++)
        for (uint32_t size = 1; size <= 4; size++)
            CHECK_OK(test_run_ranks(&(test_ranks){.size = size, .minimal = size % 2}, train_rank,
                                    &kind));
}
