#include "variables/stream/state.h"

int ckpt__state_new(ckpt_devices *devices, ckpt_kind kind, const char *name, const void *numbers,
                    size_t size, ckpt_variable **out)
{
    ckpt_tensor first = CKPT_ARRAY(CKPT_INT64, (void *)numbers, size / sizeof(int64_t));
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = devices ? kind : CKPT_PLAIN, .dtype = CKPT_INT64, .rank = 1,
                           .shape = first.shape, .devices = ckpt__devices_retain(devices),
                           .name = name, .initializer = &CKPT_COPY_OF(&first));
    int status = ckpt_variable_new(&spec, out);
    ckpt_devices_free(spec.devices);
    return status;
}

int ckpt__state_select(const ckpt_variable *state, ckpt__members *out)
{
    CKPT_TRY(ckpt__prefix_error(ckpt__variable_current(state, out), "%s", state->name));
    if (!ckpt_current_device())
        *out = ckpt__all_members(state);
    return CKPT_OK;
}
