#include "libckpt/manager/state.h"

#include "libckpt/manager/listing.h"

#include <inttypes.h>

int ckpt__manager_check_step(int64_t step)
{
    if (step < 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a step cannot be negative, as %" PRId64 " is", step);
    return CKPT_OK;
}

int ckpt__manager_check_writable(const ckpt_manager *manager)
{
    if (manager->options.flags & CKPT_MANAGER_READ_ONLY)
        return ckpt__fail(CKPT_ERR_STATE, "the manager of %s is read-only", manager->folder);
    return CKPT_OK;
}

int ckpt__manager_check_group(const ckpt_manager *manager, const ckpt_checkpoint *checkpoint)
{
    if (!checkpoint)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the checkpoint object is NULL");
    const ckpt_group *ours = manager->options.group, *theirs = checkpoint->group;
    if (ckpt_group_rank(ours) != ckpt_group_rank(theirs) ||
        ckpt_group_size(ours) != ckpt_group_size(theirs))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "the manager is rank %u of %u, but the checkpoint object is rank %u of "
                          "%u; give both the same group",
                          ckpt_group_rank(ours), ckpt_group_size(ours), ckpt_group_rank(theirs),
                          ckpt_group_size(theirs));
    return CKPT_OK;
}

static int add_damage(const ckpt__history *history, ckpt_steps *steps)
{
    for (size_t i = 0; i < history->damage.count; i++) {
        const ckpt__damage *damage = &history->damage.items[i];
        ckpt__listed *step = ckpt__steps_find(steps, damage->number);
        if (!step || step->info.problem || step->info.sequence != damage->sequence)
            continue;
        CKPT_TRY(ckpt__arena_text(&steps->arena, damage->problem, &step->info.problem));
        step->info.flags |= CKPT_STEP_DAMAGED;
        step->status = CKPT_ERR_DAMAGED;
    }
    return CKPT_OK;
}

static int read_steps(const ckpt_manager *manager, const ckpt_steps *earlier, int64_t afresh,
                      ckpt_steps **out)
{
    ckpt_steps *steps;
    CKPT_TRY(ckpt__steps_read(manager->folder, earlier, afresh, &steps));
    int status = add_damage(&manager->history, steps);
    if (status != CKPT_OK)
        ckpt_steps_free(steps);
    else
        *out = steps;
    return status;
}

int ckpt__manager_survey(ckpt_manager *manager, int64_t afresh)
{
    ckpt_steps *earlier = manager->listing;
    CKPT_TRY(read_steps(manager, earlier, afresh, &manager->listing));
    ckpt_steps_free(earlier);
    return CKPT_OK;
}

int ckpt_manager_steps(ckpt_manager *manager, ckpt_steps **out)
{
    CKPT_REQUIRE(manager);
    CKPT_REQUIRE(out);
    return read_steps(manager, NULL, CKPT_NO_STEP, out);
}
