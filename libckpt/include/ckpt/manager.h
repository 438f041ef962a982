/* Managing a folder of steps.
 *
 * A manager resumes from the latest step, says when to save, and prunes. All that it knows comes
 * from the folder, so a job may die at any instant.
 *
 * One thread at a time may call a manager, except where a function says otherwise. One job at a
 * time may save to a folder, while any number read it. */
#ifndef CKPT_MANAGER_H
#define CKPT_MANAGER_H

#include <ckpt/background.h>
#include <ckpt/restore.h>
#include <ckpt/steps.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_manager ckpt_manager;

enum {
    CKPT_MANAGER_BACKGROUND = 1 << 0,     /* save in the background, from a snapshot */
    CKPT_MANAGER_LIVE = 1 << 1,           /* save in the background, as with CKPT_SAVER_LIVE */
    CKPT_MANAGER_LINK_UNCHANGED = 1 << 2, /* share the files of variables that have not changed with
                                             the step before, and so any damage to those files */
    CKPT_MANAGER_READ_ONLY = 1 << 3,      /* refuse to save and to delete */
    CKPT_MANAGER_TRUST_PENDING = 1 << 4 /* on resuming, do not check the values that stay pending */
};

/* Whether each rank keeps its share of a base's values in memory, compressed, or reads them again
 * for each delta. */
typedef enum ckpt_keep_base {
    CKPT_KEEP_BASE_IF_REMOTE = 0, /* if the base is not on a file system */
    CKPT_KEEP_BASE_ALWAYS = 1,
    CKPT_KEEP_BASE_NEVER = 2
} ckpt_keep_base;

/* All ranks give the same options, but for `snapshot_bytes`, `save` and `keep_base_folder`. */
typedef struct ckpt_manager_options {
    uint64_t struct_size;
    uint32_t flags;

    /* A step stays if any of these rules keeps it, and the latest always does. With no rule set,
     * all stay. A rule that cannot apply gives a warning. */
    uint32_t keep_last;      /* the last N that were committed */
    int64_t keep_every;      /* those whose number is a multiple of this */
    double keep_hours;       /* the first, and each that is this long after the last one so kept */
    uint32_t keep_best;      /* the best N by `best_metric` */
    ckpt_goal best_goal;     /* which end of it is best */
    const char *best_metric; /* copied */

    /* For ckpt_manager_should_save(). With neither set, every step is due. */
    int64_t save_steps;  /* at each multiple of this, or the first step past it */
    double save_seconds; /* this long after the last save or restore, or ckpt_manager_new() */

    /* If above 1, ranks talk about the clock and requests only at each Nth call of
     * ckpt_manager_should_save(), which spares the other steps a collective. */
    uint64_t poll_calls;

    uint64_t snapshot_bytes;       /* as in ckpt_saver_options */
    const ckpt_save_options *save; /* for every save; copied, so what it points to must last */
    ckpt_group *group;             /* the checkpoint objects must have the same ranks */

    /* If above 1, only each Nth save is whole, and those between are deltas of it. Whatever this
     * is, a step is never pruned while a delta needs it. */
    uint32_t full_every;
    ckpt_keep_base keep_base; /* for the base of `full_every`, or the `base` in `save` */

    /* If set, the base is kept in this local folder, which must exist, and not in memory. Its file
     * has no name, and goes when the manager is closed or the process ends. */
    const char *keep_base_folder;
} ckpt_manager_options;

#define CKPT_MANAGER_OPTIONS(...) CKPT_SIZED(ckpt_manager_options, __VA_ARGS__)

/* Collective. Writes nothing: the first save makes the folder. */
CKPT_API int ckpt_manager_new(const char *folder, const ckpt_manager_options *options,
                              ckpt_manager **out);

/* Collective. Waits as ckpt_manager_wait() does, frees the manager whatever the outcome, and
 * returns that. */
CKPT_API int ckpt_manager_close(ckpt_manager *manager);

/* Where a restore took the job. The strings last until the manager's next restore. */
typedef struct ckpt_resumed {
    uint64_t struct_size;
    int64_t step;        /* CKPT_NO_STEP if the folder has none, and nothing was restored */
    const char *path;    /* of that step, or NULL */
    uint64_t skipped;    /* damaged steps that were passed over */
    const char *warning; /* for the log: names them and their damage, or the signs of an earlier
                            run in a folder without steps; otherwise NULL */
} ckpt_resumed;

#define CKPT_RESUMED() CKPT_SIZED(ckpt_resumed, )

/* Collective. Restores the latest step, as ckpt_checkpoint_restore() does. A folder without steps
 * is no error: the variables keep their initial values. If a run seems to have been there, or if a
 * higher step is a broken link or new from another run, every rank gets a warning. `resumed` and
 * `report` may be NULL, and `*report` is NULL where there is none.
 *
 * If any rank finds the step damaged, all fall back to an older one. It is CKPT_ERR_DAMAGED if no
 * step is whole, or if the older step does not replace all that the failed attempt overwrote. No
 * other error leads to a fallback. Unless the restore is partial, the values that stay pending are
 * read and checked now, while a fallback is possible. */
CKPT_API int ckpt_manager_restore_latest(ckpt_manager *manager, ckpt_checkpoint *checkpoint,
                                         const ckpt_restore_options *options, ckpt_resumed *resumed,
                                         ckpt_restore **report);

/* Collective. Restores one step, with no fallback. Saves may then replace the steps above it. */
CKPT_API int ckpt_manager_restore(ckpt_manager *manager, ckpt_checkpoint *checkpoint, int64_t step,
                                  const ckpt_restore_options *options, ckpt_restore **report);

/* Restores from a step that all ranks have opened, and returns CKPT_ERR_DAMAGED to ask for an older
 * one. The reader is borrowed. Pass `report` on to ckpt_checkpoint_restore_from(), and leave what
 * that puts there to the manager, which learns from it what was overwritten and what is pending.
 * The manager shares a failure with the other ranks afterwards, but a rank that fails must still
 * make the collective calls that they make in here. */
typedef int (*ckpt_restore_fn)(void *context, int64_t step, const char *path, ckpt_reader *reader,
                               ckpt_restore **report);

/* Collective. The two calls above, for a program that must see a step before it can track its
 * variables. `step` is CKPT_NO_STEP for the latest. */
CKPT_API int ckpt_manager_restore_with(ckpt_manager *manager, int64_t step, ckpt_restore_fn restore,
                                       void *context, ckpt_resumed *resumed, ckpt_restore **report);

/* Why a save is due. */
enum {
    CKPT_DUE_STEPS = 1 << 0,
    CKPT_DUE_SECONDS = 1 << 1,  /* by rank 0's clock */
    CKPT_DUE_REQUESTED = 1 << 2 /* on any rank */
};

/* Collective. Sets `*due` to the reasons to save this step, or to 0; all ranks get the same. The
 * step that was last saved or restored is never due. */
CKPT_API int ckpt_manager_should_save(ckpt_manager *manager, int64_t step, uint32_t *due);

/* Makes the next step due, as for a preemption. Any thread or signal handler may call it. The save
 * that follows CKPT_DUE_REQUESTED is durable when it returns, whatever the manager's flags, and the
 * request stands until one has succeeded. */
CKPT_API void ckpt_manager_request_save(ckpt_manager *manager);

/* Collective. Saves a step with rank 0's metrics, makes it the latest, and then prunes. It is
 * CKPT_ERR_EXISTS if the step is there, unless that is damaged or abandoned, or the save options
 * say CKPT_SAVE_OVERWRITE. A step of another run is replaced only with that flag, and a symbolic
 * link never. Steps that are deltas of one that it replaces are first made whole. If only the
 * pruning fails, the message says so.
 *
 * In the background, the rules of ckpt_saver_start() hold: if the last save failed, this returns
 * its error and starts nothing. */
CKPT_API int ckpt_manager_save(ckpt_manager *manager, ckpt_checkpoint *checkpoint, int64_t step,
                               const ckpt_metric *metrics, size_t metric_count);

/* These are as for a saver, but the wait is collective. Restoring and deleting wait too. */
CKPT_API void ckpt_manager_wait_taken(ckpt_manager *manager);
CKPT_API bool ckpt_manager_done(ckpt_manager *manager);
CKPT_API void ckpt_manager_cancel(ckpt_manager *manager);
CKPT_API int ckpt_manager_wait(ckpt_manager *manager);
CKPT_API int ckpt_manager_stats(const ckpt_manager *manager, ckpt_save_stats *out);

/* As ckpt_steps_list(), on this rank alone and without waiting for a save. */
CKPT_API int ckpt_manager_steps(ckpt_manager *manager, ckpt_steps **out);

/* Collective. CKPT_ERR_STATE if pending values still refer to the step, or a delta needs it. A step
 * that is a symbolic link is refused. */
CKPT_API int ckpt_manager_delete(ckpt_manager *manager, int64_t step);

CKPT_END_DECLS

#endif
