#include "state.h"

#include <stdio.h>

/* Every device has a copy of a mirrored parameter, and some rows of a sharded one. */
static const struct layout {
    const char *name;
    ckpt_kind kind;
    uint32_t rank;
    int64_t shape[2];
    size_t place;
} layouts[PARAMETER_COUNT] = {
    {"hidden/kernel", CKPT_SHARDED, 2, {INPUTS, HIDDEN}, offsetof(struct weights, hidden_kernel)},
    {"hidden/bias", CKPT_MIRRORED, 1, {HIDDEN}, offsetof(struct weights, hidden_bias)},
    {"output/kernel", CKPT_MIRRORED, 2, {HIDDEN, OUTPUTS}, offsetof(struct weights, output_kernel)},
    {"output/bias", CKPT_MIRRORED, 1, {OUTPUTS}, offsetof(struct weights, output_bias)},
};

static int create_like(struct state *state, const char *prefix, const struct layout *layout,
                       const ckpt_initializer *initializer, ckpt_variable **out)
{
    char name[64];
    snprintf(name, sizeof name, "%s/%s", prefix, layout->name);
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = layout->kind, .dtype = CKPT_FLOAT32, .rank = layout->rank,
                           .shape = layout->shape, .devices = state->devices,
                           .initializer = initializer);
    return ckpt_checkpoint_create(state->checkpoint, name, &spec, out);
}

/* With a seed, a first value is the same however it is sharded. */
static int create_parameters(struct state *state)
{
    for (size_t i = 0; i < PARAMETER_COUNT; i++) {
        struct parameter *parameter = &state->parameters[i];
        ckpt_initializer first =
            layouts[i].rank == 2 ? CKPT_GLOROT_UNIFORM(i + 1) : CKPT_CONSTANT(0);
        parameter->place = layouts[i].place;
        TRY(create_like(state, "model", &layouts[i], &first, &parameter->value));
    }
    return CKPT_OK;
}

/* A restore keeps the values that nothing has taken yet, and hands them to variables that are
 * created later. So this needs no code for the case of a resumed job. */
int state_create_slots(struct state *state)
{
    for (size_t i = 0; i < PARAMETER_COUNT; i++) {
        struct parameter *parameter = &state->parameters[i];
        TRY(create_like(state, "adam/mean", &layouts[i], NULL, &parameter->mean));
        TRY(create_like(state, "adam/variance", &layouts[i], NULL, &parameter->variance));
    }
    return CKPT_OK;
}

static int create_counters(struct state *state)
{
    ckpt_variable_spec step =
        CKPT_VARIABLE_SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_INT64, .devices = state->devices);
    TRY(ckpt_checkpoint_create(state->checkpoint, "step", &step, &state->step));

    /* Each device counts by itself, and a read adds them up. The sum survives any restore. */
    ckpt_variable_spec visits =
        CKPT_VARIABLE_SPEC(.kind = CKPT_SYNC_ON_READ, .aggregation = CKPT_AGGREGATE_SUM,
                           .dtype = CKPT_INT32, .rank = 1, .shape = (int64_t[]){SAMPLE_COUNT},
                           .devices = state->devices);
    TRY(ckpt_checkpoint_create(state->checkpoint, "visits", &visits, &state->visits));

    /* Each device has its own. A restore onto fewer devices reports those that it leaves out. */
    ckpt_variable_spec worst_loss =
        CKPT_VARIABLE_SPEC(.kind = CKPT_PER_REPLICA, .dtype = CKPT_FLOAT32,
                           .devices = state->devices);
    return ckpt_checkpoint_create(state->checkpoint, "worst_loss", &worst_loss, &state->worst_loss);
}

/* The cursor deals each batch out to the devices. Its place in the data is a variable too. */
static int create_cursor(struct state *state)
{
    ckpt_cursor_spec spec =
        CKPT_CURSOR_SPEC(.sample_count = SAMPLE_COUNT, .batch_size = BATCH_SIZE, .seed = 1,
                         .flags = CKPT_CURSOR_SHUFFLE, .devices = state->devices);
    TRY(ckpt_cursor_new(&spec, &state->cursor));
    return ckpt_checkpoint_track(state->checkpoint, "cursor", ckpt_cursor_state(state->cursor));
}

static int create_devices(struct state *state, ckpt_group *group, size_t count)
{
    if (!group)
        return ckpt_devices_cpu(count, &state->devices);
    ckpt_devices *local = NULL;
    int status = ckpt_group_agree(group, ckpt_devices_cpu(count, &local));
    if (status == CKPT_OK)
        status = ckpt_devices_span(group, local, &state->devices);
    ckpt_devices_free(local);
    return status;
}

static int create_variables(struct state *state)
{
    TRY(ckpt_checkpoint_new(&state->checkpoint));
    TRY(ckpt_checkpoint_set_group(state->checkpoint, state->group));
    TRY(create_parameters(state));
    TRY(create_counters(state));
    return create_cursor(state);
}

int state_create(struct state *state, ckpt_group *group, size_t local_devices)
{
    state->group = group;
    TRY(create_devices(state, group, local_devices));
    /* If one process fails here, the others must hear of it, or they would wait for it later. */
    return ckpt_group_agree(group, create_variables(state));
}

int64_t state_step(const struct state *state)
{
    return *(const int64_t *)ckpt_variable_data(state->step, 0);
}

void state_clear(struct state *state)
{
    ckpt_cursor_free(state->cursor);
    ckpt_checkpoint_free(state->checkpoint);
    ckpt_devices_free(state->devices);
    *state = (struct state){0};
}
