/* What is pending, consumed or missing is judged over the whole group. */
#include "support/job.h"
#include "support/state.h"

static const char *const stages[] = {"stage/0", "stage/1", "stage/2"};

/* Each of three ranks has a stage, 10 + its rank, and a stream, 20 + its rank. */
static int save_stages(job *self, void *unused)
{
    (void)unused;
    int32_t own = (int32_t)self->rank;
    TRY(job_add_number(self, stages[own], CKPT_PLAIN, NULL, 10 + own));
    TRY(job_add_number(self, "stream", CKPT_PER_REPLICA, NULL, 20 + own));
    return ckpt_checkpoint_save(self->state, "first", NULL);
}

typedef int (*report_fn)(job *self, ckpt_restore *report);

static int restore_and(job *self, report_fn function)
{
    ckpt_restore *report;
    TRY(ckpt_checkpoint_restore(self->state, "first", NULL, &report));
    int status = function(self, report);
    ckpt_restore_free(report);
    return status;
}

static int expect_leftovers(job *self, ckpt_restore *report)
{
    (void)self;
    EXPECT(reports(report, CKPT_UNMATCHED, "new"));
    EXPECT(reports(report, CKPT_UNCONSUMED, "stage/2"));
    EXPECT(reports(report, CKPT_UNCONSUMED_COMPONENTS, "stream@parallel_component_2"));
    EXPECT_FAILS(ckpt_restore_assert_existing_objects_matched(report), CKPT_ERR_UNMATCHED, "new");
    return ckpt_restore_assert_nontrivial_match(report);
}

static int restore_two_stages(job *self, void *unused)
{
    (void)unused;
    TRY(job_add_number(self, stages[self->rank], CKPT_PLAIN, NULL, 0));
    TRY(job_add_number(self, "stream", CKPT_PER_REPLICA, NULL, 0));
    if (self->rank == 1)
        TRY(job_add_number(self, "new", CKPT_PLAIN, NULL, 0));
    EXPECT_FAILS(ckpt_checkpoint_restore(self->state, "first",
                                         &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL),
                 CKPT_ERR_UNMATCHED,
                 "not in the checkpoint: new; stored but not restored: stage/2");
    EXPECT(*job_number(self, "stream") == 0);
    return restore_and(self, expect_leftovers);
}

TEST(every_rank_gets_the_report_of_the_whole_group)
{
    CHECK_OK(on_ranks(3, save_stages, NULL));
    CHECK_OK(on_ranks(2, restore_two_stages, NULL));
}

static int create_then_gather(job *self, ckpt_restore *report)
{
    TRY(job_add_number(self, stages[self->rank], CKPT_PLAIN, NULL, 0));
    EXPECT_FAILS(job_add_number(self, "stream", CKPT_PER_REPLICA, self->local, 0),
                 CKPT_ERR_ARGUMENT, "spans the group");
    TRY(job_add_number(self, "stream", CKPT_PER_REPLICA, self->devices, 0));
    EXPECT(*job_number(self, stages[self->rank]) == 10 + (int32_t)self->rank);
    EXPECT(*job_number(self, "stream") == 20 + (int32_t)self->rank);
    EXPECT_FAILS(ckpt_restore_assert_consumed(report), CKPT_ERR_UNMATCHED, "stage/");
    TRY(ckpt_restore_gather(report));
    TRY(ckpt_restore_assert_consumed(report));
    if (self->rank == 2)
        TRY(job_add_number(self, "new", CKPT_PLAIN, NULL, 0));
    TRY(ckpt_restore_gather(report));
    EXPECT(reports(report, CKPT_UNMATCHED, "new"));
    return CKPT_OK;
}

static int restore_before_creating(job *self, void *unused)
{
    (void)unused;
    return restore_and(self, create_then_gather);
}

TEST(gathering_adds_what_other_ranks_created_since)
{
    CHECK_OK(on_ranks(3, save_stages, NULL));
    CHECK_OK(on_ranks(3, restore_before_creating, NULL));
}

static int save_carrying(job *self, const char *path, uint64_t carried)
{
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    TRY(ckpt_checkpoint_save(self->state, path, &CKPT_SAVE_OPTIONS(.stats = &stats)));
    EXPECT(stats.carried == carried && stats.variables == 4);
    return CKPT_OK;
}

static int delete_together(job *self, const char *path)
{
    return ckpt_group_agree(self->group, self->rank == 0 ? ckpt_delete(path) : CKPT_OK);
}

/* Rank 1 makes its stage after the restore, so the others still take that for pending. */
static int carry_forward(job *self, void *unused)
{
    (void)unused;
    TRY(ckpt_checkpoint_restore(self->state, "first", NULL, NULL));
    if (self->rank == 1) {
        TRY(job_add_number(self, "stage/1", CKPT_PLAIN, NULL, 0));
        *job_number(self, "stage/1") += 100;
    }
    TRY(save_carrying(self, "second", 3));
    TRY(delete_together(self, "first"));
    TRY(job_add_number(self, "stream", CKPT_PER_REPLICA, self->devices, 0));
    EXPECT(*job_number(self, "stream") == 20 + (int32_t)self->rank);
    return save_carrying(self, "third", 2);
}

TEST(a_save_carries_forward_what_is_live_on_no_rank)
{
    CHECK_OK(on_ranks(3, save_stages, NULL));
    CHECK_OK(on_ranks(3, carry_forward, NULL));
    for (int i = 0; i < 3; i++) {
        int32_t value;
        read_stored("third", stages[i], &value, sizeof value);
        CHECK_INT(value, i == 1 ? 111 : 10 + i);
    }
}

static int create_all_and_save_twice(job *self, void *unused)
{
    (void)unused;
    TRY(ckpt_checkpoint_restore(self->state, "first", NULL, NULL));
    TRY(job_add_number(self, stages[self->rank], CKPT_PLAIN, NULL, 0));
    TRY(job_add_number(self, "stream", CKPT_PER_REPLICA, self->devices, 0));
    TRY(save_carrying(self, "second", 0));
    TRY(delete_together(self, "first"));
    TRY(delete_together(self, "second"));
    return save_carrying(self, "third", 0);
}

TEST(stages_created_on_other_ranks_need_no_older_checkpoint)
{
    CHECK_OK(on_ranks(3, save_stages, NULL));
    CHECK_OK(on_ranks(3, create_all_and_save_twice, NULL));
}

static int remap_streams(job *self, void *context)
{
    static const uint32_t list[] = {2, 2, 0, 1};
    ckpt_remap remap = *(ckpt_remap *)context;
    bool listed = remap == CKPT_REMAP_LIST;
    TRY(job_add_number(self, "stream", CKPT_PER_REPLICA, NULL, -1));
    TRY(ckpt_checkpoint_restore(self->state, "first",
                                &CKPT_RESTORE_OPTIONS(.remap = remap, .remap_count = listed ? 4 : 0,
                                                      .remap_list = listed ? list : NULL),
                                NULL));
    uint32_t from = listed ? list[self->rank] : remap == CKPT_REMAP_CYCLE ? self->rank % 3 : 0;
    EXPECT(*job_number(self, "stream") == 20 + (int32_t)from);
    return CKPT_OK;
}

TEST(a_remap_numbers_replicas_across_the_group)
{
    CHECK_OK(on_ranks(3, save_stages, NULL));
    for (ckpt_remap remap = CKPT_REMAP_FIRST; remap <= CKPT_REMAP_LIST; remap++)
        CHECK_OK(on_ranks(4, remap_streams, &remap));
}
