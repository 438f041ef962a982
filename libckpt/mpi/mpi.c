/* Making, duplicating and releasing a group's communicator. */
#include "channel.h"

#include <stdlib.h>

enum {
    DEFAULT_TIMEOUT = 600
};

static struct channel *allocate_channel(int rank, int size)
{
    size_t entries = rank == 0 ? (size_t)size : 0;
    struct channel *channel =
        calloc(1, sizeof *channel + entries * (sizeof(struct place) + 2 * sizeof(int)));
    if (!channel)
        return NULL;
    channel->rank = rank;
    channel->size = size;
    channel->counts = (int *)&channel->places[entries];
    channel->displacements = channel->counts + entries;
    return channel;
}

/* If this fails once the channel is made, MPI may yet write to it, so it is never freed. */
static int open_channel(MPI_Comm comm, double timeout, void **out)
{
    int rank, size;
    TRY(ckpt__mpi_check(MPI_Comm_rank(comm, &rank), "MPI_Comm_rank"));
    TRY(ckpt__mpi_check(MPI_Comm_size(comm, &size), "MPI_Comm_size"));
    struct channel *channel = *out = allocate_channel(rank, size);
    if (!channel)
        return ckpt_set_error(CKPT_ERR_MEMORY, "out of memory");
    TRY(ckpt__mpi_begin(channel, timeout));
    TRY(ckpt__mpi_await(channel, 0, MPI_Comm_idup(comm, &channel->comm, &channel->request),
                        "MPI_Comm_idup"));
    return ckpt__mpi_check(MPI_Comm_set_errhandler(channel->comm, MPI_ERRORS_RETURN),
                           "MPI_Comm_set_errhandler");
}

static void release(void *context, bool broken)
{
    struct channel *channel = context;
    if (broken)
        return;
    if (!ckpt__mpi_obstacle())
        MPI_Comm_free(&channel->comm);
    free(channel);
}

static const char *level_name(int level)
{
    if (level == MPI_THREAD_SINGLE)
        return "MPI_THREAD_SINGLE";
    return level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED" : "MPI_THREAD_SERIALIZED";
}

/* Ranks may have been given different levels, and all must come to the same answer. */
static int require_free_threads(struct channel *channel)
{
    MPI_Query_thread(&channel->threads.level);
    channel->threads.rank = channel->rank;
    TRY(ckpt__mpi_await(channel, 0,
                        MPI_Iallreduce(&channel->threads, &channel->fewest_threads, 1, MPI_2INT,
                                       MPI_MINLOC, channel->comm, &channel->request),
                        "MPI_Iallreduce"));
    if (channel->fewest_threads.level == MPI_THREAD_MULTIPLE)
        return CKPT_OK;
    return ckpt_set_error(CKPT_ERR_UNSUPPORTED,
                          "background saves need MPI_THREAD_MULTIPLE, but rank %d has %s; ask "
                          "MPI_Init_thread() for it, or save in the foreground",
                          channel->fewest_threads.rank, level_name(channel->fewest_threads.level));
}

static int duplicate(void *context, void **out, double timeout)
{
    struct channel *channel = context;
    TRY(ckpt__mpi_begin(channel, timeout));
    TRY(require_free_threads(channel));
    return open_channel(channel->comm, timeout, out);
}

static int check_communicator(MPI_Comm comm)
{
    int joins_two;
    const char *obstacle = ckpt__mpi_obstacle();
    if (obstacle)
        return ckpt_set_error(CKPT_ERR_STATE, "%s", obstacle);
    if (comm == MPI_COMM_NULL)
        return ckpt_set_error(CKPT_ERR_ARGUMENT, "the communicator is MPI_COMM_NULL");
    TRY(ckpt__mpi_check(MPI_Comm_test_inter(comm, &joins_two), "MPI_Comm_test_inter"));
    if (joins_two)
        return ckpt_set_error(CKPT_ERR_ARGUMENT, "a group cannot be made of an intercommunicator; "
                                                 "merge it with MPI_Intercomm_merge()");
    return CKPT_OK;
}

static int make_group(MPI_Comm comm, double timeout, ckpt_group **out)
{
    ckpt_group_spec spec =
        CKPT_GROUP_SPEC(.timeout = timeout, .duplicate = duplicate, .release = release);
    ckpt__mpi_set_collectives(&spec);
    TRY(open_channel(comm, timeout, &spec.context));
    const struct channel *channel = spec.context;
    spec.rank = (uint32_t)channel->rank;
    spec.size = (uint32_t)channel->size;
    int status = ckpt_group_new(&spec, out);
    if (status != CKPT_OK)
        release(spec.context, false);
    return status;
}

static int check_arguments(double timeout, ckpt_group **out)
{
    if (!(timeout >= 0))
        return ckpt_set_error(CKPT_ERR_ARGUMENT, "a group's timeout cannot be %g", timeout);
    return out ? CKPT_OK : ckpt_set_error(CKPT_ERR_ARGUMENT, "ckpt_mpi_group_new: `out` is NULL");
}

/* The arguments are checked last, so that the other ranks hear of a wrong one. */
int ckpt_mpi_group_new(MPI_Comm comm, double timeout, ckpt_group **out)
{
    ckpt_group *group = NULL;
    if (out)
        *out = NULL;
    TRY(check_communicator(comm));
    TRY(make_group(comm, timeout > 0 ? timeout : DEFAULT_TIMEOUT, &group));
    int status = ckpt_group_agree(group, check_arguments(timeout, out));
    if (status == CKPT_OK && out)
        *out = group;
    else
        ckpt_group_free(group);
    return status;
}
