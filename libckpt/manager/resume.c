/* Restoring from a manager's folder. In each round rank 0 names a step and all ranks try it. */
#include "base/clock.h"
#include "base/warning.h"
#include "format/native/native.h"
#include "libckpt/manager/fallback.h"
#include "libckpt/manager/state.h"
#include "libckpt/manager/traces.h"
#include "libckpt/read/base.h"
#include "libckpt/read/reader.h"

#include <inttypes.h>

struct choice {
    int64_t number, sequence;
    uint64_t skipped;
};

struct resuming {
    ckpt_manager *manager;
    int64_t wanted; /* CKPT_NO_STEP: the latest */
    ckpt_restore_fn restore;
    void *context;

    struct choice choice;
    const char *warning; /* for ckpt_resumed */
    const char *doubt;   /* for ckpt_take_warning() */
    ckpt_restore *report;
    CKPT_VECTOR(ckpt_restore *) failed;
    ckpt__error error; /* of the last round */
};

/* Counts and describes the damaged steps that might have been chosen in place of `chosen`. */
static uint64_t put_skipped(const ckpt_steps *steps, const ckpt__listed *chosen, ckpt__buffer *text)
{
    bool last_resort = !chosen || chosen->info.flags & CKPT_STEP_ABANDONED;
    uint64_t count = 0;
    for (size_t i = steps->steps.count; i-- > 0;) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (step->info.flags & CKPT_STEP_DAMAGED &&
            (last_resort || (step > chosen && !(step->info.flags & CKPT_STEP_ABANDONED))))
            ckpt__put_format(text, "%sstep %" PRId64 " is damaged: %s", count++ ? "; " : "",
                             step->info.number, step->info.problem);
    }
    return count;
}

static int find_latest(const ckpt_manager *manager, const ckpt__listed **out, struct choice *choice,
                       ckpt__buffer *warning)
{
    CKPT_TRY(ckpt__steps_require_order(manager->listing));
    const ckpt__listed *step = *out = ckpt__steps_latest(manager->listing);
    choice->skipped = put_skipped(manager->listing, step, warning);
    CKPT_TRY(warning->status);
    if (choice->skipped > 0 && !step)
        return ckpt__fail(CKPT_ERR_DAMAGED, "no step in %s is whole: %s", manager->folder,
                          (const char *)warning->items);
    if (choice->skipped > 0)
        ckpt__put_format(warning, "; fell back to %sstep %" PRId64 "%s",
                         step->info.flags & CKPT_STEP_ABANDONED ? "the abandoned " : "",
                         step->info.number, ckpt__is_other_run(step) ? " of another run" : "");
    return warning->status;
}

/* On rank 0. */
static int choose(struct resuming *resuming, struct choice *choice, ckpt__buffer *warning)
{
    ckpt_manager *manager = resuming->manager;
    const ckpt__listed *step = NULL;
    CKPT_TRY(ckpt__manager_survey(manager, resuming->wanted));
    if (resuming->wanted == CKPT_NO_STEP)
        CKPT_TRY(find_latest(manager, &step, choice, warning));
    else if (!(step = ckpt__steps_find(manager->listing, resuming->wanted)))
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s has no step %" PRId64, manager->folder,
                          resuming->wanted);
    if (!step)
        return ckpt__error_raise(&resuming->error);
    /* What is whole in a damaged step may still be asked for by its number. */
    if (step->unplaced || step->info.flags & CKPT_STEP_UNREADABLE)
        return ckpt__listed_fail(step);
    choice->number = step->info.number;
    choice->sequence = step->info.sequence;
    /* If it is still there, it was not a writer's pruning that made the last round fail. */
    if (choice->number == resuming->choice.number && choice->sequence == resuming->choice.sequence)
        return ckpt__error_raise(&resuming->error);
    return CKPT_OK;
}

/* On rank 0. Why the choice may not be what the user expects. */
static int find_doubt(const ckpt_manager *manager, int64_t chosen, ckpt__buffer *doubt)
{
    const ckpt__listed *step = ckpt__steps_find(manager->listing, chosen);
    ckpt__buffer reason = {0};
    int status = CKPT_OK;
    if (step)
        ckpt__put_passed_over(manager->listing, step, &reason);
    else
        status = ckpt__put_trace(manager->folder, manager->listing, &reason);
    if (reason.count > 0 && step)
        ckpt__put_format(doubt, "resumed %s, although %s", step->info.path,
                         (const char *)reason.items);
    else if (reason.count > 0)
        ckpt__put_format(doubt, "%s has no step to resume, so the job starts afresh, although %s",
                         manager->folder, (const char *)reason.items);
    status = status != CKPT_OK ? status : reason.status;
    ckpt__buffer_clear(&reason);
    return status != CKPT_OK ? status : doubt->status;
}

static int share_choice(struct resuming *resuming, int status)
{
    ckpt_group *group = resuming->manager->options.group;
    ckpt__buffer *message = &resuming->manager->resumed_message;
    ckpt__buffer_clear(message);
    if (status == CKPT_OK && ckpt_group_rank(group) == 0) {
        struct choice choice = {.number = CKPT_NO_STEP};
        ckpt__buffer warning = {0}, doubt = {0};
        status = choose(resuming, &choice, &warning);
        if (status == CKPT_OK && resuming->wanted == CKPT_NO_STEP)
            status = find_doubt(resuming->manager, choice.number, &doubt);
        ckpt__put(message, &choice, sizeof choice);
        ckpt__put_text(message, warning.count ? (const char *)warning.items : "");
        ckpt__put_text(message, doubt.count ? (const char *)doubt.items : "");
        ckpt__buffer_clear(&warning);
        ckpt__buffer_clear(&doubt);
    }
    CKPT_TRY(ckpt__group_broadcast(group, status, message));
    ckpt__cursor cursor = ckpt__cursor_over(message->items, message->count);
    ckpt__take_into(&cursor, &resuming->choice, sizeof resuming->choice);
    resuming->warning = ckpt__take_text(&cursor);
    resuming->doubt = ckpt__take_text(&cursor);
    return CKPT_OK;
}

static int open_choice(struct resuming *resuming, ckpt__source **out)
{
    ckpt_manager *manager = resuming->manager;
    if (resuming->wanted != CKPT_NO_STEP && resuming->wanted != resuming->choice.number)
        return ckpt__fail(CKPT_ERR_CONFLICT,
                          "the ranks disagree on the step: %" PRId64 " on rank 0, but %" PRId64
                          " here",
                          resuming->choice.number, resuming->wanted);
    /* So that nothing can fail between the restore and keeping its report. */
    CKPT_TRY(CKPT_RESERVE(&resuming->failed, 1));
    CKPT_TRY(CKPT_RESERVE(&manager->pins, 1));
    free(manager->resumed_path);
    manager->resumed_path = NULL;
    CKPT_TRY(ckpt__step_path(manager->folder, resuming->choice.number, &manager->resumed_path));
    CKPT_TRY(ckpt__open_checkpoint_for_reading(manager->resumed_path, out));
    if (ckpt__native_manifest(*out)->step.sequence != resuming->choice.sequence)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s has been replaced", manager->resumed_path);
    return manager->base ? ckpt__base_offer(*out, manager->base) : CKPT_OK;
}

static int try_choice(struct resuming *resuming)
{
    ckpt_manager *manager = resuming->manager;
    ckpt_group *group = manager->options.group;
    ckpt__source *source = NULL;
    int status = ckpt_group_agree(group, open_choice(resuming, &source));
    if (status == CKPT_OK) {
        status =
            resuming->restore(resuming->context, resuming->choice.number, manager->resumed_path,
                              ckpt__source_reader(source), &resuming->report);
        if (status == CKPT_OK && resuming->wanted == CKPT_NO_STEP &&
            !(manager->options.flags & CKPT_MANAGER_TRUST_PENDING))
            status = ckpt__check_pending(resuming->report);
        status = ckpt_group_agree(group, status);
    }
    ckpt__source_release(source);
    return status;
}

static int record_damage(ckpt__history *history, struct choice choice, const char *problem)
{
    ckpt__damage damage = {choice.number, choice.sequence, NULL};
    history->suspect = true;
    CKPT_TRY(ckpt__arena_text(&history->arena, problem, &damage.problem));
    return CKPT_PUSH(&history->damage, damage);
}

static int check_rewritten(const struct resuming *resuming)
{
    for (size_t i = 0; i < resuming->failed.count; i++) {
        const char *name = ckpt__find_not_rewritten(resuming->failed.items[i], resuming->report);
        if (name)
            return ckpt__fail(CKPT_ERR_DAMAGED,
                              "step %" PRId64 " does not replace all of %s, which a failed restore "
                              "overwrote, so delete the damaged step and start again: %s",
                              resuming->choice.number, name, resuming->error.message);
    }
    return CKPT_OK;
}

static void set_report_aside(struct resuming *resuming)
{
    if (!resuming->report)
        return;
    ckpt__drop_pending(resuming->report);
    resuming->failed.items[resuming->failed.count++] = resuming->report;
    resuming->report = NULL;
}

static int resume(struct resuming *resuming, int status)
{
    ckpt_manager *manager = resuming->manager;
    for (;;) {
        CKPT_TRY(share_choice(resuming, status));
        if (resuming->choice.number == CKPT_NO_STEP)
            return CKPT_OK;
        int outcome = try_choice(resuming);
        if (outcome == CKPT_OK)
            return ckpt_group_agree(manager->options.group, check_rewritten(resuming));
        resuming->error.status = CKPT_OK;
        ckpt__error_keep(&resuming->error, outcome);
        if (outcome == CKPT_ERR_DAMAGED)
            status = record_damage(&manager->history, resuming->choice, resuming->error.message);
        set_report_aside(resuming);
        if (resuming->wanted != CKPT_NO_STEP ||
            (outcome != CKPT_ERR_DAMAGED && outcome != CKPT_ERR_NOT_FOUND))
            return ckpt__error_raise(&resuming->error);
    }
}

static void arrive(const struct resuming *resuming, ckpt_resumed *resumed)
{
    ckpt_manager *manager = resuming->manager;
    struct choice choice = resuming->choice;
    if (choice.number != CKPT_NO_STEP) {
        ckpt__pins_add(&manager->pins, resuming->report);
        manager->history.suspect |= choice.skipped > 0;
        manager->history.rewound_to = choice.number;
        manager->schedule.mark = (ckpt__mark){choice.number, ckpt__seconds()};
    }
    ckpt_resumed ours = {.step = choice.number,
                         .path = choice.number == CKPT_NO_STEP ? NULL : manager->resumed_path,
                         .skipped = choice.skipped,
                         .warning = choice.skipped ? resuming->warning : NULL};
    if (*resuming->doubt)
        ckpt__warn(CKPT_WARNING_RESTORE, "%s", resuming->doubt);
    if (*resuming->doubt && choice.number == CKPT_NO_STEP)
        ours.warning = resuming->doubt;
    if (resumed)
        CKPT_EXPORT(ckpt_resumed, resumed, &ours);
}

/* `status` is that of the caller's checks, which the other ranks have yet to hear. */
static int restore_step(struct resuming *resuming, int status, ckpt_resumed *resumed,
                        ckpt_restore **report)
{
    ckpt_manager *manager = resuming->manager;
    if (status == CKPT_OK && resumed)
        status = CKPT_EXPORT(ckpt_resumed, resumed, &(ckpt_resumed){.step = CKPT_NO_STEP});
    /* Files may have gone since the last listing without a change to any manifest. */
    ckpt_steps_free(manager->listing);
    manager->listing = NULL;
    resuming->choice.number = CKPT_NO_STEP;
    status = resume(resuming, status);
    if (status == CKPT_OK)
        arrive(resuming, resumed);
    if (!resuming->report && status != CKPT_OK && resuming->failed.count > 0)
        resuming->report = resuming->failed.items[--resuming->failed.count];
    if (report)
        *report = resuming->report;
    else
        ckpt_restore_free(resuming->report);
    for (size_t i = 0; i < resuming->failed.count; i++)
        ckpt_restore_free(resuming->failed.items[i]);
    CKPT_CLEAR(&resuming->failed);
    return status;
}

static int settle(ckpt_manager *manager, ckpt_restore **report)
{
    if (report)
        *report = NULL;
    return manager ? ckpt_manager_wait(manager)
                   : ckpt__fail(CKPT_ERR_ARGUMENT, "the manager is NULL");
}

int ckpt_manager_restore_with(ckpt_manager *manager, int64_t step, ckpt_restore_fn restore,
                              void *context, ckpt_resumed *resumed, ckpt_restore **report)
{
    CKPT_TRY(settle(manager, report));
    CKPT_REQUIRE(restore);
    struct resuming resuming = {
        .manager = manager, .wanted = step, .restore = restore, .context = context};
    return restore_step(&resuming, step == CKPT_NO_STEP ? CKPT_OK : ckpt__manager_check_step(step),
                        resumed, report);
}

struct target {
    ckpt_checkpoint *checkpoint;
    const ckpt_restore_options *options;
};

static int restore_target(void *context, int64_t step, const char *path, ckpt_reader *reader,
                          ckpt_restore **report)
{
    (void)step, (void)path;
    const struct target *target = context;
    return ckpt_checkpoint_restore_from(target->checkpoint, reader, target->options, report);
}

int ckpt_manager_restore_latest(ckpt_manager *manager, ckpt_checkpoint *checkpoint,
                                const ckpt_restore_options *options, ckpt_resumed *resumed,
                                ckpt_restore **report)
{
    CKPT_TRY(settle(manager, report));
    struct target target = {checkpoint, options};
    struct resuming resuming = {
        .manager = manager, .wanted = CKPT_NO_STEP, .restore = restore_target, .context = &target};
    return restore_step(&resuming, ckpt__manager_check_group(manager, checkpoint), resumed, report);
}

int ckpt_manager_restore(ckpt_manager *manager, ckpt_checkpoint *checkpoint, int64_t step,
                         const ckpt_restore_options *options, ckpt_restore **report)
{
    CKPT_TRY(settle(manager, report));
    struct target target = {checkpoint, options};
    struct resuming resuming = {
        .manager = manager, .wanted = step, .restore = restore_target, .context = &target};
    int status = ckpt__manager_check_step(step);
    if (status == CKPT_OK)
        status = ckpt__manager_check_group(manager, checkpoint);
    return restore_step(&resuming, status, NULL, report);
}
