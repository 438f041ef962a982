#include "libckpt/manager/schedule.h"

#include "base/clock.h"

#include <inttypes.h>

_Static_assert(ATOMIC_INT_LOCK_FREE == 2, "a signal handler can count a request");

struct vote {
    int64_t step;
    uint64_t bits;
};

void ckpt_manager_request_save(ckpt_manager *manager)
{
    if (manager)
        manager->schedule.requests++;
}

/* Every rank comes to the same answer by itself. */
static bool is_due_by_steps(ckpt_manager *manager, int64_t step)
{
    ckpt__schedule *schedule = &manager->schedule;
    int64_t interval = manager->options.save_steps;
    if (schedule->first_asked == CKPT_NO_STEP)
        schedule->first_asked = step;
    if (interval == 0)
        return manager->options.save_seconds == 0;
    int64_t last =
        schedule->mark.step == CKPT_NO_STEP ? schedule->first_asked : schedule->mark.step;
    return step % interval == 0 || step / interval > last / interval;
}

static int count_votes(const struct vote *votes, size_t count, uint32_t *bits)
{
    for (size_t rank = 0; rank < count; rank++) {
        if (votes[rank].step != votes->step)
            return ckpt__fail(CKPT_ERR_CONFLICT,
                              "the ranks disagree on the step: %" PRId64 " on rank 0, but %" PRId64
                              " on rank %zu",
                              votes->step, votes[rank].step, rank);
        *bits |= (uint32_t)votes[rank].bits;
    }
    return CKPT_OK;
}

int ckpt__manager_poll(const ckpt_manager *manager, int64_t step, uint32_t *bits)
{
    ckpt_group *group = manager->options.group;
    struct vote mine = {step, *bits}, *votes = NULL;
    int status = ckpt__manager_check_step(step);
    if (status == CKPT_OK)
        status = CKPT_ALLOC(votes, ckpt_group_size(group));
    status = ckpt__group_all_gather(group, status, &mine, votes, sizeof mine);
    if (status == CKPT_OK && votes)
        status = count_votes(votes, ckpt_group_size(group), bits);
    free(votes);
    return status;
}

static int poll_reasons(ckpt_manager *manager, int64_t step, uint32_t *reasons)
{
    ckpt__schedule *schedule = &manager->schedule;
    double interval = manager->options.save_seconds;
    schedule->seen = schedule->requests;
    if (schedule->seen != schedule->served)
        *reasons |= CKPT_DUE_REQUESTED;
    if (ckpt_group_rank(manager->options.group) == 0 && interval > 0 &&
        ckpt__seconds() - schedule->mark.seconds >= interval)
        *reasons |= CKPT_DUE_SECONDS;
    return ckpt__manager_poll(manager, step, reasons);
}

int ckpt_manager_should_save(ckpt_manager *manager, int64_t step, uint32_t *due)
{
    CKPT_REQUIRE(manager);
    CKPT_REQUIRE(due);
    ckpt__schedule *schedule = &manager->schedule;
    uint64_t period = CKPT_MAX(manager->options.poll_calls, 1);
    uint32_t reasons = schedule->urgent ? CKPT_DUE_REQUESTED : 0;
    *due = 0;
    if (++schedule->calls % period == 0 || ckpt_group_size(manager->options.group) == 1)
        CKPT_TRY(poll_reasons(manager, step, &reasons));
    CKPT_TRY(ckpt__manager_check_step(step));
    if (step == schedule->mark.step)
        return CKPT_OK;
    schedule->urgent = reasons & CKPT_DUE_REQUESTED;
    *due = reasons | (is_due_by_steps(manager, step) ? CKPT_DUE_STEPS : 0);
    return CKPT_OK;
}
