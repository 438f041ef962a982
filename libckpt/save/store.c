#include "libckpt/save/store.h"

#include "base/clock.h"
#include "format/native/manifest/dataset_paths.h"
#include "libckpt/save/save.h"
#include "libckpt/save/writing.h"

struct storing {
    ckpt__source *source;
    ckpt__catalog catalog;
    ckpt__manifest manifest;
    ckpt__commit commit;
    ckpt__writing writing;
    ckpt__job job;
    ckpt_save_stats stats;
};

static int copy_catalog(struct storing *storing)
{
    const ckpt__catalog *from = &storing->source->catalog;
    ckpt__catalog *to = &storing->catalog;
    uint32_t position;
    CKPT_TRY(ckpt__catalog_copy_extras(to, from));
    for (size_t i = 0; i < from->devices.count; i++)
        CKPT_TRY(ckpt__catalog_device(to, from->devices.items[i], &position));
    for (size_t i = 0; i < from->entries.count; i++) {
        CKPT_TRY(ckpt__catalog_add_like(to, &from->entries.items[i]));
        to->entries.items[i].devices = from->entries.items[i].devices;
        storing->stats.diverged += from->entries.items[i].diverged;
    }
    storing->stats.variables = from->entries.count;
    return ckpt__name_datasets(to);
}

static int order_components(struct storing *storing, size_t index)
{
    const ckpt__entry *entry = &storing->catalog.entries.items[index];
    for (size_t i = 0; i < entry->layout.count; i++) {
        char path[CKPT__DATASET_PATH_BYTES];
        ckpt__order order = {{storing->source, index, i}, entry->name, .component = i};
        ckpt__dataset_path(entry, i, path);
        CKPT_TRY(ckpt__arena_text(&storing->writing.arena, path, &order.dataset));
        CKPT_TRY(CKPT_PUSH(&storing->writing.orders, order));
    }
    return CKPT_OK;
}

/* Everything goes in one file, so the entries need no lists of files. */
static int store(struct storing *storing)
{
    ckpt__writing *writing = &storing->writing;
    CKPT_TRY(copy_catalog(storing));
    for (size_t i = 0; i < storing->catalog.entries.count; i++)
        CKPT_TRY(order_components(storing, i));
    CKPT_TRY(ckpt__commit_begin(&storing->commit));
    writing->id = storing->commit.id;
    CKPT_TRY(ckpt__writing_run(writing, &storing->job));
    storing->stats.bytes = writing->bytes;
    storing->stats.stored_bytes = writing->stored_bytes;
    if (writing->files.count > 0)
        CKPT_TRY(ckpt__record_file(&storing->catalog, &storing->manifest, writing->files.items));
    return ckpt__commit_finish(&storing->commit, &storing->catalog, &storing->manifest,
                               &storing->stats.stored_bytes);
}

int ckpt__store_step(ckpt__source *source, const ckpt__step_record *step, const char *path,
                     const ckpt_save_options *options)
{
    double start = ckpt__seconds();
    ckpt_save_options ours;
    CKPT_TRY(ckpt__import_save_options(&ours, options));
    struct storing storing = {.source = source,
                              .commit = ckpt__save_commit(path, &ours),
                              .writing = {.folder = path, .compression = ours.compression},
                              .job = ckpt__save_job(&ours)};
    if (step)
        storing.manifest.step = *step;
    int status = store(&storing);
    storing.manifest.step = (ckpt__step_record){0}; /* it was borrowed */
    storing.stats.seconds = ckpt__seconds() - start;
    if (ckpt__save_committed(status))
        ckpt__report_stats(&ours, &storing.stats);
    else
        ckpt__commit_abandon(&storing.commit);
    ckpt__catalog_clear(&storing.catalog);
    ckpt__manifest_clear(&storing.manifest);
    ckpt__writing_clear(&storing.writing);
    return status;
}
