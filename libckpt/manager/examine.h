/* Reading what one name of a step holds, while another process may be replacing or deleting it. */
#pragma once

#include "libckpt/manager/steps.h"

typedef enum ckpt__found {
    CKPT__FOUND_NOTHING, /* of ours */
    CKPT__FOUND_STEP,    /* whole or not */
    CKPT__FOUND_EMPTY,   /* a folder */
    CKPT__FOUND_ORPHANS, /* files of a save, and no manifest */
    CKPT__FOUND_BROKEN_LINK
} ckpt__found;

typedef struct ckpt__candidate {
    const char *name;
    const ckpt__listed *known; /* from an earlier listing, to use if it is unchanged; or NULL */
    ckpt__listed step;         /* comes with its number and path */
    ckpt__found found;
    ckpt__arena arena; /* has the step's strings, unless they are those of `known` */
} ckpt__candidate;

/* `folder` lists the manager's folder. What is wrong with the step is its `problem`, and no
 * failure. Threads may examine different candidates at once. */
int ckpt__examine_candidate(const ckpt__listing *folder, ckpt__candidate *candidate);

/* Makes a step own what it has borrowed. */
int ckpt__listed_copy_details(ckpt__arena *arena, ckpt__listed *step);
