/* A variable with several names takes one stored value. A format without aliases stores it once for
 * each name, and then the other names match too. */
#pragma once

#include "libckpt/restore/restore.h"

/* Matches a claim whose variable was filled under another name, if the two stored values are equal.
 * Of a foreign format, this reads both. A failure leaves the claim as it was. */
int ckpt__match_equal_value(const ckpt_restore *restore, ckpt__claim *claim);
