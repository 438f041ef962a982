/* The groups of an HDF5 file that is being built. Use it between ckpt__hdf5_enter() and _leave().
 */
#pragma once

#include "base/memory.h"
#include "format/hdf5/library.h"

/* The groups on the way to the last path stay open, so HDF5 never has to walk a path. Zeroed, with
 * the identifiers set, it is at the root. */
typedef struct ckpt__image_groups {
    hid_t file, link_properties, properties; /* borrowed */
    const char *path;
    CKPT_VECTOR(struct ckpt__open_group) open;
} ckpt__image_groups;

/* Makes the groups above an absolute path, and gives the last of them and the name within it.
 * The paths under a group must come together, and each must last until the next call. */
int ckpt__image_groups_enter(ckpt__image_groups *groups, const char *path, hid_t *parent,
                             const char **name);

void ckpt__image_groups_clear(ckpt__image_groups *groups);
