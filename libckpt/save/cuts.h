/* Boxes cut from a live component, so that several ranks can share the writing of it. Each is one
 * run in C order, so its chunks are runs of the component, and are read as such. */
#pragma once

#include "libckpt/save/inventory.h"

/* The place of a box's bytes in a part. */
uint64_t ckpt__cut_start(ckpt__part whole, const ckpt__box *box);

/* A part that lasts as long as the inventory, of which `whole` is. */
int ckpt__cut(ckpt__inventory *inventory, ckpt__part whole, const ckpt__box *box, ckpt__part *out);

/* Appends the runs of `whole` that the chunks of such a box are. */
int ckpt__cut_refs_add(ckpt__chunk_refs *refs, ckpt__part whole, const ckpt__box *box, size_t tag);

/* The grid of a mirrored value that has `cells[i]` equal boxes along each axis. */
int ckpt__cut_grid(ckpt__arena *arena, size_t rank, const int64_t *shape, const int64_t *cells,
                   ckpt__layout *out);
