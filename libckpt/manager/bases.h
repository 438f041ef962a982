/* Steps that are deltas, and the whole steps that they need. */
#pragma once

#include "libckpt/manager/state.h"

/* Marks as damaged each delta whose base, a step of the same folder, is missing or damaged. */
int ckpt__steps_check_bases(ckpt_steps *steps);

/* On rank 0. The step that the save in progress is to be a delta of; NULL for a whole save.
 * `previous` is the step that it follows, or NULL. `*whole` gets that step, or its base. */
const ckpt__listed *ckpt__choose_base(const ckpt_manager *manager, const ckpt__listed *previous,
                                      const ckpt__listed **whole);

/* On every rank. Points the save at the base that the manager keeps, if it keeps one. `id` is that
 * of the base's files, and NULL for a whole save. */
void ckpt__keep_base(ckpt_manager *manager, ckpt__save *save, const ckpt__save_id *id);

/* On rank 0. A save does not read a base that is kept, so this has the next survey look for its
 * files. */
void ckpt__watch_kept_base(ckpt_manager *manager);

/* A step that needs the step `number`, or NULL. `gone` is NULL, or has a flag for each step. */
const ckpt__listed *ckpt__find_dependent(const ckpt_steps *steps, int64_t number, const bool *gone);

/* CKPT_ERR_STATE if any delta needs a step, in the manager's folder or elsewhere. */
int ckpt__refuse_if_base(ckpt_manager *manager, int64_t number);

/* Before a step is replaced: rewrites the run's steps that need it as whole ones, and refuses if
 * any other delta needs it. */
int ckpt__release_base(ckpt_manager *manager, int64_t number);
