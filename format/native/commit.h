/* Making a checkpoint appear in one step. One process of a save does this. */
#pragma once

#include "format/native/manifest/manifest.h"
#include "format/storage/folder.h"

typedef struct ckpt__commit {
    const char *folder;
    bool overwrite;
    uint32_t leftover_seconds; /* 0: the default */
    bool is_step;              /* so the folders beside it are the same job's */

    /* With these, a manager spares an object store some requests. */
    bool is_free;        /* the caller has just seen that nothing has the folder's name */
    bool leaves_uploads; /* stale ones are left for the next whole save to abort */

    ckpt__save_id id; /* for the names of the save's files */
    size_t made;      /* folders */
    bool visible;     /* the manifest is in place, or may be */
} ckpt__commit;

/* Checks that the destination is free, or may be replaced; removes its stale leftovers; makes its
 * folder; and picks the id. */
int ckpt__commit_begin(ckpt__commit *commit);

/* The catalog's data files are written and synced. Writes its attachments, pointing them at their
 * copies, and commits. `stored_bytes` grows by what this writes. */
int ckpt__commit_finish(ckpt__commit *commit, ckpt__catalog *catalog,
                        const ckpt__manifest *manifest, uint64_t *stored_bytes);

/* Removes all that the save made, unless it is visible. No process may still be writing. Leaves the
 * message alone. */
void ckpt__commit_abandon(const ckpt__commit *commit);
