/* What the serializer needs of a variable, beyond the public accessors. */
#pragma once

#include "variables/accelerator/bus.h"
#include "variables/device/device_name.h"
#include "variables/device/devices.h"

#include <ckpt/variable.h>

ckpt_variable *ckpt__variable_retain(ckpt_variable *variable);
uint32_t ckpt__variable_flags(const ckpt_variable *variable);

/* A local component, with nothing left NULL but its unused data or callbacks. */
const ckpt_component *ckpt__variable_component(const ckpt_variable *variable, size_t index);

/* ckpt__bus_connect() for a component that has an accelerator. */
int ckpt__variable_connect(const ckpt_variable *variable, size_t index, ckpt__bus **bus,
                           ckpt__port **out);

/* Gives a component of a resizable variable another shape, and zeros. Unchanged on failure. */
int ckpt__variable_resize(ckpt_variable *variable, size_t index, size_t rank, const int64_t *shape);

/* Runs once for a new variable, before its initializer, and sets `filled[i]` for each local
 * component that it gives a value. The initializer runs only if some are left, and writes only
 * those. A failure undoes the creation. */
typedef int (*ckpt__fill_fn)(void *context, ckpt_variable *variable, bool *filled);

/* Runs once the variable is complete, and in a run before any other replica has it. */
typedef int (*ckpt__keep_fn)(void *context, ckpt_variable *variable);

/* ckpt_variable_new() with a say in the first values. `name` stands in for a spec without one. */
int ckpt__variable_create(const ckpt_variable_spec *spec, const char *name, ckpt__fill_fn fill,
                          ckpt__keep_fn keep, void *context, ckpt_variable **out);

/* A plain variable, outside any scope or run, over a dense array that must take `size` bytes. */
int ckpt__variable_borrow(const char *name, const ckpt_tensor *array, size_t size,
                          ckpt_variable **out);
