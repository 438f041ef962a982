/* Machines of many hosts and cores, and the assignment of their cores to replicas.
 *
 * Neither ever changes, so threads may share them. */
#ifndef CKPT_TOPOLOGY_H
#define CKPT_TOPOLOGY_H

#include <ckpt/devices.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_topology ckpt_topology;
typedef struct ckpt_assignment ckpt_assignment;

/* Core c of host h is the device /job:JOB/task:h/device:TYPE:c. */
typedef struct ckpt_topology_spec {
    uint64_t struct_size;
    const char *job;  /* NULL: "worker" */
    const char *type; /* NULL: "CPU" */
    uint32_t host_count;
    uint32_t cores_per_host;
    uint32_t rank;              /* how many coordinates place a core in the mesh */
    uint32_t reserved;          /* 0 */
    const int32_t *coordinates; /* [host_count][cores_per_host][rank]; NULL: a core is at (h, c) */
} ckpt_topology_spec;

#define CKPT_TOPOLOGY_SPEC(...) CKPT_SIZED(ckpt_topology_spec, __VA_ARGS__)

/* Two cores with the same coordinates are an error. */
CKPT_API int ckpt_topology_new(const ckpt_topology_spec *spec, ckpt_topology **out);
CKPT_API void ckpt_topology_free(ckpt_topology *topology);

/* Every core, host by host. */
CKPT_API ckpt_devices *ckpt_topology_devices(const ckpt_topology *topology);

/* `coordinates` is [replica_count][cores_per_replica][rank], in any order and with no core twice.
 * NULL takes the first cores. The topology may be freed afterwards. */
CKPT_API int ckpt_assignment_new(const ckpt_topology *topology, const int32_t *coordinates,
                                 size_t replica_count, size_t cores_per_replica,
                                 ckpt_assignment **out);
CKPT_API void ckpt_assignment_free(ckpt_assignment *assignment);

/* A replica's host is that of its first core. The host count is of the hosts that have a replica.
 * Replicas per host is the most that any one host has. */
CKPT_API size_t ckpt_assignment_replica_count(const ckpt_assignment *assignment);
CKPT_API size_t ckpt_assignment_cores_per_replica(const ckpt_assignment *assignment);
CKPT_API size_t ckpt_assignment_host_count(const ckpt_assignment *assignment);
CKPT_API size_t ckpt_assignment_replicas_per_host(const ckpt_assignment *assignment);

/* A device list with one core of each replica: its core number `core`; NULL if they have no such
 * core. */
CKPT_API ckpt_devices *ckpt_assignment_devices(const ckpt_assignment *assignment, size_t core);

/* CPU:0 of the replica's host; NULL if there is no such replica. */
CKPT_API const char *ckpt_assignment_host_device(const ckpt_assignment *assignment, size_t replica);

CKPT_END_DECLS

#endif
