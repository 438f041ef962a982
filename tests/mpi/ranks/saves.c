/* Saves and restores. */
#include "cases.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

static int save_all_kinds(job *self, void *unused)
{
    (void)unused;
    char path[32];
    snprintf(path, sizeof path, "from-%u", self->size);
    TRY(job_add_all_kinds(self, 0));
    job_set_step(self, (int32_t)self->size);
    return ckpt_checkpoint_save(self->state, path, NULL);
}

CASE(save_on_1_to_4)
{
    for (uint32_t size = 1; size <= 4; size++)
        TRY(on_first(world, size, true, save_all_kinds, NULL));
    return CKPT_OK;
}

/* Half of the restores come before the variables are made, and half change the table's axis. */
static int restore_all_kinds(job *self, void *context)
{
    uint32_t saved = *(uint32_t *)context, axis = saved % 2;
    bool creates_later = (saved / 2 + self->size) % 2;
    char path[32];
    snprintf(path, sizeof path, "from-%u", saved);
    if (!creates_later)
        TRY(job_add_all_kinds(self, axis));
    TRY(ckpt_checkpoint_restore(self->state, path, NULL, NULL));
    if (creates_later)
        TRY(job_add_all_kinds(self, axis));
    return job_expect_step(self, (int32_t)saved, job_replicas_of(saved));
}

CASE(restore_on_1_2_3_5)
{
    static const uint32_t sizes[] = {1, 2, 3, 5};
    for (uint32_t saved = 1; saved <= 4; saved++)
        for (size_t i = 0; i < 4; i++)
            TRY(on_first(world, sizes[i], true, restore_all_kinds, &saved));
    return CKPT_OK;
}

static int save_own_seed(job *self, void *unused)
{
    (void)unused;
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    TRY(job_add_number(self, "seed", CKPT_PLAIN, NULL, 70 + (int32_t)self->rank));
    TRY(ckpt_checkpoint_save(self->state, "differing", &CKPT_SAVE_OPTIONS(.stats = &stats)));
    *job_number(self, "seed") = 0;
    TRY(ckpt_checkpoint_restore(self->state, "differing", NULL, NULL));
    EXPECT(stats.diverged == 1 && *job_number(self, "seed") == 70 + (int32_t)self->rank);
    return CKPT_OK;
}

CASE(values_that_differ)
{
    return on_first(world, 2, false, save_own_seed, NULL);
}

static int save_position(job *self, void *unused)
{
    (void)unused;
    TRY(job_add_number(self, "position", CKPT_PER_REPLICA, NULL, 1000 + (int32_t)self->rank));
    return ckpt_checkpoint_save(self->state, "loaders", NULL);
}

static int restore_position(job *self, void *unused)
{
    (void)unused;
    ckpt_restore *report;
    TRY(job_add_number(self, "position", CKPT_PER_REPLICA, NULL, -1));
    TRY(ckpt_checkpoint_restore(self->state, "loaders", NULL, &report));
    EXPECT(*job_number(self, "position") == (self->rank < 4 ? 1000 + (int32_t)self->rank : -1));
    EXPECT(reports(report, CKPT_UNCONSUMED_COMPONENTS,
                   self->size == 2 ? "position@parallel_component_2 position@parallel_component_3"
                                   : ""));
    EXPECT(reports(report, CKPT_UNMATCHED_COMPONENTS,
                   self->size == 6 ? "position@parallel_component_4 position@parallel_component_5"
                                   : ""));
    ckpt_restore_free(report);
    return CKPT_OK;
}

CASE(loader_state)
{
    TRY(on_first(world, 4, false, save_position, NULL));
    TRY(on_first(world, 2, false, restore_position, NULL));
    return on_first(world, 6, false, restore_position, NULL);
}

/* The system refuses one rank's writes part of the way into its file. */
static int save_past_a_limit(job *self, void *unused)
{
    (void)unused;
    struct rlimit before;
    TRY(add_ballast(self, 2));
    EXPECT(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    if (self->rank == 1)
        EXPECT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max}) == 0);
    EXPECT_FAILS(ckpt_checkpoint_save(self->state, "refused", NULL), CKPT_ERR_IO, "rank 1: ");
    EXPECT(ckpt_last_errno() == EFBIG && setrlimit(RLIMIT_FSIZE, &before) == 0);
    return ckpt_checkpoint_save(self->state, "afterwards", NULL);
}

CASE(full_disk)
{
    return with_job(world, save_past_a_limit, NULL);
}

static int save_table(job *self, ckpt_dtype dtype, int64_t rows, const char *path)
{
    ckpt_checkpoint_untrack(self->state, "table");
    TRY(ckpt_checkpoint_create(self->state, "table",
                               &CKPT_VARIABLE_SPEC(.kind = CKPT_SHARDED, .dtype = dtype, .rank = 1,
                                                   .shape = &rows, .devices = self->devices),
                               NULL));
    return ckpt_checkpoint_save(self->state, path, NULL);
}

static int disagree(job *self, void *unused)
{
    (void)unused;
    bool odd = self->rank == 2;
    EXPECT_FAILS(save_table(self, odd ? CKPT_INT8 : CKPT_FLOAT32, 9, "refused"), CKPT_ERR_CONFLICT,
                 "table: the ranks disagree on its dtype: float32 on rank 0, but int8 on rank 2");
    EXPECT_FAILS(save_table(self, CKPT_INT8, odd ? 8 : 9, "refused"), CKPT_ERR_CONFLICT,
                 "shape: [9] on rank 0, but [8] on rank 2");
    EXPECT_FAILS(save_table(self, CKPT_INT8, 9, odd ? "refused-too" : "refused"), CKPT_ERR_CONFLICT,
                 "/refused-too on rank 2");
    return CKPT_OK;
}

CASE(disagreement)
{
    return with_job(world, disagree, NULL);
}
