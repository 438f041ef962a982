/* Telling the files that a save wrote from other programs', where no intact manifest lists them. */
#pragma once

#include "format/native/file_names.h"

typedef struct ckpt__save_file {
    const char *name;
    ckpt__save_id id;
    ckpt__file_role role;
    uint64_t size;
    int64_t modified;
} ckpt__save_file;

typedef struct ckpt__save_files {
    CKPT_VECTOR(ckpt__save_file) found; /* attachments first */
    ckpt__listing listing;
} ckpt__save_files;

/* Finds the regular files in a folder that saves can be shown to have written, except those of the
 * save `skipped`, which may be NULL. Such a file has exactly the name that a save gives, and its
 * save is vouched for by one of its data files or by its draft.
 *
 * To remove them, go in order: an attachment on its own shows nothing. */
int ckpt__save_files_find(const char *folder, const ckpt__save_id *skipped, ckpt__save_files *out);
void ckpt__save_files_clear(ckpt__save_files *files);

/* Whether a manifest.json that cannot be parsed is a damaged one of ours. `text` ends in a zero
 * byte, and is empty if the file was too large to read. */
int ckpt__is_our_damaged_manifest(const char *folder, const char *text, size_t size, bool *out);
