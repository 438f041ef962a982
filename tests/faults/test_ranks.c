/* Wherever one rank meets a fault, all must come back with the same status, and none may hang. */
#include "base/error.h"
#include "fault.h"
#include "steps.h"
#include "support/thread_group.h"

enum {
    RANKS = 2
};

struct job {
    int (*act)(struct trial *trial);
    struct trial trials[RANKS];
    int errors[RANKS];
};

static int act_as_rank(ckpt_group *group, void *context)
{
    struct job *job = context;
    uint32_t rank = ckpt_group_rank(group);
    struct trial *trial = &job->trials[rank];
    trial->group = group;
    int status = ckpt_group_agree(group, ckpt_checkpoint_set_group(trial->state, group));
    if (status != CKPT_OK)
        return status;
    fault_pause(false);
    status = job->act(trial);
    job->errors[rank] = ckpt_last_errno();
    return status;
}

static int act_together(struct trial *trial, int (*act)(struct trial *trial))
{
    struct job job = {.act = act, .trials = {*trial, *trial}};
    test_ranks ranks = {.size = RANKS};
    fault_pause(true);
    job.trials[1].state = sample_new(trial->scenario->sample, trial->scenario->after);
    int status = test_run_ranks(&ranks, act_as_rank, &job);
    ckpt_checkpoint_free(job.trials[1].state);
    trial->complaint = job.trials[job.trials[1].complaint != NULL].complaint;
    if (ranks.statuses[0] != ranks.statuses[1])
        trial->complaint = "the ranks have different statuses";
    return status == CKPT_OK ? status
                             : ckpt__fail_errno(status, job.errors[0], "%s", ranks.messages[0]);
}

static int save_together(struct trial *trial)
{
    return act_together(trial, act_save_step);
}

static int resume_together(struct trial *trial)
{
    return act_together(trial, act_resume);
}

#define PRUNING LATER_STEPS, .before = 2, .after = 3, .act = save_together, .gradual = true

static const struct scenario save = {PRUNING};
SWEEP(a_step_of_two_ranks, &save)
CUT_POWER(a_step_of_two_ranks, &save)

static const struct scenario background = {PRUNING, .flags = CKPT_MANAGER_BACKGROUND};
TEST(a_background_step_of_two_ranks_meets_each_failed_system_call)
{
    sweep_system_calls(&background);
}

static int save_two_steps(struct trial *trial)
{
    CKPT_TRY(save_step(trial, 1));
    return save_step(trial, 2);
}

static void prepare_together(struct trial *trial)
{
    CHECK_OK(act_together(trial, save_two_steps));
}

static const struct scenario resume = {.path = "run",
                                       .prepare = prepare_together,
                                       .observe = observe_steps,
                                       .before = 2,
                                       .after = 2,
                                       .act = resume_together};
SWEEP(resuming_on_two_ranks, &resume)
