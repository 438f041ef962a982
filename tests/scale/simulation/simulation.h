/* A job of many ranks, played by one process.
 *
 * Each rank in turn makes its variables, declares them and takes its orders, and rank 0 plans and
 * commits, all with the library's own code. What is left out is the network and the tensors' bytes:
 * a data file has a real table of chunks, and holes where the chunks would be. */
#pragma once

#include <ckpt/ckpt.h>

typedef enum workload {
    ALL_SHARDED, /* every variable is split by rows over all the ranks */
    MIXED,       /* most are; the rest are grids, shards with copies, and the other kinds */
    WORKLOADS
} workload;

enum {
    SIMULATED_VARIABLES = 1000
};

typedef struct simulation simulation;

typedef struct save_figures {
    double planning, commit; /* rank 0's seconds */
    uint64_t components, manifest_bytes;
    uint64_t gathered_bytes, scattered_bytes; /* to and from rank 0 */
} save_figures;

/* The ranks make their declarations, for a checkpoint at `folder`, which is absolute. */
int simulation_new(workload work, uint32_t ranks, const char *folder, simulation **out);

/* Removes the checkpoint too. */
void simulation_free(simulation *job);

/* Plans and commits. Later calls do that again, over the same data files. */
int simulation_save(simulation *job, save_figures *out);

/* Times a restore by rank 0 of `ranks`, from its start to the first chunk that it reads. */
int simulation_restore(const simulation *job, uint32_t ranks, double *seconds);
