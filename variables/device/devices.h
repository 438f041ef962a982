/* Inside a device list. */
#pragma once

#include "base/index.h"

#include <ckpt/devices.h>
#include <stdatomic.h>

typedef struct ckpt__placement {
    const char *name;
    const char *alias; /* the name that a local device had before its list spanned processes */
    uint32_t rank;     /* of its process */
    uint32_t slot;     /* its position among the replicas of that process */
} ckpt__placement;

struct ckpt_devices {
    atomic_size_t references;
    size_t count, local_count;
    ckpt__placement *replicas;
    size_t *locals; /* the replica in each of this process's slots */
    ckpt_group *group;
    uint32_t *slot_counts; /* for each rank of the group */
    size_t most_slots;
    uint32_t digest; /* of the replicas' ranks */
    ckpt__index names, aliases;
    ckpt__arena arena;
    _Atomic(struct ckpt__launch *) idle; /* the threads and memory of the last run */
    void (*_Atomic free_idle)(struct ckpt__launch *idle);
};

/* Makes a list of the names, aliases and ranks that `describe` gives. The names are full ones. */
typedef int (*ckpt__placement_fn)(void *context, size_t replica, ckpt__placement *out);
int ckpt__devices_make(ckpt_group *group, size_t count, ckpt__placement_fn describe, void *context,
                       ckpt_devices **out);

/* NULL gives the list of CPU:0 alone. */
ckpt_devices *ckpt__devices_retain(ckpt_devices *devices);

/* A list of one local replica's device, which spans nothing. */
int ckpt__devices_single(const ckpt_devices *devices, size_t replica, ckpt_devices **out);

/* The local replica that has this full name or alias, or CKPT__NONE. */
size_t ckpt__devices_find_local(const ckpt_devices *devices, const char *name);

static inline bool ckpt__devices_are_spread(const ckpt_devices *devices)
{
    return ckpt_group_size(devices->group) > 1;
}

static inline bool ckpt__replica_is_local(const ckpt_devices *devices, size_t replica)
{
    return devices->replicas[replica].rank == ckpt_group_rank(devices->group);
}

/* The group whose processes a list was made to span, also for a subset of such a list; else NULL.
 * Replica numbers on such a list hold for the whole group. */
ckpt_group *ckpt__devices_group(const ckpt_devices *devices);
