/* A source that shows some of another's variables, under new names. Reads go straight through. */
#pragma once

#include "format/source/source.h"

#include <ckpt/reader.h>

/* Checks a caller's selection, and copies it with all its strings. */
int ckpt__selection_copy(ckpt__arena *arena, const ckpt_selection *given, ckpt_selection *out);

/* Whether `only` and `exclude` let a name pass. */
bool ckpt__selection_takes(const ckpt_selection *selection, const char *name);

/* `selection` is a copy. `excluding` is NULL, or has a flag for each glob of `exclude`, which is
 * set if the glob matches a stored name. */
int ckpt__source_select(ckpt__source *source, const ckpt_selection *selection, bool *excluding,
                        ckpt__source **out);

/* The source or the part that is really read, which is the one given unless that is selected. */
const ckpt__source *ckpt__source_unselected(const ckpt__source *source);
ckpt__part ckpt__part_unselected(ckpt__part part);
