/* The group itself. */
#include "cases.h"

#include "base/clock.h"
#include "variables/group/group.h"

#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int refuse_intercommunicator(int rank)
{
    MPI_Comm side, both;
    ckpt_group *group;
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank > 0 ? 0 : 1, 0, &both);
    EXPECT_FAILS(ckpt_mpi_group_new(both, 0, &group), CKPT_ERR_ARGUMENT, "intercommunicator");
    MPI_Comm_free(&both);
    MPI_Comm_free(&side);
    return CKPT_OK;
}

CASE(bad_arguments)
{
    ckpt_group *group;
    int rank = (int)ckpt_group_rank(world);
    EXPECT_FAILS(ckpt_mpi_group_new(MPI_COMM_NULL, 0, &group), CKPT_ERR_ARGUMENT, "MPI_COMM_NULL");
    EXPECT_FAILS(ckpt_mpi_group_new(MPI_COMM_WORLD, rank == 1 ? NAN : 0, &group), CKPT_ERR_ARGUMENT,
                 "rank 1: a group's timeout cannot be nan");
    EXPECT(!group);
    EXPECT_FAILS(ckpt_mpi_group_new(MPI_COMM_WORLD, 0, rank == 2 ? NULL : &group),
                 CKPT_ERR_ARGUMENT, "rank 2: ");
    TRY(refuse_intercommunicator(rank));

    /* MPI rejects this root, and by default would abort for it. */
    TRY(ckpt_mpi_group_new(MPI_COMM_WORLD, 0, &group));
    const ckpt_group_spec *mpi = ckpt__group_transport(group);
    EXPECT_FAILS(mpi->broadcast(mpi->context, &rank, sizeof rank, 99, 60), CKPT_ERR_OUTCOME_UNKNOWN,
                 "MPI_Ibcast failed: ");
    ckpt_group_free(group);
    return CKPT_OK;
}

/* Only a span at the end of a part is written and checked. */
struct parts {
    const ckpt_group_spec *mpi;
    uint64_t span;
    unsigned char *sent, *received;
};

static unsigned char byte_at(uint64_t at, uint32_t mark)
{
    return (unsigned char)(at ^ at >> 8 ^ at >> 16 ^ at >> 24 ^ (mark + 1) * 37);
}

static void stamp(const struct parts *parts, unsigned char *part, uint64_t size, uint32_t mark)
{
    for (uint64_t at = size > parts->span ? size - parts->span : 0; at < size; at++)
        part[at] = byte_at(at, mark);
}

static bool is_stamped(const struct parts *parts, const unsigned char *part, uint64_t size,
                       uint32_t mark)
{
    unsigned char wrong = 0;
    for (uint64_t at = size > parts->span ? size - parts->span : 0; at < size; at++)
        wrong |= part[at] ^ byte_at(at, mark);
    return !wrong;
}

static int gather_and_scatter(const struct parts *parts, const uint64_t *sizes)
{
    const ckpt_group_spec *mpi = parts->mpi;
    uint64_t size = sizes[mpi->rank], start = 0;
    unsigned char *all = mpi->rank == 0 ? parts->received : NULL;
    stamp(parts, parts->sent, size, mpi->rank);
    TRY(mpi->gather(mpi->context, parts->sent, size, all, all ? sizes : NULL, 120));
    for (uint32_t rank = 0; all && rank < mpi->size; start += sizes[rank++]) {
        EXPECT(is_stamped(parts, all + start, sizes[rank], rank));
        stamp(parts, all + start, sizes[rank], 10 + rank);
    }
    TRY(mpi->scatter(mpi->context, all, all ? sizes : NULL, parts->sent, size, 120));
    EXPECT(is_stamped(parts, parts->sent, size, 10 + mpi->rank));
    return CKPT_OK;
}

static int all_gather(const struct parts *parts, uint64_t size)
{
    const ckpt_group_spec *mpi = parts->mpi;
    stamp(parts, parts->sent, size, 20 + mpi->rank);
    TRY(mpi->all_gather(mpi->context, parts->sent, parts->received, size, 120));
    for (uint32_t rank = 0; rank < mpi->size; rank++)
        EXPECT(is_stamped(parts, parts->received + rank * size, size, 20 + rank));
    return CKPT_OK;
}

static int broadcast_and_trade(const struct parts *parts, uint64_t size)
{
    const ckpt_group_spec *mpi = parts->mpi;
    stamp(parts, parts->sent, size, 30 + mpi->rank);
    TRY(mpi->broadcast(mpi->context, parts->sent, size, 1, 120));
    EXPECT(is_stamped(parts, parts->sent, size, 31));
    for (uint32_t rank = 0; rank < mpi->size; rank++)
        stamp(parts, parts->sent + rank * size, size, 40 + 10 * mpi->rank + rank);
    TRY(mpi->all_to_all(mpi->context, parts->sent, parts->received, size, 120));
    for (uint32_t rank = 0; rank < mpi->size; rank++)
        EXPECT(is_stamped(parts, parts->received + rank * size, size, 40 + 10 * rank + mpi->rank));
    return CKPT_OK;
}

/* The sizes lie around 16 MiB, which is what moves at once. */
CASE(parts_of_any_size)
{
    enum {
        PIECE = 16 << 20
    };
    static const uint64_t uneven[][3] = {
        {0, 0, 0}, {5, 0, 3}, {0, PIECE, 1}, {PIECE - 1, 2, 2 * PIECE - 1}, {7, 2 * PIECE + 9, 0}};
    static const uint64_t even[] = {0, 1, 4099, PIECE + 3};
    static unsigned char sent[3 * PIECE + 9], received[3 * PIECE + 9];
    struct parts parts = {ckpt__group_transport(world), UINT64_MAX, sent, received};
    EXPECT(parts.mpi->size == 3);
    for (size_t i = 0; i < CKPT_COUNT(uneven); i++)
        TRY(gather_and_scatter(&parts, uneven[i]));
    for (size_t i = 0; i < CKPT_COUNT(even); i++) {
        TRY(all_gather(&parts, even[i]));
        TRY(broadcast_and_trade(&parts, even[i]));
    }
    return CKPT_OK;
}

#define MIB ((uint64_t)1 << 20)
#define HUGE_SPAN (32 * MIB)
#define HUGE_SIZE (2048 * MIB + HUGE_SPAN)

/* Two huge parts that take little memory: up to its span, each is one block over and over. */
static int map_huge_parts(unsigned char **out)
{
    int block = memfd_create("block", 0), access = PROT_READ | PROT_WRITE;
    *out = mmap(NULL, 2 * HUGE_SIZE, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(*out != MAP_FAILED && block >= 0 && ftruncate(block, 4 * MIB) == 0);
    for (uint64_t at = 0; at < 2 * HUGE_SIZE; at += 4 * MIB)
        if (at % HUGE_SIZE < HUGE_SIZE - HUGE_SPAN)
            EXPECT(mmap(*out + at, 4 * MIB, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, block,
                        0) != MAP_FAILED);
    return CKPT_OK;
}

CASE(huge_parts)
{
    struct parts parts = {ckpt__group_transport(world), .span = HUGE_SPAN};
    TRY(map_huge_parts(&parts.sent));
    TRY(map_huge_parts(&parts.received));
    TRY(gather_and_scatter(&parts, (const uint64_t[]){HUGE_SIZE, HUGE_SIZE}));
    return all_gather(&parts, HUGE_SIZE);
}

static int save_number(job *self, const char *path, int32_t value)
{
    *job_number(self, "step") = value;
    return ckpt_checkpoint_save(self->state, path,
                                &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
}

/* Rank 0 starts a sum of the application's before the save, and the others after it. On one
 * communicator, MPI would pair it with a collective of the save. */
static int save_amid_traffic(job *self, void *unused)
{
    (void)unused;
    MPI_Request request;
    int one = 1, sum = 0;
    TRY(job_add_number(self, "step", CKPT_PER_REPLICA, NULL, 0));
    int status = self->rank == 0 ? CKPT_OK : save_number(self, "amid", 1);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (self->rank == 0)
        status = save_number(self, "amid", 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(sum == (int)self->size);
    return status;
}

CASE(own_communicator)
{
    return with_job(world, save_amid_traffic, NULL);
}

CASE(long_wait)
{
    struct timespec before, after;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
    if (ckpt_group_rank(world) == 1)
        usleep(500000);
    TRY(ckpt_group_agree(world, CKPT_OK));
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
    EXPECT((after.tv_sec - before.tv_sec) * 1000 + (after.tv_nsec - before.tv_nsec) / 1000000 <
           125);
    return CKPT_OK;
}

static int save_step_1(job *self, void *unused)
{
    (void)unused;
    TRY(job_add_number(self, "step", CKPT_PER_REPLICA, NULL, 0));
    return save_number(self, "saved", 1);
}

static int save_without_rank_1(job *self, void *hasty)
{
    TRY(job_add_number(self, "step", CKPT_PER_REPLICA, NULL, 0));
    TRY(ckpt_checkpoint_set_group(self->state, hasty));
    if (self->rank == 1)
        return CKPT_OK;
    double start = ckpt__seconds();
    EXPECT_FAILS(save_number(self, "saved", 2), CKPT_ERR_OUTCOME_UNKNOWN,
                 "the outcome is unknown: MPI_Iallgather timed out after 0.3 s");
    EXPECT(ckpt__seconds() - start >= 0.3);
    EXPECT_FAILS(save_number(self, "saved", 3), CKPT_ERR_OUTCOME_UNKNOWN, "the group is unusable");
    return CKPT_OK;
}

/* The communicator is duplicated under a long time-out, so that a busy machine cannot fail that. */
CASE(absent_rank)
{
    ckpt_group *patient, *hasty;
    TRY(with_job(world, save_step_1, NULL));
    TRY(ckpt_mpi_group_new(MPI_COMM_WORLD, 120, &patient));
    ckpt_group_spec spec = *ckpt__group_transport(patient);
    spec.timeout = 0.3;
    TRY(ckpt_group_new(&spec, &hasty));
    TRY(with_job(world, save_without_rank_1, hasty));
    ckpt_group_free(hasty);
    return CKPT_OK;
}

static void *make_group_elsewhere(void *refused)
{
    ckpt_group *group;
    *(bool *)refused = fails_with(ckpt_mpi_group_new(MPI_COMM_SELF, 0, &group), CKPT_ERR_STATE,
                                  "only the thread that initialized MPI");
    ckpt_group_free(group);
    return NULL;
}

/* Rank 1 alone has MPI_THREAD_FUNNELED. */
static int save_both_ways(job *self, void *unused)
{
    (void)unused;
    ckpt_saver *saver;
    pthread_t thread;
    bool refused;
    TRY(job_add_number(self, "step", CKPT_PER_REPLICA, NULL, 0));
    TRY(ckpt_saver_new(NULL, &saver));
    EXPECT_FAILS(ckpt_saver_start(saver, self->state, "background", NULL), CKPT_ERR_UNSUPPORTED,
                 "need MPI_THREAD_MULTIPLE, but rank 1 has MPI_THREAD_FUNNELED");
    TRY(ckpt_saver_close(saver));
    EXPECT(pthread_create(&thread, NULL, make_group_elsewhere, &refused) == 0);
    EXPECT(pthread_join(thread, NULL) == 0 && refused == (self->rank == 1));
    return save_number(self, "foreground", 1);
}

CASE(thread_levels)
{
    return with_job(world, save_both_ways, NULL);
}
