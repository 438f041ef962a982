/* The sweeps, with the job's state in the memory of simulated GPUs. */
#include "checkpoints.h"
#include "cuda/driver/simulator.h"
#include "fault.h"

#include <string.h>

enum {
    MOST_COMPONENTS = 2
};

static size_t size_of(const ckpt_component *part)
{
    return (size_t)*part->shape * sizeof(int32_t);
}

static int add_twin(ckpt_checkpoint *twin, const char *name, const ckpt_variable *variable)
{
    ckpt_component parts[MOST_COMPONENTS];
    size_t count = ckpt_variable_component_count(variable);
    for (size_t i = 0; i < count; i++) {
        parts[i] = CKPT_COMPONENT();
        ckpt_variable_component(variable, i, &parts[i]);
        void *data = sim_allocate((int)i, size_of(&parts[i]));
        sim_write(NULL, data, parts[i].data, size_of(&parts[i]));
        parts[i].data = data;
        parts[i].accelerator = ckpt_cuda();
    }
    return ckpt_checkpoint_create(
        twin, name,
        &CKPT_VARIABLE_SPEC(.kind = ckpt_variable_kind(variable), .dtype = CKPT_INT32, .rank = 1,
                            .shape = ckpt_variable_shape(variable),
                            .devices = ckpt_variable_devices(variable), .components = parts,
                            .component_count = count),
        NULL);
}

static void copy_back(ckpt_variable *variable, const ckpt_variable *twin)
{
    for (size_t i = 0; i < ckpt_variable_component_count(twin); i++) {
        ckpt_component part = CKPT_COMPONENT();
        ckpt_variable_component(twin, i, &part);
        memcpy(ckpt_variable_data(variable, i), sim_peek(part.data), size_of(&part));
    }
}

/* Runs `act` on a twin of the state in device memory, and gives the state the twin's values. */
static int on_devices(struct trial *trial, int (*act)(struct trial *, ckpt_checkpoint *))
{
    ckpt_checkpoint *state = trial->state, *twin = NULL;
    size_t count = ckpt_checkpoint_count(state);
    sim_reset();
    fault_pause(true);
    int status = ckpt_checkpoint_new(&twin);
    for (size_t i = 0; status == CKPT_OK && i < count; i++) {
        const char *name = ckpt_checkpoint_name(state, i);
        status = add_twin(twin, name, ckpt_checkpoint_find(state, name));
    }
    fault_pause(false);
    if (status == CKPT_OK)
        status = act(trial, twin);
    for (size_t i = 0; status == CKPT_OK && i < count; i++) {
        const char *name = ckpt_checkpoint_name(state, i);
        copy_back(ckpt_checkpoint_find(state, name), ckpt_checkpoint_find(twin, name));
    }
    ckpt_checkpoint_free(twin);
    if (sim_count().mistakes > 0 || sim_count().handles > 0)
        trial->complaint = "the driver was misused, or a stream leaked";
    return status;
}

static int save(struct trial *trial, ckpt_checkpoint *twin)
{
    return ckpt_checkpoint_save(twin, trial_path(trial), &CKPT_SAVE_OPTIONS(.threads = 2));
}

static int save_live(struct trial *trial, ckpt_checkpoint *twin)
{
    ckpt_saver *saver;
    int status = ckpt_saver_new(&CKPT_SAVER_OPTIONS(.flags = CKPT_SAVER_LIVE), &saver);
    if (status != CKPT_OK)
        return status;
    status = ckpt_saver_start(saver, twin, trial_path(trial),
                              &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_TRUST_COPIES, .threads = 2));
    int closed = ckpt_saver_close(saver);
    return status != CKPT_OK ? status : closed;
}

static int restore(struct trial *trial, ckpt_checkpoint *twin)
{
    return ckpt_checkpoint_restore(twin, trial_path(trial), NULL, NULL);
}

static int act_save_from_devices(struct trial *trial)
{
    return on_devices(trial, save);
}

static int act_save_live_from_devices(struct trial *trial)
{
    return on_devices(trial, save_live);
}

static int act_restore_to_devices(struct trial *trial)
{
    sample_set(trial->state, UNRESTORED);
    int status = on_devices(trial, restore);
    if (status == CKPT_OK && sample_version(trial->state) != trial->scenario->after)
        trial->complaint = "the devices have the wrong values";
    return status;
}

/* The mirrored variable is large enough to be checked last, or trusted. */
#define SAVE .sample = {.frozen = 17000}, .path = "new", .after = 1

static const struct scenario blocking = {SAVE, .act = act_save_from_devices};
SWEEP(a_save_from_gpus, &blocking)

static const struct scenario live = {SAVE, .act = act_save_live_from_devices};
SWEEP(a_live_save_from_gpus, &live)

static const struct scenario restoring = {.path = "old",
                                          .before = 1,
                                          .after = 1,
                                          .prepare = prepare_checkpoint,
                                          .act = act_restore_to_devices};
SWEEP(a_restore_to_gpus, &restoring)
