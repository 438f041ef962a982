#include "libckpt/manager/prune.h"

#include "base/warning.h"
#include "format/native/cleanup.h"
#include "format/native/dependents.h"
#include "libckpt/manager/bases.h"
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

struct pruning {
    ckpt_manager *manager;
    const ckpt__rank_messages *pinned;
    bool *kept, *gone; /* for each step */
    ckpt__dependents outside;
    bool searched; /* for those */
};

/* A manifest that cannot be read just now may name any whole step as its base. */
static bool may_hide_deltas(const ckpt_manager *manager)
{
    bool hidden = false, likely = manager->options.full_every > 1;
    for (size_t i = 0; i < manager->listing->steps.count; i++) {
        const ckpt__listed *step = &manager->listing->steps.items[i];
        hidden |= step->unplaced && step->info.flags & CKPT_STEP_UNREADABLE;
        likely |= step->info.base != NULL;
    }
    return hidden && likely;
}

static int check_need(struct pruning *pruning, const ckpt_step_info *step, bool *needed)
{
    const ckpt_manager *manager = pruning->manager;
    *needed = !step->base && (ckpt__find_dependent(manager->listing, step->number, pruning->gone) ||
                              may_hide_deltas(manager));
    if (step->base || *needed)
        return CKPT_OK;
    if (!pruning->searched)
        CKPT_TRY(ckpt__dependents_find(manager->folder, true, &pruning->outside));
    pruning->searched = true;
    *needed = ckpt__dependent_of(&pruning->outside, step->path);
    return CKPT_OK;
}

static int delete_unless_needed(struct pruning *pruning, size_t index)
{
    ckpt__save_in_progress *saving = &pruning->manager->saving;
    const ckpt_step_info *step = &pruning->manager->listing->steps.items[index].info;
    bool needed;
    if (pruning->kept[index] || step->number == saving->step.number)
        return CKPT_OK;
    if (ckpt__is_pinned(pruning->pinned, step->path)) {
        saving->held_back = true;
        return CKPT_OK;
    }
    CKPT_TRY(check_need(pruning, step, &needed));
    if (needed)
        return CKPT_OK;
    int status = ckpt__delete_checkpoint(step->path);
    saving->facts.deleted |= status == CKPT_OK;
    pruning->gone[index] = status == CKPT_OK || status == CKPT_ERR_NOT_FOUND;
    return pruning->gone[index] ? CKPT_OK : status;
}

/* Deltas go before whole steps, so that a crash leaves none without its base. This goes on past
 * failures, and returns the first. */
static int delete_others(struct pruning *pruning)
{
    const ckpt_steps *steps = pruning->manager->listing;
    ckpt__error first = {0};
    CKPT_TRY(CKPT_ALLOC(pruning->kept, 2 * steps->steps.count));
    pruning->gone = pruning->kept + steps->steps.count;
    CKPT_TRY(ckpt__choose_kept(steps, &pruning->manager->options, pruning->kept));
    for (int whole = 0; whole <= 1; whole++)
        for (size_t i = 0; i < steps->steps.count; i++)
            if ((steps->steps.items[i].info.base == NULL) == whole)
                ckpt__error_keep(&first, delete_unless_needed(pruning, i));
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
    CKPT_TRY(ckpt__manager_survey(manager, CKPT_NO_STEP));
    const ckpt__listed *saved = ckpt__steps_find(manager->listing, manager->saving.step.number);
    if (!saved)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "it has been deleted");
    if (saved->info.problem)
        return ckpt__listed_fail(saved);
    store_identity(manager);
    struct pruning pruning = {.manager = manager, .pinned = pinned};
    int status = delete_others(&pruning);
    free(pruning.kept);
    ckpt__dependents_clear(&pruning.outside);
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

static int delete_step(ckpt_manager *manager, int64_t step, const ckpt__rank_messages *pinned)
{
    char *path;
    CKPT_TRY(ckpt__step_path(manager->folder, step, &path));
    int status = ckpt__is_pinned(pinned, path)
                     ? ckpt__fail(CKPT_ERR_STATE, "pending values still refer to it")
                     : ckpt__refuse_if_base(manager, step);
    if (status == CKPT_OK)
        status = ckpt__delete_checkpoint(path);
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
