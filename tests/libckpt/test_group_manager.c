#include "managed.h"
#include "support/job.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum {
    COUNT = 300000
};

/* What a rank has, which is freed however its part of a test ends. */
struct rank {
    job job;
    ckpt_manager *manager;
    ckpt_saver *savers[2];
};

struct plan {
    ckpt_manager_options options;
    int (*run)(struct rank *self);
};

static int run_rank(ckpt_group *group, void *context)
{
    const struct plan *plan = context;
    ckpt_manager_options options = plan->options;
    struct rank self = {0};
    options.struct_size = sizeof options;
    options.group = group;
    int status = job_begin(&self.job, group, job_devices_of(ckpt_group_rank(group)));
    if (status == CKPT_OK)
        status = ckpt_manager_new("run", &options, &self.manager);
    if (status == CKPT_OK)
        status = plan->run(&self);
    int closed = ckpt_manager_close(self.manager);
    ckpt_saver_close(self.savers[0]);
    ckpt_saver_close(self.savers[1]);
    job_end(&self.job);
    return status == CKPT_OK ? closed : status;
}

static void run_job(uint32_t size, int (*run)(struct rank *), ckpt_manager_options options)
{
    CHECK_OK(test_run_ranks(&(test_ranks){.size = size}, run_rank, &(struct plan){options, run}));
}

static int save(struct rank *self, int64_t step)
{
    return ckpt_manager_save(self->manager, self->job.state, step, NULL, 0);
}

static int add_values(struct rank *self, const char *name, ckpt_kind kind, float **values)
{
    ckpt_variable *variable;
    TRY(ckpt_checkpoint_create(
        self->job.state, name,
        &CKPT_VARIABLE_SPEC(.kind = kind, .dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(COUNT)),
        &variable));
    *values = ckpt_variable_data(variable, 0);
    return CKPT_OK;
}

/* The application goes on using its group while the saves run. */
static int train_all_kinds(struct rank *self)
{
    TRY(job_add_all_kinds(&self->job, 0));
    for (int32_t step = 1; step <= 6; step++) {
        for (int i = 0; i < 10; i++)
            TRY(ckpt_group_agree(self->job.group, CKPT_OK));
        ckpt_manager_wait_taken(self->manager);
        job_set_step(&self->job, step);
        TRY(save(self, step));
    }
    ckpt_manager_wait_taken(self->manager);
    job_set_step(&self->job, 99);
    return CKPT_OK;
}

static int resume_all_kinds(struct rank *self)
{
    ckpt_resumed resumed = CKPT_RESUMED();
    TRY(ckpt_manager_restore_latest(self->manager, self->job.state, NULL, &resumed, NULL));
    EXPECT(resumed.step == 6);
    TRY(job_add_all_kinds(&self->job, 1));
    TRY(job_expect_step(&self->job, 6, job_replicas_of(3)));
    return ckpt_manager_delete(self->manager, 5);
}

TEST(ranks_save_and_prune_together_in_every_mode_and_resume_on_fewer)
{
    const ckpt_manager_options modes[] = {
        {.keep_last = 2},
        {.keep_last = 2, .flags = CKPT_MANAGER_BACKGROUND},
        {.keep_last = 2, .flags = CKPT_MANAGER_BACKGROUND, .snapshot_bytes = 200},
        {.keep_last = 2, .flags = CKPT_MANAGER_LIVE | CKPT_MANAGER_LINK_UNCHANGED}};
    for (size_t i = 0; i < 4; i++) {
        test_remove_tree("run");
        run_job(3, train_all_kinds, modes[i]);
        CHECK_TEXT(steps_in(NULL).text, "5 6");
        run_job(2, resume_all_kinds, modes[i]);
        CHECK_TEXT(steps_in(NULL).text, "6");
    }
}

static int train_until_preempted(struct rank *self)
{
    TRY(job_add_number(&self->job, "n", CKPT_MIRRORED, self->job.devices, 1));
    for (int64_t step = 1; step < 50; step++) {
        uint32_t due;
        if (step == 7 && self->job.rank == 2)
            ckpt_manager_request_save(self->manager);
        TRY(ckpt_manager_should_save(self->manager, step, &due));
        if (due)
            TRY(save(self, step));
        if (!(due & CKPT_DUE_REQUESTED))
            continue;
        EXPECT(ckpt_manager_done(self->manager) && strchr(steps_in(NULL).text, ' '));
        TRY(ckpt_manager_should_save(self->manager, step + 1, &due));
        EXPECT(!(due & CKPT_DUE_REQUESTED));
        break;
    }
    return CKPT_OK;
}

TEST(a_request_on_one_rank_makes_all_save_one_step_durably)
{
    ckpt_manager_options options = {.flags = CKPT_MANAGER_BACKGROUND, .save_steps = 6};
    run_job(4, train_until_preempted, options);
    CHECK_TEXT(steps_in(NULL).text, "6 7");
    test_remove_tree("run");
    options.poll_calls = 5;
    run_job(4, train_until_preempted, options);
    CHECK_TEXT(steps_in(NULL).text, "6 10");
}

static int save_by_the_clock(struct rank *self)
{
    for (int64_t step = 1, saves = 0; saves < 3; step++) {
        uint32_t due;
        nanosleep(&(struct timespec){.tv_nsec = 1000000L * self->job.rank}, NULL);
        TRY(ckpt_manager_should_save(self->manager, step, &due));
        EXPECT(due == 0 || due == CKPT_DUE_SECONDS);
        if (due)
            TRY(save(self, step));
        saves += due != 0;
    }
    return CKPT_OK;
}

TEST(one_clock_picks_the_steps_for_all)
{
    run_job(3, save_by_the_clock, (ckpt_manager_options){.save_seconds = 0.02});
    CHECK_INT(test_count_files("run/*/manifest.json"), 3);
}

static int fall_back_together(struct rank *self)
{
    float *own;
    ckpt_resumed resumed = CKPT_RESUMED();
    TRY(add_values(self, "own", CKPT_PER_REPLICA, &own));
    for (uint32_t step = 1; step <= 2; step++) {
        fill_vector(own, COUNT, (float)(step * 10 + self->job.rank));
        TRY(save(self, step));
    }
    TRY(ckpt_group_agree(self->job.group,
                         self->job.rank == 2 ? damage_data("run/step-2", "own@parallel_component_2")
                                             : CKPT_OK));
    TRY(ckpt_manager_restore_latest(self->manager, self->job.state, NULL, &resumed, NULL));
    EXPECT(resumed.step == 1 && resumed.skipped == 1 && strstr(resumed.warning, "rank 2"));
    EXPECT(vector_is(own, COUNT, (float)(10 + self->job.rank)));
    return save(self, 2);
}

static int resume_before_creating(struct rank *self)
{
    ckpt_resumed resumed = CKPT_RESUMED();
    TRY(ckpt_manager_restore_latest(self->manager, self->job.state, NULL, &resumed, NULL));
    EXPECT(resumed.step == 1 && strstr(resumed.warning, "rank 1: own"));
    return CKPT_OK;
}

TEST(all_ranks_fall_back_when_one_finds_damage)
{
    run_job(3, fall_back_together,
            (ckpt_manager_options){.save = &CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE)});
    CHECK_OK(damage_data("run/step-2", "own@parallel_component_1"));
    run_job(2, resume_before_creating, (ckpt_manager_options){0});
}

static int outcome_of(struct rank *self, int status)
{
    return status == CKPT_OK ? ckpt_manager_wait(self->manager) : status;
}

static int make_mistakes(struct rank *self)
{
    bool odd = self->job.rank == 1;
    ckpt_manager *manager = self->manager, *other;
    ckpt_checkpoint *state = self->job.state;
    uint32_t due;
    TRY(job_add_number(&self->job, "n", CKPT_MIRRORED, self->job.devices, 1));
    TRY(outcome_of(self, save(self, 1)));
    EXPECT_FAILS(outcome_of(self, save(self, 1)), CKPT_ERR_EXISTS, "step-1");
    EXPECT_FAILS(outcome_of(self, save(self, odd ? -2 : 2)), CKPT_ERR_ARGUMENT, "rank 1");
    EXPECT_FAILS(outcome_of(self, save(self, odd ? 3 : 2)), CKPT_ERR_CONFLICT, "step-3");
    EXPECT_FAILS(outcome_of(self, ckpt_manager_save(manager, odd ? NULL : state, 2, NULL, 0)),
                 CKPT_ERR_ARGUMENT, "rank 1");
    EXPECT_FAILS(ckpt_manager_should_save(manager, odd ? 3 : 2, &due), CKPT_ERR_CONFLICT,
                 "3 on rank 1");
    EXPECT_FAILS(ckpt_manager_restore(manager, state, odd ? 3 : 1, NULL, NULL), CKPT_ERR_CONFLICT,
                 "rank 1");
    EXPECT_FAILS(ckpt_manager_delete(manager, odd ? 3 : 1), CKPT_ERR_CONFLICT, "rank 1");
    TRY(ckpt_checkpoint_set_group(state, odd ? NULL : self->job.group));
    EXPECT_FAILS(ckpt_manager_restore_latest(manager, state, NULL, NULL, NULL), CKPT_ERR_ARGUMENT,
                 "same group");
    TRY(ckpt_checkpoint_set_group(state, self->job.group));
    EXPECT_FAILS(ckpt_manager_new(odd ? "elsewhere" : "run",
                                  &CKPT_MANAGER_OPTIONS(.group = self->job.group), &other),
                 CKPT_ERR_CONFLICT, "elsewhere");
    EXPECT(strcmp(steps_in(NULL).text, "1") == 0);
    return save(self, 2);
}

TEST(a_mistake_on_one_rank_is_one_error_on_all_and_the_job_can_go_on)
{
    for (uint32_t flags = 0; flags <= CKPT_MANAGER_LIVE; flags++) {
        test_remove_tree("run");
        run_job(3, make_mistakes, (ckpt_manager_options){.flags = flags, .keep_last = 1});
        CHECK_TEXT(steps_in(NULL).text, "2");
    }
}

static int keep_a_pending_value(struct rank *self)
{
    job *own = &self->job;
    TRY(job_add_number(own, "slot", CKPT_MIRRORED, own->local, 42));
    TRY(save(self, 1));
    TRY(ckpt_checkpoint_untrack(own->state, "slot"));
    TRY(ckpt_manager_restore_latest(self->manager, own->state,
                                    &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_PARTIAL), NULL,
                                    NULL));
    ckpt_variable_spec spec = CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32);
    for (uint32_t rank = 0; rank < 2; rank++) {
        if (own->rank == rank)
            TRY(ckpt_checkpoint_create(own->state, "slot", &spec, NULL));
        TRY(outcome_of(self, save(self, 2 + rank)));
        EXPECT(strcmp(steps_in(NULL).text, rank == 0 ? "1 2" : "3") == 0);
        TRY(ckpt_group_agree(own->group, CKPT_OK));
    }
    EXPECT(*job_number(own, "slot") == 42);
    return CKPT_OK;
}

TEST(a_step_stays_while_any_rank_has_a_pending_value_in_it)
{
    run_job(2, keep_a_pending_value,
            (ckpt_manager_options){.flags = CKPT_MANAGER_BACKGROUND, .keep_last = 1});
}

static int tune_a_head(struct rank *self)
{
    float *backbone, *head;
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    TRY(add_values(self, "backbone", CKPT_PER_REPLICA, &backbone));
    TRY(add_values(self, "head", CKPT_MIRRORED, &head));
    fill_vector(backbone, COUNT, (float)self->job.rank);
    for (int step = 1; step <= 4; step++) {
        ckpt_manager_wait_taken(self->manager);
        fill_vector(head, COUNT, (float)step);
        TRY(save(self, step));
    }
    ckpt_manager_wait_taken(self->manager);
    memset(backbone, 0, COUNT * sizeof *backbone);
    memset(head, 0, COUNT * sizeof *head);
    TRY(ckpt_manager_restore_latest(self->manager, self->job.state, NULL, NULL, NULL));
    TRY(ckpt_manager_stats(self->manager, &stats));
    EXPECT(stats.linked_bytes > 0 && vector_is(backbone, COUNT, (float)self->job.rank));
    EXPECT(vector_is(head, COUNT, 4));
    return CKPT_OK;
}

TEST(each_rank_shares_its_own_unchanged_files)
{
    run_job(3, tune_a_head,
            (ckpt_manager_options){.flags = CKPT_MANAGER_LIVE | CKPT_MANAGER_LINK_UNCHANGED,
                                   .keep_last = 1});
}

static int use_two_savers(struct rank *self)
{
    TRY(job_add_all_kinds(&self->job, 0));
    TRY(ckpt_saver_new(NULL, &self->savers[0]));
    TRY(ckpt_saver_new(NULL, &self->savers[1]));
    for (int32_t step = 0; step < 8; step++) {
        char path[16];
        snprintf(path, sizeof path, "%d", step);
        job_set_step(&self->job, step);
        TRY(ckpt_saver_start(self->savers[step % 2], self->job.state, path, NULL));
    }
    TRY(ckpt_saver_wait(self->savers[self->job.rank % 2]));
    TRY(ckpt_saver_wait(self->savers[1 - self->job.rank % 2]));
    TRY(ckpt_checkpoint_restore(self->job.state, "6", NULL, NULL));
    return job_expect_step(&self->job, 6, job_replicas_of(self->job.size));
}

TEST(savers_that_share_a_group_take_turns)
{
    run_job(3, use_two_savers, (ckpt_manager_options){0});
    CHECK_INT(test_count_files("*/manifest.json"), 8);
}

static int start_afresh(struct rank *self)
{
    ckpt_resumed resumed = CKPT_RESUMED();
    TRY(ckpt_manager_restore_latest(self->manager, self->job.state, NULL, &resumed, NULL));
    EXPECT(resumed.step == CKPT_NO_STEP && resumed.warning && strstr(resumed.warning, "last.ckpt"));
    return CKPT_OK;
}

TEST(every_rank_hears_of_a_fresh_start_where_a_run_was)
{
    CHECK(mkdir("run", 0777) == 0);
    test_write_file("run/last.ckpt", "x", 1);
    run_job(3, start_afresh, (ckpt_manager_options){0});
}
