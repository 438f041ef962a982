#include "format/foreign/common/staging.h"

#include "base/text.h"

#include <fnmatch.h>
#include <stdio.h>
#include <time.h>

#define TEMPORARY_START ".ckpt-export-"

enum {
    LEFTOVER_SECONDS = 3600
};

static bool is_temporary(const char *name)
{
    int length = 0;
    sscanf(name, TEMPORARY_START "%*16[0-9a-f]-%*10[0-9].tmp%n", &length);
    return length > 0 && name[length] == '\0';
}

/* The temporary files of exports that were killed long ago. They go before anything is written,
 * since they may be what fills the disk. */
static void remove_leftovers(const char *folder)
{
    ckpt__listing listing = {0};
    ckpt__facts facts;
    bool listed = ckpt__folder_list(folder, &listing) == CKPT_OK;
    for (size_t i = 0; listed && i < listing.names.count; i++) {
        const char *name = listing.names.items[i];
        if (is_temporary(name) && ckpt__listing_examine(&listing, name, &facts) == CKPT_OK &&
            facts.kind == CKPT__IS_FILE && time(NULL) - facts.modified > LEFTOVER_SECONDS)
            ckpt__discard(folder, name);
    }
    ckpt__listing_clear(&listing);
}

int ckpt__staging_begin(ckpt__staging *staging, ckpt__export *request)
{
    char *folder;
    staging->request = request;
    staging->name = ckpt__path_name(request->path);
    staging->renames = ckpt__can_rename(request->path);
    staging->id = ckpt__new_save_id();
    CKPT_TRY(ckpt__path_parent(request->path, &folder));
    int status = ckpt__arena_text(&staging->arena, folder, &staging->folder);
    free(folder);
    CKPT_TRY(status);
    CKPT_TRY(ckpt__stage_claim(staging, staging->name, NULL));
    if (staging->renames)
        remove_leftovers(staging->folder);
    return ckpt__folder_make(staging->folder, &staging->folders_made);
}

int ckpt__stage_path(ckpt__staging *staging, const char *name, const char **out)
{
    const char *path = staging->request->path;
    return ckpt__arena_format(&staging->arena, out, "%.*s%s", (int)(staging->name - path), path,
                              name);
}

int ckpt__stage_claim(ckpt__staging *staging, const char *name, bool *found)
{
    const char *path;
    ckpt__facts facts;
    CKPT_TRY(ckpt__stage_path(staging, name, &path));
    int status = ckpt__examine(path, &facts);
    if (found)
        *found = status == CKPT_OK;
    if (status != CKPT_OK)
        return status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status;
    if (facts.kind != CKPT__IS_FILE)
        return ckpt__fail(CKPT_ERR_IO, "cannot replace %s: it is %s", path,
                          facts.kind == CKPT__IS_FOLDER ? "a folder" : "not a regular file");
    if (!staging->request->overwrite)
        return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists", path);
    return CKPT_PUSH(&staging->claimed, ckpt__path_name(path));
}

int ckpt__stage_retire(ckpt__staging *staging, const char *name)
{
    if (!ckpt__is_file_name(name))
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_text(&staging->arena, name, &name));
    return CKPT_PUSH(&staging->retired, name);
}

int ckpt__stage_is_free(ckpt__staging *staging, const char *name, bool *out)
{
    const char *path;
    ckpt__facts facts;
    CKPT_TRY(ckpt__stage_path(staging, name, &path));
    int status = ckpt__examine(path, &facts);
    *out = status == CKPT_ERR_NOT_FOUND;
    for (size_t i = 0; *out && i < staging->retired.count; i++)
        *out = strcmp(staging->retired.items[i], name) != 0;
    return status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status;
}

static bool is_claimed(const ckpt__staging *staging, const char *name)
{
    for (size_t i = 0; i < staging->claimed.count; i++)
        if (strcmp(staging->claimed.items[i], name) == 0)
            return true;
    return false;
}

int ckpt__stage_file(ckpt__staging *staging, const char *name, ckpt__new_file *plan)
{
    CKPT_TRY(ckpt__arena_text(&staging->arena, name, &name));
    const char *first_name = name;
    if (staging->renames)
        CKPT_TRY(ckpt__arena_format(&staging->arena, &first_name, TEMPORARY_START "%s-%zu.tmp",
                                    staging->id.text, staging->files.count));
    else
        staging->placed = staging->files.count;
    CKPT_TRY(ckpt__stage_path(staging, first_name, &plan->path));
    plan->job = staging->request->job;
    plan->replace = !staging->renames && is_claimed(staging, name);
    /* If the file that lists the others may yet appear, they must stay. */
    if (strcmp(name, staging->name) == 0 || ckpt__ends_with(name, ".index.json"))
        plan->in_doubt = &staging->visible;
    return CKPT_PUSH(&staging->files, (ckpt__staged){.name = name, .temporary = plan->path});
}

int ckpt__stage_create(ckpt__staging *staging, const char *name, uint64_t size,
                       ckpt__batching batching, ckpt__file *out)
{
    ckpt__new_file plan = {.size = size, .batching = batching};
    CKPT_TRY(ckpt__stage_file(staging, name, &plan));
    return ckpt__file_create_as(out, &plan);
}

static int measure_files(ckpt__staging *staging)
{
    staging->request->stored_bytes = 0;
    for (size_t i = 0; i < staging->files.count; i++) {
        ckpt__facts facts;
        CKPT_TRY(ckpt__examine(staging->files.items[i].temporary, &facts));
        staging->request->stored_bytes += facts.size;
        staging->files.items[i].number = facts.number;
    }
    return CKPT_OK;
}

/* A network file system may report a failure for a rename that took place. */
static int rename_next(ckpt__staging *staging, bool replace)
{
    const ckpt__staged *file = &staging->files.items[staging->placed];
    const char *path;
    CKPT_TRY(ckpt__stage_path(staging, file->name, &path));
    ckpt__error error = {0};
    ckpt__error_keep(&error, ckpt__rename(file->temporary, path, replace));
    if (error.status != CKPT_OK) {
        ckpt__facts facts;
        int status = ckpt__examine(path, &facts);
        staging->visible = status == CKPT_ERR_IO && staging->placed + 1 == staging->files.count;
        if (status != CKPT_OK || facts.number != file->number)
            return ckpt__error_raise(&error);
        ckpt__discard(staging->folder, ckpt__path_name(file->temporary)); /* if it was a link */
    }
    staging->placed++;
    return CKPT_OK;
}

static bool is_staged(const ckpt__staging *staging, const char *name)
{
    for (size_t i = 0; i < staging->files.count; i++)
        if (strcmp(staging->files.items[i].name, name) == 0)
            return true;
    return false;
}

static int remove_old(const ckpt__staging *staging, const char *name)
{
    return ckpt__prefix_error(ckpt__remove(staging->folder, name), "cannot remove the old %s",
                              name);
}

/* An old file at the destination itself hides a new index until it goes. */
static int uncover(ckpt__staging *staging)
{
    if (is_staged(staging, staging->name) || staging->claimed.count == 0 ||
        strcmp(staging->claimed.items[0], staging->name) != 0)
        return CKPT_OK;
    CKPT_TRY(ckpt__folder_sync(staging->folder));
    return remove_old(staging, staging->name);
}

/* An old file under another claimed name would outlive its own side files. */
static int remove_claimed(ckpt__staging *staging)
{
    bool removed = false;
    for (size_t i = 0; i < staging->claimed.count; i++) {
        const char *name = staging->claimed.items[i];
        if (is_staged(staging, name) || strcmp(name, staging->name) == 0)
            continue;
        CKPT_TRY(remove_old(staging, name));
        removed = true;
    }
    return removed ? ckpt__folder_sync(staging->folder) : CKPT_OK;
}

/* A file that stays only takes up room, so it is no reason to fail. */
static void remove_retired(ckpt__staging *staging)
{
    for (size_t i = 0; i < staging->retired.count; i++) {
        const char *name = staging->retired.items[i];
        if (!is_staged(staging, name) && ckpt__remove(staging->folder, name) != CKPT_OK)
            ckpt__catalog_warn(staging->request->warnings, "cannot remove the old file %s: %s",
                               name, ckpt_last_error());
    }
}

static int rename_all(ckpt__staging *staging)
{
    while (staging->placed + 1 < staging->files.count)
        CKPT_TRY(
            rename_next(staging, is_claimed(staging, staging->files.items[staging->placed].name)));
    if (staging->placed > 0)
        CKPT_TRY(ckpt__folder_sync(staging->folder));
    return rename_next(staging, staging->request->overwrite);
}

/* An export that was killed may have had other shards, or an id in its files' names. */
static bool is_stale_upload(void *context, const char *name, int64_t idle_seconds)
{
    const ckpt__staging *staging = context;
    size_t stem = (size_t)(strrchr(staging->name, '.') - staging->name);
    bool side_file = strncmp(name, staging->name, stem) == 0 &&
                     (fnmatch("-[0-9a-f]*-of-[0-9]*.safetensors", name + stem, FNM_PATHNAME) == 0 ||
                      fnmatch(".onnx.*data", name + stem, FNM_PATHNAME) == 0);
    return idle_seconds > LEFTOVER_SECONDS &&
           (side_file || is_staged(staging, name) || strcmp(name, staging->name) == 0);
}

int ckpt__staging_commit(ckpt__staging *staging)
{
    staging->visible = !staging->renames;
    CKPT_TRY(measure_files(staging));
    if (staging->renames)
        CKPT_TRY(rename_all(staging));
    CKPT_TRY(uncover(staging)); /* the commit point is this or the rename */
    staging->visible = true;
    if (ckpt__folder_sync(staging->folder) != CKPT_OK || remove_claimed(staging) != CKPT_OK)
        return ckpt__prefix_error(CKPT_ERR_NOT_DURABLE,
                                  "%s is written, but not yet safely in place",
                                  staging->request->path);
    remove_retired(staging);
    ckpt__discard_uploads(staging->folder, is_stale_upload, staging);
    return CKPT_OK;
}

void ckpt__staging_clear(ckpt__staging *staging)
{
    ckpt__watch watch = {.brief = true};
    ckpt__watch_begin(&watch);
    for (size_t i = staging->files.count; !staging->visible && i-- > 0;) {
        const ckpt__staged *file = &staging->files.items[i];
        if (i < staging->placed && is_claimed(staging, file->name))
            continue; /* the old one is gone */
        if (i < staging->placed)
            ckpt__discard(staging->folder, file->name);
        else if (staging->renames)
            ckpt__discard(staging->folder, ckpt__path_name(file->temporary));
    }
    ckpt__watch_end(&watch);
    if (!staging->visible && staging->folders_made > 0)
        ckpt__folder_unmake(staging->folder, staging->folders_made);
    CKPT_CLEAR(&staging->files);
    CKPT_CLEAR(&staging->claimed);
    CKPT_CLEAR(&staging->retired);
    ckpt__arena_clear(&staging->arena);
}
