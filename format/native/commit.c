#include "format/native/commit.h"

#include "base/text.h"
#include "format/native/cleanup.h"
#include "format/native/file_names.h"
#include "format/native/native.h"
#include "format/source/attachment.h"
#include "format/source/stream.h"

static int check_contents(const ckpt__commit *commit, const ckpt__listing *listing)
{
    const char *stranger = NULL;
    for (size_t i = 0; i < listing->names.count; i++) {
        const char *name = listing->names.items[i];
        ckpt__save_id id;
        if (strcmp(name, CKPT__MANIFEST_NAME) == 0)
            return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists", commit->folder);
        if (!stranger && *name != '.' && !ckpt__is_save_file(name, &id))
            stranger = name;
    }
    if (stranger)
        return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists, and holds '%s'", commit->folder,
                          stranger);
    return CKPT_OK;
}

/* A manifest.json that is a link to nothing, as in a dataset whose files have not been fetched. */
static int refuse_unfetched(const char *folder)
{
    ckpt__facts facts;
    char *path;
    if (!ckpt__can_rename(folder))
        return CKPT_OK;
    CKPT_TRY(ckpt__path_join(folder, CKPT__MANIFEST_NAME, &path));
    int status = ckpt__examine_name(path, &facts);
    if (status == CKPT_OK && facts.kind == CKPT__IS_LINK)
        status = ckpt__fail(CKPT_ERR_FORMAT,
                            "refusing to replace %s, a symbolic link that leads nowhere", path);
    free(path);
    return status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status;
}

/* A link that is older than the checkpoint is how the user put the path on another disk. One that
 * was made to the finished checkpoint, or that leads to a manager's step, is only a second name. */
static int refuse_second_name(const char *folder, const ckpt__source *old)
{
    ckpt__facts link, manifest;
    char *path;
    if (!ckpt__can_rename(folder))
        return CKPT_OK;
    CKPT_TRY(ckpt__examine_name(folder, &link));
    if (link.kind != CKPT__IS_LINK)
        return CKPT_OK;
    CKPT_TRY(ckpt__path_join(folder, CKPT__MANIFEST_NAME, &path));
    int status = ckpt__examine_name(path, &manifest);
    free(path);
    CKPT_TRY(status);
    bool moved =
        old && !ckpt__native_manifest(old)->step.present && link.changed < manifest.changed;
    return moved ? CKPT_OK : ckpt__refuse_link(folder, "replace");
}

/* Opens the checkpoint that is being replaced, if it can be read, and checks that it may be. */
static int open_old(const char *folder, ckpt__source **out)
{
    int status = ckpt__native_open(folder, out);
    if (status == CKPT_ERR_FORMAT)
        return ckpt__prefix_error(status, "refusing to replace a file of another program");
    if (status == CKPT_ERR_IO || status == CKPT_ERR_MEMORY || status == CKPT_ERR_CANCELLED)
        return status;
    return status == CKPT_ERR_NOT_FOUND
               ? refuse_unfetched(folder)
               : refuse_second_name(folder, status == CKPT_OK ? *out : NULL);
}

static uint32_t leftover_seconds(const ckpt__commit *commit)
{
    return commit->leftover_seconds ? commit->leftover_seconds : CKPT__DEFAULT_LEFTOVER_SECONDS;
}

static void remove_leftovers(const ckpt__commit *commit, const ckpt__save_id *kept)
{
    ckpt__remove_leftovers(commit->folder, kept, leftover_seconds(commit));
}

/* `path` starts with the name of this checkpoint, or of one beside it. Another job's save is given
 * at least the default time. */
static bool is_stale_upload(void *context, const char *path, int64_t idle_seconds)
{
    const ckpt__commit *commit = context;
    const char *own = ckpt__path_name(commit->folder), *name = strchr(path, '/');
    ckpt__save_id id;
    if (!name || strchr(++name, '/') || !ckpt__is_save_file(name, &id))
        return false;
    bool ours = commit->is_step || (ckpt__starts_with(path, own) && path + strlen(own) + 1 == name);
    return idle_seconds > leftover_seconds(commit) &&
           (ours || idle_seconds > CKPT__DEFAULT_LEFTOVER_SECONDS);
}

/* A save that was killed during its uploads leaves no name in any listing, so nothing else would
 * lead back to its folder. */
static void abort_stale_uploads(const ckpt__commit *commit)
{
    char *parent;
    if (ckpt__path_parent(commit->folder, &parent) != CKPT_OK)
        return;
    ckpt__discard_uploads(parent, is_stale_upload, (void *)commit);
    free(parent);
}

/* Stale leftovers go before anything is written, since they may be what fills the disk. */
static void make_room(const ckpt__commit *commit, const ckpt__source *old)
{
    ckpt__save_id id;
    bool known = old && old->catalog.files.count > 0 &&
                 ckpt__is_save_file(old->catalog.files.items->name, &id);
    char *target = NULL;
    /* A link that may lead to the checkpoint's replacement may lead to its leftovers too. */
    if (old && ckpt__can_rename(commit->folder))
        ckpt__path_resolve(commit->folder, &target);
    ckpt__remove_leftovers(target ? target : commit->folder, known ? &id : NULL,
                           leftover_seconds(commit));
    free(target);
}

static int prepare_destination(const ckpt__commit *commit)
{
    ckpt__facts facts;
    int status = ckpt__examine(commit->folder, &facts);
    if (status != CKPT_OK)
        return status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status;
    if (facts.kind != CKPT__IS_FOLDER)
        return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists, and is not a folder",
                          commit->folder);
    ckpt__listing listing = {0};
    ckpt__source *old = NULL;
    if (commit->overwrite)
        status = open_old(commit->folder, &old);
    else if ((status = ckpt__folder_list(commit->folder, &listing)) == CKPT_OK)
        status = check_contents(commit, &listing);
    if (status == CKPT_OK)
        make_room(commit, old);
    ckpt__listing_clear(&listing);
    ckpt__source_release(old);
    return status;
}

int ckpt__commit_begin(ckpt__commit *commit)
{
    if (!*commit->folder)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path is empty");
    if (!commit->is_free)
        CKPT_TRY(prepare_destination(commit));
    commit->id = ckpt__new_save_id();
    return ckpt__folder_make(commit->folder, &commit->made);
}

struct finishing {
    ckpt__commit *commit;
    ckpt__catalog *catalog;
    ckpt__buffer text;
    ckpt__file file;
    ckpt__source *old;
};

static int write_piece(void *file, const void *bytes, size_t size, uint64_t offset)
{
    return ckpt__file_write(file, bytes, size, offset);
}

static int write_attachment(struct finishing *finishing, size_t number)
{
    ckpt__attachment *attachment = &finishing->catalog->attachments.items[number];
    ckpt__attachment copy = {attachment->kind, attachment->name, .hashed = true};
    CKPT_TRY(ckpt__arena_format(
        &finishing->catalog->arena, &copy.path, "%s/%s", finishing->commit->folder,
        ckpt__attachment_file_name(finishing->commit->id, number, attachment).text));
    CKPT_TRY(ckpt__file_create_as(&finishing->file,
                                  &(ckpt__new_file){.path = copy.path, .size = attachment->size}));
    CKPT_TRY(
        ckpt__attachment_stream(attachment, write_piece, &finishing->file, &copy.hash, &copy.size));
    *attachment = copy;
    return ckpt__file_finish(&finishing->file);
}

static int check_listed(const ckpt__commit *commit, const ckpt__catalog *catalog,
                        ckpt__listing *listing)
{
    int status = ckpt__folder_list(commit->folder, listing);
    CKPT_TRY(status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status);
    /* This leaves little time for a race on a store that ignores the commit's condition. */
    if (!commit->overwrite && ckpt__listing_has(listing, CKPT__MANIFEST_NAME))
        return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists", commit->folder);
    for (size_t i = 0; i < catalog->files.count; i++) {
        ckpt__facts facts;
        const char *name = catalog->files.items[i].name;
        bool found = ckpt__listing_has(listing, name);
        CKPT_TRY(found ? ckpt__listing_examine(listing, name, &facts) : CKPT_OK);
        if (ckpt__file_check(name, found ? &facts : NULL, catalog->files.items[i].size, NULL))
            return ckpt__prefix_error(
                CKPT_ERR_IO, "cannot commit %s (all ranks must share one store)", commit->folder);
    }
    return CKPT_OK;
}

/* One request, however many ranks there are. */
static int require_every_object(const ckpt__commit *commit, const ckpt__catalog *catalog)
{
    ckpt__listing listing = {0};
    int status = check_listed(commit, catalog, &listing);
    ckpt__listing_clear(&listing);
    return status;
}

static int require_every_file(const char *folder, const ckpt__catalog *catalog)
{
    for (size_t i = 0; i < catalog->files.count; i++) {
        char *path;
        CKPT_TRY(ckpt__path_join(folder, catalog->files.items[i].name, &path));
        int status = ckpt__file_confirm(path, catalog->files.items[i].size);
        free(path);
        if (status == CKPT_ERR_DAMAGED)
            return ckpt__prefix_error(CKPT_ERR_IO,
                                      "cannot commit (all ranks must share one file system)");
        CKPT_TRY(status);
    }
    return CKPT_OK;
}

/* The names of the files must be durable before a manifest that needs them can be. A folder that
 * was there may have been made by a save that died before it could sync the parent. */
static int sync_names(const ckpt__commit *commit)
{
    CKPT_TRY(ckpt__folder_sync(commit->folder));
    return commit->made > 0 ? CKPT_OK : ckpt__folder_sync_above(commit->folder, 1);
}

static int check_before_commit(void *context)
{
    struct finishing *finishing = context;
    const ckpt__commit *commit = finishing->commit;
    CKPT_TRY(ckpt__is_remote(commit->folder)
                 ? require_every_object(commit, finishing->catalog)
                 : require_every_file(commit->folder, finishing->catalog));
    CKPT_TRY(sync_names(commit));
    return commit->overwrite ? open_old(commit->folder, &finishing->old) : CKPT_OK;
}

static int publish_manifest(struct finishing *finishing)
{
    ckpt__commit *commit = finishing->commit;
    ckpt__file_name draft = ckpt__draft_manifest_name(commit->id);
    ckpt__publication manifest = {.folder = commit->folder,
                                  .name = CKPT__MANIFEST_NAME,
                                  .draft = draft.text,
                                  .bytes = finishing->text.items,
                                  .size = finishing->text.count,
                                  .replace = commit->overwrite,
                                  .check = check_before_commit,
                                  .context = finishing};
    int status = ckpt__publish(&manifest);
    commit->visible = manifest.visible;
    if (status == CKPT_ERR_EXISTS)
        return ckpt__fail(status, "%s already exists: another save committed there first",
                          commit->folder);
    if (status == CKPT_ERR_NOT_DURABLE)
        return ckpt__prefix_error(status, "the checkpoint may not survive a loss of power");
    return status;
}

static int finish(struct finishing *finishing, const ckpt__manifest *manifest)
{
    const ckpt__commit *commit = finishing->commit;
    for (size_t i = 0; i < finishing->catalog->attachments.count; i++)
        CKPT_TRY(write_attachment(finishing, i));
    CKPT_TRY(ckpt__manifest_print(finishing->catalog, manifest, &finishing->text));
    finishing->catalog->folder = commit->folder;
    CKPT_TRY(publish_manifest(finishing));
    if (finishing->old)
        ckpt__remove_catalog_files(commit->folder, &finishing->old->catalog);
    bool remote = ckpt__is_remote(commit->folder);
    if (remote && !commit->leaves_uploads)
        abort_stale_uploads(commit);
    if (!remote && commit->made == 0)
        remove_leftovers(commit, &commit->id);
    return CKPT_OK;
}

int ckpt__commit_finish(ckpt__commit *commit, ckpt__catalog *catalog,
                        const ckpt__manifest *manifest, uint64_t *stored_bytes)
{
    struct finishing finishing = {.commit = commit, .catalog = catalog};
    int status = finish(&finishing, manifest);
    *stored_bytes += finishing.text.count;
    for (size_t i = 0; i < catalog->attachments.count; i++)
        *stored_bytes += catalog->attachments.items[i].size;
    ckpt__buffer_clear(&finishing.text);
    ckpt__file_close(&finishing.file);
    ckpt__source_release(finishing.old);
    return status;
}

void ckpt__commit_abandon(const ckpt__commit *commit)
{
    if (commit->visible || !*commit->id.text)
        return;
    ckpt__watch watch = {.brief = true};
    ckpt__watch_begin(&watch);
    ckpt__remove_files_of_save(commit->folder, commit->id);
    ckpt__watch_end(&watch);
    ckpt__folder_unmake(commit->folder, commit->made);
}
