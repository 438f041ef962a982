/* A group made from an MPI communicator.
 *
 * Link with libckpt_mpi, which is built for one MPI. */
#ifndef CKPT_MPI_H
#define CKPT_MPI_H

#include <ckpt/group.h>
#include <mpi.h>

CKPT_BEGIN_DECLS

/* Collective over `comm`, an intracommunicator. The group has the same ranks, and talks over a
 * duplicate, so its messages never meet the caller's, and `comm` may be freed. MPI's errors on the
 * duplicate are returned, whatever the handler of `comm`.
 *
 * `timeout` is how many seconds a rank waits for the others in any one collective, this call
 * included; 0: ten minutes. After CKPT_ERR_OUTCOME_UNKNOWN a collective is still posted, which MPI
 * cannot cancel, so end the job with MPI_Abort().
 *
 * Use the group on a thread that may call MPI. Background saves need MPI_THREAD_MULTIPLE on every
 * rank, and fail with CKPT_ERR_UNSUPPORTED without it; all else works at any thread level.
 *
 * Finish background saves before MPI_Finalize(). The group itself may be freed after it. */
CKPT_API int ckpt_mpi_group_new(MPI_Comm comm, double timeout, ckpt_group **out);

CKPT_END_DECLS

#endif
