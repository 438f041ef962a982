/* Keeps the work that a manifest asks for in proportion to its checkpoint.
 *
 * Variables share layouts, so a few megabytes can declare billions of components. But each one has
 * a record in some data file. Past the first 2^20, the files are therefore examined, until those
 * found have room for so many records. */
#pragma once

#include "format/source/catalog.h"

/* Zeroed, nothing is spent. */
typedef struct ckpt__component_budget {
    uint64_t spent, granted; /* components */
    size_t files_examined;
} ckpt__component_budget;

/* CKPT_ERR_DAMAGED if the catalog's files are too small for so many more components. */
int ckpt__component_budget_spend(ckpt__component_budget *budget, const ckpt__catalog *catalog,
                                 size_t components);
