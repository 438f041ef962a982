/* What one rank has to save, as of one moment. It copies all but the values, and retains the
 * variables, so a save needs nothing more of the checkpoint object until it has committed. */
#pragma once

#include "format/source/source.h"
#include "libckpt/checkpoint/checkpoint.h"
#include "libckpt/restore/restore.h"
#include "variables/accelerator/bus.h"

typedef struct ckpt__live {
    ckpt_variable *variable;
    ckpt__region shape; /* of its value */
    size_t replicas;
    bool spans, resizable, frozen;
    size_t component_count;
    ckpt_component *components;          /* copies, which may be pointed at a snapshot */
    bool *detached;                      /* for each: it has been; NULL if none has */
    struct ckpt__device_part *on_device; /* for each; NULL if none has an accelerator */
} ckpt__live;

/* A pending value to carry forward. */
typedef struct ckpt__carried {
    ckpt_restore *restore;
    size_t entry;    /* in the restore's own source */
    ckpt__part part; /* where its values are now */
    const char **names;
    size_t name_count;
    bool forwarded; /* by the save; it is not if another rank has made the variable */
} ckpt__carried;

/* As a source it reads the live memory: entry i is variable i, with its names, and its components
 * are the local ones. Its catalog also has the notes and the attachments. */
typedef struct ckpt__inventory {
    ckpt__source source;
    CKPT_VECTOR(ckpt__live) variables;
    CKPT_VECTOR(ckpt__carried) carried;
    ckpt__index carried_names; /* the first name of each */
    ckpt__source *stored;      /* saved as it is laid out, in place of variables; or NULL */
    ckpt__carried_location *destination; /* made ahead, so that nothing can fail after the commit */
    ckpt__source *cuts;                  /* NULL until ckpt__cut() */
    ckpt__bus *bus;                      /* NULL unless a variable is in device memory */
    bool trusts_copies, checks_last;     /* see copy_checks.h */
} ckpt__inventory;

/* For a save to the absolute `path`. Release it as a source, on the checkpoint object's thread. */
int ckpt__inventory_take(ckpt_checkpoint *checkpoint, const char *path, ckpt__inventory **out);

/* For a save of all that a source has, which must outlast the inventory. */
int ckpt__inventory_of_source(ckpt__source *source, const char *path, ckpt__inventory **out);

/* Gives `sink` a chunk of a component that is not in device memory. */
int ckpt__inventory_read(ckpt__stream *stream, const ckpt__chunk_ref *ref, ckpt__sink_fn sink,
                         void *context);

/* Makes the inventory read a component from a copy in C order, which must outlast its reads. */
int ckpt__inventory_detach(ckpt__inventory *inventory, ckpt__part part, void *copy);

/* Whether reading a part of the stored variable `name` may touch memory that will change. */
bool ckpt__inventory_exposes(const ckpt__inventory *inventory, ckpt__part part, const char *name);

/* After the commit, on the checkpoint object's thread: the values that were carried forward now
 * refer to the new checkpoint, and those that are live on another rank are no longer pending. */
void ckpt__inventory_committed(ckpt__inventory *inventory, ckpt__save_id id);
