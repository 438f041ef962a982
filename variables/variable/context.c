#include "variables/variable/context.h"

#include "variables/device/devices.h"

#include <ckpt/replicas.h>

static _Thread_local ckpt__context outermost, *innermost;

ckpt__context *ckpt__here(void)
{
    return innermost ? innermost : &outermost;
}

void ckpt__context_push(ckpt__context *context, ckpt__frame *frame)
{
    context->outer = innermost;
    context->frame = context->borrowed = frame;
    innermost = context;
}

void ckpt__context_pop(void)
{
    while (innermost->frame != innermost->borrowed)
        ckpt_scope_leave();
    innermost = innermost->outer;
}

bool ckpt_in_replica(void)
{
    return ckpt__here()->devices != NULL;
}

size_t ckpt_replica_id(void)
{
    return ckpt__here()->replica;
}

size_t ckpt_replica_count(void)
{
    return ckpt_in_replica() ? ckpt__here()->devices->count : 1;
}

int ckpt_set_current_device(const char *name)
{
    if (ckpt_in_replica())
        return ckpt__fail(CKPT_ERR_STATE, "a replica cannot change its device; to reach another's "
                                          "component, use ckpt_variable_bind()");
    ckpt__device device;
    if (name)
        CKPT_TRY(ckpt__device_parse(name, &device));
    ckpt__here()->device = name ? ckpt__device_text(&device) : (ckpt__device_string){""};
    return CKPT_OK;
}

const char *ckpt_current_device(void)
{
    const ckpt__context *here = ckpt__here();
    if (here->devices)
        return here->devices->replicas[here->replica].name;
    return *here->device.text ? here->device.text : NULL;
}

size_t ckpt__current_replica(const ckpt_devices *devices)
{
    const ckpt__context *here = ckpt__here();
    if (here->devices == devices)
        return here->replica;
    if (!here->devices)
        return ckpt__devices_find_local(devices, here->device.text);
    const ckpt__placement *mine = &here->devices->replicas[here->replica];
    size_t replica = ckpt__devices_find_local(devices, mine->name);
    return replica == CKPT__NONE && mine->alias ? ckpt__devices_find_local(devices, mine->alias)
                                                : replica;
}
