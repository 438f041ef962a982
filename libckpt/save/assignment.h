/* Rank 0's plan of a save: what is stored, and which rank writes each component. It does no I/O. */
#pragma once

#include "format/native/manifest/manifest.h"
#include "libckpt/save/inventory.h"
#include "variables/group/group.h"

/* In place of a holder's variable: it carries a pending value forward. */
#define CKPT__CARRIED UINT32_MAX
#define CKPT__NO_DEVICE UINT32_MAX

/* A copy of a stored component. */
typedef struct ckpt__holder {
    uint32_t rank;
    uint32_t variable, component; /* in that rank's inventory */
    uint32_t device;              /* in the assignment's catalog */
} ckpt__holder;

/* One stored component to write. */
typedef struct ckpt__task {
    uint32_t entry, component;
    uint64_t bytes;
    size_t writer; /* one of the holders */
    size_t first_holder;
    uint32_t holder_count;
    bool plainly_named; /* every holder has the entry's name, and no other, for the variable */
} ckpt__task;

/* In place of a shard copy's component: it is a copy of a whole value that is checked last. */
#define CKPT__PRESUMED_EQUAL UINT32_MAX

/* A copy of a shard that has several, which must all have one digest. */
typedef struct ckpt__shard_copy {
    ckpt__holder holder;
    uint32_t entry, component, replica;
} ckpt__shard_copy;

/* Zeroed, it is empty. */
typedef struct ckpt__assignment {
    ckpt__catalog catalog;
    ckpt__manifest manifest;
    size_t ranks;
    CKPT_VECTOR(ckpt__holder) holders;
    CKPT_VECTOR(ckpt__task) tasks;              /* in the catalog's order */
    CKPT_VECTOR(ckpt__shard_copy) shard_copies; /* those of one shard are adjacent */
    uint64_t carried;                           /* the catalog's last entries */
    uint64_t diverged;
    const char *doubt; /* a warning for every rank, or NULL */
} ckpt__assignment;

/* Joins the ranks' declarations into a catalog, and checks that they agree. The attachments and the
 * values to carry forward come from rank 0's own inventory. */
int ckpt__assignment_join(ckpt__assignment *assignment, const ckpt__rank_messages *declarations,
                          const ckpt__inventory *own);

/* Chooses a writer for each task, so that the ranks write about as much each. */
int ckpt__assignment_balance(ckpt__assignment *assignment);

void ckpt__assignment_clear(ckpt__assignment *assignment);

/* For the parts of joining. */

/* A rank's declaration of a variable. It has no padding, so that lists of it compare as bytes. */
typedef struct ckpt__mention {
    uint32_t rank, variable;
    const unsigned char *body; /* after its size */
} ckpt__mention;

/* Working memory that one variable after another uses. Zeroed, with `devices` set, it is ready. */
typedef struct ckpt__merger {
    const uint32_t *devices;     /* each rank's, one after another, as positions in the catalog */
    const size_t *device_starts; /* for each rank, and then the end */
    CKPT_VECTOR(struct ckpt__held) held;
    CKPT_VECTOR(int64_t) numbers;
    CKPT_VECTOR(ckpt__region) regions;
    ckpt__index values; /* from the mentions of a tied name to its entry, if that is one value */
} ckpt__merger;

/* Adds the entry and the tasks of one variable, from all the mentions of it in rank order, which
 * must not move. A `tied` name is one that some rank has on the same variable as another. */
int ckpt__merge_variable(ckpt__merger *merger, ckpt__assignment *assignment, const char *name,
                         bool tied, const ckpt__mention *mentions, size_t count);
void ckpt__merger_clear(ckpt__merger *merger);
