/* Where in an HDF5 file each component goes. */
#pragma once

#include "format/source/catalog.h"

enum {
    CKPT__LONGEST_DATASET = 3 * CKPT_MAX_NAME_BYTES + 16, /* of an entry's `dataset` */
    CKPT__DATASET_PATH_BYTES = CKPT__LONGEST_DATASET + sizeof(ckpt__suffix)
};

/* Sets each entry's `dataset`: "/NAME", or an escaped path where HDF5 could not hold that. */
int ckpt__name_datasets(ckpt__catalog *catalog);

/* The same for a file of whole tensors, in which no suffix follows a name. */
int ckpt__name_whole_datasets(ckpt__catalog *catalog);

/* The name that a path stands for, which is the path unless that is an escaped one. The path comes
 * without its first slash. */
int ckpt__name_of_dataset(ckpt__arena *arena, const char *path, const char **out);

/* Returns `out`, which holds "/NAME". */
const char *ckpt__usual_dataset(const char *name, char out[CKPT_MAX_NAME_BYTES + 2]);

void ckpt__dataset_path(const ckpt__entry *entry, size_t component,
                        char out[CKPT__DATASET_PATH_BYTES]);
