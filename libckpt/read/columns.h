/* Components that lie side by side, and are cut from the same stored rows. Read one after another,
 * each would decode all those rows again. So they take turns, a band of rows at a time, and a band
 * is small enough to stay in a chunk cache. */
#pragma once

#include "libckpt/read/view.h"

/* How many bytes of the component, which has these feeds, to read in one turn. 0 if it need not
 * take turns. */
uint64_t ckpt__column_turn_bytes(ckpt__part column, const ckpt__feed *feeds, size_t count);

/* The number of a chunk's first element in the whole value, in C order. */
uint64_t ckpt__column_position(const ckpt__chunk_ref *ref);
