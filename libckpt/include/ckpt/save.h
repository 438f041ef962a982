/* Saving and deleting checkpoints.
 *
 * A checkpoint is whole or absent, after a crash at any instant. */
#ifndef CKPT_SAVE_H
#define CKPT_SAVE_H

#include <ckpt/checkpoint.h>

CKPT_BEGIN_DECLS

/* Values of `compression`, beside the zstd levels 1 to 22. */
enum {
    CKPT_COMPRESS_FAST = 0,
    CKPT_COMPRESS_NONE = -1
};

enum {
    CKPT_SAVE_OVERWRITE = 1 << 0,   /* replace what is at the path, in one step */
    CKPT_SAVE_BUFFERED_IO = 1 << 1, /* write through the page cache */

    /* Take the copies of a mirrored variable or of a shard to be equal, so that each rank reads
     * only what it writes. If they do differ, the checkpoint gets parts of any of them, with no
     * error. Variables of up to 64 KiB are still compared. All ranks must set it, or none. */
    CKPT_SAVE_TRUST_COPIES = 1 << 2
};

/* What a save did. In a group, the bytes are this rank's. */
typedef struct ckpt_save_stats {
    uint64_t struct_size;
    uint64_t variables;    /* in the checkpoint */
    uint64_t carried;      /* of them, pending values that were copied forward */
    uint64_t diverged;     /* of them, mirrored variables whose copies differ */
    uint64_t bytes;        /* of tensors, before compression */
    uint64_t stored_bytes; /* written to files */
    uint64_t linked_bytes; /* of files that are shared with an earlier step, and not written */
    double seconds;

    /* Of a background save. */
    double pause_seconds;    /* in the call that started it, less any wait for the save before */
    double taken_seconds;    /* until the variables could change again */
    uint64_t snapshot_bytes; /* copied to the snapshot */
    uint64_t excess_bytes;   /* past the snapshot's budget, so that the call waited for them */
} ckpt_save_stats;

#define CKPT_SAVE_STATS() CKPT_SIZED(ckpt_save_stats, )

typedef struct ckpt_save_options {
    uint64_t struct_size;
    uint32_t flags;
    uint32_t threads; /* 0: the cores that this process may use */
    int32_t compression;
    uint32_t leftover_seconds; /* how long the files of an unfinished save must lie untouched
                                  before a save to their folder removes them; 0: an hour */
    ckpt_progress_fn progress;
    void *progress_context;
    ckpt_save_stats *stats; /* filled on success; may be NULL */

    /* If not NULL, the save is a delta: it stores differences from the values at this path, and
     * needs them to be read. That is a whole checkpoint in any format and layout, and the same one
     * on all ranks. Copied. */
    const char *base;
} ckpt_save_options;

#define CKPT_SAVE_OPTIONS(...) CKPT_SIZED(ckpt_save_options, __VA_ARGS__)

/* Collective. Saves the tracked variables and the pending values to the folder `path`, and returns
 * when all is synced. If another thread changes a variable's values meanwhile, the checkpoint gets
 * some from before and some from after, and can still be read. Its memory must stay where it is.
 *
 * A failure leaves the path as it was, with two exceptions. After CKPT_ERR_NOT_DURABLE the new
 * checkpoint is there, but may not survive a loss of power. After CKPT_ERR_OUTCOME_UNKNOWN it is
 * whole or absent, and nothing was deleted. */
CKPT_API int ckpt_checkpoint_save(ckpt_checkpoint *checkpoint, const char *path,
                                  const ckpt_save_options *options);

/* Not collective. Deletes a checkpoint, starting with its manifest. Files that are not libckpt's
 * stay, and then so does the folder. Like CKPT_SAVE_OVERWRITE, it refuses a path that is a symbolic
 * link (CKPT_ERR_ARGUMENT), and another program's manifest.json (CKPT_ERR_FORMAT). Both leave a
 * warning if the checkpoint was the base of a delta. */
CKPT_API int ckpt_delete(const char *path);

/* Not collective. Counts the files in a checkpoint's folder that saves wrote, but that are not part
 * of the checkpoint: those of saves that were killed, or are still running. It changes nothing. */
CKPT_API int ckpt_leftovers_measure(const char *path, uint64_t *files, uint64_t *bytes);

CKPT_END_DECLS

#endif
