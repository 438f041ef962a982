/* A manager's folder where a checkpoint is expected. */
#pragma once

#include <ckpt/steps.h>

/* The files in a step's folder that saves made and that no manifest names. */
typedef struct step_leftovers {
    const char *path;
    uint64_t files, bytes;
} step_leftovers;

step_leftovers leftovers_in(const char *path);

/* The steps in `path`, or NULL if it is no manager's folder. The caller frees them. */
ckpt_steps *steps_in(const char *path);

ckpt_step_info step_at(const ckpt_steps *steps, size_t index);

/* The path of the latest step of a manager's folder, with a note unless `quiet`, or else a copy of
 * `path`. Damaged steps that may be newer get a warning. The caller frees it. */
char *checkpoint_path(const char *path, bool quiet);
