/* usage: mpi-ranks [--funneled] CASE...
 * With --funneled, rank 1 asks only for MPI_THREAD_FUNNELED. */
#include "cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    const char *name;
    int (*function)(ckpt_group *world);
} cases[64];
static size_t case_count;

void register_case(const char *name, int (*function)(ckpt_group *world))
{
    cases[case_count].name = name;
    cases[case_count++].function = function;
}

/* Ends the job at once, since the other ranks may be waiting for this one. */
static void require(int status, const char *what)
{
    if (status == CKPT_OK)
        return;
    fprintf(stderr, "%s failed with %s: %s\n", what, ckpt_status_name(status), ckpt_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int run_part(MPI_Comm part, bool uneven, job_fn function, void *context)
{
    ckpt_group *group;
    job self;
    TRY(ckpt_mpi_group_new(part, 120, &group));
    MPI_Comm_free(&part);
    TRY(job_begin(&self, group, uneven ? job_devices_of(ckpt_group_rank(group)) : 1));
    TRY(function(&self, context));
    job_end(&self);
    ckpt_group_free(group);
    return CKPT_OK;
}

int on_first(ckpt_group *world, uint32_t size, bool uneven, job_fn function, void *context)
{
    MPI_Comm part;
    EXPECT(size <= ckpt_group_size(world));
    MPI_Comm_split(MPI_COMM_WORLD, ckpt_group_rank(world) < size ? 0 : MPI_UNDEFINED, 0, &part);
    if (part != MPI_COMM_NULL)
        TRY(run_part(part, uneven, function, context));
    return ckpt_group_agree(world, CKPT_OK);
}

int add_ballast(job *self, int64_t mib)
{
    return ckpt_checkpoint_create(
        self->state, "ballast",
        &CKPT_VARIABLE_SPEC(.kind = CKPT_PER_REPLICA, .dtype = CKPT_FLOAT32, .rank = 1,
                            .shape = &(int64_t){mib << 18}, .initializer = &CKPT_UNIFORM(0, 1, 1)),
        NULL);
}

static int run_case(const char *name, ckpt_group *world)
{
    for (size_t i = 0; i < case_count; i++)
        if (strcmp(cases[i].name, name) == 0)
            return cases[i].function(world);
    return ckpt_set_error(CKPT_ERR_NOT_FOUND, "there is no such case");
}

static bool is_refused(const char *words)
{
    ckpt_group *group;
    return fails_with(ckpt_mpi_group_new(MPI_COMM_WORLD, 0, &group), CKPT_ERR_STATE, words);
}

/* Before MPI starts, only the launcher's variables tell. Giving that rank a command of its own
 * would be simpler, but crashes the launcher of Open MPI 5.0.7. */
static bool is_rank_1(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    rank = rank ? rank : getenv("PMI_RANK");
    return rank && strcmp(rank, "1") == 0;
}

/* Every job also shows what happens before MPI starts, and after it ends. */
int main(int argc, char **argv)
{
    int level, first = argc > 1 && strcmp(argv[1], "--funneled") == 0 ? 2 : 1;
    bool refused_before = is_refused("MPI is not initialized");
    ckpt_group *world;
    bool funneled = first == 2 && is_rank_1();
    MPI_Init_thread(NULL, NULL, funneled ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE, &level);
    require(ckpt_mpi_group_new(MPI_COMM_WORLD, 120, &world), "making the group");
    for (int i = first; i < argc; i++) {
        require(run_case(argv[i], world), argv[i]);
        require(ckpt_group_agree(world, CKPT_OK), argv[i]);
    }
    MPI_Finalize();
    ckpt_group_free(world);
    return refused_before && is_refused("MPI is finalized") ? 0 : 1;
}
