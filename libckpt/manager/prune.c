/* Deleting steps. Rank 0 does it, once every rank has said which it still needs. */
#include "format/native/cleanup.h"
#include "libckpt/manager/manager.h"
#include "libckpt/manager/retention.h"

#include <inttypes.h>
#include <time.h>

static void sweep_unfinished(const char *folder, uint32_t seconds)
{
    struct stat about;
    if (ckpt__path_examine(folder, &about) != CKPT_OK || !S_ISDIR(about.st_mode))
        return;
    ckpt__remove_leftovers(folder, NULL, seconds);
    /* An empty folder that is new may be about to get its first file. */
    if (time(NULL) - about.st_mtime > (time_t)seconds)
        ckpt__folder_unmake(folder, 1);
}

/* A save that died may have left files where a later one committed, too soon to remove them. */
static void sweep(ckpt_steps *steps, const bool *kept, uint32_t seconds)
{
    for (size_t i = 0; i < steps->unfinished.count; i++)
        sweep_unfinished(steps->unfinished.items[i], seconds);
    for (size_t i = 0; i < steps->steps.count; i++) {
        ckpt__listed *step = &steps->steps.items[i];
        if (!kept[i] || step->swept || step->foreign || step->info.problem || !*step->id.text ||
            time(NULL) - step->manifest.st_mtime <= (time_t)seconds)
            continue;
        ckpt__remove_leftovers(step->info.path, &step->id, seconds);
        step->swept = true;
    }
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
        ckpt__error_keep(&first, status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status);
    }
    return ckpt__error_raise(&first);
}

static int prune(ckpt_manager *manager, const ckpt__rank_messages *pinned)
{
    uint32_t seconds = manager->save_options.leftover_seconds;
    bool *kept;
    CKPT_TRY(ckpt__manager_survey(manager, CKPT_NO_STEP));
    const ckpt__listed *saved = ckpt__steps_find(manager->listing, manager->saving.step.number);
    if (!saved)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "it has been deleted");
    if (saved->info.problem)
        return ckpt__listed_fail(saved);
    CKPT_TRY(CKPT_ALLOC(kept, manager->listing->steps.count));
    int status = ckpt__choose_kept(manager->listing, &manager->options, kept);
    if (status == CKPT_OK) {
        sweep(manager->listing, kept, seconds ? seconds : CKPT__DEFAULT_LEFTOVER_SECONDS);
        status = delete_others(manager, kept, pinned);
    }
    free(kept);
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
        ckpt__put(&answer, "", saving->held_back);
        status = ckpt__group_broadcast(group, status, &answer);
    }
    saving->held_back = status == CKPT_OK && answer.count > 0;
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

int ckpt_manager_delete(ckpt_manager *manager, int64_t step)
{
    CKPT_REQUIRE(manager);
    CKPT_TRY(ckpt__manager_check_writable(manager));
    CKPT_TRY(ckpt_manager_wait(manager));
    CKPT_TRY(ckpt__manager_poll(manager, step, &(uint32_t){0}));
    ckpt_group *group = manager->options.group;
    ckpt__buffer mine = {0};
    ckpt__rank_messages pinned = {0};
    ckpt__pins_put(&manager->pins, &mine);
    int status = ckpt__group_gather(group, CKPT_OK, &mine, &pinned);
    if (status == CKPT_OK)
        status = ckpt_group_agree(
            group, ckpt_group_rank(group) == 0 ? delete_step(manager, step, &pinned) : CKPT_OK);
    ckpt__rank_messages_clear(&pinned);
    if (status == CKPT_OK && step == manager->schedule.mark.step)
        manager->schedule.mark.step = CKPT_NO_STEP;
    return status;
}
