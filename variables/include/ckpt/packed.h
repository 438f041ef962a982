/* Packed values and packed handles.
 *
 * Both are per-replica variables, so they are read, updated and saved like any other. A packed
 * value holds copies of tensors. A packed handle presents existing plain variables as one, and
 * shares their memory. Each takes one part for each of this process's replicas, of one dtype and
 * any shapes.
 *
 * Given a `name`, the result joins the current scope. So a scope can group several packed values,
 * such as the indices, values and shape of a sparse tensor. */
#ifndef CKPT_PACKED_H
#define CKPT_PACKED_H

#include <ckpt/variable.h>

CKPT_BEGIN_DECLS

/* Makes a packed value of copies of `values`. `name` may be NULL. */
CKPT_API int ckpt_variable_pack(ckpt_devices *devices, const char *name, const ckpt_tensor *values,
                                size_t count, ckpt_variable **out);

/* Makes a packed handle of plain variables. It shares their memory, and keeps them alive. */
CKPT_API int ckpt_variable_pack_handles(ckpt_devices *devices, const char *name,
                                        ckpt_variable *const *variables, size_t count,
                                        ckpt_variable **out);

/* Each replica's number, as an int64 scalar. */
CKPT_API int ckpt_variable_pack_replica_ids(ckpt_devices *devices, ckpt_variable **out);

/* Whether ckpt_variable_pack_handles() made it. */
CKPT_API bool ckpt_variable_is_packed_handle(const ckpt_variable *variable);

/* A copy of one component of any variable, as a plain variable on that component's device. */
CKPT_API int ckpt_variable_unpack(const ckpt_variable *packed, size_t index, ckpt_variable **out);

/* A plain variable that shares the memory of one component, whatever the current device is later.
 * For a packed handle, it is the variable that was packed. Otherwise it is named NAME for replica
 * 0, NAME/replica_i for replica i, and NAME/part_i for this process's shard i. Refused for a
 * resizable variable, whose memory moves. */
CKPT_API int ckpt_variable_bind(ckpt_variable *variable, size_t index, ckpt_variable **out);

#define CKPT_UNKNOWN_EXTENT (-1)

/* The shape that this process's components share, with CKPT_UNKNOWN_EXTENT where they differ.
 * CKPT_ERR_SHAPE if their numbers of axes differ. */
CKPT_API int ckpt_variable_common_shape(const ckpt_variable *packed, uint32_t *rank,
                                        int64_t shape[CKPT_MAX_RANK]);

/* Aggregates the components of a variable that has one for each replica, as ckpt_all_reduce()
 * would. Not for use in a replica. Collective if its list spans processes. */
CKPT_API int ckpt_variable_reduce(ckpt_variable *packed, ckpt_aggregation aggregation,
                                  const ckpt_tensor *out);

/* Gives each component of `variable` the value of the same replica's component of `packed`. Both
 * have one component for each of the same number of replicas. If a dtype or shape does not fit,
 * nothing changes; a resizable variable takes the shapes. Not for use in a replica. */
CKPT_API int ckpt_variable_assign_packed(ckpt_variable *variable, const ckpt_variable *packed);

/* Writes any variable as "{DEVICE: [5, 6], DEVICE: [6, 7]}", as ckpt_tensor_format() does. */
CKPT_API int ckpt_variable_format(const ckpt_variable *variable, char *text, size_t size);

CKPT_END_DECLS

#endif
