/* Merge calls, all-reduce and broadcast. */
#include "variables/group/group.h"
#include "variables/replica/exchange.h"
#include "variables/replica/launch.h"

enum {
    SHARED_BYTES =
        64 << 10 /* below this for each replica, waking the others costs more than it saves */
};

struct sharing {
    ckpt__launch *launch;
    const ckpt__transfer *transfer;
};

static void transfer_share(void *context, size_t slot)
{
    const struct sharing *sharing = context;
    uint64_t count = sharing->transfer->count, slots = sharing->launch->devices->local_count;
    uint64_t share = ckpt__round_up((count + slots - 1) / slots, 64);
    uint64_t start = CKPT_MIN(slot * share, count), end = CKPT_MIN(start + share, count);
    ckpt__error_keep(&sharing->launch->slots[slot].error,
                     ckpt__transfer_range(sharing->transfer, start, end));
}

int ckpt__launch_transfer(ckpt__launch *launch, const ckpt__transfer *transfer)
{
    if (transfer->count * ckpt_dtype_size(transfer->dtype) < SHARED_BYTES)
        return ckpt__transfer_range(transfer, 0, transfer->count);
    ckpt__replica_threads_share(launch->threads, transfer_share,
                                &(struct sharing){launch, transfer});
    for (size_t slot = 0; slot < launch->devices->local_count; slot++)
        CKPT_TRY(ckpt__error_raise(&launch->slots[slot].error));
    return CKPT_OK;
}

int ckpt__launch_aggregate(ckpt__launch *launch, ckpt__operation operation, ckpt__values targets)
{
    const ckpt_devices *devices = launch->devices;
    const ckpt__call *call = &launch->slots->call;
    ckpt__call_signature signature = call->signature;
    ckpt__transfer transfer = {.dtype = signature.dtype,
                               .count = signature.count,
                               .aggregation = signature.aggregation,
                               .sources = CKPT__SLOT_VALUES(launch, value),
                               .targets = targets,
                               .operation = operation};
    if (signature.aggregation == CKPT_AGGREGATE_FIRST &&
        ckpt__replica_is_local(devices, call->root))
        transfer.sources =
            ckpt__one_value(&launch->slots[devices->replicas[call->root].slot].call.value);
    if (!ckpt__devices_are_spread(devices))
        return ckpt__launch_transfer(launch, &transfer);
    signature.root = devices->replicas[call->root].rank;
    return ckpt__exchange(devices, signature, &transfer);
}

int ckpt__launch_meet(ckpt__launch *launch)
{
    ckpt__call_signature signature = launch->slots->call.signature;
    signature.list = launch->devices->digest;
    return ckpt__group_meet(launch->devices->group, CKPT_OK, &signature);
}

static int lead_merge(ckpt__launch *launch)
{
    ckpt_merge_fn function = launch->slots->call.merge;
    size_t count = launch->devices->local_count;
    CKPT_TRY(ckpt__launch_meet(launch));
    for (size_t slot = 0; slot < count; slot++)
        launch->arguments[slot] = launch->slots[slot].call.argument;
    launch->merged = NULL;
    return function ? ckpt__prefix_error(
                          CKPT_CALLBACK("the merge function",
                                        function(launch->arguments, count, &launch->merged)),
                          "merge call")
                    : CKPT_OK;
}

int ckpt_merge_call(ckpt_merge_fn function, void *argument, void **result)
{
    void *merged = NULL;
    if (ckpt_in_replica()) {
        CKPT_TRY(ckpt__launch_join(&(ckpt__call){.signature.call = CKPT__CALL_MERGE,
                                                 .lead = lead_merge,
                                                 .merge = function,
                                                 .argument = argument}));
        merged = ckpt__here()->launch->merged;
    } else if (function) {
        CKPT_TRY(CKPT_CALLBACK("the merge function", function(&argument, 1, &merged)));
    }
    if (result)
        *result = merged;
    return CKPT_OK;
}

static int lead_all_reduce(ckpt__launch *launch)
{
    return ckpt__launch_aggregate(launch, CKPT__ASSIGN, CKPT__SLOT_VALUES(launch, out));
}

static int all_reduce(ckpt__call *call, ckpt__call_kind kind, ckpt_aggregation aggregation)
{
    const ckpt__value *value = &call->value;
    if (!ckpt_in_replica())
        return call->out.dtype ? ckpt__value_update(&call->out, CKPT__ASSIGN, value) : CKPT_OK;
    call->signature = (ckpt__call_signature){
        .call = kind,
        .dtype = value->dtype,
        .aggregation = aggregation,
        .count = value->count,
        .detail = ckpt__digest_shape((uint32_t)call->root, value->rank, value->shape)};
    call->lead = lead_all_reduce;
    return ckpt__launch_join(call);
}

int ckpt_all_reduce(ckpt_aggregation aggregation, const ckpt_tensor *value, const ckpt_tensor *out)
{
    ckpt__call call = {0};
    CKPT_TRY(ckpt__value_import(value, false, &call.value));
    CKPT_TRY(ckpt__check_reduction(aggregation, call.value.dtype));
    if (out) {
        CKPT_TRY(ckpt__value_import(out, true, &call.out));
        CKPT_TRY(ckpt__value_check(&call.out, call.value.dtype, call.value.rank, call.value.shape));
    }
    return all_reduce(&call, CKPT__CALL_ALL_REDUCE, aggregation);
}

int ckpt_broadcast(size_t root, const ckpt_tensor *value)
{
    if (root >= ckpt_replica_count())
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is no replica %zu among %zu to broadcast from",
                          root, ckpt_replica_count());
    ckpt__call call = {.root = root};
    bool receives = root != ckpt_replica_id();
    CKPT_TRY(ckpt__value_import(value, receives, &call.value));
    if (receives)
        call.out = call.value;
    return all_reduce(&call, CKPT__CALL_BROADCAST, CKPT_AGGREGATE_FIRST);
}
