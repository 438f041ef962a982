/* The state behind a generator or a cursor: a few int64 for each replica. */
#pragma once

#include "variables/variable/variable.h"

/* It is plain if `devices` is NULL. `numbers` is `size` bytes. */
int ckpt__state_new(ckpt_devices *devices, ckpt_kind kind, const char *name, const void *numbers,
                    size_t size, ckpt_variable **out);

/* The components that a draw moves on: the current device's, or with none, all of them. */
int ckpt__state_select(const ckpt_variable *state, ckpt__members *out);
