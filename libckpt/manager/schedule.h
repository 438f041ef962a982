/* Deciding together when to save. */
#pragma once

#include "libckpt/manager/state.h"

/* Collective. Checks that the ranks mean the same step, and gives each the union of their `bits`.
 */
int ckpt__manager_poll(const ckpt_manager *manager, int64_t step, uint32_t *bits);
