/* Saving while the program goes on.
 *
 * A saver runs one save at a time on a thread of its own, and keeps its snapshot buffer from one to
 * the next. One thread at a time may call it, except where a function says otherwise. */
#ifndef CKPT_BACKGROUND_H
#define CKPT_BACKGROUND_H

#include <ckpt/save.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_saver ckpt_saver;

enum {
    CKPT_SAVER_LIVE = 1 << 0 /* return at once, and read the variables in host memory in place */
};

typedef struct ckpt_saver_options {
    uint64_t struct_size;
    uint32_t flags;
    uint32_t reserved;       /* 0 */
    uint64_t snapshot_bytes; /* the most that the buffer may hold; 0: half of the memory that is
                                available when it has to grow */
} ckpt_saver_options;

#define CKPT_SAVER_OPTIONS(...) CKPT_SIZED(ckpt_saver_options, __VA_ARGS__)

/* Not collective: a saver belongs to no group until it is given a checkpoint object. */
CKPT_API int ckpt_saver_new(const ckpt_saver_options *options, ckpt_saver **out);

/* Waits as ckpt_saver_wait() does, frees the saver whatever the outcome, and returns that. */
CKPT_API int ckpt_saver_close(ckpt_saver *saver);

/* Collective. Starts what ckpt_checkpoint_save() does. It first waits for the saver's last save; if
 * that failed, this returns its error and starts nothing.
 *
 * By default the variables may change as soon as this returns: their values have been copied to the
 * snapshot, and any that did not fit have been written. With CKPT_SAVER_LIVE, no variable may be
 * changed or resized, nor borrowed memory freed, until ckpt_saver_wait_taken() has returned. Either
 * way the checkpoint object may be changed or freed at once. Variables with CKPT_VARIABLE_FROZEN
 * are neither copied nor waited for: they are read in place until the save is done.
 *
 * Device memory is copied to a pinned snapshot in both modes. With CKPT_SAVER_LIVE, that happens
 * after this returns, and it is all that ckpt_saver_wait_taken() waits for, unless the variables in
 * host memory have more than 64 MiB.
 *
 * The progress callback, and the callbacks that read variables, run on other threads. The options'
 * `stats` is filled by the call that waits for the save, and must last until then. The save talks
 * over a duplicate of the checkpoint object's group, never over the group itself. So in a group,
 * even a wrong argument is reported by the wait, which gives it to all ranks. */
CKPT_API int ckpt_saver_start(ckpt_saver *saver, ckpt_checkpoint *checkpoint, const char *path,
                              const ckpt_save_options *options);

/* Returns once the save has read the last byte that it needs of this rank's variables that are
 * not frozen, or has failed. It does not report a failure. Any thread may call it. */
CKPT_API void ckpt_saver_wait_taken(ckpt_saver *saver);

/* Whether this rank's part of the save has ended, or none was started. Any thread may call it. */
CKPT_API bool ckpt_saver_done(ckpt_saver *saver);

/* Asks the running save to stop. Unless it is too late, it fails on all ranks with
 * CKPT_ERR_CANCELLED and leaves the path as it was. Any thread or signal handler may call it. */
CKPT_API void ckpt_saver_cancel(ckpt_saver *saver);

/* Waits for the save and returns its outcome; all ranks get the same. A failure is returned only
 * once. If the save copied pending values, they are read from the new checkpoint from now on. That
 * changes the checkpoint object, if it still exists, so its rules for threads apply to this
 * call. */
CKPT_API int ckpt_saver_wait(ckpt_saver *saver);

/* The figures of the last save that committed and was waited for; zeros before that. */
CKPT_API int ckpt_saver_stats(const ckpt_saver *saver, ckpt_save_stats *out);

CKPT_END_DECLS

#endif
