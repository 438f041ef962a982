/* The messages that tell each rank what to write, and that tell rank 0 what was written. */
#pragma once

#include "libckpt/save/assignment.h"
#include "libckpt/save/writing.h"

#include <ckpt/save.h>

/* On rank 0, once the catalog's datasets are named. */
int ckpt__put_orders(const ckpt__assignment *assignment, ckpt__save_id id,
                     ckpt__rank_messages *out);

/* Fills the writing's id and orders, which point into the message, and the counts of variables.
 * Reads its shard copies, for their digests, unless the inventory checks last. */
int ckpt__take_orders(const ckpt__buffer *message, ckpt__inventory *inventory, ckpt__job *job,
                      ckpt__writing *writing, ckpt_save_stats *stats);

void ckpt__put_receipt(const ckpt__writing *writing, ckpt__buffer *out);

/* On rank 0. Completes the catalog and the manifest, and refuses copies of a shard that differ. */
int ckpt__take_receipts(ckpt__assignment *assignment, const ckpt__rank_messages *receipts);
