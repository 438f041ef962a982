/* A job's state in numbered versions, so that a test can tell which it has, or that it has a mix.
 */
#pragma once

#include "support/state.h"

enum {
    ABSENT = 0,
    BROKEN = -1,
    UNRESTORED = 99 /* a version that is never saved */
};

struct sample {
    size_t weights; /* how many change with the version; 0: a few */
    size_t frozen;  /* how many never change; 0: a few */
    size_t extras;  /* further variables */
    bool plain;     /* only what a file of whole tensors can hold */
};

ckpt_checkpoint *sample_new(struct sample sample, int version);
void sample_set(ckpt_checkpoint *state, int version);

/* The version that every variable holds, or BROKEN. */
int sample_version(ckpt_checkpoint *state);

/* The version at a path, after every byte was verified; or ABSENT, or BROKEN. */
int sample_stored_version(struct sample sample, const char *path);
