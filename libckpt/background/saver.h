/* What the manager needs of a saver, beyond the public calls. */
#pragma once

#include "libckpt/save/save.h"

#include <ckpt/background.h>

typedef enum ckpt__save_mode {
    CKPT__BLOCKING, /* on the caller's thread and group */
    CKPT__SNAPSHOT,
    CKPT__LIVE
} ckpt__save_mode;

typedef struct ckpt__save_request {
    ckpt__save_mode mode;
    ckpt_group *group;
    ckpt_checkpoint *checkpoint;
    const char *path;
    const ckpt_save_options *options;

    /* Optional. Runs in place of ckpt__save_run(), under its rules, and calls it. */
    int (*run)(void *context, ckpt__save *save, int status);
    void *context;
} ckpt__save_request;

/* Collective, for a saver that has been waited for. `status` is that of the caller's preparations.
 * If this succeeds, ckpt_saver_wait() gives the outcome. */
int ckpt__saver_begin(ckpt_saver *saver, const ckpt__save_request *request, int status);

/* Fails in a child that was forked while a save was running, since it lacks the save's thread. */
int ckpt__saver_check_process(const ckpt_saver *saver);

/* Whether the save that was last waited for put its checkpoint in place. */
bool ckpt__saver_committed(const ckpt_saver *saver);
