#pragma once

#include "format/source/catalog.h"

/* Gives an attachment's contents to `take` piece by piece, and checks them if it is hashed. So the
 * pieces count only if the whole call succeeds. `take` may be NULL. */
int ckpt__attachment_stream(const ckpt__attachment *attachment,
                            int (*take)(void *context, const void *bytes, size_t size,
                                        uint64_t offset),
                            void *context, ckpt__hash *hash, uint64_t *size);

/* Reads and checks all `attachment->size` bytes. */
int ckpt__attachment_read(const ckpt__attachment *attachment, void *out);
