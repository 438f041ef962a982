/* The job of train.c, on the devices of several processes:
 *
 *     mpirun -n 4 train-example-mpi --dir run --devices 2 --steps 200
 *     mpirun -n 3 train-example-mpi --dir run --devices 1 --steps 400
 *
 * All that MPI adds is the group. */
#include "training/job.h"

#include <ckpt/mpi.h>
#include <stdio.h>

/* Rank 0 goes first, so that help and errors are printed once. */
static bool parse_together(int rank, int argc, char **argv, struct options *options,
                           int *exit_status)
{
    bool goes_on = rank > 0 || options_parse(argc, argv, options, exit_status);
    MPI_Bcast(&goes_on, 1, MPI_C_BOOL, 0, MPI_COMM_WORLD);
    return goes_on && (rank == 0 || options_parse(argc, argv, options, exit_status));
}

static int run(int rank, const struct options *options)
{
    ckpt_group *group;
    int status = ckpt_mpi_group_new(MPI_COMM_WORLD, 0, &group);
    if (status == CKPT_OK)
        status = ckpt_group_agree(group, train(group, options));
    /* All ranks have the same error, unless they could not reach each other. */
    if (status == CKPT_ERR_OUTCOME_UNKNOWN || (status != CKPT_OK && rank == 0))
        fprintf(stderr, "train-example-mpi: %s\n", ckpt_last_error());
    if (status == CKPT_ERR_OUTCOME_UNKNOWN)
        MPI_Abort(MPI_COMM_WORLD, 1);
    ckpt_group_free(group);
    return status == CKPT_OK ? 0 : 1;
}

int main(int argc, char **argv)
{
    struct options options;
    int level, rank, exit_status = 0;
    /* The job saves in the background, on a thread that talks to the other ranks. */
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (parse_together(rank, argc, argv, &options, &exit_status))
        exit_status = run(rank, &options);
    MPI_Finalize();
    return exit_status;
}
