/* The whole job: resume, train, and save. */
#pragma once

#include "options.h"

#include <ckpt/ckpt.h>

/* Collective; `group` is NULL for this process alone. Rank 0 prints the progress. Returns CKPT_OK
 * once the last step is saved, or the step at which SIGTERM stopped it. */
int train(ckpt_group *group, const struct options *options);
