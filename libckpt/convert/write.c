/* Puts a conversion's view together, and writes it. */
#include "libckpt/convert/conversion.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/foreign/formats.h"
#include "format/native/dependents.h"
#include "libckpt/convert/unread.h"
#include "libckpt/save/save.h"

enum {
    /* Each worker holds about 16 MiB, and four more wait for the disk. */
    MOST_THREADS_UNASKED = 3
};

/* Two names are one variable's if every source says so. */
static bool have_same_holders(const ckpt_conversion *conversion, const ckpt__choice *a,
                              const ckpt__choice *b)
{
    const ckpt__holder *holders = conversion->holders.items;
    bool same = a->holder_count == b->holder_count;
    for (size_t x = a->first_holder, y = b->first_holder; same && x != CKPT__NONE;
         x = holders[x].next, y = holders[y].next)
        same = holders[x].input == holders[y].input && holders[x].entry == holders[y].entry;
    return same;
}

static int gather_names(const ckpt_conversion *conversion, ckpt__passage *passage, bool *done)
{
    const ckpt__choice *choice = passage->choice, *sibling;
    size_t aliases =
        ckpt__part_entry(ckpt__holder_value(conversion, choice->first_holder))->alias_count;
    CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, passage->names, aliases + 1));
    for (size_t i = 0; (sibling = ckpt__choice_sibling(conversion, choice, i)); i++) {
        if (!sibling->new_name || !have_same_holders(conversion, choice, sibling))
            continue;
        passage->names[passage->name_count++] = sibling->new_name;
        done[sibling - conversion->choices.items] = true;
    }
    return CKPT_OK;
}

/* A wide choice of floats to narrow easily takes in a counter or a random state. */
static int warn_of_rounding(ckpt__draft *draft, const ckpt__passage *passage)
{
    ckpt_dtype from = ckpt__part_entry(passage->origin)->dtype, to = passage->joined.dtype;
    ckpt_dtype_class was = ckpt_dtype_classify(from);
    if ((was != CKPT_CLASS_SIGNED && was != CKPT_CLASS_UNSIGNED) ||
        ckpt_dtype_classify(to) != CKPT_CLASS_FLOAT || ckpt_dtype_size(to) > ckpt_dtype_size(from))
        return CKPT_OK;
    return ckpt__catalog_warn(&draft->conversion->report,
                              "%s is cast from %s to %s, which rounds large integers",
                              passage->choice->name, ckpt_dtype_name(from), ckpt_dtype_name(to));
}

static int pass_variable(ckpt__draft *draft, ckpt__passage *passage, bool *done)
{
    CKPT_TRY(gather_names(draft->conversion, passage, done));
    if (draft->options.flags & CKPT_CONVERT_TIED_ONCE)
        passage->name_count = 1;
    CKPT_TRY(ckpt__passage_join(draft, passage));
    CKPT_TRY(warn_of_rounding(draft, passage));
    CKPT_TRY(ckpt__passage_arrange(draft, passage));
    return ckpt__passage_add(draft, passage);
}

static int pass_variables(ckpt__draft *draft)
{
    const ckpt_conversion *conversion = draft->conversion;
    bool *done;
    int status = CKPT_ALLOC(done, conversion->choices.count + 1);
    for (size_t i = 0; i < conversion->choices.count && status == CKPT_OK; i++) {
        ckpt__passage passage = {.choice = &conversion->choices.items[i]};
        if (passage.choice->new_name && !done[i])
            status = pass_variable(draft, &passage, done);
        ckpt__arena_clear(&passage.arena);
    }
    free(done);
    return status;
}

static size_t count_source_devices(const ckpt__draft *draft)
{
    const ckpt_conversion *conversion = draft->conversion;
    size_t most = 1;
    if (conversion->concatenates || draft->options.flags & CKPT_CONVERT_PER_REPLICA)
        return conversion->inputs.count;
    for (size_t i = 0; i < conversion->holders.count; i++)
        most = CKPT_MAX(most, ckpt__part_entry(ckpt__holder_value(conversion, i))->replicas);
    return most;
}

/* An export replaces one file, or the shards of an index. */
static int find_dependents(ckpt__draft *draft, ckpt__dependents *out)
{
    const char *index;
    CKPT_TRY(ckpt__arena_join(&draft->beside.arena, draft->path, ".index.json", &index));
    CKPT_TRY(ckpt__dependents_of(draft->path, out));
    return out->deltas.count ? CKPT_OK : ckpt__dependents_of(index, out);
}

static int export_and_warn(ckpt__draft *draft, ckpt__export *request)
{
    ckpt__dependents dependents = {0};
    int status = request->overwrite ? find_dependents(draft, &dependents) : CKPT_OK;
    if (status == CKPT_OK)
        status = ckpt__export_source(draft->view, request);
    if (ckpt__save_committed(status))
        ckpt__dependents_warn(&dependents, true);
    ckpt__dependents_clear(&dependents);
    return status;
}

static int export_view(ckpt__draft *draft, const ckpt_save_options *save)
{
    const ckpt__catalog *catalog = &draft->view->catalog;
    ckpt__export request = {.path = draft->path,
                            .overwrite = save->flags & CKPT_SAVE_OVERWRITE,
                            .compression = save->compression,
                            .max_shard_bytes = draft->options.max_shard_bytes,
                            .function = draft->options.function,
                            .beside = &draft->beside,
                            .job = &draft->job,
                            .warnings = &draft->conversion->report};
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    double started = ckpt__seconds();
    for (size_t i = 0; i < catalog->entries.count; i++)
        draft->job.total += ckpt__entry_total_bytes(&catalog->entries.items[i]);
    stats.variables = catalog->entries.count;
    stats.bytes = draft->job.total;
    if (draft->options.flags & CKPT_CONVERT_PUBLISH)
        CKPT_TRY(ckpt__draft_warn_if_hidden(draft));
    CKPT_TRY(export_and_warn(draft, &request));
    stats.stored_bytes = request.stored_bytes;
    stats.seconds = ckpt__seconds() - started;
    ckpt__report_stats(save, &stats);
    return CKPT_OK;
}

static int check_options(const ckpt_convert_options *options)
{
    CKPT_TRY(ckpt__check_flags(
        options->flags, CKPT_CONVERT_PER_REPLICA | CKPT_CONVERT_TIED_ONCE | CKPT_CONVERT_PUBLISH,
        "ckpt_convert_options"));
    if (options->device_count > CKPT_MAX_COMPONENTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "%u devices; the limit is %d", options->device_count,
                          CKPT_MAX_COMPONENTS);
    if ((unsigned)options->remap > CKPT_REMAP_LIST)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown remap %d", (int)options->remap);
    if (options->remap == CKPT_REMAP_LIST)
        CKPT_REQUIRE(options->remap_list);
    return CKPT_OK;
}

static int name_published_file(ckpt__draft *draft)
{
    if (ckpt__ends_with(draft->path, ".safetensors"))
        return CKPT_OK;
    if (ckpt__is_export_path(draft->path))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "a model is published to a folder or a .safetensors file, not to %s",
                          draft->path);
    const char *name =
        ckpt__ends_with(draft->path, "/") ? "model.safetensors" : "/model.safetensors";
    return ckpt__arena_join(&draft->beside.arena, draft->path, name, &draft->path);
}

static int write_draft(ckpt__draft *draft, const ckpt_convert_options *options)
{
    ckpt_save_options save;
    CKPT_TRY(CKPT_IMPORT(ckpt_convert_options, &draft->options, options));
    CKPT_TRY(ckpt__import_save_options(&save, draft->options.save));
    CKPT_TRY(check_options(&draft->options));
    if (draft->options.flags & CKPT_CONVERT_PUBLISH)
        CKPT_TRY(name_published_file(draft));
    const char *path = draft->path;
    if (save.threads == 0)
        save.threads = (uint32_t)CKPT_MIN(ckpt__job_threads(&draft->job), MOST_THREADS_UNASKED);
    draft->job = ckpt__save_job(&save);
    draft->exporting = ckpt__is_export_path(path);
    if (draft->exporting && save.base)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "only a checkpoint folder can be a delta, so %s cannot have a base",
                          path);
    draft->source_devices = count_source_devices(draft);
    CKPT_TRY(ckpt__view_new(&draft->view));
    CKPT_TRY(ckpt__draft_carry(draft));
    CKPT_TRY(pass_variables(draft));
    if (!draft->exporting || ckpt__ends_with(path, ".onnx"))
        CKPT_TRY(ckpt__draft_rebind_functions(draft));
    return draft->exporting ? export_view(draft, &save)
                            : ckpt__save_source(draft->view, draft->step, path, &save);
}

int ckpt_conversion_write(ckpt_conversion *conversion, const char *path,
                          const ckpt_convert_options *options)
{
    CKPT_REQUIRE(conversion);
    CKPT_REQUIRE(path);
    ckpt__catalog_clear(&conversion->report);
    if (!*path)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path is empty");
    char *accepted;
    CKPT_TRY(ckpt__path_accept(path, &accepted));
    ckpt__draft draft = {.conversion = conversion, .path = accepted};
    int status = write_draft(&draft, options);
    free(accepted);
    ckpt__source_release(draft.view);
    ckpt__catalog_clear(&draft.beside);
    CKPT_CLEAR(&draft.feeds);
    CKPT_CLEAR(&draft.cpus);
    return status;
}
