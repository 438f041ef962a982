/* Restore-on-create: stored values that wait for their variables. */
#pragma once

#include "libckpt/checkpoint/checkpoint.h"
#include "libckpt/restore/restore.h"

/* Makes a finished restore the newest. The checkpoint's list has room for it. */
void ckpt__pending_adopt(ckpt_checkpoint *checkpoint, ckpt_restore *restore);

/* Fills a variable that is about to be tracked, if a value is pending for the name. `*by` is then
 * the restore that had it. The value stays pending until ckpt__pending_record(). */
int ckpt__pending_fill(ckpt_checkpoint *checkpoint, const char *name, ckpt_variable *variable,
                       bool *filled, ckpt_restore **by);

/* Tells every restore of a newly tracked name, or on failure none. */
int ckpt__pending_record(ckpt_checkpoint *checkpoint, const char *name, ckpt_variable *variable,
                         const ckpt_restore *by);

void ckpt__pending_forget(ckpt_checkpoint *checkpoint, const char *name, ckpt_variable *variable);

/* Stored name `k` of an entry, if it is still pending: 0 is its own, and its aliases follow. */
const char *ckpt__pending_name(const ckpt_restore *restore, size_t entry, size_t k);

/* Whether no variable took an entry, and one of its names is pending. */
bool ckpt__is_pending(const ckpt_restore *restore, size_t entry);

/* Where the values of an entry are now, found by one of its names. */
int ckpt__pending_locate(ckpt_restore *restore, size_t entry, const char *name, ckpt__part *out);
