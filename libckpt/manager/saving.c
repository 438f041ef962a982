/* A manager's save: find the step's place in the folder, save, and prune. All of that is the
 * saver's request, so none of it pauses a program that saves in the background. */
#include "base/clock.h"
#include "base/warning.h"
#include "format/native/dependents.h"
#include "libckpt/manager/bases.h"
#include "libckpt/manager/metrics.h"
#include "libckpt/manager/order.h"
#include "libckpt/manager/prune.h"

#include <inttypes.h>

static bool is_abandoned(const ckpt_manager *manager, const ckpt__listed *step)
{
    int64_t restored = manager->history.rewound_to;
    return step->info.flags & CKPT_STEP_ABANDONED ||
           (restored != CKPT_NO_STEP && step->info.number > restored);
}

static int check_destination(const ckpt_manager *manager, ckpt__save *save)
{
    const ckpt__listed *old = ckpt__steps_find(manager->listing, manager->saving.step.number);
    if (old && old->linked)
        return ckpt__fail(CKPT_ERR_EXISTS,
                          "%s already exists as a symbolic link, through which nothing is "
                          "replaced; remove the link",
                          old->info.path);
    if (!old || save->options.flags & CKPT_SAVE_OVERWRITE)
        return CKPT_OK;
    if (old->foreign)
        return ckpt__fail(CKPT_ERR_EXISTS,
                          "%s already exists, and this run did not save it; move it away, delete "
                          "it, or ask to overwrite",
                          old->info.path);
    if (!(old->info.flags & CKPT_STEP_DAMAGED || is_abandoned(manager, old)))
        return ckpt__fail(CKPT_ERR_EXISTS,
                          "%s already exists; restore an earlier step first, delete it, or ask to "
                          "overwrite",
                          old->info.path);
    save->options.flags |= CKPT_SAVE_OVERWRITE;
    return CKPT_OK;
}

static int record_abandoned(const ckpt_manager *manager, ckpt__dictionary *annotations)
{
    const ckpt_steps *steps = manager->listing;
    int64_t number = manager->saving.step.number;
    ckpt__buffer text = {0};
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (!step->unplaced && step->info.number != number &&
            (step->info.number > number || is_abandoned(manager, step)))
            ckpt__put_abandoned(&text, step);
    }
    int status = text.status;
    if (status == CKPT_OK && (text.count || ckpt__dictionary_get(annotations, CKPT__ABANDONED_KEY)))
        status = ckpt__dictionary_set(annotations, CKPT__ABANDONED_KEY,
                                      text.count ? (const char *)text.items : "");
    ckpt__buffer_clear(&text);
    return status;
}

static int number_commit(const ckpt_steps *steps, ckpt__step_record *step)
{
    struct timespec now;
    int64_t last = 0;
    for (size_t i = 0; i < steps->steps.count; i++)
        last = CKPT_MAX(last, steps->steps.items[i].info.sequence);
    if (last == INT64_MAX)
        return ckpt__fail(CKPT_ERR_LIMIT, "a step has the highest sequence number there is");
    clock_gettime(CLOCK_REALTIME, &now);
    step->sequence = last + 1;
    step->time_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    return CKPT_OK;
}

/* The last sequence numbers of the run's steps that have a name of it, and of those that have none.
 */
static int64_t find_last_own(const ckpt_steps *steps, int64_t *unnamed)
{
    int64_t named = 0;
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (ckpt__is_named_own(steps, step))
            named = CKPT_MAX(named, step->info.sequence);
        else if (!*step->run.text && !ckpt__is_other_run(step))
            *unnamed = CKPT_MAX(*unnamed, step->info.sequence);
    }
    return named;
}

/* A run takes a new name in a folder that has been copied or moved, or emptied of its steps. A file
 * with the old names must have the new one before a step does. */
static int name_run(ckpt_manager *manager, ckpt__step_record *step)
{
    ckpt__identity *identity = &manager->listing->identity;
    int64_t last = find_last_own(manager->listing, &step->inherited);
    if (manager->listing->absent) {
        CKPT_TRY(ckpt__folder_make(manager->folder, &manager->saving.made));
        CKPT_TRY(ckpt__identity_locate(manager->folder, identity));
    }
    if (last == 0 || !ckpt__is_from_here(identity, &identity->spans.items->name)) {
        bool stored = identity->stored;
        identity->spans.count = last == 0 ? 0 : identity->spans.count;
        CKPT_TRY(ckpt__identity_renew(identity, last));
        if (stored)
            CKPT_TRY(ckpt__identity_store(manager->folder, identity));
    }
    memcpy(step->run, identity->spans.items->name.text, sizeof step->run);
    return CKPT_OK;
}

/* The step that this one follows, or NULL. A damaged step may share its damage with those before
 * it, so the first save after one writes everything. */
static const ckpt__listed *choose_previous(const ckpt_manager *manager)
{
    const ckpt_steps *steps = manager->listing;
    if (manager->history.suspect)
        return NULL;
    const ckpt__listed *previous = ckpt__steps_find(steps, manager->history.rewound_to);
    previous = previous ? previous : ckpt__steps_latest(steps);
    return previous && !previous->info.problem && !previous->foreign ? previous : NULL;
}

/* Tells all ranks of the step to share files with, and of the base. Either path may be empty. */
static int put_origins(ckpt_manager *manager, ckpt__buffer *out)
{
    const ckpt__listed *whole, *base = ckpt__choose_base(manager, choose_previous(manager), &whole);
    bool links = whole && manager->options.flags & CKPT_MANAGER_LINK_UNCHANGED;
    ckpt__put_text(out, links ? whole->info.path : "");
    ckpt__put_text(out, base ? base->info.path : "");
    if (!base)
        return CKPT_OK;
    ckpt__put(out, &base->data_id, sizeof base->data_id);
    ckpt__put(out, &base->id, sizeof base->id);
    CKPT_TRY(out->status);
    if (!manager->noted)
        CKPT_TRY(ckpt__dependents_note_steps(manager->folder));
    manager->noted = true;
    return CKPT_OK;
}

/* After a delta met damage, as a rule in its base. A save in the background may have let go of the
 * program's memory by now, so it fails, and the next one is whole. */
static int save_whole_instead(ckpt_manager *manager, ckpt__save *save)
{
    manager->saving.met_damage = true;
    if (save->on_taken)
        return ckpt__prefix_error(CKPT_ERR_DAMAGED,
                                  "step %" PRId64 " is not saved, and the next will be whole",
                                  save->step->number);
    ckpt__warn(CKPT_WARNING_SAVE, "%s; so step %" PRId64 " is saved whole", ckpt_last_error(),
               save->step->number);
    save->options.base = save->previous = NULL;
    save->base_id = NULL;
    ckpt__keep_base(manager, save, NULL);
    return ckpt__save_run(save, CKPT_OK);
}

static int save_step(ckpt_manager *manager, ckpt__save *save, const ckpt__buffer *origins)
{
    ckpt__cursor cursor = ckpt__cursor_over(origins->items, origins->count);
    const char *previous = ckpt__take_text(&cursor), *base = ckpt__take_text(&cursor);
    save->step = &manager->saving.step;
    save->previous = *previous ? previous : NULL;
    if (*base) {
        save->options.base = base;
        save->base_id = ckpt__take(&cursor, sizeof *save->base_id);
    }
    ckpt__keep_base(manager, save, ckpt__take(&cursor, sizeof(ckpt__save_id)));
    int status = ckpt__save_run(save, CKPT_OK);
    if (*base && status == CKPT_ERR_DAMAGED)
        status = save_whole_instead(manager, save);
    if (!save->base_id && save->committed)
        manager->kept_id = save->id;
    return status;
}

/* Syncs the names of the folders on a path that exist. The commit syncs those that it makes. */
static int sync_existing(const char *path)
{
    char *parent;
    int status = ckpt__folder_sync_above(path, SIZE_MAX);
    if (status != CKPT_ERR_NOT_FOUND)
        return status;
    CKPT_TRY(ckpt__path_parent(path, &parent));
    if (strcmp(parent, path) != 0)
        status = sync_existing(parent);
    free(parent);
    return status;
}

/* Whoever made the folder or those above it, as a job's script often does, may not have synced
 * their names. */
static int anchor_folder(ckpt_manager *manager)
{
    if (!manager->anchored)
        CKPT_TRY(sync_existing(manager->folder));
    manager->anchored = true;
    return CKPT_OK;
}

/* On rank 0. */
static int place_step(ckpt_manager *manager, ckpt__save *save, ckpt__buffer *origins)
{
    ckpt__step_record *step = &manager->saving.step;
    ckpt__watch_kept_base(manager);
    CKPT_TRY(ckpt__manager_survey(manager, step->number));
    save->is_free = ckpt__is_remote(manager->folder) && !manager->listing->has_afresh;
    CKPT_TRY(ckpt__steps_require_order(manager->listing));
    CKPT_TRY(check_destination(manager, save));
    ckpt__manager_sweep(manager);
    CKPT_TRY(anchor_folder(manager));
    CKPT_TRY(number_commit(manager->listing, step));
    CKPT_TRY(name_run(manager, step));
    CKPT_TRY(put_origins(manager, origins));
    CKPT_TRY(ckpt__release_base(manager, step->number));
    return record_abandoned(manager, &save->inventory->source.catalog.annotations);
}

static int run_request(void *context, ckpt__save *save, int status)
{
    ckpt_manager *manager = context;
    ckpt__buffer origins = {0};
    if (status == CKPT_OK && ckpt_group_rank(save->group) == 0)
        status = place_step(manager, save, &origins);
    status = ckpt__group_broadcast(save->group, status, &origins);
    if (status == CKPT_OK)
        status = save_step(manager, save, &origins);
    ckpt__buffer_clear(&origins);
    if (status != CKPT_OK)
        ckpt__folder_unmake(manager->folder, manager->saving.made);
    /* After CKPT_ERR_NOT_DURABLE, the older steps may be all that survives. */
    return status == CKPT_OK ? ckpt__manager_prune(manager, save->group) : status;
}

static int prepare(ckpt_manager *manager, ckpt_checkpoint *checkpoint, const ckpt_metric *metrics,
                   size_t metric_count, char **path)
{
    ckpt__save_in_progress *saving = &manager->saving;
    CKPT_TRY(ckpt__manager_check_step(saving->step.number));
    CKPT_TRY(ckpt__manager_check_group(manager, checkpoint));
    CKPT_TRY(ckpt__metrics_print(metrics, metric_count, &saving->step.metrics));
    CKPT_TRY(ckpt__pins_add_all(&manager->pins, checkpoint));
    ckpt__pins_put(&manager->pins, &saving->pinned);
    CKPT_TRY(saving->pinned.status);
    return ckpt__step_path(manager->folder, saving->step.number, path);
}

static void clear_saving(ckpt__save_in_progress *saving)
{
    ckpt__dictionary_clear(&saving->step.metrics);
    ckpt__buffer_clear(&saving->pinned);
    *saving = (ckpt__save_in_progress){0};
}

static ckpt__save_mode choose_mode(const ckpt_manager *manager)
{
    uint32_t flags = manager->schedule.urgent ? 0 : manager->options.flags;
    if (flags & CKPT_MANAGER_LIVE)
        return CKPT__LIVE;
    return flags & CKPT_MANAGER_BACKGROUND ? CKPT__SNAPSHOT : CKPT__BLOCKING;
}

int ckpt_manager_save(ckpt_manager *manager, ckpt_checkpoint *checkpoint, int64_t step,
                      const ckpt_metric *metrics, size_t metric_count)
{
    CKPT_REQUIRE(manager);
    CKPT_TRY(ckpt__manager_check_writable(manager));
    CKPT_TRY(ckpt_manager_wait(manager));
    manager->saving = (ckpt__save_in_progress){.active = true,
                                               .urgent = manager->schedule.urgent,
                                               .step = {.present = true, .number = step},
                                               .mark_before = manager->schedule.mark};
    char *path = NULL;
    int status = prepare(manager, checkpoint, metrics, metric_count, &path);
    ckpt__save_request request = {.mode = choose_mode(manager),
                                  .group = manager->options.group,
                                  .checkpoint = checkpoint,
                                  .path = path,
                                  .options = &manager->save_options,
                                  .run = run_request,
                                  .context = manager};
    status = ckpt__saver_begin(manager->saver, &request, status);
    free(path);
    if (status != CKPT_OK) {
        clear_saving(&manager->saving);
        return status;
    }
    manager->schedule.mark = (ckpt__mark){step, ckpt__seconds()};
    return request.mode == CKPT__BLOCKING ? ckpt_manager_wait(manager) : CKPT_OK;
}

static void learn_outcome(ckpt_manager *manager, int status)
{
    ckpt__schedule *schedule = &manager->schedule;
    if (!ckpt__saver_committed(manager->saver)) {
        schedule->mark = manager->saving.mark_before;
        manager->history.suspect |= manager->saving.met_damage;
        return;
    }
    manager->history.suspect = false;
    manager->history.rewound_to = CKPT_NO_STEP;
    if (manager->saving.urgent && status != CKPT_ERR_NOT_DURABLE) {
        schedule->urgent = false;
        schedule->served = schedule->seen;
    }
}

int ckpt_manager_wait(ckpt_manager *manager)
{
    CKPT_REQUIRE(manager);
    ckpt__save_in_progress *saving = &manager->saving;
    if (!saving->active)
        return CKPT_OK;
    CKPT_TRY(ckpt__saver_check_process(manager->saver));
    int status = ckpt_saver_wait(manager->saver);
    learn_outcome(manager, status);
    /* The pending values that the save carried forward have now let go of their old step. */
    if (status == CKPT_OK && saving->held_back) {
        ckpt__pins_put(&manager->pins, &saving->pinned);
        status = ckpt__manager_prune(manager, manager->options.group);
    }
    if (status == CKPT_OK)
        ckpt__advise_after_save(&manager->advice, manager->folder, &manager->options,
                                saving->step.number, saving->facts);
    clear_saving(saving);
    return status;
}

void ckpt_manager_wait_taken(ckpt_manager *manager)
{
    ckpt_saver_wait_taken(manager ? manager->saver : NULL);
}

bool ckpt_manager_done(ckpt_manager *manager)
{
    return ckpt_saver_done(manager ? manager->saver : NULL);
}

void ckpt_manager_cancel(ckpt_manager *manager)
{
    ckpt_saver_cancel(manager ? manager->saver : NULL);
}

int ckpt_manager_stats(const ckpt_manager *manager, ckpt_save_stats *out)
{
    CKPT_REQUIRE(manager);
    return ckpt_saver_stats(manager->saver, out);
}
