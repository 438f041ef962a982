#include "libckpt/manager/prune.h"

#include "base/warning.h"
#include "format/native/cleanup.h"
#include "libckpt/manager/retention.h"

#include <inttypes.h>
#include <time.h>

static bool is_older(const ckpt__facts *facts, uint32_t seconds)
{
    return time(NULL) - facts->modified > (int64_t)seconds;
}

static void sweep_unfinished(const char *folder, uint32_t seconds)
{
    ckpt__facts facts;
    if (ckpt__examine_name(folder, &facts) != CKPT_OK || facts.kind != CKPT__IS_FOLDER)
        return;
    ckpt__remove_leftovers(folder, NULL, seconds);
    /* An empty folder that is new may be about to get its first file. */
    if (is_older(&facts, seconds))
        ckpt__folder_unmake(folder, 1);
}

/* A save that died may have left files beside a step, before its commit or in replacing it. */
static void sweep_step(const ckpt__listed *step, uint32_t seconds)
{
    if (step->littered && !step->foreign && !step->info.problem && *step->id.text)
        ckpt__remove_leftovers(step->info.path, &step->id, seconds);
}

void ckpt__manager_sweep(ckpt_manager *manager)
{
    ckpt_steps *steps = manager->listing;
    uint32_t seconds = manager->save_options.leftover_seconds;
    seconds = seconds ? seconds : CKPT__DEFAULT_LEFTOVER_SECONDS;
    for (size_t i = 0; i < steps->unfinished.count; i++)
        sweep_unfinished(steps->unfinished.items[i], seconds);
    for (size_t i = 0; i < steps->steps.count; i++)
        sweep_step(&steps->steps.items[i], seconds);
}

/* Goes on past failures, and returns the first. */
static int delete_others(ckpt_manager *manager, const bool *kept, const ckpt__rank_messages *pinned)
{
    const ckpt_steps *steps = manager->listing;
    ckpt__error first = {0};
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt_step_info *step = &steps->steps.items[i].info;
        if (kept[i] || step->number == manager->saving.step.number)
            continue;
        if (ckpt__is_pinned(pinned, step->path)) {
            manager->saving.held_back = true;
            continue;
        }
        int status = ckpt__delete_checkpoint(step->path);
        manager->saving.facts.deleted |= status == CKPT_OK;
        ckpt__error_keep(&first, status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status);
    }
    return ckpt__error_raise(&first);
}

/* The file follows the first commit, so a first save that fails leaves nothing. Until then, and if
 * this fails, the steps show that they were saved in this folder. */
static void store_identity(ckpt_manager *manager)
{
    ckpt__identity *identity = &manager->listing->identity;
    if (!identity->stored && identity->spans.count > 0 &&
        ckpt__identity_store(manager->folder, identity) != CKPT_OK)
        ckpt__warn(CKPT_WARNING_SAVE,
                   "%s; the step is saved, and the next save will try again to record its run",
                   ckpt_last_error());
}

static int prune(ckpt_manager *manager, const ckpt__rank_messages *pinned)
{
    bool *kept;
    CKPT_TRY(ckpt__manager_survey(manager, CKPT_NO_STEP));
    const ckpt__listed *saved = ckpt__steps_find(manager->listing, manager->saving.step.number);
    if (!saved)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "it has been deleted");
    if (saved->info.problem)
        return ckpt__listed_fail(saved);
    store_identity(manager);
    CKPT_TRY(CKPT_ALLOC(kept, manager->listing->steps.count));
    int status = ckpt__choose_kept(manager->listing, &manager->options, kept);
    if (status == CKPT_OK)
        status = delete_others(manager, kept, pinned);
    free(kept);
    ckpt__note_rules_met(manager->listing, &manager->options, &manager->saving.facts);
    return status;
}

int ckpt__manager_prune(ckpt_manager *manager, ckpt_group *group)
{
    ckpt__save_in_progress *saving = &manager->saving;
    ckpt__rank_messages pinned = {0};
    ckpt__buffer answer = {0};
    saving->held_back = false;
    int status = ckpt__group_gather(group, CKPT_OK, &saving->pinned, &pinned);
    if (status == CKPT_OK) {
        if (ckpt_group_rank(group) == 0)
            status = prune(manager, &pinned);
        ckpt__put_u32(&answer, saving->held_back);
        ckpt__put(&answer, &saving->facts, sizeof saving->facts);
        status = ckpt__group_broadcast(group, status, &answer);
    }
    ckpt__cursor cursor = ckpt__cursor_over(answer.items, status == CKPT_OK ? answer.count : 0);
    saving->held_back = ckpt__take_u32(&cursor);
    ckpt__take_into(&cursor, &saving->facts, sizeof saving->facts);
    ckpt__rank_messages_clear(&pinned);
    ckpt__buffer_clear(&answer);
    return ckpt__prefix_error(status, "step %" PRId64 " was saved, but pruning failed",
                              saving->step.number);
}

static int delete_step(const ckpt_manager *manager, int64_t step, const ckpt__rank_messages *pinned)
{
    char *path;
    CKPT_TRY(ckpt__step_path(manager->folder, step, &path));
    int status = ckpt__is_pinned(pinned, path)
                     ? ckpt__fail(CKPT_ERR_STATE, "pending values still refer to it")
                     : ckpt__delete_checkpoint(path);
    free(path);
    return ckpt__prefix_error(status, "cannot delete step %" PRId64, step);
}

int ckpt__manager_delete(ckpt_manager *manager, int64_t step)
{
    ckpt_group *group = manager->options.group;
    ckpt__buffer mine = {0};
    ckpt__rank_messages pinned = {0};
    ckpt__pins_put(&manager->pins, &mine);
    int status = ckpt__group_gather(group, CKPT_OK, &mine, &pinned);
    if (status == CKPT_OK)
        status = ckpt_group_agree(
            group, ckpt_group_rank(group) == 0 ? delete_step(manager, step, &pinned) : CKPT_OK);
    ckpt__rank_messages_clear(&pinned);
    return status;
}
