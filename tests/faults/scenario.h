/* One thing that a job does to its folder, and the trials that it is put to. */
#pragma once

#include "disk.h"
#include "sample.h"

struct scenario;

/* Each trial has its own state, which starts at the version `after`. */
struct trial {
    const struct scenario *scenario;
    ckpt_checkpoint *state;
    ckpt_group *group;     /* usually NULL */
    const char *complaint; /* `act` sets this for a wrong result that the folder does not show */
};

struct scenario {
    struct sample sample;
    int32_t compression;
    uint32_t flags;          /* of the manager or saver */
    uint64_t snapshot_bytes; /* likewise */
    uint32_t full_every;     /* of the manager, which then keeps its base */
    const char *path;        /* under DISK */
    int before, after;       /* the version that is there at first, and once it has succeeded */

    void (*prepare)(struct trial *trial); /* fills DISK, once; optional */
    int (*act)(struct trial *trial);      /* runs among faults, so it must not use CHECK */

    /* The version that a job would resume from. NULL: that of the one checkpoint at the path. */
    int (*observe)(struct sample sample, const char *path);

    bool gradual;       /* a failure may come after the change */
    bool rewrites;      /* or after other checkpoints were rewritten with the same values */
    size_t spare_syncs; /* that only matter after another history than this one */
};

/* The scenario's path in DISK, valid until the thread's next call. */
const char *trial_path(const struct trial *trial);

/* Saves the state as another version. For `prepare`. */
void trial_store(struct trial *trial, int version, const char *path);

/* Fails each system call or allocation in turn, in every way, once and then for good. */
void sweep_system_calls(const struct scenario *scenario);
void sweep_allocations(const struct scenario *scenario);
void sweep_io_errors(const struct scenario *scenario); /* a part of the first, for slow scenarios */

/* Cuts the power at every point. Then leaves out each sync, and requires that to do harm. */
void sweep_power_losses(const struct scenario *scenario);

/* Runs it with no fault, and checks the result. */
void run_unharmed(const struct scenario *scenario);

/* For the sweeps. */
int scenario_observe(const struct scenario *scenario, const char *root);

#define SWEEP(name, scenario)                                                                      \
    TEST(name##_meets_each_failed_system_call)                                                     \
    {                                                                                              \
        sweep_system_calls(scenario);                                                              \
    }                                                                                              \
    TEST(name##_meets_each_failed_allocation)                                                      \
    {                                                                                              \
        sweep_allocations(scenario);                                                               \
    }

#define CUT_POWER(name, scenario)                                                                  \
    TEST(name##_survives_a_loss_of_power_and_needs_each_sync)                                      \
    {                                                                                              \
        sweep_power_losses(scenario);                                                              \
    }
