/* A state whose every element tells its version, so that a mix of two shows. Any thread may call
 * all but new_versioned() and stored_version(), which end the test if a call fails. */
#pragma once

#include <ckpt/ckpt.h>

ckpt_checkpoint *new_versioned(void);
void set_version(ckpt_checkpoint *state, int version);

/* -1 for a mix. */
int version_of(ckpt_checkpoint *state);
int stored_version(const char *path);

int save_version(ckpt_checkpoint *state, const char *path, int version,
                 const ckpt_save_options *options);

/* Takes a version through a manager in the background, a reader, a conversion to HDF5 and a
 * restore, and checks it. Its files are named after the version. */
int use_each_handle(ckpt_checkpoint *state, int version);
