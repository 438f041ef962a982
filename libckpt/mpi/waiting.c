/* MPI has no wait with a deadline, and its own waits spin. So requests are polled. */
#include "channel.h"

#include <time.h>

/* Some transports move bytes only while they are polled. So polls come without a break for as long
 * as ranks in step could need, on a slow link. After that a nap is a small fraction of the wait so
 * far, so it adds little to it, and leaves the core to other work. */
#define EAGER_SECONDS 1e-3
#define SLOW_BYTES_PER_SECOND 50e6
#define NAP_FRACTION (1.0 / 32)
#define LONGEST_NAP_SECONDS 2e-3

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void nap_after(double waited)
{
    double nap = waited * NAP_FRACTION;
    nap = nap < LONGEST_NAP_SECONDS ? nap : LONGEST_NAP_SECONDS;
    nanosleep(&(struct timespec){.tv_nsec = (long)(nap * 1e9)}, NULL);
}

const char *ckpt__mpi_obstacle(void)
{
    int started, ended, level, is_main;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended)
        return ended ? "MPI is finalized" : "MPI is not initialized";
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    if (level < MPI_THREAD_SERIALIZED && !is_main)
        return "only the thread that initialized MPI may use it; ask MPI_Init_thread() for "
               "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE";
    return NULL;
}

int ckpt__mpi_check(int code, const char *call)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    if (code == MPI_SUCCESS)
        return CKPT_OK;
    MPI_Error_string(code, text, &length);
    return ckpt_set_error(CKPT_ERR_OUTCOME_UNKNOWN, "%s failed: %s", call, text);
}

int ckpt__mpi_begin(struct channel *channel, double timeout)
{
    channel->timeout = timeout;
    channel->deadline = seconds() + timeout;
    const char *obstacle = ckpt__mpi_obstacle();
    return obstacle ? ckpt_set_error(CKPT_ERR_STATE, "%s", obstacle) : CKPT_OK;
}

int ckpt__mpi_await(struct channel *channel, uint64_t bytes, int code, const char *call)
{
    double eager = EAGER_SECONDS + (double)bytes / SLOW_BYTES_PER_SECOND;
    TRY(ckpt__mpi_check(code, call));
    for (double start = seconds(), now = start;; now = seconds()) {
        int done;
        TRY(ckpt__mpi_check(MPI_Test(&channel->request, &done, MPI_STATUS_IGNORE), call));
        if (done)
            return CKPT_OK;
        if (now > channel->deadline)
            return ckpt_set_error(CKPT_ERR_OUTCOME_UNKNOWN,
                                  "%s timed out after %g s: another rank has died, is stuck, or "
                                  "did not make this call",
                                  call, channel->timeout);
        if (now - start > eager)
            nap_after(now - start);
    }
}
