/* Operations on names: examining, listing, publishing, cloning and removing. Each goes to the
 * backend of its path's scheme. The caller frees each `char **out`. */
#pragma once

#include "base/index.h"
#include "base/memory.h"
#include "format/storage/facts.h"
#include "format/storage/path.h"

/* Follows links. CKPT_ERR_NOT_FOUND if nothing is there. */
int ckpt__examine(const char *path, ckpt__facts *out);

/* The same, but a link is reported as one, even if the path ends in "/" or "/.". */
int ckpt__examine_name(const char *path, ckpt__facts *out);

/* Whether two looks found one file, unchanged. */
bool ckpt__is_unchanged(const ckpt__facts *a, const ckpt__facts *b);

/* Whether the file has gone, or changed, since an earlier look. Leaves the message alone. */
bool ckpt__has_changed(const char *path, const ckpt__facts *before);

/* Whether two paths lead to one file or folder. CKPT_ERR_NOT_FOUND if either leads to none. */
int ckpt__is_same_place(const char *a, const char *b, bool *out);

/* A name that is too long to exist is not an error here. */
int ckpt__path_exists(const char *path, bool *out);

/* Fails with CKPT_ERR_NOT_FOUND, as opening a path that leads to nothing does. */
int ckpt__fail_absent(const char *path);

/* CKPT_ERR_DAMAGED if the file is missing, or has another size. */
int ckpt__path_expect_size(const char *path, uint64_t size);

/* The absolute path without links. CKPT_ERR_NOT_FOUND if it has links to follow, and leads nowhere.
 */
int ckpt__path_resolve(const char *path, char **out);

/* An object store has no folders, so there the next four do nothing. */

/* Makes a folder and its missing parents, and syncs the parent of each that it made. `*made` is how
 * many it made, also on failure. Storage that can only be read is refused here, and a new folder
 * whose name is probably a mistake gets a warning. */
int ckpt__folder_make(const char *path, size_t *made);

/* Removes the last `made` folders of `path`, as far as they are empty. Leaves the message alone. */
void ckpt__folder_unmake(const char *path, size_t made);

int ckpt__folder_sync(const char *path);

/* Syncs up to `levels` of the folders above one, as far as its file system goes. */
int ckpt__folder_sync_above(const char *path, size_t levels);

typedef struct ckpt__listing {
    const char *folder;
    CKPT_VECTOR(const char *) names; /* sorted, without "." and ".." */
    CKPT_VECTOR(ckpt__facts) facts;  /* those that came with the names */
    ckpt__index positions;           /* in `facts`, by name */
    ckpt__arena arena;
} ckpt__listing;

/* CKPT_ERR_NOT_FOUND if there is no such folder. */
int ckpt__folder_list(const char *path, ckpt__listing *out);

bool ckpt__listing_has(const ckpt__listing *listing, const char *name);

/* ckpt__examine_name() for a name in the folder. It is free where the listing brought the facts. */
int ckpt__listing_examine(const ckpt__listing *listing, const char *name, ckpt__facts *out);
void ckpt__listing_clear(ckpt__listing *listing);

/* A small file that is to appear whole or not at all. */
typedef struct ckpt__publication {
    const char *folder, *name;
    const char *draft; /* an unused name, which holds the bytes first where there is a rename */
    const void *bytes;
    size_t size;
    bool replace; /* otherwise CKPT_ERR_EXISTS if the name is taken */

    /* Optional. Called just before the commit point, which its failure prevents. */
    int (*check)(void *context);
    void *context;

    bool visible; /* comes back, also on failure: the file is in place, or may be */
} ckpt__publication;

/* CKPT_ERR_NOT_DURABLE if the file is in place, but may not survive a loss of power. */
int ckpt__publish(ckpt__publication *publication);

/* Whether files can be written under one name and then renamed. If not, a new file is invisible
 * until it is finished, and so can be written under its own. */
bool ckpt__can_rename(const char *path);

/* Renames in one step. Unless `replace` is set, CKPT_ERR_EXISTS if `to` is there. Where the file
 * system has neither an exclusive rename nor hard links, that check and the rename are two steps.
 */
int ckpt__rename(const char *from, const char *to, bool replace);

/* Gives a file's bytes a second name without moving them through this process. Returns whether it
 * could; if not, `to` is absent. Leaves the message alone. */
bool ckpt__clone(const char *from, const char *to);

/* Whether to abort an upload. `name` is its path below the folder, and may have slashes. */
typedef bool (*ckpt__upload_choice)(void *context, const char *name, int64_t idle_seconds);

/* A store keeps the parts of an unfinished upload, unseen, and charges for them. This aborts those
 * under a folder that are chosen. It ignores failure, and leaves the message alone. */
void ckpt__discard_uploads(const char *folder, ckpt__upload_choice choose, void *context);

/* Removes a file, if it is there. */
int ckpt__remove(const char *folder, const char *name);

/* The same, for clean-up: it needs no memory, ignores failure and leaves the message alone. */
void ckpt__discard(const char *folder, const char *name);

/* Whether this thread's last failure will last: the path is closed to this user, is read-only, or
 * leads through something that is no folder. */
bool ckpt__was_closed(void);
