#include "format/native/cleanup.h"

#include "format/native/native.h"
#include "format/native/ownership.h"

#include <string.h>
#include <time.h>

int ckpt__refuse_link(const char *folder, const char *action)
{
    ckpt__facts facts;
    char *target;
    if (!ckpt__can_rename(folder)) /* only a file system has links */
        return CKPT_OK;
    CKPT_TRY(ckpt__examine_name(folder, &facts));
    if (facts.kind != CKPT__IS_LINK)
        return CKPT_OK;
    CKPT_TRY(ckpt__path_resolve(folder, &target));
    int status = ckpt__fail(CKPT_ERR_ARGUMENT,
                            "refusing to %s %s through the symbolic link %s. Give that path "
                            "itself, or remove the link",
                            action, target, folder);
    free(target);
    return status;
}

void ckpt__remove_files_of_save(const char *folder, ckpt__save_id id)
{
    ckpt__error message = {0};
    ckpt__listing listing = {0};
    ckpt__save_id found;
    ckpt__error_keep(&message, CKPT_ERR_STATE);
    ckpt__folder_list(folder, &listing);
    for (size_t i = 0; i < listing.names.count; i++)
        if (ckpt__is_save_file(listing.names.items[i], &found) && strcmp(found.text, id.text) == 0)
            ckpt__discard(folder, listing.names.items[i]);
    ckpt__listing_clear(&listing);
    ckpt__error_raise(&message);
}

/* Attachments come first, as in ckpt__save_files. NULL past the last. */
static const char *catalog_file_name(const ckpt__catalog *catalog, size_t index)
{
    if (index < catalog->attachments.count)
        return ckpt__path_name(catalog->attachments.items[index].path);
    index -= catalog->attachments.count;
    return index < catalog->files.count ? catalog->files.items[index].name : NULL;
}

/* Goes on past failures, and keeps the first. */
static void remove_named(const char *folder, const ckpt__catalog *catalog, ckpt__error *first)
{
    ckpt__save_id id;
    const char *name;
    for (size_t i = 0; (name = catalog_file_name(catalog, i)); i++)
        if (ckpt__is_save_file(name, &id))
            ckpt__error_keep(first, ckpt__remove(folder, name));
}

void ckpt__remove_catalog_files(const char *folder, const ckpt__catalog *catalog)
{
    ckpt__error message = {0};
    ckpt__error_keep(&message, CKPT_ERR_STATE);
    remove_named(folder, catalog, &message);
    ckpt__error_raise(&message);
}

struct leftovers {
    ckpt__save_files files;
    ckpt__source *checkpoint;
    ckpt__index named; /* by its manifest */
    ckpt__index busy;  /* the ids of saves whose files are still arriving */
};

/* The manifest is read after the listing, so a save that commits in between keeps its files. */
static int find_leftovers(struct leftovers *leftovers, const char *folder,
                          const ckpt__save_id *kept)
{
    ckpt__save_files *files = &leftovers->files;
    const char *name;
    size_t count = 0;
    CKPT_TRY(ckpt__save_files_find(folder, kept, files));
    if (files->found.count == 0)
        return CKPT_OK;
    int status = ckpt__native_open(folder, &leftovers->checkpoint);
    if (status == CKPT_ERR_IO || status == CKPT_ERR_MEMORY)
        return status;
    if (status != CKPT_OK) {
        bool absent = status == CKPT_ERR_NOT_FOUND &&
                      !ckpt__listing_has(&files->listing, CKPT__MANIFEST_NAME);
        files->found.count = absent ? files->found.count : 0;
        return CKPT_OK;
    }
    for (size_t i = 0; (name = catalog_file_name(&leftovers->checkpoint->catalog, i)); i++)
        CKPT_TRY(ckpt__index_put(&leftovers->named, name, i));
    for (size_t i = 0; i < files->found.count; i++)
        if (ckpt__index_find(&leftovers->named, files->found.items[i].name) == CKPT__NONE)
            files->found.items[count++] = files->found.items[i];
    files->found.count = count;
    return CKPT_OK;
}

static void leftovers_clear(struct leftovers *leftovers)
{
    ckpt__index_clear(&leftovers->named);
    ckpt__index_clear(&leftovers->busy);
    ckpt__source_release(leftovers->checkpoint);
    ckpt__save_files_clear(&leftovers->files);
}

static bool is_stale(int64_t modified, uint32_t seconds)
{
    return time(NULL) - modified > (int64_t)CKPT_MAX(seconds, 1);
}

/* `mv` and `rsync -a` give each file its old time once it is whole, and may bring the manifest
 * last. So one fresh file speaks for all of its save's, even under rsync's hidden temporary name.
 */
static int find_busy(struct leftovers *leftovers, uint32_t seconds)
{
    ckpt__listing *listing = &leftovers->files.listing;
    for (size_t i = 0; i < listing->names.count; i++) {
        const char *name = listing->names.items[i], *dash = strchr(name, '-'), *id;
        const size_t digits = sizeof(ckpt__save_id) - 1;
        ckpt__facts facts;
        if (!dash || strspn(dash + 1, "0123456789abcdef") != digits)
            continue;
        int status = ckpt__listing_examine(listing, name, &facts);
        if (status == CKPT_OK && is_stale(facts.modified, seconds))
            continue;
        CKPT_TRY(ckpt__arena_format(&listing->arena, &id, "%.*s", (int)digits, dash + 1));
        CKPT_TRY(ckpt__index_put(&leftovers->busy, id, i));
    }
    return CKPT_OK;
}

void ckpt__remove_leftovers(const char *folder, const ckpt__save_id *kept, uint32_t seconds)
{
    ckpt__error message = {0};
    struct leftovers leftovers = {0};
    ckpt__error_keep(&message, CKPT_ERR_STATE);
    bool found = find_leftovers(&leftovers, folder, kept) == CKPT_OK &&
                 leftovers.files.found.count > 0 && ckpt__refuse_link(folder, "clean") == CKPT_OK &&
                 find_busy(&leftovers, seconds) == CKPT_OK;
    for (size_t i = 0; found && i < leftovers.files.found.count; i++) {
        const ckpt__save_file *file = &leftovers.files.found.items[i];
        if (is_stale(file->modified, seconds) &&
            ckpt__index_find(&leftovers.busy, file->id.text) == CKPT__NONE)
            ckpt__discard(folder, file->name);
    }
    leftovers_clear(&leftovers);
    ckpt__error_raise(&message);
}

int ckpt__measure_leftovers(const char *folder, uint64_t *files, uint64_t *bytes)
{
    struct leftovers leftovers = {0};
    int status = find_leftovers(&leftovers, folder, NULL);
    *files = status == CKPT_OK ? leftovers.files.found.count : 0;
    *bytes = 0;
    for (size_t i = 0; i < *files; i++)
        *bytes += leftovers.files.found.items[i].size;
    leftovers_clear(&leftovers);
    return status;
}

/* Goes on past failures, and returns the first. `checkpoint` is NULL if it was damaged. */
static int remove_files(const char *folder, const ckpt__source *checkpoint)
{
    ckpt__save_files others = {0};
    ckpt__error first = {0};
    if (checkpoint)
        remove_named(folder, &checkpoint->catalog, &first);
    ckpt__error_keep(&first, ckpt__save_files_find(folder, NULL, &others));
    for (size_t i = 0; i < others.found.count; i++)
        ckpt__error_keep(&first, ckpt__remove(folder, others.found.items[i].name));
    ckpt__save_files_clear(&others);
    /* On an object store, a folder goes with its last file. */
    return first.status == CKPT_ERR_NOT_FOUND ? CKPT_OK : ckpt__error_raise(&first);
}

static int delete_checkpoint(const char *folder, ckpt__source **checkpoint)
{
    int status = ckpt__native_open(folder, checkpoint);
    if (status != CKPT_OK && status != CKPT_ERR_DAMAGED && status != CKPT_ERR_LIMIT)
        return status;
    CKPT_TRY(ckpt__refuse_link(folder, "delete"));
    CKPT_TRY(ckpt__remove(folder, CKPT__MANIFEST_NAME));
    /* Otherwise a loss of power could bring the manifest back without its files. */
    CKPT_TRY(ckpt__folder_sync(folder));
    CKPT_TRY(remove_files(folder, *checkpoint));
    ckpt__folder_unmake(folder, 1);
    return CKPT_OK;
}

int ckpt__delete_checkpoint(const char *path)
{
    char *folder;
    CKPT_TRY(ckpt__path_accept(path, &folder));
    ckpt__source *checkpoint = NULL;
    int status = delete_checkpoint(folder, &checkpoint);
    ckpt__source_release(checkpoint);
    free(folder);
    return status;
}
