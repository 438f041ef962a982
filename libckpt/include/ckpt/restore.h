/* Restoring onto any number of devices, and the report of what was left out. */
#ifndef CKPT_RESTORE_H
#define CKPT_RESTORE_H

#include <ckpt/checkpoint.h>
#include <ckpt/reader.h>

CKPT_BEGIN_DECLS

/* A checkpoint has N components of a per-replica variable, or of a mirrored one that diverged, and
 * the program has M replicas. This chooses which component each replica gets. If M = N and the kind
 * is the same, each gets its own, unless CKPT_REMAP_LIST reorders them. */
typedef enum ckpt_remap {
    CKPT_REMAP_DEFAULT = 0, /* into a per-replica variable, replica i gets component i if there is
                               one; into any other kind, component 0 is the value */
    CKPT_REMAP_FIRST = 1,   /* all get component 0 */
    CKPT_REMAP_CYCLE = 2,   /* replica i gets component i mod N */
    CKPT_REMAP_LIST = 3     /* replica i gets component remap_list[i] */
} ckpt_remap;

enum {
    CKPT_RESTORE_CAST = 1 << 0,    /* convert dtypes that differ, as ckpt_cast() does */
    CKPT_RESTORE_PARTIAL = 1 << 1, /* later saves do not carry pending values forward */
    CKPT_RESTORE_STRICT = 1 << 2,  /* fail with CKPT_ERR_UNMATCHED, before anything changes, if a
                                      whole variable is missing or left over */
    CKPT_RESTORE_BUFFERED_IO = 1 << 3, /* read through the page cache */

    /* A variable whose shape is not the stored one is CKPT_ERR_SHAPE, unless one of these is set.
     */
    CKPT_RESTORE_SKIP_MISMATCHED = 1 << 4, /* it keeps its values */
    CKPT_RESTORE_OVERLAP = 1 << 5 /* it gets the box at the origin that both shapes have, and keeps
                                     the rest; they must have the same number of axes */
};

typedef struct ckpt_restore_options {
    uint64_t struct_size;
    uint32_t flags;
    uint32_t threads; /* 0: the cores that this process may use */
    ckpt_remap remap;
    uint32_t remap_count;
    const uint32_t *remap_list; /* copied */
    ckpt_progress_fn progress;  /* for this call only, not for variables that come later */
    void *progress_context;
    /* The part to restore, which is copied; NULL: all. The names that it leaves out, stored or
     * tracked, are not read, reported or kept pending. All ranks must select the same. */
    const ckpt_selection *selection;
} ckpt_restore_options;

#define CKPT_RESTORE_OPTIONS(...) CKPT_SIZED(ckpt_restore_options, __VA_ARGS__)

/* Which of `stored_count` components that differ goes to `replica`, of `replica_count`, when a
 * variable is restored into the kind that saved it: CKPT_PER_REPLICA or CKPT_MIRRORED. `*component`
 * is `stored_count` if the replica keeps its value. With this, what you keep for each rank outside
 * any variable, such as an asset, can follow the variables. */
CKPT_API int ckpt_restore_route(const ckpt_restore_options *options, ckpt_kind kind,
                                size_t stored_count, size_t replica_count, size_t replica,
                                size_t *component);

/* The report of one restore. It changes when variables are added to the checkpoint object, so use
 * it under that object's rules for threads. Either may be freed first. */
typedef struct ckpt_restore ckpt_restore;

/* Collective. Fills the tracked variables from `path`, which may be in any format that a reader
 * opens. Stored names that no rank tracks stay pending, and fill variables that are tracked or
 * created later; where several restores have a name, the newest wins. If variables are tracked and
 * none of their names is stored, it leaves a warning that gives the prefix that would match.
 *
 * Names, shapes, dtypes and the sizes of files are checked before the first byte is written, so a
 * mismatch changes nothing and gives no report. If it fails later, as on a damaged chunk, `*out` is
 * still a report: its CKPT_OVERWRITTEN list names the variables that may have changed, and no value
 * stays pending. `*out` is NULL where there is no report. `out` may be NULL. */
CKPT_API int ckpt_checkpoint_restore(ckpt_checkpoint *checkpoint, const char *path,
                                     const ckpt_restore_options *options, ckpt_restore **out);

/* The same, from an open reader, which the restore keeps alive. */
CKPT_API int ckpt_checkpoint_restore_from(ckpt_checkpoint *checkpoint, ckpt_reader *reader,
                                          const ckpt_restore_options *options, ckpt_restore **out);

/* Frees the report. Its pending values stay with the checkpoint object. */
CKPT_API void ckpt_restore_free(ckpt_restore *restore);

/* Declares, as CKPT_RESTORE_PARTIAL does, that saves need not copy the pending values. */
CKPT_API void ckpt_restore_expect_partial(ckpt_restore *restore);

/* The lists of names in a report. */
typedef enum ckpt_finding {
    CKPT_MATCHED = 0,               /* variables that were filled, wholly or in part */
    CKPT_UNMATCHED = 1,             /* variables that nothing is stored for */
    CKPT_UNMATCHED_COMPONENTS = 2,  /* new replicas, which keep their values */
    CKPT_UNCONSUMED = 3,            /* stored variables that nothing took; they are pending */
    CKPT_UNCONSUMED_COMPONENTS = 4, /* stored components that were left out of a variable */
    CKPT_REPEATED = 5,    /* per-replica variables in which several components got one value */
    CKPT_OVERWRITTEN = 6, /* this rank's variables that a failed restore may have changed */
    CKPT_MISMATCHED = 7   /* variables of another shape, which were skipped or filled in part */
} ckpt_finding;

/* The names last until the next call on the report or its checkpoint object. */
CKPT_API int ckpt_restore_names(ckpt_restore *restore, ckpt_finding finding,
                                const char *const **names, size_t *count);

/* Each of the next three is CKPT_OK, or CKPT_ERR_UNMATCHED with the names in the message. None is
 * collective. */

/* All that is stored was taken, and every variable and component of the program was filled. */
CKPT_API int ckpt_restore_assert_consumed(ckpt_restore *restore);

/* Every variable and component of the program was filled. */
CKPT_API int ckpt_restore_assert_existing_objects_matched(ckpt_restore *restore);

/* At least one variable was filled. */
CKPT_API int ckpt_restore_assert_nontrivial_match(ckpt_restore *restore);

/* Collective. A report has what all ranks restored, but of the variables that were tracked or
 * created afterwards, only this rank's. This adds those of the other ranks. */
CKPT_API int ckpt_restore_gather(ckpt_restore *restore);

/* The bytes that this rank has read from data files for the restore. */
CKPT_API uint64_t ckpt_restore_bytes_read(const ckpt_restore *restore);

CKPT_END_DECLS

#endif
