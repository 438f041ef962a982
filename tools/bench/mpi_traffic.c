/* How many bytes the ranks read when all but one restore what all saved, and how evenly they share
 * the writing of mirrored state. Reads are counted by the kernel, so the manifest and the tables of
 * chunks are among them. */
#include "measure.h"

#include <ckpt/ckpt.h>
#include <ckpt/mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    COLUMNS = 4096,
    PERIOD = 2 << 20
};

struct job {
    MPI_Comm comm;
    ckpt_group *group;
    ckpt_checkpoint *state;
    int rank, size;
};

struct model {
    size_t mib, tensors;
    ckpt_kind kind;
    uint32_t axis;
    bool with_embedding; /* its first tensor is as large as all the others together */
};

/* Chunks are compressed one by one, so values that repeat after several of them do not show. */
static int fill(void *unused, const ckpt_tensor *value, const int64_t *offset, size_t replica)
{
    (void)unused, (void)offset, (void)replica;
    static uint16_t weights[PERIOD];
    if (!weights[0])
        fill_weights(weights, PERIOD, 1);
    for (uint64_t at = 0, count = ckpt_tensor_count(value); at < count; at += PERIOD)
        memcpy((uint16_t *)value->data + at, weights,
               2 * (count - at < PERIOD ? count - at : PERIOD));
    return CKPT_OK;
}

static int64_t rows_of(const struct model *model, size_t index)
{
    int64_t rows = (int64_t)(model->mib << 20) / COLUMNS / 2, count = (int64_t)model->tensors;
    if (!model->with_embedding)
        return rows / count;
    return index == 0 ? rows / 2 : rows / 2 / (count - 1);
}

static struct job begin(MPI_Comm comm, struct model model, bool filled)
{
    struct job job = {.comm = comm};
    ckpt_devices *local, *devices;
    MPI_Comm_rank(comm, &job.rank);
    MPI_Comm_size(comm, &job.size);
    must(ckpt_mpi_group_new(comm, 0, &job.group));
    must(ckpt_devices_cpu(1, &local));
    must(ckpt_devices_span(job.group, local, &devices));
    must(ckpt_checkpoint_new(&job.state));
    must(ckpt_checkpoint_set_group(job.state, job.group));
    for (size_t i = 0; i < model.tensors; i++) {
        char name[48];
        snprintf(name, sizeof name, "layers/%zu/weight", i);
        must(ckpt_checkpoint_create(
            job.state, name,
            &CKPT_VARIABLE_SPEC(.kind = model.kind, .dtype = CKPT_BFLOAT16, .rank = 2,
                                .shape = (const int64_t[]){rows_of(&model, i), COLUMNS},
                                .shard_axis = model.axis, .devices = devices,
                                .initializer = filled ? &CKPT_FILLED_BY(fill, NULL) : NULL),
            NULL));
    }
    ckpt_devices_free(devices);
    ckpt_devices_free(local);
    return job;
}

static void end(struct job *job)
{
    ckpt_checkpoint_free(job->state);
    ckpt_group_free(job->group);
}

static double reduce(const struct job *job, uint64_t mine, MPI_Op operation)
{
    uint64_t all;
    MPI_Allreduce(&mine, &all, 1, MPI_UINT64_T, operation, job->comm);
    return (double)all;
}

static uint64_t bytes_read(void)
{
    char line[64] = "";
    FILE *file = fopen("/proc/self/io", "r");
    if (!file || !fgets(line, sizeof line, file) || strncmp(line, "rchar: ", 7) != 0)
        must(ckpt_set_error(CKPT_ERR_IO, "cannot read /proc/self/io"));
    fclose(file);
    return strtoull(line + 7, NULL, 10);
}

static uint64_t save(const struct job *job, const char *path)
{
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    must(ckpt_checkpoint_save(job->state, path, &CKPT_SAVE_OPTIONS(.stats = &stats)));
    return stats.stored_bytes;
}

static double restore(MPI_Comm comm, struct model model, const char *path)
{
    struct job job = begin(comm, model, false);
    uint64_t before = bytes_read();
    must(ckpt_checkpoint_restore(job.state, path,
                                 &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL));
    double total = reduce(&job, bytes_read() - before, MPI_SUM);
    end(&job);
    return total;
}

static void finish(struct job *job, const char *path)
{
    must(ckpt_group_agree(job->group, CKPT_OK));
    must(ckpt_group_agree(job->group, job->rank == 0 ? ckpt_delete(path) : CKPT_OK));
    end(job);
}

static void measure_reads(struct model model, const char *path)
{
    MPI_Comm fewer;
    struct job job = begin(MPI_COMM_WORLD, model, true);
    double size = reduce(&job, save(&job, path), MPI_SUM), ratios[2] = {0};
    MPI_Comm_split(job.comm, job.rank < job.size - 1 ? 0 : MPI_UNDEFINED, 0, &fewer);
    for (model.axis = 0; fewer != MPI_COMM_NULL && model.axis < 2; model.axis++)
        ratios[model.axis] = restore(fewer, model, path) / size;
    if (fewer != MPI_COMM_NULL)
        MPI_Comm_free(&fewer);
    if (job.rank == 0)
        printf("row shards of %zu tensors, %d ranks to %d: they read %.3f times the checkpoint, or "
               "%.3f into column shards\n",
               model.tensors, job.size, job.size - 1, ratios[0], ratios[1]);
    finish(&job, path);
}

static void measure_shares(struct model model, const char *path)
{
    struct job job = begin(MPI_COMM_WORLD, model, true);
    uint64_t written = save(&job, path);
    double most = reduce(&job, written, MPI_MAX), share = reduce(&job, written, MPI_SUM) / job.size;
    if (job.rank == 0)
        printf("%zu mirrored tensors%s on %d ranks: the busiest writes %.3f times its share\n",
               model.tensors, model.with_embedding ? ", half in one," : "", job.size, most / share);
    finish(&job, path);
}

int main(int argc, char **argv)
{
    char path[4096];
    int level, size;
    size_t mib = argc > 2 ? strtoul(argv[2], NULL, 10) : 1024;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc < 2 || argc > 3 || mib < 16 || size < 2) {
        fprintf(stderr, "usage: mpirun -n 4 bench-mpi FOLDER [MIB=1024]\n");
        MPI_Finalize();
        return 2;
    }
    snprintf(path, sizeof path, "%s/bench-mpi-checkpoint", argv[1]);
    static const size_t counts[] = {1, 32, 128, 512};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        measure_reads((struct model){mib, counts[i], .kind = CKPT_SHARDED}, path);
    /* Every rank holds all of this, so together they hold as much as before. */
    mib /= (size_t)size;
    measure_shares((struct model){mib, 1, .kind = CKPT_MIRRORED}, path);
    measure_shares((struct model){mib, 30, .kind = CKPT_MIRRORED}, path);
    measure_shares((struct model){mib, 30, CKPT_MIRRORED, .with_embedding = true}, path);
    MPI_Finalize();
    return 0;
}
