#include "libckpt/save/save.h"

#include "base/clock.h"
#include "format/native/cleanup.h"
#include "format/native/data_file.h"
#include "format/native/dependents.h"
#include "format/native/manifest/dataset_paths.h"
#include "libckpt/save/declaration.h"
#include "libckpt/save/delta.h"
#include "libckpt/save/orders.h"

int ckpt__import_save_options(ckpt_save_options *ours, const ckpt_save_options *theirs)
{
    CKPT_TRY(CKPT_IMPORT(ckpt_save_options, ours, theirs));
    CKPT_TRY(ckpt__check_flags(ours->flags,
                               CKPT_SAVE_OVERWRITE | CKPT_SAVE_BUFFERED_IO | CKPT_SAVE_TRUST_COPIES,
                               "ckpt_save_options"));
    if (ours->stats)
        CKPT_TRY(CKPT_EXPORT(ckpt_save_stats, ours->stats, &CKPT_SAVE_STATS()));
    if (ours->base && !*ours->base)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path of the base is empty");
    if (ours->base)
        CKPT_TRY(ckpt__check_delta_compression(ours->compression));
    return ckpt__check_compression(ours->compression);
}

ckpt__job ckpt__save_job(const ckpt_save_options *options)
{
    return (ckpt__job){.threads = options->threads,
                       .buffered_io = options->flags & CKPT_SAVE_BUFFERED_IO,
                       .progress = options->progress,
                       .progress_context = options->progress_context};
}

static ckpt__commit commit_for(const char *path, const ckpt_save_options *options)
{
    return (ckpt__commit){.folder = path,
                          .overwrite = options->flags & CKPT_SAVE_OVERWRITE,
                          .leftover_seconds = options->leftover_seconds};
}

void ckpt__report_stats(const ckpt_save_options *options, const ckpt_save_stats *stats)
{
    if (options->stats)
        CKPT_EXPORT(ckpt_save_stats, options->stats, stats);
}

struct saving {
    ckpt__save *save;
    ckpt__job job;
    ckpt__buffer message, orders;
    ckpt__writing writing;
    ckpt__delta delta;
    bool all_came;

    /* Rank 0's. */
    ckpt__rank_messages heard, answers;
    ckpt__assignment assignment;
    ckpt__commit commit;
    ckpt__dependents dependents; /* of the checkpoint that it replaces */
};

static int plan(struct saving *saving)
{
    ckpt__assignment *assignment = &saving->assignment;
    CKPT_TRY(ckpt__assignment_join(assignment, &saving->heard, saving->save->inventory));
    ckpt__rank_messages_clear(&saving->heard);
    CKPT_TRY(ckpt__assignment_balance(assignment));
    CKPT_TRY(ckpt__name_datasets(&assignment->catalog));
    if (saving->commit.overwrite)
        CKPT_TRY(ckpt__dependents_of(saving->commit.folder, &saving->dependents));
    CKPT_TRY(ckpt__commit_begin(&saving->commit));
    return ckpt__put_orders(assignment, saving->commit.id, &saving->answers);
}

static int write_share(struct saving *saving)
{
    ckpt__save *save = saving->save;
    ckpt__writing *writing = &saving->writing;
    CKPT_TRY(
        ckpt__take_orders(&saving->orders, save->inventory, &saving->job, writing, &save->stats));
    save->id = writing->id;
    for (size_t i = 0; save->on_taken && i < writing->orders.count; i++) {
        ckpt__order *order = &writing->orders.items[i];
        order->exposed = ckpt__inventory_exposes(save->inventory, order->part, order->name);
    }
    if (save->on_orders)
        CKPT_TRY(save->on_orders(save->context, writing));
    CKPT_TRY(ckpt__delta_match(&saving->delta, writing));
    CKPT_TRY(ckpt__writing_run(writing, &saving->job));
    if (save->inventory->checks_last)
        CKPT_TRY(ckpt__copies_digest(save->inventory, writing, &saving->job));
    save->stats.bytes = writing->bytes;
    save->stats.stored_bytes = writing->stored_bytes;
    save->stats.linked_bytes = writing->linked_bytes;
    ckpt__put_receipt(writing, &saving->message);
    ckpt__delta_sign(&saving->delta, &saving->message);
    ckpt__writing_clear(writing);
    return CKPT_OK;
}

static int commit(struct saving *saving)
{
    ckpt__assignment *assignment = &saving->assignment;
    CKPT_TRY(ckpt__take_receipts(assignment, &saving->heard));
    ckpt__manifest manifest = assignment->manifest;
    if (saving->save->step)
        manifest.step = *saving->save->step;
    CKPT_TRY(ckpt__delta_compare_signatures(&saving->heard));
    CKPT_TRY(ckpt__delta_record(&saving->delta, saving->save->path, &assignment->catalog,
                                &manifest.base));
    return ckpt__commit_finish(&saving->commit, &assignment->catalog, &manifest,
                               &saving->save->stats.stored_bytes);
}

/* Each collective also tells every rank of any rank's failure, so they all leave at the same one.
 */
static int run(struct saving *saving, int status)
{
    ckpt__save *save = saving->save;
    ckpt_group *group = save->group;
    bool leads = ckpt_group_rank(group) == 0;
    if (status == CKPT_OK)
        status = ckpt__delta_begin(&saving->delta, save->path);
    if (status == CKPT_OK)
        status = ckpt__declare(save->inventory, save->path, group, &saving->job, &saving->message);
    CKPT_TRY(ckpt__group_gather(group, status, &saving->message, &saving->heard));
    saving->all_came = true;
    CKPT_TRY(ckpt__group_scatter(group, leads ? plan(saving) : CKPT_OK, &saving->answers,
                                 &saving->orders));
    CKPT_TRY(ckpt__group_gather(group, write_share(saving), &saving->message, &saving->heard));
    return ckpt_group_agree(group, leads ? commit(saving) : CKPT_OK);
}

/* No rank returns until the folder is as it was. */
static int undo(struct saving *saving, int status)
{
    ckpt__error error = {0};
    ckpt__error_keep(&error, status);
    ckpt__commit_abandon(&saving->commit);
    ckpt_group_agree(saving->save->group, CKPT_OK);
    return ckpt__error_raise(&error);
}

static int attempt(ckpt__save *save, int status)
{
    struct saving saving = {
        .save = save,
        .job = ckpt__save_job(&save->options),
        .writing = {.folder = save->path,
                    .rank = ckpt_group_rank(save->group),
                    .compression = save->options.compression,
                    .previous = save->previous,
                    .on_taken = save->on_taken,
                    .context = save->context},
        .delta = {.path = save->options.base, .id = save->base_id, .kept = save->kept},
        .commit = commit_for(save->path, &save->options),
    };
    ckpt__watch watch = ckpt__job_watch(&saving.job);
    saving.commit.is_step = save->step != NULL;
    saving.commit.is_free = save->is_free;
    saving.commit.leaves_uploads = save->base_id != NULL;
    ckpt__watch_begin(&watch);
    status = run(&saving, status);
    ckpt__watch_end(&watch);
    save->committed = ckpt__save_committed(status);
    if (saving.all_came && !save->committed && status != CKPT_ERR_OUTCOME_UNKNOWN)
        status = undo(&saving, status);
    if (saving.commit.visible)
        ckpt__dependents_warn(&saving.dependents, true);
    ckpt__dependents_clear(&saving.dependents);
    ckpt__delta_clear(&saving.delta);
    ckpt__buffer_clear(&saving.message);
    ckpt__buffer_clear(&saving.orders);
    ckpt__writing_clear(&saving.writing);
    ckpt__rank_messages_clear(&saving.heard);
    ckpt__rank_messages_clear(&saving.answers);
    ckpt__assignment_clear(&saving.assignment);
    return status;
}

int ckpt__save_run(ckpt__save *save, int status)
{
    double start = ckpt__seconds();
    if (status == CKPT_OK)
        save->inventory->checks_last = save->inventory->bus && !save->on_taken;
    status = attempt(save, status);
    if (status == CKPT__COPIES_DIFFER && save->inventory) {
        save->inventory->checks_last = false;
        status = attempt(save, CKPT_OK);
    }
    save->stats.seconds = ckpt__seconds() - start;
    return status;
}

/* A save may outlast the caller's string, and the current folder. */
static int copy_base(ckpt__save *save)
{
    char *absolute;
    if (!save->options.base)
        return CKPT_OK;
    CKPT_TRY(ckpt__path_absolute(save->options.base, &absolute));
    int status =
        ckpt__arena_text(&save->inventory->source.catalog.arena, absolute, &save->options.base);
    free(absolute);
    return status;
}

int ckpt__save_prepare(ckpt__save *save, ckpt_checkpoint *checkpoint, const char *path,
                       const ckpt_save_options *options)
{
    if (!path || !*path)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path is empty");
    char *absolute;
    CKPT_TRY(ckpt__import_save_options(&save->options, options));
    CKPT_TRY(ckpt__path_absolute(path, &absolute));
    int status = ckpt__inventory_take(checkpoint, absolute, &save->inventory);
    free(absolute);
    CKPT_TRY(status);
    save->path = save->inventory->destination->path;
    save->inventory->trusts_copies = save->options.flags & CKPT_SAVE_TRUST_COPIES;
    return copy_base(save);
}

void ckpt__save_conclude(ckpt__save *save)
{
    if (!save->inventory)
        return;
    if (save->committed) {
        ckpt__inventory_committed(save->inventory, save->id);
        ckpt__report_stats(&save->options, &save->stats);
    }
    ckpt__source_release(&save->inventory->source);
    save->inventory = NULL;
    save->path = NULL;
}

int ckpt_checkpoint_save(ckpt_checkpoint *checkpoint, const char *path,
                         const ckpt_save_options *options)
{
    CKPT_REQUIRE(checkpoint);
    ckpt__save save = {.group = checkpoint->group};
    int status = ckpt__save_run(&save, ckpt__save_prepare(&save, checkpoint, path, options));
    ckpt__save_conclude(&save);
    return status;
}

int ckpt__save_source(ckpt__source *source, const ckpt__step_record *step, const char *path,
                      const ckpt_save_options *options)
{
    ckpt__save save = {.path = path, .options = *options, .step = step};
    int status = ckpt__inventory_of_source(source, path, &save.inventory);
    status = ckpt__save_run(&save, status == CKPT_OK ? copy_base(&save) : status);
    ckpt__save_conclude(&save);
    return status;
}

int ckpt_delete(const char *path)
{
    if (!path || !*path)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path is empty");
    ckpt__dependents dependents = {0};
    int status = ckpt__dependents_of(path, &dependents);
    if (status == CKPT_OK)
        status = ckpt__delete_checkpoint(path);
    if (status == CKPT_OK)
        ckpt__dependents_warn(&dependents, false);
    ckpt__dependents_clear(&dependents);
    return status;
}
