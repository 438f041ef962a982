/* What the ranks of a test do. A case runs on all ranks of the job, and fails by returning a
 * status, as EXPECT() does. */
#pragma once

#include "support/job.h"

#include <ckpt/mpi.h>

#define CASE(name)                                                                                 \
    static int name(ckpt_group *world);                                                            \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        register_case(#name, name);                                                                \
    }                                                                                              \
    static int name(ckpt_group *world)

void register_case(const char *name, int (*function)(ckpt_group *world));

/* Collective. Runs `function` on a job of the first `size` ranks, which has a communicator of its
 * own. Each rank has one device, or if `uneven`, those of job_devices_of(). */
int on_first(ckpt_group *world, uint32_t size, bool uneven, job_fn function, void *context);

/* Adds "ballast": this many MiB of each rank's own, which do not compress to nothing. */
int add_ballast(job *self, int64_t mib);
