/* Removing files from a checkpoint's folder. Only what a save can be shown to have written is
 * touched, and never through a symbolic link to the folder. */
#pragma once

#include "format/source/catalog.h"
#include "format/storage/folder.h"

enum {
    CKPT__DEFAULT_LEFTOVER_SECONDS = 3600
};

/* CKPT_ERR_ARGUMENT if the folder is a symbolic link. `action` is a verb for the message. */
int ckpt__refuse_link(const char *folder, const char *action);

/* These three do what they can, since what stays harms no checkpoint. They leave the message alone.
 */

/* For a save of this process, whose id no other file can have. */
void ckpt__remove_files_of_save(const char *folder, ckpt__save_id id);

/* Removes the files that a catalog names. */
void ckpt__remove_catalog_files(const char *folder, const ckpt__catalog *catalog);

/* Leftovers are the files of saves that the folder's manifest does not name. Beside a manifest that
 * cannot be read there are none. This removes those that have lain untouched for `seconds`, and is
 * quicker if it is told of a save that is `kept`. */
void ckpt__remove_leftovers(const char *folder, const ckpt__save_id *kept, uint32_t seconds);

/* Counts them, however new they are. */
int ckpt__measure_leftovers(const char *folder, uint64_t *files, uint64_t *bytes);

/* Removes the manifest, syncs that, and then removes the other files and the folder. */
int ckpt__delete_checkpoint(const char *path);
