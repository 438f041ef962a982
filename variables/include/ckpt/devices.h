/* Devices and lists of them.
 *
 * A device is a name such as "/job:worker/replica:0/task:1/device:CPU:0"; "CPU:1" and "/cpu:1" are
 * short forms. A list gives each replica its device. It never changes, so threads may share it. */
#ifndef CKPT_DEVICES_H
#define CKPT_DEVICES_H

#include <ckpt/group.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_devices ckpt_devices;

/* CPU:0 to CPU:`count - 1` of this process. */
CKPT_API int ckpt_devices_cpu(size_t count, ckpt_devices **out);

/* Malformed names and repeated devices are errors. */
CKPT_API int ckpt_devices_new(const char *const *names, size_t count, ckpt_devices **out);

/* Whatever was given the list keeps it alive. */
CKPT_API void ckpt_devices_free(ckpt_devices *devices);

/* The number of replicas, in all processes. */
CKPT_API size_t ckpt_devices_count(const ckpt_devices *devices);

/* The full name of a replica's device; NULL if there is no such replica. */
CKPT_API const char *ckpt_devices_name(const ckpt_devices *devices, size_t replica);

CKPT_END_DECLS

#endif
