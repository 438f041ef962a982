/* Deleting steps. Rank 0 does it, once every rank has said which it still needs. */
#pragma once

#include "libckpt/manager/state.h"

/* On rank 0, before a save and after a survey. Clears what unfinished saves left long ago. */
void ckpt__manager_sweep(ckpt_manager *manager);

/* Collective, after the durable commit of the step in `saving`. Deletes what no rule keeps.
 * Consumes its `pinned`, and sets its `held_back` and `facts`. */
int ckpt__manager_prune(ckpt_manager *manager, ckpt_group *group);

/* Collective, while no save is running. */
int ckpt__manager_delete(ckpt_manager *manager, int64_t step);
