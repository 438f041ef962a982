/* Writing a source as a checkpoint, in one process and with the source's own layouts. */
#pragma once

#include "format/native/manifest/manifest.h"
#include "format/source/source.h"

#include <ckpt/save.h>

/* Stores the catalog's entries, devices, notes and attachments, with all the promises of
 * ckpt_checkpoint_save(). The catalog's files and the entries' files and datasets are ignored.
 * A manager's record of a step goes with them, unless `step` is NULL. */
int ckpt__store_step(ckpt__source *source, const ckpt__step_record *step, const char *path,
                     const ckpt_save_options *options);
