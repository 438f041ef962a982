/* Signs that a run was in a folder which has no step to resume. */
#pragma once

#include "libckpt/manager/steps.h"

/* Appends a description of the first sign, with its remedy. An ordinary new folder has none. */
int ckpt__put_trace(const char *folder, const ckpt_steps *steps, ckpt__buffer *out);

/* Appends a description of a higher step that resuming from `chosen` passes over, if there is one
 * that is a broken link, or that came from another run since `chosen` was saved. */
void ckpt__put_passed_over(const ckpt_steps *steps, const ckpt__listed *chosen, ckpt__buffer *out);
