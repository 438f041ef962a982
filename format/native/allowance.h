/* Keeps the work that a manifest asks for in proportion to its checkpoint.
 *
 * Variables share layouts, so a few megabytes can declare billions of components. But each one has
 * a record in some data file. Past a number that the manifest's own size allows, the files are
 * therefore examined, until those found have room for so many records. */
#pragma once

#include "format/catalog.h"

typedef struct ckpt__allowance {
    uint64_t spent, granted; /* components */
    size_t files_examined;
} ckpt__allowance;

ckpt__allowance ckpt__allowance_of(size_t manifest_bytes);

/* CKPT_ERR_DAMAGED if the catalog's files are too small for so many more components. */
int ckpt__allowance_spend(ckpt__allowance *allowance, const ckpt__catalog *catalog,
                          size_t components);
