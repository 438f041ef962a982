/* Falling back from a restore that met damage, without leaving a mixture of two steps. */
#pragma once

#include "libckpt/restore/restore.h"

/* Reads and checks this rank's share of the values that a restore left pending, unless it is
 * partial. Damage to them would otherwise show only when it is too late to fall back. */
int ckpt__check_pending(const ckpt_restore *restore);

/* Makes nothing of a restore pending. One that failed by itself has nothing pending anyway. */
void ckpt__drop_pending(ckpt_restore *restore);

/* The name of a variable of this rank that `failed` may have changed and that `later`, which may be
 * NULL, did not fill as fully; NULL if there is none. */
const char *ckpt__find_not_rewritten(const ckpt_restore *failed, const ckpt_restore *later);
