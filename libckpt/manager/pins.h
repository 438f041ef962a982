/* Steps that must stay because pending values refer to them. */
#pragma once

#include "libckpt/checkpoint/checkpoint.h"
#include "variables/group/group.h"

/* The restores that a manager has seen, which it retains while they may have pending values. They
 * outlive their checkpoint objects, so the manager need not know when one is freed. */
typedef CKPT_VECTOR(ckpt_restore *) ckpt__pins;

int ckpt__pins_add(ckpt__pins *pins, ckpt_restore *restore);
int ckpt__pins_add_all(ckpt__pins *pins, const ckpt_checkpoint *checkpoint);

/* Replaces `out` by the folders that are needed now, and lets go of restores that need none. */
void ckpt__pins_put(ckpt__pins *pins, ckpt__buffer *out);

/* Whether any rank's list has the folder, under any path. When in doubt, true. */
bool ckpt__is_pinned(const ckpt__rank_messages *lists, const char *folder);

void ckpt__pins_clear(ckpt__pins *pins);
