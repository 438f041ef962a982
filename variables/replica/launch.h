/* A run in progress. Each of this process's replicas has a slot, and the first leads: it does the
 * work of a joint call while the others pause. */
#pragma once

#include "variables/device/devices.h"
#include "variables/group/call_signature.h"
#include "variables/replica/shared_creations.h"
#include "variables/replica/threads.h"
#include "variables/tensor/transfer.h"
#include "variables/variable/context.h"

#include <ckpt/replicas.h>

typedef struct ckpt__launch ckpt__launch;

/* What a replica brings to a joint call. */
typedef struct ckpt__call {
    ckpt__call_signature signature;    /* all replicas must agree on it, */
    ckpt_variable *variable;           /* and on this */
    int (*lead)(ckpt__launch *launch); /* runs once, across replicas */
    ckpt__value value, out;
    size_t root; /* the replica whose value is taken as the first */
    ckpt_merge_fn merge;
    ckpt_component_fn function;
    void *argument;
} ckpt__call;

typedef struct ckpt__replica_slot {
    ckpt__call call;
    ckpt_variable *result;
    ckpt__error error;
} ckpt__replica_slot;

struct ckpt__launch {
    ckpt__replica_threads *threads;
    ckpt__shared_creations *creations;
    void **arguments;      /* of a merge call */
    void *merged;          /* its result */
    ckpt__scratch scratch; /* for the leader */

    ckpt_devices *devices;
    ckpt_replica_fn function;
    void *context;
    ckpt__frame *frame;
    ckpt__error error; /* once it is set, the run is over */
    ckpt__replica_slot slots[];
};

void ckpt__launch_free(ckpt__launch *launch);

/* Makes a joint call. Only for a replica. */
int ckpt__launch_join(const ckpt__call *call);

/* These are for the leader of a joint call. */

#define CKPT__SLOT_VALUES(launch, member)                                                          \
    ((ckpt__values){&(launch)->slots->call.member, (launch)->devices->local_count,                 \
                    sizeof(ckpt__replica_slot)})

/* Aggregates the values of all replicas, as the signature says, and applies the result. */
int ckpt__launch_aggregate(ckpt__launch *launch, ckpt__operation operation, ckpt__values targets);

/* A transfer within this process, which the replicas' threads share if it is large. */
int ckpt__launch_transfer(ckpt__launch *launch, const ckpt__transfer *transfer);

/* Waits for the other processes, in a call that moves no values. */
int ckpt__launch_meet(ckpt__launch *launch);
