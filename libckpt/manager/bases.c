#include "libckpt/manager/bases.h"

#include "format/native/dependents.h"
#include "format/native/native.h"
#include "format/storage/file.h"
#include "libckpt/read/base.h"

#include <inttypes.h>

/* A delta is pruned before its base, so one that is gone too was only listed too early. */
static int check_base(ckpt_steps *steps, ckpt__listed *step)
{
    const ckpt__listed *base = ckpt__steps_find(steps, step->base_number);
    const char *manifest;
    if (base && !(base->info.flags & CKPT_STEP_DAMAGED))
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_join(&steps->arena, step->info.path, "/" CKPT__MANIFEST_NAME, &manifest));
    if (ckpt__has_changed(manifest, &step->manifest))
        return CKPT_OK;
    step->info.flags |= CKPT_STEP_DAMAGED;
    step->status = CKPT_ERR_DAMAGED;
    return ckpt__arena_format(&steps->arena, &step->info.problem,
                              "%s is a delta, and its base %s is %s", step->info.path,
                              step->info.base, base ? "damaged" : "missing");
}

static bool has_base_step(const ckpt__listed *step)
{
    return step->info.base && step->base_number != CKPT_NO_STEP;
}

int ckpt__steps_check_bases(ckpt_steps *steps)
{
    for (size_t i = 0; i < steps->steps.count; i++) {
        ckpt__listed *step = &steps->steps.items[i];
        if (has_base_step(step) && !step->linked && !step->info.problem)
            CKPT_TRY(check_base(steps, step));
    }
    return CKPT_OK;
}

const ckpt__listed *ckpt__choose_base(const ckpt_manager *manager, const ckpt__listed *previous,
                                      const ckpt__listed **whole)
{
    const ckpt__step_record *step = &manager->saving.step;
    const ckpt__listed *base = previous;
    if (previous && previous->info.base)
        base = ckpt__steps_find(manager->listing, previous->base_number);
    *whole = base && !base->info.problem && !base->info.base && !base->foreign ? base : NULL;
    /* A higher step is about to be abandoned, and may then be replaced. */
    bool fits = *whole && !base->linked && base->info.number < step->number &&
                !(base->info.flags & CKPT_STEP_ABANDONED) &&
                step->sequence - base->info.sequence < manager->options.full_every;
    return fits ? base : NULL;
}

static bool keeps_base(const ckpt_manager *manager)
{
    ckpt_keep_base choice = manager->options.keep_base;
    if (manager->options.full_every <= 1 && !manager->base)
        return false;
    return choice == CKPT_KEEP_BASE_ALWAYS ||
           (choice == CKPT_KEEP_BASE_IF_REMOTE &&
            ckpt__is_remote(manager->base ? manager->base : manager->folder));
}

void ckpt__keep_base(ckpt_manager *manager, ckpt__save *save, const ckpt__save_id *id)
{
    if (!keeps_base(manager))
        return;
    save->kept = &manager->kept;
    if (manager->base) /* the save opens that, and sees for itself whether it has changed */
        return;
    if (!id || !*id->text || strcmp(id->text, manager->kept_id.text) != 0)
        ckpt__kept_base_empty(&manager->kept);
    manager->kept_id = id ? *id : (ckpt__save_id){0};
}

void ckpt__watch_kept_base(ckpt_manager *manager)
{
    ckpt_steps *steps = keeps_base(manager) && !manager->base ? manager->listing : NULL;
    for (size_t i = 0; steps && i < steps->steps.count; i++)
        steps->steps.items[i].watched =
            strcmp(steps->steps.items[i].id.text, manager->kept_id.text) == 0;
}

const ckpt__listed *ckpt__find_dependent(const ckpt_steps *steps, int64_t number, const bool *gone)
{
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (has_base_step(step) && step->base_number == number && !(gone && gone[i]))
            return step;
    }
    return NULL;
}

static int refuse_for(int status, const char *delta)
{
    return ckpt__fail(status,
                      "it is the base of the delta %s. Delete that first, or make it whole with "
                      "ckpt-save",
                      delta);
}

static int refuse_outside_deltas(const ckpt_manager *manager, const ckpt__listed *base, int status)
{
    ckpt__dependents outside = {0};
    int found = ckpt__dependents_find(manager->folder, true, &outside);
    const char *delta = ckpt__dependent_of(&outside, base->info.path);
    if (found == CKPT_OK && delta)
        found = refuse_for(status, delta);
    ckpt__dependents_clear(&outside);
    return found;
}

int ckpt__refuse_if_base(ckpt_manager *manager, int64_t number)
{
    CKPT_TRY(ckpt__manager_survey(manager, CKPT_NO_STEP));
    const ckpt__listed *base = ckpt__steps_find(manager->listing, number);
    const ckpt__listed *delta = ckpt__find_dependent(manager->listing, number, NULL);
    if (!base)
        return CKPT_OK;
    return delta ? refuse_for(CKPT_ERR_STATE, delta->info.path)
                 : refuse_outside_deltas(manager, base, CKPT_ERR_STATE);
}

/* A delta that cannot be read has nothing to lose. */
static int make_whole(const ckpt_manager *manager, const ckpt__listed *step)
{
    ckpt_save_options options =
        CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .threads = manager->save_options.threads,
                          .compression = manager->save_options.compression);
    ckpt__source *source;
    CKPT_TRY(ckpt__open_checkpoint_for_reading(step->info.path, &source));
    int status =
        ckpt__save_source(source, &ckpt__native_manifest(source)->step, step->info.path, &options);
    ckpt__source_release(source);
    /* These would tell the caller that the step which it is saving may have been committed. */
    if (status == CKPT_ERR_NOT_DURABLE || status == CKPT_ERR_OUTCOME_UNKNOWN)
        return CKPT_ERR_IO;
    return status == CKPT_ERR_DAMAGED ? CKPT_OK : status;
}

static int release(ckpt_manager *manager, const ckpt__listed *base)
{
    const ckpt_steps *steps = manager->listing;
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (!has_base_step(step) || step->base_number != base->info.number || step->info.problem)
            continue;
        CKPT_TRY(step->foreign || step->linked ? refuse_for(CKPT_ERR_EXISTS, step->info.path)
                                               : make_whole(manager, step));
    }
    return base->info.problem ? CKPT_OK : refuse_outside_deltas(manager, base, CKPT_ERR_EXISTS);
}

int ckpt__release_base(ckpt_manager *manager, int64_t number)
{
    const ckpt__listed *base = ckpt__steps_find(manager->listing, number);
    if (!base || base->info.base)
        return CKPT_OK;
    return ckpt__prefix_error(release(manager, base), "cannot replace step %" PRId64, number);
}
