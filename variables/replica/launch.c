/* Runs, and how their replicas meet. */
#include "variables/replica/launch.h"

#include "variables/group/group.h"
#include "variables/replica/exchange.h"
#include "variables/variable/variable.h"

#include <ckpt/packed.h>

void ckpt__launch_free(ckpt__launch *launch)
{
    if (!launch)
        return;
    ckpt__replica_threads_free(launch->threads);
    ckpt__shared_creations_free(launch->creations);
    ckpt__scratch_clear(&launch->scratch);
    free(launch->arguments);
    free(launch);
}

static int equip(ckpt__launch *launch, size_t slots)
{
    CKPT_TRY(CKPT_ALLOC(launch->arguments, slots));
    CKPT_TRY(ckpt__shared_creations_new(slots, &launch->creations));
    return ckpt__replica_threads_new(slots, &launch->threads);
}

/* Threads that run on one list at the same time each get a launch, and the list keeps one. */
static int take_launch(ckpt_devices *devices, ckpt__launch **out)
{
    ckpt__launch *launch = *out = atomic_exchange(&devices->idle, NULL);
    if (launch && ckpt__replica_threads_is_alive(launch->threads))
        return CKPT_OK;
    ckpt__launch_free(launch);
    *out = NULL;
    if (!(launch =
              ckpt__calloc(1, sizeof *launch + devices->local_count * sizeof(ckpt__replica_slot))))
        return CKPT_ERR_MEMORY;
    int status = equip(launch, devices->local_count);
    if (status == CKPT_OK)
        *out = launch;
    else
        ckpt__launch_free(launch);
    return status;
}

/* A replica's own failure comes first, since it is why the others are out of step. */
static int check_slots(const ckpt__launch *launch)
{
    const size_t *replicas = launch->devices->locals;
    const ckpt__call *lead = &launch->slots->call;
    for (size_t slot = 0; slot < launch->devices->local_count; slot++)
        if (launch->slots[slot].error.status != CKPT_OK)
            return ckpt__prefix_error(ckpt__error_raise(&launch->slots[slot].error), "replica %zu",
                                      replicas[slot]);
    for (size_t slot = 1; slot < launch->devices->local_count; slot++) {
        const ckpt__call *call = &launch->slots[slot].call;
        if (call->variable && lead->variable && call->variable != lead->variable)
            return ckpt__fail(CKPT_ERR_CONFLICT,
                              "replica %zu reached %s of '%s', but replica %zu reached %s of '%s'",
                              replicas[0], ckpt__call_name(lead->signature.call),
                              lead->variable->name, replicas[slot],
                              ckpt__call_name(call->signature.call), call->variable->name);
        CKPT_TRY(ckpt__call_signatures_check("replica", replicas[0], &lead->signature,
                                             replicas[slot], &call->signature));
    }
    return CKPT_OK;
}

/* The run's error changes only here, while every other replica has paused or returned. */
static void lead_call(ckpt__launch *launch)
{
    ckpt__shared_creations_pause(launch->creations);
    ckpt__replica_threads_collect(launch->threads);
    int status = check_slots(launch);
    if (status == CKPT_OK && launch->slots->call.lead) {
        ckpt__context across = {.launch = launch};
        ckpt__context_push(&across, ckpt__here()->frame);
        status = launch->slots->call.lead(launch);
        ckpt__context_pop();
    }
    ckpt__error_keep(&launch->error, status);
    if (launch->slots->call.lead)
        ckpt__shared_creations_resume(launch->creations);
    ckpt__replica_threads_release(launch->threads);
}

int ckpt__launch_join(const ckpt__call *call)
{
    const ckpt__context *here = ckpt__here();
    ckpt__launch *launch = here->launch;
    if (launch->error.status == CKPT_OK) {
        launch->slots[here->slot].call = *call;
        if (here->slot == 0)
            lead_call(launch);
        else
            ckpt__replica_threads_pause(launch->threads, here->slot);
    }
    return ckpt__error_raise(&launch->error);
}

static void run_replica(void *context, size_t slot)
{
    ckpt__launch *launch = context;
    ckpt__replica_slot *own = &launch->slots[slot];
    ckpt__context here = {.launch = launch,
                          .devices = launch->devices,
                          .replica = launch->devices->locals[slot],
                          .slot = slot};
    ckpt__context_push(&here, launch->frame);
    own->error.status = CKPT_OK;
    ckpt__error_keep(&own->error, CKPT_CALLBACK("the replica's function",
                                                launch->function(launch->context, here.replica)));
    own->call = (ckpt__call){.signature.call = CKPT__CALL_FINISH};
    ckpt__context_pop();
}

static int pack_results(ckpt__launch *launch, ckpt_variable **out)
{
    const ckpt_devices *devices = launch->devices;
    for (size_t slot = 0; slot < devices->local_count; slot++)
        if (!launch->slots[slot].result)
            return ckpt__fail(CKPT_ERR_STATE,
                              "a result is due, but replica %zu did not call ckpt_replica_return()",
                              devices->locals[slot]);
    ckpt_tensor *values;
    CKPT_TRY(CKPT_ALLOC(values, devices->local_count));
    for (size_t slot = 0; slot < devices->local_count; slot++)
        values[slot] = ckpt__value_tensor(&launch->slots[slot].result->parts->value);
    int status = ckpt_variable_pack(launch->devices, NULL, values, devices->local_count, out);
    free(values);
    return status;
}

static int run_launch(ckpt__launch *launch, ckpt_variable **result)
{
    launch->error.status = CKPT_OK;
    ckpt__replica_threads_start(launch->threads, run_replica, launch);
    run_replica(launch, 0);
    if (launch->error.status == CKPT_OK)
        lead_call(launch);
    else
        ckpt__shared_creations_pause(launch->creations);
    ckpt__replica_threads_collect(launch->threads);
    ckpt__shared_creations_reset(launch->creations);
    int status = ckpt__error_raise(&launch->error);
    if (status == CKPT_OK && result)
        status = pack_results(launch, result);
    for (size_t slot = 0; slot < launch->devices->local_count; slot++) {
        ckpt_variable_free(launch->slots[slot].result);
        launch->slots[slot].result = NULL;
    }
    return status;
}

static int run_here(ckpt_devices *devices, ckpt_replica_fn function, void *context,
                    ckpt_variable **result)
{
    if (!function)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "ckpt_replicas_run: `function` is NULL");
    ckpt__launch *launch;
    CKPT_TRY(take_launch(devices, &launch));
    launch->devices = devices;
    launch->function = function;
    launch->context = context;
    launch->frame = ckpt__here()->frame;
    int status = run_launch(launch, result);
    devices->free_idle = ckpt__launch_free;
    ckpt__launch_free(atomic_exchange(&devices->idle, launch));
    return status;
}

static int run_everywhere(ckpt_devices *devices, ckpt_replica_fn function, void *context,
                          ckpt_variable **result)
{
    if (devices->local_count == 0)
        return ckpt__exchange_follow(devices);
    int status = run_here(devices, function, context, result);
    /* The first report of a broken group says why it broke. */
    if (status == CKPT_ERR_OUTCOME_UNKNOWN && ckpt__group_run_is_over(devices->group))
        return status;
    ckpt__call_signature finish = {.call = CKPT__CALL_FINISH, .list = devices->digest};
    return ckpt__group_meet(devices->group, status, &finish);
}

int ckpt_replicas_run(ckpt_devices *devices, ckpt_replica_fn function, void *context,
                      ckpt_variable **result)
{
    CKPT_REQUIRE(devices);
    if (ckpt__here()->launch)
        return ckpt__fail(CKPT_ERR_STATE, "a run cannot begin inside another");
    ckpt_variable *packed = NULL;
    int status;
    ckpt__devices_retain(devices);
    if (ckpt__devices_are_spread(devices)) {
        ckpt__group_begin_run(devices->group);
        status = run_everywhere(devices, function, context, result ? &packed : NULL);
        ckpt__group_end_run(devices->group);
    } else {
        status = run_here(devices, function, context, result ? &packed : NULL);
    }
    ckpt_devices_free(devices);
    if (status != CKPT_OK)
        ckpt_variable_free(packed);
    if (result)
        *result = status == CKPT_OK ? packed : NULL;
    return status;
}

int ckpt_replica_argument(const ckpt_variable *packed, ckpt_tensor *out)
{
    CKPT_REQUIRE(packed);
    if (ckpt_in_replica())
        CKPT_TRY(ckpt__check_packed(packed, ckpt_replica_count()));
    return ckpt_variable_tensor(packed, CKPT_CURRENT, out);
}

int ckpt_replica_return(const ckpt_tensor *value)
{
    const ckpt__context *here = ckpt__here();
    if (!ckpt_in_replica())
        return ckpt__fail(CKPT_ERR_STATE, "only a replica has a result to return");
    ckpt__value checked;
    ckpt_variable *copy;
    CKPT_TRY(ckpt__value_import(value, false, &checked));
    CKPT_TRY(ckpt__variable_copy_of(&checked, NULL, "result", &copy));
    ckpt_variable_free(here->launch->slots[here->slot].result);
    here->launch->slots[here->slot].result = copy;
    return CKPT_OK;
}
