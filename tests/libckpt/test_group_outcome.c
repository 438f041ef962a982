/* Communication fails on one rank, at each collective of a save in turn. */
#include "support/job.h"
#include "support/state.h"
#include "variables/group/group.h"

/* A group that has failed never frees what its transport was given. */
void __lsan_disable(void) __attribute__((weak));

struct fault {
    uint32_t rank;
    int call;
    bool fired;
};

struct line {
    const ckpt_group_spec *spec;
    struct fault *fault;
    int calls;
};

/* The others got through this collective, and so go on to the next. */
static int drop(struct line *line, int status)
{
    if (line->spec->rank != line->fault->rank || line->calls++ != line->fault->call)
        return status;
    line->fault->fired = true;
    return ckpt_set_error(CKPT_ERR_IO, "the line dropped");
}

static int all_gather(void *context, const void *part, void *parts, uint64_t size, double timeout)
{
    const ckpt_group_spec *spec = ((struct line *)context)->spec;
    return drop(context, spec->all_gather(spec->context, part, parts, size, timeout));
}

static int gather(void *context, const void *part, uint64_t size, void *parts,
                  const uint64_t *sizes, double timeout)
{
    const ckpt_group_spec *spec = ((struct line *)context)->spec;
    return drop(context, spec->gather(spec->context, part, size, parts, sizes, timeout));
}

static int scatter(void *context, const void *parts, const uint64_t *sizes, void *part,
                   uint64_t size, double timeout)
{
    const ckpt_group_spec *spec = ((struct line *)context)->spec;
    return drop(context, spec->scatter(spec->context, parts, sizes, part, size, timeout));
}

static int save_step(job *self, void *step)
{
    TRY(job_add_all_kinds(self, 0));
    job_set_step(self, *(int32_t *)step);
    return ckpt_checkpoint_save(self->state, "saved",
                                &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
}

static int save_over_line(job *self, void *fault)
{
    ckpt_group *group;
    struct line line = {ckpt__group_transport(self->group), fault, 0};
    TRY(ckpt_group_new(&CKPT_GROUP_SPEC(.rank = self->rank, .size = self->size, .context = &line,
                                        .all_gather = all_gather, .gather = gather,
                                        .scatter = scatter),
                       &group));
    ckpt_checkpoint_set_group(self->state, group);
    ckpt_group_free(group);
    int status = save_step(self, &(int32_t){2});
    /* This matches no other rank's call, so those that wait fail now and not at their time-out. */
    line.spec->broadcast(line.spec->context, NULL, 0, self->rank, 60);
    return status;
}

static int save_with_fault(ckpt_group *group, void *fault)
{
    if (__lsan_disable)
        __lsan_disable();
    return with_job(group, save_over_line, fault);
}

static int restore_step(job *self, void *step)
{
    TRY(job_add_all_kinds(self, 0));
    TRY(ckpt_checkpoint_restore(self->state, "saved", NULL, NULL));
    *(int32_t *)step = *job_number(self, "weights") / 100000;
    return job_expect_step(self, *(int32_t *)step, 3);
}

TEST(the_checkpoint_is_the_old_or_the_new_one_wherever_communication_fails)
{
    int outcomes[3] = {0};
    for (struct fault fault = {0}; fault.rank < 3;) {
        test_ranks ranks = {.size = 3};
        int32_t step = 1;
        CHECK_OK(on_ranks(3, save_step, &step));
        test_run_ranks(&ranks, save_with_fault, &fault);
        CHECK_OK(with_job(NULL, restore_step, &step));
        CHECK(step == 1 || step == 2);
        for (uint32_t rank = 0; rank < 3; rank++)
            CHECK(ranks.statuses[rank] == CKPT_ERR_OUTCOME_UNKNOWN ||
                  (ranks.statuses[rank] == CKPT_OK && step == 2));
        CHECK_INT(ranks.statuses[fault.rank], fault.fired ? CKPT_ERR_OUTCOME_UNKNOWN : CKPT_OK);
        outcomes[step] += fault.fired;
        fault = (struct fault){fault.rank + !fault.fired, fault.fired ? fault.call + 1 : 0, false};
    }
    CHECK(outcomes[1] > 20 && outcomes[2] >= 3);
}
