/* Reading and updating variables.
 *
 * A value has the variable's dtype and shape, which for a sharded variable is the whole shape, and
 * for a per-replica one that of the component.
 *
 * In a replica, a mirrored variable reads its own copy, and a sync-on-read or per-replica one reads
 * and updates its own component. A sharded one reads all its shards, in a joint call.
 *
 * Across replicas, which is outside a run or in a merge function, a mirrored variable reads one
 * copy and a sync-on-read one the aggregate, and both update every component. A per-replica one
 * uses the current device's component, or else the first. A sharded one uses all its shards.
 *
 * In a replica, an update of a plain, mirrored or sharded variable that has an aggregation is a
 * joint call (see <ckpt/replicas.h>): the replicas' values are aggregated, and the result is
 * applied once to every component. With none, a replica updates only what is on its device, so
 * mirrored copies may diverge, and replicas take turns at a plain variable.
 *
 * On a list that spans processes, an update across replicas changes this process's components, so
 * each process makes it. A read of a plain or sharded variable, or of an aggregate, is collective,
 * and in a replica joint. */
#ifndef CKPT_UPDATE_H
#define CKPT_UPDATE_H

#include <ckpt/variable.h>

CKPT_BEGIN_DECLS

/* A tensor in C order at `pointer`, with the variable's dtype and shape. */
#define CKPT_LIKE(variable, pointer)                                                               \
    CKPT_TENSOR(.dtype = ckpt_variable_dtype(variable), .rank = ckpt_variable_rank(variable),      \
                .shape = ckpt_variable_shape(variable), .data = (pointer))

/* Copies the value into the memory that `out` describes. */
CKPT_API int ckpt_variable_read(ckpt_variable *variable, const ckpt_tensor *out);

/* Across replicas, a sync-on-read sum gets the value in component 0 and zeros in the others. A
 * resizable variable takes the value's shape, unless the update is a joint call. */
CKPT_API int ckpt_variable_assign(ckpt_variable *variable, const ckpt_tensor *value);

/* Results are rounded to the dtype, and integers wrap. Across replicas, a sync-on-read sum refuses
 * both, since adding to every component would count the value many times. */
CKPT_API int ckpt_variable_add(ckpt_variable *variable, const ckpt_tensor *value);
CKPT_API int ckpt_variable_subtract(ckpt_variable *variable, const ckpt_tensor *value);

/* Lets `function` change components in place: in a replica those on its device, and across
 * replicas all of this process's. For a plain variable with an aggregation, it is a joint call. */
CKPT_API int ckpt_variable_update(ckpt_variable *variable, ckpt_component_fn function,
                                  void *context);

/* The same, with the variable's constraint. It does nothing if there is none. */
CKPT_API int ckpt_variable_constrain(ckpt_variable *variable);

CKPT_END_DECLS

#endif
