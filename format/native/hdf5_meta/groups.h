/* The groups that a file's paths imply. */
#pragma once

#include "base/index.h"
#include "format/native/hdf5_meta/members.h"

/* Zeroed, it holds only the root. */
typedef struct ckpt__hdf5_meta_groups {
    CKPT_VECTOR(struct ckpt__hdf5_meta_link) links;
    CKPT_VECTOR(struct ckpt__hdf5_meta_group) groups; /* each after its parent */
    ckpt__index paths;                                /* of the groups */
    ckpt__hdf5_meta_members members;
} ckpt__hdf5_meta_groups;

/* The path starts with a slash, has no empty segment, and must outlive the groups. */
int ckpt__hdf5_meta_groups_link(ckpt__hdf5_meta_groups *groups, const char *path, uint64_t address);

/* Appends all the groups, and gives the address of the root, which gets the attributes. */
int ckpt__hdf5_meta_groups_write(ckpt__hdf5_meta_groups *groups, ckpt__tail *tail,
                                 ckpt__hdf5_meta_members *attributes, uint64_t *root);

void ckpt__hdf5_meta_groups_clear(ckpt__hdf5_meta_groups *groups);
