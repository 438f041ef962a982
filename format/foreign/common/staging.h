/* How every export reaches its destination.
 *
 * An exporter writes and syncs its files under temporary names in the destination's folder. The
 * commit renames them in the order that they were staged. The last one lists the others, and its
 * rename is the commit point: only it, and an asset beside it, may replace a file. If an old single
 * file hides it, the commit point is that file's removal. Then the old export's other files are
 * removed.
 *
 * Where there is no rename, each file is written under its own name, and appears when it is
 * finished. So an exporter finishes each file before it stages the next.
 */
#pragma once

#include "format/foreign/common/export.h"
#include "format/storage/file.h"
#include "format/storage/folder.h"

typedef struct ckpt__staged {
    const char *name;      /* once committed */
    const char *temporary; /* its path until then */
    uint64_t number;       /* as in ckpt__facts */
} ckpt__staged;

typedef struct ckpt__staging {
    ckpt__export *request;
    const char *folder, *name; /* of the request's path */
    ckpt__save_id id;          /* for the names of files whose usual ones are taken */
    ckpt__arena arena;         /* for the exporter too */

    CKPT_VECTOR(ckpt__staged) files;
    CKPT_VECTOR(const char *) claimed, retired;
    size_t folders_made, placed;
    bool renames;
    bool visible; /* the export is in place, or may be */
} ckpt__staging;

/* Makes the destination's folder, and claims its name. */
int ckpt__staging_begin(ckpt__staging *staging, ckpt__export *request);

/* Takes over a name under which readers look for the export: its file is replaced or removed.
 * CKPT_ERR_EXISTS if there is one and the request does not overwrite. `found` may be NULL. */
int ckpt__stage_claim(ckpt__staging *staging, const char *name, bool *found);

/* Has a file that the old export names removed after the commit. It ignores a name that is not one
 * plain segment. */
int ckpt__stage_retire(ckpt__staging *staging, const char *name);

/* Whether a name is neither in the folder nor retired, so that a new side file can have it. */
int ckpt__stage_is_free(ckpt__staging *staging, const char *name, bool *out);

/* The path of a name in the destination's folder. It lasts as long as the staging. */
int ckpt__stage_path(ckpt__staging *staging, const char *name, const char **out);

/* Sets the path, the job and `replace` in the plan for the file that becomes `name`. */
int ckpt__stage_file(ckpt__staging *staging, const char *name, ckpt__new_file *plan);

/* Stages a file of about `size` bytes, and creates it. */
int ckpt__stage_create(ckpt__staging *staging, const char *name, uint64_t size,
                       ckpt__batching batching, ckpt__file *out);

/* Sets the request's `stored_bytes`. */
int ckpt__staging_commit(ckpt__staging *staging);

/* Removes all that was made, unless it was committed. Leaves the message alone. */
void ckpt__staging_clear(ckpt__staging *staging);
