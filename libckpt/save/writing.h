/* One rank's share of a save: the components that it writes, and the files that they end up in. */
#pragma once

#include "format/folder.h"
#include "format/native/manifest.h"
#include "format/source.h"

typedef struct ckpt__order {
    ckpt__part part;     /* where the values come from */
    const char *name;    /* of the stored variable */
    size_t component;    /* its number there */
    const char *dataset; /* its path in the file */
    size_t file;         /* comes back: a position in the files */
} ckpt__order;

typedef struct ckpt__written {
    const char *name;
    uint64_t size;
    ckpt__seal seal;
} ckpt__written;

typedef struct ckpt__writing {
    const char *folder;
    ckpt__save_id id;
    uint32_t rank;
    int compression;
    CKPT_VECTOR(ckpt__order) orders;
    CKPT_VECTOR(ckpt__part) twins; /* shards that it must show to equal their other copies */
    ckpt__hash *twin_digests;

    /* These come back. */
    CKPT_VECTOR(ckpt__written) files;
    uint64_t bytes, stored_bytes, linked_bytes;

    ckpt__arena arena;
} ckpt__writing;

/* Writes and syncs the data files, and sets the job's total. */
int ckpt__writing_run(ckpt__writing *writing, ckpt__job *job);
void ckpt__writing_clear(ckpt__writing *writing);

/* Records a file in the catalog and the manifest that will be committed. */
int ckpt__record_file(ckpt__catalog *catalog, ckpt__manifest *manifest, const ckpt__written *file);
