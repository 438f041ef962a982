#include "variables/device/devices.h"

#include "variables/device/device_name.h"
#include "variables/group/group.h"

#include <string.h>

static ckpt_devices first_cpu = {
    .count = 1,
    .local_count = 1,
    .replicas = &(ckpt__placement){.name = "/job:localhost/replica:0/task:0/device:CPU:0"},
    .locals = &(size_t){0},
    .slot_counts = &(uint32_t){1},
    .most_slots = 1};

ckpt_devices *ckpt__devices_retain(ckpt_devices *devices)
{
    if (!devices || devices == &first_cpu)
        return &first_cpu;
    devices->references++;
    return devices;
}

static size_t find(const ckpt_devices *devices, const char *name)
{
    if (devices == &first_cpu)
        return strcmp(name, devices->replicas->name) == 0 ? 0 : CKPT__NONE;
    return ckpt__index_find(&devices->names, name);
}

static int place(ckpt_devices *devices, size_t replica, ckpt__placement given)
{
    ckpt__placement *placed = &devices->replicas[replica];
    if (find(devices, given.name) != CKPT__NONE)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s is in the device list twice", given.name);
    *placed = (ckpt__placement){.rank = given.rank, .slot = devices->slot_counts[given.rank]++};
    devices->most_slots = CKPT_MAX(devices->most_slots, (size_t)placed->slot + 1);
    devices->digest = ckpt__digest(devices->digest, given.rank);
    if (ckpt__replica_is_local(devices, replica))
        devices->locals[devices->local_count++] = replica;
    CKPT_TRY(ckpt__arena_text(&devices->arena, given.name, &placed->name));
    CKPT_TRY(ckpt__arena_text(&devices->arena, given.alias, &placed->alias));
    if (placed->alias)
        CKPT_TRY(ckpt__index_put(&devices->aliases, placed->alias, replica));
    return ckpt__index_put(&devices->names, placed->name, replica);
}

static int place_all(ckpt_devices *devices, ckpt__placement_fn describe, void *context)
{
    ckpt__arena *arena = &devices->arena;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, devices->replicas, devices->count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, devices->locals, devices->count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, devices->slot_counts, ckpt_group_size(devices->group)));
    for (size_t replica = 0; replica < devices->count; replica++) {
        ckpt__placement given = {0};
        CKPT_TRY(describe(context, replica, &given));
        CKPT_TRY(place(devices, replica, given));
    }
    return CKPT_OK;
}

int ckpt__devices_make(ckpt_group *group, size_t count, ckpt__placement_fn describe, void *context,
                       ckpt_devices **out)
{
    *out = NULL;
    if (count == 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a device list cannot be empty");
    if (count > CKPT_MAX_COMPONENTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "%zu devices; the limit is %d", count,
                          CKPT_MAX_COMPONENTS);
    ckpt_devices *devices;
    CKPT_TRY(CKPT_ALLOC(devices, 1));
    *devices = (ckpt_devices){.references = 1, .count = count, .group = ckpt__group_retain(group)};
    int status = place_all(devices, describe, context);
    if (status == CKPT_OK)
        *out = devices;
    else
        ckpt_devices_free(devices);
    return status;
}

struct naming {
    const char *const *names; /* NULL: the CPUs */
    ckpt__device_string full;
};

static int describe_named(void *context, size_t replica, ckpt__placement *out)
{
    struct naming *naming = context;
    ckpt__device device = {.job = "localhost", .type = "CPU", .index = (uint32_t)replica};
    if (naming->names)
        CKPT_TRY(ckpt__device_parse(naming->names[replica], &device));
    naming->full = ckpt__device_text(&device);
    out->name = naming->full.text;
    return CKPT_OK;
}

int ckpt_devices_cpu(size_t count, ckpt_devices **out)
{
    CKPT_REQUIRE(out);
    return ckpt__devices_make(NULL, count, describe_named, &(struct naming){0}, out);
}

int ckpt_devices_new(const char *const *names, size_t count, ckpt_devices **out)
{
    CKPT_REQUIRE(names);
    CKPT_REQUIRE(out);
    return ckpt__devices_make(NULL, count, describe_named, &(struct naming){.names = names}, out);
}

int ckpt__devices_single(const ckpt_devices *devices, size_t replica, ckpt_devices **out)
{
    return ckpt_devices_new(&devices->replicas[replica].name, 1, out);
}

struct selection {
    const ckpt_devices *from;
    const size_t *replicas;
};

static int describe_selected(void *context, size_t replica, ckpt__placement *out)
{
    const struct selection *selection = context;
    size_t chosen = selection->replicas[replica];
    if (chosen >= selection->from->count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is no replica %zu among %zu", chosen,
                          selection->from->count);
    *out = selection->from->replicas[chosen];
    return CKPT_OK;
}

int ckpt_devices_select(const ckpt_devices *devices, const size_t *replicas, size_t count,
                        ckpt_devices **out)
{
    CKPT_REQUIRE(devices);
    CKPT_REQUIRE(replicas);
    CKPT_REQUIRE(out);
    struct selection selection = {devices, replicas};
    return ckpt__devices_make(devices->group, count, describe_selected, &selection, out);
}

void ckpt_devices_free(ckpt_devices *devices)
{
    if (!devices || devices == &first_cpu || --devices->references > 0)
        return;
    if (devices->idle)
        devices->free_idle(devices->idle);
    ckpt_group_free(devices->group);
    ckpt__index_clear(&devices->names);
    ckpt__index_clear(&devices->aliases);
    ckpt__arena_clear(&devices->arena);
    free(devices);
}

size_t ckpt_devices_count(const ckpt_devices *devices)
{
    return devices ? devices->count : 0;
}

const char *ckpt_devices_name(const ckpt_devices *devices, size_t replica)
{
    return replica < ckpt_devices_count(devices) ? devices->replicas[replica].name : NULL;
}

size_t ckpt_devices_local_count(const ckpt_devices *devices)
{
    return devices ? devices->local_count : 0;
}

size_t ckpt_devices_local_replica(const ckpt_devices *devices, size_t index)
{
    return index < ckpt_devices_local_count(devices) ? devices->locals[index]
                                                     : ckpt_devices_count(devices);
}

int ckpt_devices_find(const ckpt_devices *devices, const char *name, size_t *replica)
{
    CKPT_REQUIRE(devices);
    CKPT_REQUIRE(replica);
    ckpt__device device;
    CKPT_TRY(ckpt__device_parse(name, &device));
    ckpt__device_string full = ckpt__device_text(&device);
    if ((*replica = find(devices, full.text)) == CKPT__NONE)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s is not in the device list", full.text);
    return CKPT_OK;
}

size_t ckpt__devices_find_local(const ckpt_devices *devices, const char *name)
{
    size_t replica = find(devices, name);
    if (replica != CKPT__NONE && ckpt__replica_is_local(devices, replica))
        return replica;
    return ckpt__index_find(&devices->aliases, name);
}

ckpt_group *ckpt__devices_group(const ckpt_devices *devices)
{
    return devices ? devices->group : NULL;
}
