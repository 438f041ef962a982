/* A save, from the inventory to the commit. */
#pragma once

#include "format/native/commit.h"
#include "format/native/kept_base.h"
#include "libckpt/save/inventory.h"

#include <ckpt/save.h>

struct ckpt__writing;

typedef struct ckpt__save {
    const char *path; /* absolute */
    ckpt_save_options options;
    ckpt_group *group;
    ckpt__inventory *inventory;
    const ckpt__step_record *step; /* rank 0's is recorded; may be NULL */
    bool is_free;                  /* as in ckpt__commit */

    /* As in ckpt__delta, whose path is the options' `base`. */
    const ckpt__hash *base_id;
    ckpt__kept_base *kept;

    /* As in ckpt__writing. */
    const char *previous;
    void (*on_taken)(void *context);
    void *context;

    /* Optional. Called with the same context once this rank knows what it will write. */
    int (*on_orders)(void *context, const struct ckpt__writing *writing);

    /* These come back. */
    ckpt_save_stats stats;
    ckpt__save_id id;
    bool committed;
} ckpt__save;

/* Sets the options, the path and the inventory, on the checkpoint object's thread. */
int ckpt__save_prepare(ckpt__save *save, ckpt_checkpoint *checkpoint, const char *path,
                       const ckpt_save_options *options);

/* Ends a prepared save, on the checkpoint object's thread, and frees its inventory. If it has
 * committed, this passes on the stats and moves the pending values. */
void ckpt__save_conclude(ckpt__save *save);

/* Collective, and may run on any thread. `status` is that of preparing the save; if it is a
 * failure, only the group need be set. */
int ckpt__save_run(ckpt__save *save, int status);

/* Saves a source's entries with their own layouts, and its notes and attachments, in this process
 * alone. `step` may be NULL, and `options` have been imported. */
int ckpt__save_source(ckpt__source *source, const ckpt__step_record *step, const char *path,
                      const ckpt_save_options *options);

/* Whether a save that returned this put the new checkpoint in place. */
static inline bool ckpt__save_committed(int status)
{
    return status == CKPT_OK || status == CKPT_ERR_NOT_DURABLE;
}

/* Imports and checks a caller's options, so that nothing about them can fail after the commit. */
int ckpt__import_save_options(ckpt_save_options *ours, const ckpt_save_options *theirs);

ckpt__job ckpt__save_job(const ckpt_save_options *options);

/* Gives the stats to the caller, if the options ask for them. */
void ckpt__report_stats(const ckpt_save_options *options, const ckpt_save_stats *stats);
