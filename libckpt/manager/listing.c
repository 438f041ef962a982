/* Reading a folder's steps, while another process may be adding and deleting them. */
#include "base/text.h"
#include "format/native/file_names.h"
#include "format/native/native.h"
#include "libckpt/manager/metrics.h"
#include "libckpt/manager/steps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define PREFIX "step-"

enum {
    RELISTINGS = 8
};

struct lister {
    const char *folder;
    const ckpt_steps *earlier;
    ckpt__index known; /* from a path to its place in `earlier` */
    ckpt__listing names;
    ckpt_steps *steps;
};

int ckpt__step_path(const char *folder, int64_t number, char **out)
{
    char name[32];
    snprintf(name, sizeof name, PREFIX "%" PRId64, number);
    return ckpt__path_join(folder, name, out);
}

/* Only the one spelling counts, so that no two folders are the same step. */
static int64_t number_in(const char *name)
{
    if (!ckpt__starts_with(name, PREFIX))
        return CKPT_NO_STEP;
    char text[32];
    int64_t number = strtoll(name + strlen(PREFIX), NULL, 10);
    snprintf(text, sizeof text, PREFIX "%" PRId64, number);
    return number >= 0 && strcmp(text, name) == 0 ? number : CKPT_NO_STEP;
}

/* Makes the step own what it has borrowed. */
static int copy_details(ckpt__arena *arena, ckpt__listed *step)
{
    ckpt_metric *metrics;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, metrics, step->info.metric_count));
    for (size_t i = 0; i < step->info.metric_count; i++) {
        metrics[i].value = step->info.metrics[i].value;
        CKPT_TRY(ckpt__arena_text(arena, step->info.metrics[i].name, &metrics[i].name));
    }
    step->info.metrics = metrics;
    return ckpt__arena_text(arena, step->abandons, &step->abandons);
}

static int check_file(const char *path, uint64_t size, ckpt__listed *step)
{
    ckpt__save_id id;
    if (!ckpt__is_save_file(strrchr(path, '/') + 1, &id) || strcmp(id.text, step->id.text) != 0)
        step->id = (ckpt__save_id){0};
    return ckpt__path_expect_size(path, size);
}

static int check_files(const ckpt__catalog *catalog, ckpt__listed *step)
{
    if (catalog->files.count > 0)
        ckpt__is_save_file(catalog->files.items->name, &step->id);
    for (size_t i = 0; i < catalog->files.count; i++)
        CKPT_TRY(check_file(catalog->files.items[i].path, catalog->files.items[i].size, step));
    for (size_t i = 0; i < catalog->attachments.count; i++)
        CKPT_TRY(check_file(catalog->attachments.items[i].path, catalog->attachments.items[i].size,
                            step));
    return CKPT_OK;
}

static int describe(ckpt__arena *arena, const ckpt__source *source, ckpt__listed *step)
{
    const ckpt__catalog *catalog = &source->catalog;
    const ckpt__step_record *recorded = &ckpt__native_manifest(source)->step;
    ckpt_metric *metrics;
    CKPT_TRY(ckpt__metrics_parse(&recorded->metrics, arena, &metrics));
    step->unplaced = false;
    step->foreign |= !recorded->present;
    step->abandons = ckpt__dictionary_get(&catalog->annotations, CKPT__ABANDONED_KEY);
    step->info.sequence = recorded->sequence;
    step->info.time_ms = recorded->time_ms;
    step->info.metrics = metrics;
    step->info.metric_count = recorded->metrics.pairs.count;
    step->info.variable_count = catalog->entries.count;
    step->info.stored_bytes = (uint64_t)step->manifest.st_size;
    for (size_t i = 0; i < catalog->files.count; i++)
        step->info.stored_bytes += catalog->files.items[i].size;
    for (size_t i = 0; i < catalog->attachments.count; i++)
        step->info.stored_bytes += catalog->attachments.items[i].size;
    CKPT_TRY(copy_details(arena, step));
    return check_files(catalog, step);
}

static int read_step(struct lister *lister, const char *manifest, ckpt__listed *step)
{
    struct stat about;
    step->unplaced = true;
    /* Pruning through a symbolic link would delete another folder's step. */
    step->foreign = lstat(step->info.path, &about) == 0 && S_ISLNK(about.st_mode);
    CKPT_TRY(ckpt__path_examine(manifest, &step->manifest));
    size_t at = ckpt__index_find(&lister->known, step->info.path);
    const ckpt__listed *known = at == CKPT__NONE ? NULL : &lister->earlier->steps.items[at];
    if (known && ckpt__is_same_file(&known->manifest, &step->manifest)) {
        const char *path = step->info.path;
        *step = *known;
        step->info.path = path;
        step->info.flags = 0;
        return copy_details(&lister->steps->arena, step);
    }
    ckpt__source *source = NULL;
    int status = ckpt__native_open(step->info.path, &source);
    if (status == CKPT_OK)
        status = describe(&lister->steps->arena, source, step);
    ckpt__source_release(source);
    return status;
}

static int note_problem(ckpt__arena *arena, ckpt__listed *step, int status)
{
    bool damaged =
        status == CKPT_ERR_DAMAGED || status == CKPT_ERR_LIMIT || status == CKPT_ERR_FORMAT;
    step->foreign |= status == CKPT_ERR_FORMAT;
    step->info.flags = damaged ? CKPT_STEP_DAMAGED : CKPT_STEP_UNREADABLE;
    step->status = damaged ? CKPT_ERR_DAMAGED : status;
    step->system = ckpt_last_errno();
    return ckpt__arena_text(arena, ckpt_last_error(), &step->info.problem);
}

/* Files also go missing when a step is deleted or replaced under the reader. */
static bool was_overtaken(int status, const char *manifest, const ckpt__listed *step)
{
    bool had_manifest = S_ISREG(step->manifest.st_mode);
    return (status == CKPT_ERR_DAMAGED || (status == CKPT_ERR_NOT_FOUND && had_manifest)) &&
           ckpt__path_has_changed(manifest, &step->manifest);
}

static int add_step(struct lister *lister, const char *name, int64_t number)
{
    ckpt_steps *steps = lister->steps;
    const char *path, *manifest;
    CKPT_TRY(ckpt__arena_format(&steps->arena, &path, "%s/%s",
                                lister->folder[1] ? lister->folder : "", name));
    CKPT_TRY(ckpt__arena_format(&lister->names.arena, &manifest, "%s/" CKPT__MANIFEST_NAME, path));
    ckpt__listed step;
    int status;
    do {
        step = (ckpt__listed){.info = {.number = number, .path = path}};
        status = read_step(lister, manifest, &step);
    } while (was_overtaken(status, manifest, &step));
    if (status == CKPT_ERR_MEMORY)
        return status;
    if (status == CKPT_ERR_NOT_FOUND)
        return step.foreign ? CKPT_OK : CKPT_PUSH(&steps->unfinished, path);
    if (status != CKPT_OK)
        CKPT_TRY(note_problem(&steps->arena, &step, status));
    return CKPT_PUSH(&steps->steps, step);
}

static int compare_commits(const void *first, const void *second)
{
    const ckpt__listed *a = first, *b = second;
    if (a->unplaced != b->unplaced)
        return CKPT_COMPARE(a->unplaced, b->unplaced);
    if (a->info.sequence != b->info.sequence)
        return CKPT_COMPARE(a->info.sequence, b->info.sequence);
    if (a->info.time_ms != b->info.time_ms)
        return CKPT_COMPARE(a->info.time_ms, b->info.time_ms);
    return CKPT_COMPARE(a->info.number, b->info.number);
}

void ckpt__put_abandoned(ckpt__buffer *text, const ckpt__listed *step)
{
    ckpt__put_format(text, "%s%" PRId64 ":%" PRId64, text->count ? " " : "", step->info.number,
                     step->info.sequence);
}

static bool is_listed_in(const char *abandons, const ckpt__listed *step)
{
    char word[48];
    int length =
        snprintf(word, sizeof word, "%" PRId64 ":%" PRId64, step->info.number, step->info.sequence);
    for (const char *at = abandons; at && (at = strstr(at, word)); at++)
        if ((at == abandons || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

static void mark_abandoned(ckpt_steps *steps)
{
    const ckpt__listed *newest = NULL;
    int64_t lowest = INT64_MAX; /* of the later commits */
    for (size_t i = steps->steps.count; i-- > 0;) {
        ckpt__listed *step = &steps->steps.items[i];
        if (step->unplaced)
            continue;
        if (step->info.number > lowest || (newest && is_listed_in(newest->abandons, step)))
            step->info.flags |= CKPT_STEP_ABANDONED;
        else
            lowest = step->info.number;
        newest = newest ? newest : step;
    }
}

static int list_once(struct lister *lister)
{
    ckpt__listing_clear(&lister->names);
    lister->steps->steps.count = lister->steps->unfinished.count = 0;
    int status = ckpt__folder_list(lister->folder, &lister->names);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt_last_errno() == ENOENT ? CKPT_OK : CKPT_ERR_IO;
    CKPT_TRY(status);
    for (size_t i = 0; i < lister->names.names.count; i++) {
        const char *name = lister->names.names.items[i];
        int64_t number = number_in(name);
        if (number != CKPT_NO_STEP)
            CKPT_TRY(add_step(lister, name, number));
    }
    return CKPT_OK;
}

/* A writer deletes a step only after committing a newer one, but a listing can miss both: the one
 * before its commit, and the other after its deletion. That must not look like a fresh start. */
static bool may_be_stale(const ckpt_steps *steps)
{
    return steps->steps.count == 0 && steps->unfinished.count > 0;
}

static int list(struct lister *lister, int64_t afresh)
{
    for (size_t i = 0; lister->earlier && i < lister->earlier->steps.count; i++) {
        const ckpt__listed *step = &lister->earlier->steps.items[i];
        if (!step->info.problem && step->info.number != afresh)
            CKPT_TRY(ckpt__index_put(&lister->known, step->info.path, i));
    }
    CKPT_TRY(CKPT_ALLOC(lister->steps, 1));
    ckpt_steps *steps = lister->steps;
    CKPT_TRY(list_once(lister));
    for (int tries = 0; tries < RELISTINGS && may_be_stale(steps); tries++)
        CKPT_TRY(list_once(lister));
    ckpt__sort(steps->steps.items, steps->steps.count, sizeof *steps->steps.items, compare_commits);
    mark_abandoned(steps);
    return CKPT_OK;
}

int ckpt__steps_read(const char *folder, const ckpt_steps *earlier, int64_t afresh,
                     ckpt_steps **out)
{
    struct lister lister = {.folder = folder, .earlier = earlier};
    int status = list(&lister, afresh);
    ckpt__index_clear(&lister.known);
    ckpt__listing_clear(&lister.names);
    if (status != CKPT_OK)
        ckpt_steps_free(lister.steps);
    else
        *out = lister.steps;
    return status;
}
