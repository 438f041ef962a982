/* manifest.json, as docs/format.md specifies it. */
#pragma once

#include "base/bytes.h"
#include "format/source/catalog.h"

#define CKPT__MANIFEST_NAME "manifest.json"
#define CKPT__DELTA_FEATURE "delta"

enum {
    CKPT__FORMAT_VERSION = 1
};

/* What the manifest holds of a data file, beside its name and size. */
typedef struct ckpt__seal {
    uint64_t table_offset, table_size;
    ckpt__hash table_hash;
    ckpt__hash rest_hash; /* of all bytes outside the table and the chunks */
} ckpt__seal;

/* What a manager records of a step. */
typedef struct ckpt__step_record {
    bool present;
    int64_t number;
    int64_t sequence;  /* orders the commits in a manager's folder */
    int64_t time_ms;   /* since 1970 */
    char run[33];      /* the name of its run; empty if it has none */
    int64_t inherited; /* the last sequence number of that run's steps that have no name */
    ckpt__dictionary metrics;
} ckpt__step_record;

/* What a delta records of its base. */
typedef struct ckpt__base_record {
    const char *path; /* from the delta's folder, or absolute; NULL in a whole checkpoint */
    ckpt__hash id;    /* as ckpt__checkpoint_id() gave it */
} ckpt__base_record;

/* What a manifest has beyond a catalog. Zeroed, it is empty. */
typedef struct ckpt__manifest {
    CKPT_VECTOR(ckpt__seal) seals; /* one for each of the catalog's files */
    ckpt__step_record step;
    ckpt__base_record base; /* parsing puts its path in the catalog's arena */
} ckpt__manifest;

/* Fills an empty catalog, whose folder is set. CKPT_ERR_FORMAT if the text is some other program's
 * manifest, CKPT_ERR_UNSUPPORTED for a newer version or feature, else CKPT_ERR_DAMAGED or _LIMIT.
 * It touches no file, except as component_budget.h says. */
int ckpt__manifest_parse(const char *text, size_t size, ckpt__catalog *catalog,
                         ckpt__manifest *manifest);

/* Every entry must have its files and its dataset, and every attachment its path and hash. */
int ckpt__manifest_print(const ckpt__catalog *catalog, const ckpt__manifest *manifest,
                         ckpt__buffer *out);

/* The hash of a valid JSON object, less its "checksum" member and the white space between tokens.
 */
int ckpt__manifest_checksum(const char *text, size_t size, ckpt__hash *out);

void ckpt__manifest_clear(ckpt__manifest *manifest);
