#include "variables/device/device_name.h"
#include "variables/device/devices.h"

#include <ckpt/topology.h>
#include <stdio.h>

/* Cores are numbered host by host. */
struct ckpt_topology {
    ckpt__device first;
    size_t cores_per_host, rank;
    int32_t *coordinates;
    ckpt__index cores; /* by their coordinates */
    ckpt_devices *devices;
    ckpt__device_string name; /* of the core that is being listed */
};

struct ckpt_assignment {
    size_t replicas, cores_per_replica, hosts, replicas_per_host;
    ckpt_devices **devices; /* one list for each of a replica's cores */
    ckpt__device_string *host_devices;
};

static int name_core(void *context, size_t core, ckpt__placement *out)
{
    ckpt_topology *topology = context;
    ckpt__device device = topology->first;
    device.task = (uint32_t)(core / topology->cores_per_host);
    device.index = (uint32_t)(core % topology->cores_per_host);
    topology->name = ckpt__device_text(&device);
    out->name = topology->name.text;
    return CKPT_OK;
}

static size_t find_core(const ckpt_topology *topology, const int32_t *at)
{
    return ckpt__index_find_bytes(&topology->cores, at, topology->rank * sizeof *at);
}

static int place_cores(ckpt_topology *topology, const int32_t *given)
{
    size_t count = topology->devices->count, rank = topology->rank;
    CKPT_TRY(CKPT_ALLOC(topology->coordinates, count * rank));
    for (size_t core = 0; core < count; core++) {
        int32_t *at = &topology->coordinates[core * rank];
        size_t host = core / topology->cores_per_host, index = core % topology->cores_per_host;
        for (size_t i = 0; i < rank; i++)
            at[i] = given ? given[core * rank + i] : (int32_t)(i == 0 ? host : index);
        if (find_core(topology, at) != CKPT__NONE)
            return ckpt__fail(CKPT_ERR_ARGUMENT, "%s and %s have the same coordinates",
                              ckpt_devices_name(topology->devices, find_core(topology, at)),
                              ckpt_devices_name(topology->devices, core));
        CKPT_TRY(ckpt__index_put_bytes(&topology->cores, at, rank * sizeof *at, core));
    }
    return CKPT_OK;
}

static int build_topology(ckpt_topology *topology, const ckpt_topology_spec *spec)
{
    CKPT_TRY(ckpt__check_reserved(spec->reserved, "ckpt_topology_spec"));
    bool has_rank = spec->coordinates ? spec->rank >= 1 && spec->rank <= CKPT_MAX_RANK
                                      : spec->rank == 0 || spec->rank == 2;
    if (!has_rank)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "a topology's rank is 1 to %d with coordinates, and 2 without",
                          CKPT_MAX_RANK);
    topology->rank = spec->coordinates ? spec->rank : 2;
    topology->cores_per_host = spec->cores_per_host;
    ckpt__device_string first;
    snprintf(first.text, sizeof first.text, "/job:%.*s/replica:0/task:0/device:%.*s:0",
             CKPT__DEVICE_WORD_BYTES, spec->job ? spec->job : "worker", CKPT__DEVICE_WORD_BYTES,
             spec->type ? spec->type : "CPU");
    CKPT_TRY(ckpt__device_parse(first.text, &topology->first));
    CKPT_TRY(ckpt__devices_make(NULL, (size_t)spec->host_count * spec->cores_per_host, name_core,
                                topology, &topology->devices));
    return place_cores(topology, spec->coordinates);
}

int ckpt_topology_new(const ckpt_topology_spec *spec, ckpt_topology **out)
{
    CKPT_REQUIRE(spec);
    CKPT_REQUIRE(out);
    ckpt_topology_spec ours;
    CKPT_TRY(CKPT_IMPORT(ckpt_topology_spec, &ours, spec));
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    int status = build_topology(*out, &ours);
    if (status != CKPT_OK) {
        ckpt_topology_free(*out);
        *out = NULL;
    }
    return status;
}

void ckpt_topology_free(ckpt_topology *topology)
{
    if (!topology)
        return;
    ckpt_devices_free(topology->devices);
    ckpt__index_clear(&topology->cores);
    free(topology->coordinates);
    free(topology);
}

ckpt_devices *ckpt_topology_devices(const ckpt_topology *topology)
{
    return topology ? topology->devices : NULL;
}

/* Working memory, with one element for each core of the topology. */
struct tally {
    size_t *chosen; /* [core of a replica][replica] */
    bool *is_taken;
    size_t *replicas_on_host;
};

static int choose_cores(const ckpt_assignment *assignment, const ckpt_topology *topology,
                        const int32_t *coordinates, struct tally *tally)
{
    for (size_t i = 0; i < assignment->replicas * assignment->cores_per_replica; i++) {
        size_t replica = i / assignment->cores_per_replica,
               logical = i % assignment->cores_per_replica;
        size_t core = coordinates ? find_core(topology, &coordinates[i * topology->rank]) : i;
        if (core == CKPT__NONE)
            return ckpt__fail(
                CKPT_ERR_ARGUMENT,
                "the topology has nothing at the coordinates of core %zu of replica %zu", logical,
                replica);
        if (tally->is_taken[core])
            return ckpt__fail(CKPT_ERR_ARGUMENT, "%s is assigned twice",
                              ckpt_devices_name(topology->devices, core));
        tally->is_taken[core] = true;
        tally->chosen[logical * assignment->replicas + replica] = core;
    }
    return CKPT_OK;
}

static void count_hosts(ckpt_assignment *assignment, const ckpt_topology *topology,
                        struct tally *tally)
{
    for (size_t replica = 0; replica < assignment->replicas; replica++) {
        ckpt__device host = topology->first;
        host.task = (uint32_t)(tally->chosen[replica] / topology->cores_per_host);
        snprintf(host.type, sizeof host.type, "CPU");
        assignment->host_devices[replica] = ckpt__device_text(&host);
        size_t count = ++tally->replicas_on_host[host.task];
        assignment->hosts += count == 1;
        assignment->replicas_per_host = CKPT_MAX(assignment->replicas_per_host, count);
    }
}

static int assign(ckpt_assignment *assignment, const ckpt_topology *topology,
                  const int32_t *coordinates, struct tally *tally)
{
    size_t cores = topology->devices->count, replicas = assignment->replicas,
           each = assignment->cores_per_replica;
    if (replicas == 0 || each == 0 || replicas > cores / each)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%zu cores cannot make %zu replicas of %zu each",
                          cores, replicas, each);
    CKPT_TRY(CKPT_ALLOC(tally->chosen, cores));
    CKPT_TRY(CKPT_ALLOC(tally->is_taken, cores));
    CKPT_TRY(CKPT_ALLOC(tally->replicas_on_host, cores));
    CKPT_TRY(CKPT_ALLOC(assignment->host_devices, replicas));
    CKPT_TRY(CKPT_ALLOC(assignment->devices, each));
    CKPT_TRY(choose_cores(assignment, topology, coordinates, tally));
    count_hosts(assignment, topology, tally);
    for (size_t core = 0; core < each; core++)
        CKPT_TRY(ckpt_devices_select(topology->devices, &tally->chosen[core * replicas], replicas,
                                     &assignment->devices[core]));
    return CKPT_OK;
}

int ckpt_assignment_new(const ckpt_topology *topology, const int32_t *coordinates,
                        size_t replica_count, size_t cores_per_replica, ckpt_assignment **out)
{
    CKPT_REQUIRE(topology);
    CKPT_REQUIRE(out);
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    **out = (ckpt_assignment){.replicas = replica_count, .cores_per_replica = cores_per_replica};
    struct tally tally = {0};
    int status = assign(*out, topology, coordinates, &tally);
    free(tally.chosen);
    free(tally.is_taken);
    free(tally.replicas_on_host);
    if (status != CKPT_OK) {
        ckpt_assignment_free(*out);
        *out = NULL;
    }
    return status;
}

void ckpt_assignment_free(ckpt_assignment *assignment)
{
    if (!assignment)
        return;
    for (size_t core = 0; assignment->devices && core < assignment->cores_per_replica; core++)
        ckpt_devices_free(assignment->devices[core]);
    free(assignment->devices);
    free(assignment->host_devices);
    free(assignment);
}

size_t ckpt_assignment_replica_count(const ckpt_assignment *assignment)
{
    return assignment ? assignment->replicas : 0;
}

size_t ckpt_assignment_cores_per_replica(const ckpt_assignment *assignment)
{
    return assignment ? assignment->cores_per_replica : 0;
}

size_t ckpt_assignment_host_count(const ckpt_assignment *assignment)
{
    return assignment ? assignment->hosts : 0;
}

size_t ckpt_assignment_replicas_per_host(const ckpt_assignment *assignment)
{
    return assignment ? assignment->replicas_per_host : 0;
}

ckpt_devices *ckpt_assignment_devices(const ckpt_assignment *assignment, size_t core)
{
    return core < ckpt_assignment_cores_per_replica(assignment) ? assignment->devices[core] : NULL;
}

const char *ckpt_assignment_host_device(const ckpt_assignment *assignment, size_t replica)
{
    return replica < ckpt_assignment_replica_count(assignment)
               ? assignment->host_devices[replica].text
               : NULL;
}
