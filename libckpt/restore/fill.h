/* Filling live variables from stored ones: first all the checks, and then all the writes. */
#pragma once

#include "libckpt/read/engine.h"
#include "libckpt/restore/restore.h"

/* Zeroed, it has nothing to do. */
typedef struct ckpt__filling {
    ckpt__engine engine;
    ckpt__bus *bus;
    CKPT_VECTOR(struct ckpt__slot *) slots;
} ckpt__filling;

/* Checks a claim's variable against `stored`, which holds the claim's values, and plans to fill it.
 * Changes nothing. The claim must not move. `filled` is NULL, or has a flag for each component. */
int ckpt__filling_add(ckpt__filling *filling, const ckpt_restore *restore, ckpt__claim *claim,
                      ckpt__part stored, bool *filled);

/* Optional, once all is added. If the restore is of a delta, this finds the variables that hold the
 * base's values, and checks the base if any other needs it. Changes nothing. */
int ckpt__filling_check_base(ckpt__filling *filling, ckpt_restore *restore);

/* Marks the claims that it touched as overwritten. `options` gives the callback, and may be NULL.
 */
int ckpt__filling_run(ckpt__filling *filling, ckpt_restore *restore,
                      const ckpt_restore_options *options);

void ckpt__filling_clear(ckpt__filling *filling);
