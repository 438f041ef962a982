#include "libckpt/manager/examine.h"

#include "base/text.h"
#include "format/native/base_place.h"
#include "format/native/file_names.h"
#include "format/native/native.h"
#include "format/storage/file.h"
#include "libckpt/manager/metrics.h"
#include "libckpt/manager/order.h"

struct look {
    ckpt__candidate *candidate;
    ckpt__listed *step;
    const char *manifest;
    bool had_manifest;
    ckpt__listing files;
    ckpt__source *source;
};

int ckpt__listed_copy_details(ckpt__arena *arena, ckpt__listed *step)
{
    ckpt_metric *metrics;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, metrics, step->info.metric_count));
    for (size_t i = 0; i < step->info.metric_count; i++) {
        metrics[i].value = step->info.metrics[i].value;
        CKPT_TRY(ckpt__arena_text(arena, step->info.metrics[i].name, &metrics[i].name));
    }
    step->info.metrics = metrics;
    CKPT_TRY(ckpt__arena_text(arena, step->info.problem, &step->info.problem));
    CKPT_TRY(ckpt__arena_text(arena, step->info.base, &step->info.base));
    return ckpt__arena_text(arena, step->abandons, &step->abandons);
}

static int check_file(struct look *look, const char *path, uint64_t size)
{
    ckpt__save_id id;
    ckpt__facts facts;
    const char *name = ckpt__path_name(path);
    if (!ckpt__is_save_file(name, &id) || strcmp(id.text, look->step->id.text) != 0)
        look->step->id = (ckpt__save_id){0};
    if (ckpt__listing_examine(&look->files, name, &facts) == CKPT_OK &&
        facts.kind == CKPT__IS_FILE && facts.size == size)
        return CKPT_OK;
    return ckpt__path_expect_size(path, size);
}

static int check_files(struct look *look, const ckpt__catalog *catalog)
{
    if (catalog->files.count > 0)
        ckpt__is_save_file(catalog->files.items->name, &look->step->id);
    for (size_t i = 0; i < catalog->files.count; i++)
        CKPT_TRY(check_file(look, catalog->files.items[i].path, catalog->files.items[i].size));
    for (size_t i = 0; i < catalog->attachments.count; i++)
        CKPT_TRY(check_file(look, catalog->attachments.items[i].path,
                            catalog->attachments.items[i].size));
    return CKPT_OK;
}

static bool has_other_saves(const struct look *look)
{
    ckpt__save_id id;
    for (size_t i = 0; i < look->files.names.count; i++)
        if (ckpt__is_save_file(look->files.names.items[i], &id) &&
            strcmp(id.text, look->step->id.text) != 0)
            return true;
    return false;
}

static void take_record(const ckpt__step_record *record, ckpt__listed *step)
{
    step->unplaced = false;
    step->managed = record->present;
    step->renamed = record->number != step->info.number;
    step->inherited = record->inherited;
    memcpy(step->run.text, record->run, sizeof step->run.text);
    step->info.sequence = record->sequence;
    step->info.time_ms = record->time_ms;
}

static int describe_base(struct look *look)
{
    const ckpt__base_record *base = ckpt__base_record_of(look->source);
    ckpt__listed *step = look->step;
    char *path;
    if (!base)
        return ckpt__checkpoint_id(look->source, &step->data_id);
    step->base_number = ckpt__starts_with(base->path, "../") && !step->linked
                            ? ckpt__step_number(base->path + strlen("../"))
                            : CKPT_NO_STEP;
    CKPT_TRY(step->base_number == CKPT_NO_STEP
                 ? ckpt__base_place(look->source, &path)
                 : ckpt__path_follow(step->info.path, base->path, &path));
    int status = ckpt__arena_text(&look->candidate->arena, path, &step->info.base);
    free(path);
    return status;
}

static int describe(struct look *look)
{
    ckpt__listed *step = look->step;
    ckpt__arena *arena = &look->candidate->arena;
    const ckpt__catalog *catalog = &look->source->catalog;
    const ckpt__step_record *record = &ckpt__native_manifest(look->source)->step;
    ckpt_metric *metrics;
    CKPT_TRY(ckpt__metrics_parse(&record->metrics, arena, &metrics));
    CKPT_TRY(describe_base(look));
    take_record(record, step);
    step->abandons = ckpt__dictionary_get(&catalog->annotations, CKPT__ABANDONED_KEY);
    step->info.metrics = metrics;
    step->info.metric_count = record->metrics.pairs.count;
    step->info.variable_count = catalog->entries.count;
    step->info.stored_bytes = step->manifest.size;
    for (size_t i = 0; i < catalog->files.count; i++)
        step->info.stored_bytes += catalog->files.items[i].size;
    for (size_t i = 0; i < catalog->attachments.count; i++)
        step->info.stored_bytes += catalog->attachments.items[i].size;
    CKPT_TRY(ckpt__listed_copy_details(arena, step));
    CKPT_TRY(check_files(look, catalog));
    step->littered = has_other_saves(look);
    return CKPT_OK;
}

/* Gives the facts of the manifest too, from the same listing. */
static bool has_all_files(const ckpt__listed *known, ckpt__facts *manifest)
{
    ckpt__listing files = {0};
    bool listed = ckpt__folder_list(known->info.path, &files) == CKPT_OK &&
                  ckpt__listing_examine(&files, CKPT__MANIFEST_NAME, manifest) == CKPT_OK;
    uint64_t bytes = listed ? manifest->size : 0;
    for (size_t i = 0; listed && i < files.names.count; i++) {
        const char *name = files.names.items[i];
        ckpt__save_id id;
        ckpt__facts facts;
        if (ckpt__is_save_file(name, &id) && strcmp(id.text, known->id.text) == 0 &&
            ckpt__listing_examine(&files, name, &facts) == CKPT_OK)
            bytes += facts.size;
    }
    ckpt__listing_clear(&files);
    return listed && bytes == known->info.stored_bytes;
}

/* A step that is a link, or that has become one, is read anew each time. */
static bool reuse_known(struct look *look)
{
    const ckpt__listed *known = look->candidate->known;
    const char *path = look->step->info.path;
    ckpt__facts now;
    if (!known || known->linked || look->step->linked)
        return false;
    bool found = known->watched ? has_all_files(known, &now)
                                : ckpt__examine_name(look->manifest, &now) == CKPT_OK;
    if (!found || !ckpt__is_unchanged(&known->manifest, &now))
        return false;
    *look->step = *known;
    look->step->watched = false;
    look->step->info.path = path;
    look->step->info.flags = 0;
    return true;
}

/* On an object store, the one listing gives the facts of all the step's files. */
static int read_step(struct look *look, const ckpt__listing *folder)
{
    ckpt__listed *step = look->step;
    ckpt__facts facts;
    CKPT_TRY(ckpt__listing_examine(folder, look->candidate->name, &facts));
    step->linked = facts.kind == CKPT__IS_LINK;
    if (reuse_known(look))
        return CKPT_OK;
    CKPT_TRY(ckpt__folder_list(step->info.path, &look->files));
    look->candidate->found = look->files.names.count ? CKPT__FOUND_NOTHING : CKPT__FOUND_EMPTY;
    CKPT_TRY(ckpt__listing_examine(&look->files, CKPT__MANIFEST_NAME, &step->manifest));
    if (step->manifest.kind == CKPT__IS_LINK) {
        step->linked = true;
        CKPT_TRY(ckpt__examine(look->manifest, &step->manifest));
    }
    look->had_manifest = true;
    CKPT_TRY(ckpt__native_open(step->info.path, &look->source));
    return describe(look);
}

static int note_problem(ckpt__arena *arena, ckpt__listed *step, int status)
{
    bool damaged =
        status == CKPT_ERR_DAMAGED || status == CKPT_ERR_LIMIT || status == CKPT_ERR_FORMAT;
    if (step->unplaced)
        step->managed = status != CKPT_ERR_FORMAT;
    step->info.flags = damaged ? CKPT_STEP_DAMAGED : CKPT_STEP_UNREADABLE;
    step->status = damaged ? CKPT_ERR_DAMAGED : status;
    step->system = ckpt_last_errno();
    return ckpt__arena_text(arena, ckpt_last_error(), &step->info.problem);
}

/* A manifest that cannot be read just now claims a run that is nobody's. */
static void find_claim(const struct look *look)
{
    static const char key[] = ",\"run\":\"";
    ckpt__run_name *claim = &look->step->claim;
    const size_t digits = sizeof claim->text - 1;
    ckpt__buffer text = {0};
    int status = ckpt__file_load(look->manifest, look->step->manifest.size, &text);
    const char *at = status == CKPT_OK ? memmem(text.items, text.count, key, strlen(key)) : NULL;
    if (at && strspn(at + strlen(key), "0123456789abcdef") == digits)
        memcpy(claim->text, at + strlen(key), digits);
    else if (status != CKPT_OK)
        memset(claim->text, '?', digits);
    ckpt__buffer_clear(&text);
}

static int conclude(struct look *look, int status)
{
    ckpt__candidate *candidate = look->candidate;
    if (status == CKPT_ERR_MEMORY || status == CKPT_ERR_CANCELLED)
        return status;
    if (status != CKPT_ERR_NOT_FOUND) {
        candidate->found = CKPT__FOUND_STEP;
        CKPT_TRY(status == CKPT_OK ? CKPT_OK : note_problem(&candidate->arena, look->step, status));
        if (status == CKPT_ERR_DAMAGED && look->had_manifest && look->step->unplaced)
            find_claim(look);
        return CKPT_OK;
    }
    if (look->step->linked)
        candidate->found = CKPT__FOUND_BROKEN_LINK;
    else if (has_other_saves(look))
        candidate->found = CKPT__FOUND_ORPHANS;
    return CKPT_OK;
}

/* Files also go missing when a step is deleted or replaced under the reader. */
static bool was_overtaken(const struct look *look, int status)
{
    return look->had_manifest && (status == CKPT_ERR_DAMAGED || status == CKPT_ERR_NOT_FOUND) &&
           ckpt__has_changed(look->manifest, &look->step->manifest);
}

int ckpt__examine_candidate(const ckpt__listing *folder, ckpt__candidate *candidate)
{
    const ckpt_step_info named = candidate->step.info;
    const char *manifest;
    int status = CKPT_OK;
    CKPT_TRY(ckpt__arena_join(&candidate->arena, named.path, "/" CKPT__MANIFEST_NAME, &manifest));
    for (bool again = true; again;) {
        struct look look = {.candidate = candidate, .step = &candidate->step, .manifest = manifest};
        candidate->step = (ckpt__listed){.info = named, .unplaced = true};
        candidate->found = CKPT__FOUND_NOTHING;
        status = read_step(&look, folder);
        again = was_overtaken(&look, status);
        if (!again)
            status = conclude(&look, status);
        ckpt__listing_clear(&look.files);
        ckpt__source_release(look.source);
    }
    return status;
}
