/* Keeps the work that a manifest asks for in proportion to its checkpoint.
 *
 * Variables share layouts, so a few megabytes can declare billions of components. But each one has
 * a record in some data file. Past the first 2^20, the files are therefore examined, until those
 * found have room for so many records. */
#pragma once

#include "format/source/catalog.h"

/* Zeroed, nothing is spent. */
typedef struct ckpt__allowance {
    uint64_t spent, granted; /* components */
    size_t files_examined;
} ckpt__allowance;

/* CKPT_ERR_DAMAGED if the catalog's files are too small for so many more components. */
int ckpt__allowance_spend(ckpt__allowance *allowance, const ckpt__catalog *catalog,
                          size_t components);
