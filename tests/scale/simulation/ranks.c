#include "ranks.h"

#include "base/box.h"
#include "base/error.h"

#include <stdio.h>
#include <string.h>

/* The context of such a group is its size. */
static int repeat(void *size_of_group, const void *part, void *parts, uint64_t size, double timeout)
{
    (void)timeout;
    for (uintptr_t rank = 0; rank < (uintptr_t)size_of_group; rank++)
        memcpy((char *)parts + rank * size, part, size);
    return CKPT_OK;
}

static int gather_repeats(void *size_of_group, const void *part, uint64_t size, void *parts,
                          const uint64_t *sizes, double timeout)
{
    (void)sizes;
    return repeat(size_of_group, part, parts, size, timeout);
}

static int take_first(void *unused, const void *parts, const uint64_t *sizes, void *part,
                      uint64_t size, double timeout)
{
    (void)unused, (void)sizes, (void)timeout;
    memcpy(part, parts, size);
    return CKPT_OK;
}

static int join_echoes(ckpt_checkpoint *state, uint32_t rank, uint32_t ranks)
{
    ckpt_group *group;
    void *context = (void *)(uintptr_t)ranks; /* NOLINT(performance-no-int-to-ptr) */
    CKPT_TRY(ckpt_group_new(&CKPT_GROUP_SPEC(.rank = rank, .size = ranks, .context = context,
                                             .all_gather = repeat, .gather = gather_repeats,
                                             .scatter = take_first),
                            &group));
    int status = ckpt_checkpoint_set_group(state, group);
    ckpt_group_free(group);
    return status;
}

static int read_zeros(void *unused, const int64_t *offset, const int64_t *shape, void *host)
{
    (void)unused, (void)offset;
    memset(host, 0, (size_t)(shape[0] * shape[1]) * sizeof(float));
    return CKPT_OK;
}

static int discard(void *unused, const int64_t *offset, const int64_t *shape, const void *host)
{
    (void)unused, (void)offset, (void)shape, (void)host;
    return CKPT_OK;
}

/* A variable. Ranks beyond the cells of its grid hold copies. */
struct form {
    ckpt_kind kind;
    int64_t shape[2];
    size_t cells[2];
};

/* No two shapes are the same and few divide evenly, so no layout is shared. */
static struct form form_of(workload work, int64_t index, uint32_t rank, uint32_t ranks)
{
    int64_t sort = work == MIXED ? index % 100 : 0, rows = 2048 + 13 * index;
    if (sort < 65)
        return (struct form){CKPT_SHARDED, {rows, 512 << index % 4}, {ranks, 1}};
    if (sort < 75)
        return (struct form){CKPT_SHARDED, {rows, 4096 + index}, {ranks / 4, 4}};
    if (sort < 88)
        return (struct form){CKPT_SHARDED, {rows, 8}, {ranks / 4, 1}};
    if (sort < 98)
        return (struct form){CKPT_MIRRORED, {1, 1024 + index}, {1, 1}};
    if (sort < 99)
        return (struct form){CKPT_PER_REPLICA, {1, 600 + (rank * 7 + index) % 50}, {1, 1}};
    return (struct form){CKPT_SYNC_ON_READ, {1, 1 + index / 100}, {1, 1}};
}

static int add_variable(ckpt_checkpoint *state, int index, struct form form, uint32_t rank)
{
    char name[64];
    int64_t offset[2], shape[2];
    size_t cell = rank % (form.cells[0] * form.cells[1]);
    ckpt__split_evenly(form.shape[0], form.cells[0], cell / form.cells[1], &offset[0], &shape[0]);
    ckpt__split_evenly(form.shape[1], form.cells[1], cell % form.cells[1], &offset[1], &shape[1]);
    snprintf(name, sizeof name, "model/layers/%d/attention/weight_%d", index / 10, index % 10);
    ckpt_component component = CKPT_COMPONENT(.rank = 2, .offset = offset, .shape = shape,
                                              .read = read_zeros, .write = discard);
    return ckpt_checkpoint_create(
        state, name,
        &CKPT_VARIABLE_SPEC(.kind = form.kind,
                            .aggregation = form.kind == CKPT_SYNC_ON_READ ? CKPT_AGGREGATE_SUM
                                                                          : CKPT_AGGREGATE_NONE,
                            .dtype = CKPT_FLOAT32, .rank = 2, .shape = form.shape,
                            .components = &component, .component_count = 1),
        NULL);
}

static int fill(ckpt_checkpoint *state, workload work, uint32_t rank, uint32_t ranks)
{
    for (int i = 0; i < SIMULATED_VARIABLES; i++)
        CKPT_TRY(add_variable(state, i, form_of(work, i, rank, ranks), rank));
    return join_echoes(state, rank, ranks);
}

int simulated_rank_new(workload work, uint32_t rank, uint32_t ranks, ckpt_checkpoint **out)
{
    CKPT_TRY(ckpt_checkpoint_new(out));
    int status = fill(*out, work, rank, ranks);
    if (status != CKPT_OK) {
        ckpt_checkpoint_free(*out);
        *out = NULL;
    }
    return status;
}
