/* Deciding together when to save. */
#include "base/clock.h"
#include "libckpt/manager/manager.h"

#include <inttypes.h>

_Static_assert(ATOMIC_INT_LOCK_FREE == 2, "a signal handler can count a request");

struct vote {
    int64_t step;
    uint64_t reasons;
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

static int count_votes(const struct vote *votes, size_t count, uint32_t *reasons)
{
    for (size_t rank = 0; rank < count; rank++) {
        if (votes[rank].step != votes->step)
            return ckpt__fail(CKPT_ERR_CONFLICT,
                              "the ranks disagree on the step: %" PRId64 " on rank 0, but %" PRId64
                              " on rank %zu",
                              votes->step, votes[rank].step, rank);
        *reasons |= (uint32_t)votes[rank].reasons;
    }
    return CKPT_OK;
}

static int poll_ranks(ckpt_manager *manager, int64_t step, uint32_t *reasons)
{
    ckpt__schedule *schedule = &manager->schedule;
    ckpt_group *group = manager->options.group;
    double interval = manager->options.save_seconds;
    struct vote mine = {.step = step}, *votes = NULL;
    schedule->seen = schedule->requests;
    if (schedule->seen != schedule->served)
        mine.reasons |= CKPT_DUE_REQUESTED;
    if (ckpt_group_rank(group) == 0 && interval > 0 &&
        ckpt__seconds() - schedule->mark.seconds >= interval)
        mine.reasons |= CKPT_DUE_SECONDS;
    int status = ckpt__manager_check_step(step);
    if (status == CKPT_OK)
        status = CKPT_ALLOC(votes, ckpt_group_size(group));
    status = ckpt__group_all_gather(group, status, &mine, votes, sizeof mine);
    if (status == CKPT_OK && votes)
        status = count_votes(votes, ckpt_group_size(group), reasons);
    free(votes);
    return status;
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
        CKPT_TRY(poll_ranks(manager, step, &reasons));
    CKPT_TRY(ckpt__manager_check_step(step));
    if (step == schedule->mark.step)
        return CKPT_OK;
    schedule->urgent = reasons & CKPT_DUE_REQUESTED;
    *due = reasons | (is_due_by_steps(manager, step) ? CKPT_DUE_STEPS : 0);
    return CKPT_OK;
}
