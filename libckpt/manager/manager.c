/* Opening and closing a manager, and deleting a step. */
#include "base/clock.h"
#include "base/text.h"
#include "libckpt/manager/prune.h"
#include "libckpt/manager/schedule.h"
#include "libckpt/save/delta.h"

#include <inttypes.h>

static int check_options(const ckpt_manager_options *options)
{
    CKPT_TRY(ckpt__check_flags(options->flags,
                               CKPT_MANAGER_BACKGROUND | CKPT_MANAGER_LIVE |
                                   CKPT_MANAGER_LINK_UNCHANGED | CKPT_MANAGER_READ_ONLY |
                                   CKPT_MANAGER_TRUST_PENDING,
                               "ckpt_manager_options"));
    const struct {
        const char *name;
        double value;
    } amounts[] = {{"keep_every", (double)options->keep_every},
                   {"keep_hours", options->keep_hours},
                   {"save_steps", (double)options->save_steps},
                   {"save_seconds", options->save_seconds}};
    for (size_t i = 0; i < CKPT_COUNT(amounts); i++)
        if (!(amounts[i].value >= 0))
            return ckpt__fail(CKPT_ERR_ARGUMENT, "`%s` cannot be %g", amounts[i].name,
                              amounts[i].value);
    if ((unsigned)options->best_goal > CKPT_HIGHEST)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown goal %d", (int)options->best_goal);
    if ((unsigned)options->keep_base > CKPT_KEEP_BASE_NEVER)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown `keep_base` %d", (int)options->keep_base);
    if (options->keep_base_folder && options->keep_base == CKPT_KEEP_BASE_NEVER)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "there is a `keep_base_folder`, but `keep_base` says never to keep one");
    if (options->keep_best && (!options->best_metric || !*options->best_metric))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "`keep_best` needs a `best_metric`");
    return CKPT_OK;
}

static void free_manager(ckpt_manager *manager)
{
    if (!manager)
        return;
    ckpt_saver_close(manager->saver);
    ckpt__pins_clear(&manager->pins);
    CKPT_CLEAR(&manager->history.damage);
    ckpt__arena_clear(&manager->history.arena);
    ckpt_steps_free(manager->listing);
    ckpt__kept_base_clear(&manager->kept);
    free(manager->base);
    ckpt__buffer_clear(&manager->resumed_message);
    ckpt_group_free(manager->options.group);
    free(manager->resumed_path);
    free(manager->best_metric);
    free(manager->folder);
    free(manager);
}

static int set_up_deltas(ckpt_manager *manager)
{
    ckpt_save_options *save = &manager->save_options;
    if (save->base && manager->options.full_every)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "with `full_every` the manager chooses each base, so give no `base`");
    if (save->base)
        CKPT_TRY(ckpt__path_absolute(save->base, &manager->base));
    save->base = manager->base;
    if (!manager->options.full_every && !manager->base &&
        (manager->options.keep_base == CKPT_KEEP_BASE_ALWAYS || manager->options.keep_base_folder))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "there is no base to keep: for deltas, give `full_every` or `base`");
    if (manager->options.full_every <= 1 && !manager->base)
        return CKPT_OK;
    CKPT_TRY(ckpt__check_delta_compression(save->compression));
    const char *folder = manager->options.keep_base_folder;
    manager->options.keep_base_folder = NULL;
    if (!folder)
        return CKPT_OK;
    manager->options.keep_base = CKPT_KEEP_BASE_ALWAYS;
    return ckpt__kept_base_use_folder(&manager->kept, folder);
}

static int set_up(const char *folder, const ckpt_manager_options *options, ckpt_manager **out)
{
    if (!folder || !*folder)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path is empty");
    CKPT_TRY(check_options(options));
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    ckpt_manager *manager = *out;
    manager->options = *options;
    manager->options.save = &manager->save_options;
    ckpt__group_retain(options->group);
    manager->history.rewound_to = manager->schedule.first_asked = CKPT_NO_STEP;
    manager->schedule.mark = (ckpt__mark){CKPT_NO_STEP, ckpt__seconds()};
    if (options->best_metric)
        CKPT_TRY(ckpt__copy_text(&manager->best_metric, options->best_metric));
    manager->options.best_metric = manager->best_metric;
    CKPT_TRY(ckpt__import_save_options(&manager->save_options, options->save));
    CKPT_TRY(set_up_deltas(manager));
    CKPT_TRY(ckpt__path_absolute(folder, &manager->folder));
    return ckpt_saver_new(&CKPT_SAVER_OPTIONS(.snapshot_bytes = options->snapshot_bytes),
                          &manager->saver);
}

/* Ranks that differed in these would make different collectives, or look in different places. */
static void put_settings(const ckpt_manager *manager, ckpt__buffer *out)
{
    const ckpt_manager_options *options = &manager->options;
    ckpt__put_format(
        out, "%s with flags %u, save_steps %" PRId64 ", save_seconds %g and poll_calls %" PRIu64,
        manager->folder, options->flags, options->save_steps, options->save_seconds,
        options->poll_calls);
    ckpt__put(out, "", 1);
}

static int compare_settings(ckpt_group *group, const ckpt_manager *manager, int status)
{
    ckpt__buffer mine = {0};
    ckpt__rank_messages all = {0};
    if (status == CKPT_OK)
        put_settings(manager, &mine);
    status = ckpt__group_gather(group, status, &mine, &all);
    if (status != CKPT_OK) {
        ckpt__rank_messages_clear(&all);
        return status;
    }
    for (size_t rank = 1; status == CKPT_OK && rank < all.ends.count; rank++) {
        ckpt__cursor first = ckpt__rank_messages_at(&all, 0),
                     other = ckpt__rank_messages_at(&all, rank);
        const char *expected = ckpt__take_text(&first), *found = ckpt__take_text(&other);
        if (strcmp(expected, found) != 0)
            status =
                ckpt__fail(CKPT_ERR_CONFLICT,
                           "the ranks disagree on the manager: %s on rank 0, but %s on rank %zu",
                           expected, found, rank);
    }
    ckpt__rank_messages_clear(&all);
    return ckpt_group_agree(group, status);
}

int ckpt_manager_new(const char *folder, const ckpt_manager_options *options, ckpt_manager **out)
{
    CKPT_REQUIRE(out);
    ckpt_manager_options ours;
    ckpt_manager *manager = NULL;
    ckpt_group *background;
    CKPT_TRY(CKPT_IMPORT(ckpt_manager_options, &ours, options));
    int status = set_up(folder, &ours, &manager);
    status = compare_settings(ours.group, manager, status);
    /* A group that cannot save in the background says so now, and not hours into the job. */
    if (status == CKPT_OK && ours.flags & (CKPT_MANAGER_BACKGROUND | CKPT_MANAGER_LIVE))
        status = ckpt__group_background(ours.group, &background);
    if (status != CKPT_OK) {
        free_manager(manager);
        return status;
    }
    ckpt__advise_on_rules(folder, &ours);
    *out = manager;
    return CKPT_OK;
}

int ckpt_manager_close(ckpt_manager *manager)
{
    if (!manager)
        return CKPT_OK;
    ckpt__error error = {0};
    ckpt__error_keep(&error, ckpt_manager_wait(manager));
    if (!manager->saving.active) {
        ckpt__advise_at_close(&manager->advice, manager->folder, &manager->options);
        free_manager(manager);
    }
    return ckpt__error_raise(&error);
}

int ckpt_manager_delete(ckpt_manager *manager, int64_t step)
{
    CKPT_REQUIRE(manager);
    CKPT_TRY(ckpt__manager_check_writable(manager));
    CKPT_TRY(ckpt_manager_wait(manager));
    CKPT_TRY(ckpt__manager_poll(manager, step, &(uint32_t){0}));
    CKPT_TRY(ckpt__manager_delete(manager, step));
    if (step == manager->schedule.mark.step)
        manager->schedule.mark.step = CKPT_NO_STEP;
    return CKPT_OK;
}
