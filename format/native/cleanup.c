#include "format/native/cleanup.h"

#include "format/native/file_names.h"
#include "format/native/native.h"

#include <time.h>

struct choice {
    const ckpt__save_id *only, *except;
    uint32_t seconds; /* for which a file must have lain untouched */
};

static bool is_untouched(const char *folder, const char *name, uint32_t seconds)
{
    char *path;
    struct stat about;
    if (ckpt__path_join(folder, name, &path) != CKPT_OK)
        return false;
    int status = ckpt__path_examine(path, &about);
    free(path);
    if (status != CKPT_OK)
        return false;
    /* A new hard link to an old file changes only the second of these. */
    time_t touched = about.st_nlink > 1 ? CKPT_MAX(about.st_mtime, about.st_ctime) : about.st_mtime;
    return time(NULL) - touched > (time_t)seconds;
}

static bool is_chosen(const char *folder, const char *name, struct choice choice)
{
    ckpt__save_id id;
    return ckpt__is_save_file(name, &id) &&
           (!choice.only || strcmp(id.text, choice.only->text) == 0) &&
           (!choice.except || strcmp(id.text, choice.except->text) != 0) &&
           (!choice.seconds || is_untouched(folder, name, choice.seconds));
}

static int remove_file(const char *folder, const char *name)
{
    int error = ckpt__remove_in(folder, name);
    return error ? ckpt__fail_errno(CKPT_ERR_IO, error, "cannot remove %s/%s", folder, name)
                 : CKPT_OK;
}

/* Goes on past failures, and returns the first. */
static int remove_chosen(const char *folder, struct choice choice)
{
    ckpt__listing listing = {0};
    ckpt__error first = {0};
    ckpt__error_keep(&first, ckpt__folder_list(folder, &listing));
    for (size_t i = 0; i < listing.names.count; i++)
        if (is_chosen(folder, listing.names.items[i], choice))
            ckpt__error_keep(&first, remove_file(folder, listing.names.items[i]));
    ckpt__listing_clear(&listing);
    return ckpt__error_raise(&first);
}

static void remove_quietly(const char *folder, struct choice choice)
{
    ckpt__error before = {0};
    ckpt__error_keep(&before, CKPT_ERR_STATE);
    remove_chosen(folder, choice);
    ckpt__error_raise(&before);
}

void ckpt__remove_files_of_save(const char *folder, ckpt__save_id id)
{
    remove_quietly(folder, (struct choice){.only = &id});
}

void ckpt__remove_leftovers(const char *folder, const ckpt__save_id *kept, uint32_t seconds)
{
    remove_quietly(folder, (struct choice){.except = kept, .seconds = CKPT_MAX(seconds, 1)});
}

static void remove_if_ours(const char *folder, const char *name)
{
    ckpt__save_id id;
    if (ckpt__is_save_file(name, &id))
        ckpt__remove_in(folder, name);
}

void ckpt__remove_catalog_files(const char *folder, const ckpt__catalog *catalog)
{
    for (size_t i = 0; i < catalog->files.count; i++)
        remove_if_ours(folder, catalog->files.items[i].name);
    for (size_t i = 0; i < catalog->attachments.count; i++)
        remove_if_ours(folder, strrchr(catalog->attachments.items[i].path, '/') + 1);
}

int ckpt__delete_checkpoint(const char *folder)
{
    ckpt__source *source = NULL;
    int status = ckpt__native_open(folder, &source);
    ckpt__source_release(source);
    if (status != CKPT_OK && status != CKPT_ERR_DAMAGED && status != CKPT_ERR_LIMIT)
        return status;
    CKPT_TRY(remove_file(folder, CKPT__MANIFEST_NAME));
    /* Otherwise a loss of power could bring the manifest back without its files. */
    CKPT_TRY(ckpt__folder_sync(folder));
    CKPT_TRY(remove_chosen(folder, (struct choice){0}));
    ckpt__folder_unmake(folder, 1);
    return CKPT_OK;
}
