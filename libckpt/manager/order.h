/* Whose each step is, and the order of the steps. It does no I/O. */
#pragma once

#include "libckpt/manager/steps.h"

/* An annotation that lists the abandoned steps, as "NUMBER:SEQUENCE" with spaces between. The order
 * of commits shows them too, but only until the lower step that followed them is pruned. */
#define CKPT__ABANDONED_KEY "libckpt.abandoned"

/* Marks the steps that are foreign, of another run or abandoned. Sorts them into those that no
 * manager saved, those of other runs, the run's own by commit, and the unplaced ones by number.
 * Where the identity's file is lost, recovers the identity from the steps. */
int ckpt__steps_order(ckpt_steps *steps);

/* Whether the step bears a name of this folder's run. */
bool ckpt__is_named_own(const ckpt_steps *steps, const ckpt__listed *step);

/* Appends to the value of CKPT__ABANDONED_KEY. */
void ckpt__put_abandoned(ckpt__buffer *text, const ckpt__listed *step);

/* Whether `later` lists `step` under that key. */
bool ckpt__abandons(const ckpt__listed *later, const ckpt__listed *step);
