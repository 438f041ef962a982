/* One rank's share of a save: the components that it writes, and the files that they end up in. */
#pragma once

#include "format/native/kept_base.h"
#include "format/native/manifest/manifest.h"
#include "format/source/source.h"
#include "format/storage/folder.h"

typedef struct ckpt__order {
    ckpt__part part;       /* where the values come from */
    const char *name;      /* of the stored variable */
    size_t component;      /* its number there */
    const char *dataset;   /* its path in the file */
    bool exposed;          /* the values are in memory that the program is waiting to change */
    ckpt__part whole;      /* the same as `part`, unless that is a box cut from this */
    uint64_t start;        /* the place of its bytes in `whole` */
    const int64_t *offset; /* of a tile, within the variable; NULL for any other component */
    ckpt__part base;       /* with `kept`, as in ckpt__piece */
    ckpt__kept_chunk *kept;

    /* These come back. */
    bool unchanged; /* since the previous checkpoint */
    size_t file;    /* a position in the files */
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
    const char *previous; /* a checkpoint whose files may be shared, or NULL */
    const char *base;     /* of a delta, which shares no files; else NULL */

    /* Optional. Called on any thread when no exposed order has to be read again. Those orders are
     * written first. After a failure it may not have been called. */
    void (*on_taken)(void *context);
    void *context;
    size_t copy_count;          /* components that it must show to equal their other copies */
    ckpt__chunk_refs copy_refs; /* their chunks, tagged with their numbers */
    ckpt__hash *copy_digests;

    /* These come back. */
    CKPT_VECTOR(ckpt__written) files;
    uint64_t bytes, stored_bytes, linked_bytes;

    ckpt__arena arena;
} ckpt__writing;

/* Writes and syncs the data files, and sets the job's total. */
int ckpt__writing_run(ckpt__writing *writing, ckpt__job *job);
void ckpt__writing_clear(ckpt__writing *writing);

static inline uint64_t ckpt__order_bytes(const ckpt__order *order)
{
    return ckpt__entry_bytes(ckpt__part_entry(order->part), order->part.component);
}

/* The name and the path of the next file. */
int ckpt__writing_next_file(ckpt__writing *writing, const char **name, const char **path);

/* Records a file in the catalog and the manifest that will be committed. */
int ckpt__record_file(ckpt__catalog *catalog, ckpt__manifest *manifest, const ckpt__written *file);
