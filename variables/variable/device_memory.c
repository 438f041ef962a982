/* Components in an accelerator's memory. */
#include "variables/accelerator/cuda_driver.h"
#include "variables/variable/variable.h"

static int refuse(void)
{
    return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                      "its values are in device memory, which libckpt only saves and restores; "
                      "read and change them with the device's own calls");
}

static int refuse_to_read(void *context, const int64_t *offset, const int64_t *shape, void *host)
{
    (void)context, (void)offset, (void)shape, (void)host;
    return refuse();
}

static int refuse_to_write(void *context, const int64_t *offset, const int64_t *shape,
                           const void *host)
{
    (void)context, (void)offset, (void)shape, (void)host;
    return refuse();
}

/* A device's name is otherwise only a label, and the memory under this one may be the host's. */
static bool is_cuda_by_name(const ckpt_variable *variable, ckpt__member *part)
{
    const char *name = ckpt_devices_name(variable->devices, part->component.replica);
    return strstr(name, "/device:CUDA:") &&
           ckpt__accelerator_locate(ckpt_cuda(), part->component.data, &part->device) !=
               CKPT_ERR_ARGUMENT &&
           ckpt__cuda_is_loaded();
}

int ckpt__member_locate(const ckpt_variable *variable, ckpt__member *part)
{
    ckpt_component *component = &part->component;
    bool borrows = component->data && !part->allocation;
    if (part->value.count == 0) {
        component->accelerator = NULL;
        return CKPT_OK;
    }
    if (!component->accelerator && borrows && is_cuda_by_name(variable, part))
        component->accelerator = ckpt_cuda();
    if (!component->accelerator && component->stream)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it has a stream, but no accelerator");
    if (!component->accelerator)
        return CKPT_OK;
    if (!borrows)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "it has an accelerator, but no data; libckpt allocates no device memory");
    CKPT_TRY(ckpt__accelerator_locate(component->accelerator, component->data, &part->device));
    part->value.data = NULL;
    part->value.read = refuse_to_read;
    part->value.write = refuse_to_write;
    return CKPT_OK;
}

int ckpt__variable_connect(const ckpt_variable *variable, size_t index, ckpt__bus **bus,
                           ckpt__port **out)
{
    const ckpt__member *part = &variable->parts[index];
    return ckpt__bus_connect(bus, part->component.accelerator, part->device, part->component.stream,
                             out);
}
