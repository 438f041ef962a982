/* Where in an HDF5 file each component goes. */
#pragma once

#include "format/catalog.h"

enum {
    CKPT__LONGEST_DATASET = 3 * CKPT_MAX_NAME_BYTES + 16, /* of an entry's `dataset` */
    CKPT__DATASET_PATH_BYTES = CKPT__LONGEST_DATASET + sizeof(ckpt__suffix)
};

/* Sets each entry's `dataset`: "/NAME", or an escaped path where HDF5 could not hold that. */
int ckpt__name_datasets(ckpt__catalog *catalog);

void ckpt__dataset_path(const ckpt__entry *entry, size_t component,
                        char out[CKPT__DATASET_PATH_BYTES]);
