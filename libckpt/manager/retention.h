/* Which steps a manager's rules keep. It does no I/O. */
#pragma once

#include "libckpt/manager/steps.h"

#include <ckpt/manager.h>

/* Sets `kept[i]` for each step that stays; the others are left as they were. */
int ckpt__choose_kept(const ckpt_steps *steps, const ckpt_manager_options *rules, bool *kept);
