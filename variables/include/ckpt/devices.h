/* Devices and lists of them.
 *
 * A device is a name such as "/job:worker/replica:0/task:1/device:CPU:0"; "CPU:1", "/cpu:1" and
 * "cuda:0" are short forms. A list gives each replica its device. It never changes, so threads may
 * share it. */
#ifndef CKPT_DEVICES_H
#define CKPT_DEVICES_H

#include <ckpt/group.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_devices ckpt_devices;

/* CPU:0 to CPU:`count - 1` of this process. */
CKPT_API int ckpt_devices_cpu(size_t count, ckpt_devices **out);

/* Malformed names and repeated devices are errors. */
CKPT_API int ckpt_devices_new(const char *const *names, size_t count, ckpt_devices **out);

/* Collective. Every rank's `local` devices in rank order, as one list. Those with the default job
 * and task take their rank as the task. A variable on it holds only this process's components. */
CKPT_API int ckpt_devices_span(ckpt_group *group, const ckpt_devices *local, ckpt_devices **out);

/* Some of a list's replicas, in any order. They keep their processes. */
CKPT_API int ckpt_devices_select(const ckpt_devices *devices, const size_t *replicas, size_t count,
                                 ckpt_devices **out);

/* Gives up the caller's reference. Variables and others that use the list have their own. */
CKPT_API void ckpt_devices_free(ckpt_devices *devices);

/* The number of replicas, in all processes. */
CKPT_API size_t ckpt_devices_count(const ckpt_devices *devices);

/* The full name of a replica's device; NULL if there is no such replica. */
CKPT_API const char *ckpt_devices_name(const ckpt_devices *devices, size_t replica);

/* The replica that has a device, by any form of its name, or CKPT_ERR_NOT_FOUND. */
CKPT_API int ckpt_devices_find(const ckpt_devices *devices, const char *name, size_t *replica);

/* This process's replicas, in order. Past the end, ckpt_devices_local_replica() gives
 * ckpt_devices_count(). */
CKPT_API size_t ckpt_devices_local_count(const ckpt_devices *devices);
CKPT_API size_t ckpt_devices_local_replica(const ckpt_devices *devices, size_t index);

/* Each thread has a current device or none, which is NULL. It picks the component of a variable
 * that calls act on. In a replica it is that replica's device, and cannot be set.
 * ckpt_current_device() gives the full name, which lasts until the current device changes. */
CKPT_API int ckpt_set_current_device(const char *name);
CKPT_API const char *ckpt_current_device(void);

CKPT_END_DECLS

#endif
