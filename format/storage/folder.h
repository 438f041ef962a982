/* Paths and folders. The caller frees each `char **out`. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <sys/stat.h>

int ckpt__path_join(const char *folder, const char *name, char **out);

/* Without the slashes at its end. */
size_t ckpt__path_length(const char *path);

/* The folder that holds `path`; "." if it names none. */
int ckpt__path_parent(const char *path, char **out);

/* From the root, without "." segments or repeated and trailing slashes. Links are not resolved. */
int ckpt__path_absolute(const char *path, char **out);

/* Whether a name from a file is one plain segment, which cannot lead out of its folder. */
bool ckpt__is_file_name(const char *name);

/* Follows links. CKPT_ERR_NOT_FOUND if nothing is there. */
int ckpt__path_examine(const char *path, struct stat *out);

/* Whether two looks found one file, unchanged. */
bool ckpt__is_same_file(const struct stat *a, const struct stat *b);

/* Whether the file has gone, or changed, since an earlier look. Leaves the message alone. */
bool ckpt__path_has_changed(const char *path, const struct stat *before);

/* CKPT_ERR_DAMAGED if the file is missing, or has another size. */
int ckpt__path_expect_size(const char *path, uint64_t size);

/* Makes a folder and its missing parents, and syncs the parent of each that it made. `*made` is how
 * many it made, also on failure. */
int ckpt__folder_make(const char *path, size_t *made);

/* Removes the last `made` folders of `path`, as far as they are empty. Leaves the message alone. */
void ckpt__folder_unmake(const char *path, size_t made);

int ckpt__folder_sync(const char *path);

/* Syncs up to `levels` of the folders above one, as far as its file system goes. */
int ckpt__folder_sync_above(const char *path, size_t levels);

typedef struct ckpt__listing {
    CKPT_VECTOR(const char *) names; /* sorted, without "." and ".." */
    ckpt__arena arena;
} ckpt__listing;

int ckpt__folder_list(const char *path, ckpt__listing *out);
void ckpt__listing_clear(ckpt__listing *listing);

/* Renames in one step. Unless `replace` is set, CKPT_ERR_EXISTS if `to` is there. Where the file
 * system has neither an exclusive rename nor hard links, that check and the rename are two steps.
 */
int ckpt__rename(const char *from, const char *to, bool replace);

/* Removes a file, if it is there. Returns 0 or an errno, and leaves the message alone. */
int ckpt__remove_in(const char *folder, const char *name);

/* 16 hexadecimal digits that no other save uses, for the names of its files. */
typedef struct ckpt__save_id {
    char text[17];
} ckpt__save_id;

ckpt__save_id ckpt__new_save_id(void);
