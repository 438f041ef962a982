/* Removing files from a checkpoint's folder. Only files that a save could have made are touched. */
#pragma once

#include "format/source/catalog.h"
#include "format/storage/folder.h"

enum {
    CKPT__DEFAULT_LEFTOVER_SECONDS = 3600
};

/* These three do what they can, since what stays harms no checkpoint. They leave the message alone.
 */

void ckpt__remove_files_of_save(const char *folder, ckpt__save_id id);

/* Removes the files that a catalog names. */
void ckpt__remove_catalog_files(const char *folder, const ckpt__catalog *catalog);

/* Removes the files that have lain untouched for `seconds`, except those of the save `kept`, which
 * may be NULL. */
void ckpt__remove_leftovers(const char *folder, const ckpt__save_id *kept, uint32_t seconds);

/* Removes the manifest, syncs that, and then removes the other files and the folder. */
int ckpt__delete_checkpoint(const char *folder);
