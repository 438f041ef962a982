/* Sharing memory with other array libraries through DLPack, with no copy.
 *
 * The structs are those of DLPack's own header, which is not needed to include this one. The
 * "legacy" calls take the unversioned struct of DLPack before 1.0. */
#ifndef CKPT_DLPACK_H
#define CKPT_DLPACK_H

#include <ckpt/variable.h>

CKPT_BEGIN_DECLS

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* Makes a variable whose components in this process are the tensors, which also give the dtype. If
 * this succeeds, it calls their deleters when it is freed. It is read-only if any tensor is.
 *
 * `spec` may be NULL, for a plain variable, and need not have a shape. Shards follow one another on
 * `shard_axis`, one for each replica, unless `components` gives each a replica and an offset, and
 * `shape` the whole. In a replica, the variable is that replica's own.
 *
 * Tensors may be in host memory or in CUDA's. For CUDA, the stream is the legacy default one unless
 * `components` gives another. It must be the stream that the producer was asked to order. */
CKPT_API int ckpt_variable_from_dlpack(const ckpt_variable_spec *spec,
                                       struct DLManagedTensorVersioned *const *tensors,
                                       size_t count, ckpt_variable **out);
CKPT_API int ckpt_variable_from_legacy_dlpack(const ckpt_variable_spec *spec,
                                              struct DLManagedTensor *const *tensors, size_t count,
                                              ckpt_variable **out);

/* A component in host memory, which keeps the variable alive until its deleter is called. Refused
 * for a resizable variable, and by the legacy call for a read-only one. */
CKPT_API int ckpt_variable_to_dlpack(ckpt_variable *variable, size_t index,
                                     struct DLManagedTensorVersioned **out);
CKPT_API int ckpt_variable_to_legacy_dlpack(ckpt_variable *variable, size_t index,
                                            struct DLManagedTensor **out);

CKPT_END_DECLS

#endif
