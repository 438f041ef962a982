/* The order in which HDF5 makes a file's datasets fastest, and with least memory: group by group,
 * and within a group by the hash that HDF5 keeps its tree of links by. So it fills one leaf of that
 * tree after another. The order within a group has no other effect. */
#pragma once

#include "format/native/table.h"

typedef struct ckpt__image_turn {
    const ckpt__dataset *dataset;
    uint32_t group_length; /* of its path, up to the last slash and with it */
    uint32_t hash;
} ckpt__image_turn;

/* One turn for each of the table's datasets. All that lie under a group, at any depth, are
 * adjacent. The caller frees `*out`. */
int ckpt__image_order(const ckpt__table *table, ckpt__image_turn **out);

/* Jenkins's lookup3, as the HDF5 format prescribes for the names of links. */
uint32_t ckpt__link_hash(const char *name);
