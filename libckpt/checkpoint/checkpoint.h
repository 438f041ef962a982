#pragma once

#include "format/source/catalog.h"

#include <ckpt/restore.h>
#include <pthread.h>

typedef struct ckpt__tracked {
    char *name;
    ckpt_variable *variable;
} ckpt__tracked;

struct ckpt_checkpoint {
    pthread_mutex_t lock; /* held while tracking, creating or finding */
    ckpt_group *group;
    CKPT_VECTOR(ckpt__tracked) tracked;
    ckpt__index names;
    CKPT_VECTOR(ckpt_scope *) followed;
    ckpt__catalog extras; /* only its notes and attachments */

    /* Those that have pending values or a report to keep current, and the last; oldest first. */
    CKPT_VECTOR(ckpt_restore *) restores;
};
