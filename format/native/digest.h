/* A component's digest tells whether two copies are equal. It is folded from the hashes of the
 * chunks, so threads can share the work, and a data file's table gives it without a read. */
#pragma once

#include "format/source/source.h"

/* Folds in the next chunk's hash. A digest starts as zeros. */
void ckpt__digest_add(ckpt__hash *digest, ckpt__hash chunk);

/* Reads the parts. The job's callback can cancel this, but it does not count as progress. */
int ckpt__digest_parts(const ckpt__part *parts, size_t count, ckpt__job *job, ckpt__hash *digests);
