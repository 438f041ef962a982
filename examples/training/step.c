#include "step.h"

#include <math.h>

struct step {
    struct state *state;
    float loss;
};

/* A parameter's part of the weights, as a tensor. */
static ckpt_tensor part_of(struct weights *weights, const struct parameter *parameter)
{
    return CKPT_LIKE(parameter->value, (char *)weights + parameter->place);
}

/* Reading a sharded variable gathers it from all devices. */
int step_read_weights(const struct state *state, struct weights *weights)
{
    for (size_t i = 0; i < PARAMETER_COUNT; i++) {
        ckpt_tensor part = part_of(weights, &state->parameters[i]);
        TRY(ckpt_variable_read(state->parameters[i].value, &part));
    }
    return CKPT_OK;
}

/* Works through this device's share of the batch. The scale is that of the whole batch, so the sum
 * over the devices does not depend on how many there are. */
static int learn(const struct state *state, const struct weights *weights, struct weights *gradient,
                 float *loss)
{
    int64_t numbers[BATCH_SIZE];
    ckpt_batch batch = CKPT_BATCH();
    TRY(ckpt_cursor_next(state->cursor, numbers, BATCH_SIZE, &batch));
    int32_t *visits = ckpt_variable_data(state->visits, CKPT_CURRENT);
    float *worst_loss = ckpt_variable_data(state->worst_loss, CKPT_CURRENT);
    float scale = 1 / (float)batch.global_count;
    for (size_t i = 0; i < batch.count; i++) {
        struct sample sample = sample_make(numbers[i]);
        float sample_loss = network_learn(weights, &sample, scale, gradient);
        *loss += scale * sample_loss;
        *worst_loss = fmaxf(*worst_loss, sample_loss);
        visits[numbers[i]]++;
    }
    return CKPT_OK;
}

/* Updates the rows of a parameter that are on this device: all of them, if it is mirrored. */
static int apply_adam(const struct parameter *parameter, const ckpt_tensor *gradient, int64_t step)
{
    const float rate = 0.01F, beta1 = 0.9F, beta2 = 0.999F, epsilon = 1e-6F;
    ckpt_component rows = CKPT_COMPONENT();
    TRY(ckpt_variable_component(parameter->value, CKPT_CURRENT, &rows));
    int64_t width = rows.rank == 2 ? rows.shape[1] : 1;
    const float *slope = (const float *)gradient->data + rows.offset[0] * width;
    float *value = rows.data;
    float *mean = ckpt_variable_data(parameter->mean, CKPT_CURRENT);
    float *variance = ckpt_variable_data(parameter->variance, CKPT_CURRENT);
    float stride = rate * sqrtf(1 - powf(beta2, (float)step)) / (1 - powf(beta1, (float)step));
    for (int64_t i = 0; i < rows.shape[0] * width; i++) {
        mean[i] += (1 - beta1) * (slope[i] - mean[i]);
        variance[i] += (1 - beta2) * (slope[i] * slope[i] - variance[i]);
        value[i] -= stride * mean[i] / (sqrtf(variance[i]) + epsilon);
    }
    return CKPT_OK;
}

static int add_up(const ckpt_tensor *tensor)
{
    return ckpt_all_reduce(CKPT_AGGREGATE_SUM, tensor, tensor);
}

/* Runs on every device at once, each on a thread of its own. */
static int run_replica(void *context, size_t replica)
{
    struct step *step = context;
    const struct state *state = step->state;
    struct weights weights, gradient = {0};
    float loss = 0;
    TRY(step_read_weights(state, &weights));
    TRY(learn(state, &weights, &gradient, &loss));
    TRY(add_up(&CKPT_ARRAY(CKPT_FLOAT32, &gradient, sizeof gradient / sizeof(float))));
    TRY(add_up(&CKPT_SCALAR(CKPT_FLOAT32, &loss)));

    int64_t number = ++*(int64_t *)ckpt_variable_data(state->step, CKPT_CURRENT);
    for (size_t i = 0; i < PARAMETER_COUNT; i++) {
        ckpt_tensor part = part_of(&gradient, &state->parameters[i]);
        TRY(apply_adam(&state->parameters[i], &part, number));
    }
    if (replica == ckpt_devices_local_replica(state->devices, 0))
        step->loss = loss;
    return CKPT_OK;
}

int step_run(struct state *state, float *loss)
{
    struct step step = {.state = state};
    /* Like most optimizers, this one makes its slots when it first needs them. */
    if (!state->parameters[0].mean)
        TRY(ckpt_group_agree(state->group, state_create_slots(state)));
    TRY(ckpt_replicas_run(state->devices, run_replica, &step, NULL));
    *loss = step.loss;
    return CKPT_OK;
}
