#include "variables/devices.h"
#include "base/index.h"
#include "variables/device_name.h"
#include "variables/storage.h"

#include <stdatomic.h>

struct ckpt_devices {
    atomic_size_t references;
    size_t count;
    const char **names;
    ckpt__index index;
    ckpt__arena arena;
};

static ckpt_devices first_cpu = {
    .count = 1, .names = (const char *[]){"/job:localhost/replica:0/task:0/device:CPU:0"}};

ckpt_devices *ckpt__devices_retain(ckpt_devices *devices)
{
    if (!devices || devices == &first_cpu)
        return &first_cpu;
    devices->references++;
    return devices;
}

static int fill(ckpt_devices *devices, const char *const *names)
{
    CKPT_TRY(CKPT_ARENA_ALLOC(&devices->arena, devices->names, devices->count));
    for (size_t i = 0; i < devices->count; i++) {
        ckpt__device device = {.job = "localhost", .type = "CPU", .index = (uint32_t)i};
        if (names)
            CKPT_TRY(ckpt__device_parse(names[i], &device));
        CKPT_TRY(
            ckpt__arena_text(&devices->arena, ckpt__device_text(&device).text, &devices->names[i]));
        if (ckpt__index_find(&devices->index, devices->names[i]) != CKPT__NONE)
            return ckpt__fail(CKPT_ERR_ARGUMENT, "%s is in the list twice", devices->names[i]);
        CKPT_TRY(ckpt__index_put(&devices->index, devices->names[i], i));
    }
    return CKPT_OK;
}

static int make(const char *const *names, size_t count, ckpt_devices **out)
{
    if (count == 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a device list cannot be empty");
    if (count > CKPT_MAX_COMPONENTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "%zu devices; the limit is %d", count,
                          CKPT_MAX_COMPONENTS);
    ckpt_devices *devices;
    CKPT_TRY(CKPT_ALLOC(devices, 1));
    devices->references = 1;
    devices->count = count;
    int status = fill(devices, names);
    if (status != CKPT_OK)
        ckpt_devices_free(devices);
    *out = status == CKPT_OK ? devices : NULL;
    return status;
}

int ckpt_devices_cpu(size_t count, ckpt_devices **out)
{
    CKPT_REQUIRE(out);
    return make(NULL, count, out);
}

int ckpt_devices_new(const char *const *names, size_t count, ckpt_devices **out)
{
    CKPT_REQUIRE(names);
    CKPT_REQUIRE(out);
    return make(names, count, out);
}

void ckpt_devices_free(ckpt_devices *devices)
{
    if (!devices || devices == &first_cpu || --devices->references > 0)
        return;
    ckpt__index_clear(&devices->index);
    ckpt__arena_clear(&devices->arena);
    free(devices);
}

size_t ckpt_devices_count(const ckpt_devices *devices)
{
    return devices ? devices->count : 0;
}

const char *ckpt_devices_name(const ckpt_devices *devices, size_t replica)
{
    return replica < ckpt_devices_count(devices) ? devices->names[replica] : NULL;
}

ckpt_group *ckpt__devices_group(const ckpt_devices *devices)
{
    (void)devices;
    return NULL;
}
