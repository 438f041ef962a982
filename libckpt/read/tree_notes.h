/* The annotations in which the Python package describes a tree. They outlive a change of names, as
 * the package can follow a record of what moved. */
#pragma once

#include "base/index.h"

bool ckpt__is_tree_note(const char *key);

/* Copies the tree notes of `from`. `old_names` gives, under each new name, the name that it had.
 * If it has any, the notes move to "python/source/", and each pair is noted under "python/from/".
 */
int ckpt__tree_notes_carry(ckpt__dictionary *to, const ckpt__dictionary *from,
                           const ckpt__dictionary *old_names);

/* Copies the notes of a tree from one file of PyTorch's, as those of the item `key` of a dict. The
 * key needs no escape in JSON. */
int ckpt__tree_notes_nest(ckpt__dictionary *to, const ckpt__dictionary *from, const char *key);
