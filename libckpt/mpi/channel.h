/* The context of a group: a communicator of its own, and the collectives on it. */
#pragma once

#include <ckpt/mpi.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_status_ = (call);                                                                  \
        if (try_status_ != CKPT_OK)                                                                \
            return try_status_;                                                                    \
    } while (0)

/* Where a rank's part lies among all the parts. */
struct place {
    uint64_t start, total;
};

/* All that MPI is pointed at lives here, and stays allocated if a collective fails. */
struct channel {
    MPI_Comm comm;
    MPI_Request request;
    int rank, size;
    double timeout, deadline; /* of the current callback */
    struct {
        int level, rank;
    } threads, fewest_threads;
    struct place place;
    int *counts, *displacements; /* these three have an entry for each rank, on rank 0 */
    struct place places[];
};

/* Why this thread may not call MPI now, or NULL if it may. */
const char *ckpt__mpi_obstacle(void);

/* Turns the result of an MPI call into a status. */
int ckpt__mpi_check(int code, const char *call);

/* Starts the clock for a callback, if this thread may call MPI. */
int ckpt__mpi_begin(struct channel *channel, double timeout);

/* Waits for the channel's request, which the MPI call that returned `code` started. `bytes` is
 * about how many it moves on the busiest rank. */
int ckpt__mpi_await(struct channel *channel, uint64_t bytes, int code, const char *call);

/* Sets the callbacks that move bytes. */
void ckpt__mpi_set_collectives(ckpt_group_spec *spec);
