/* Plain values in the forms in which the Python package stores them: see python/ckpt/_trees. */
#pragma once

#include "format/foreign/pytorch/tensor.h"

enum {
    CKPT__TREE_DEPTH = 100,
    CKPT__TREE_VISIT = 64 /* what looking at a value counts for, against the pickles' memory */
};

/* Whether it is None, a number, text, bytes or a standard value, or dicts, lists and tuples of
 * nothing else. */
int ckpt__plain_check(ckpt__pickles *pickles, const ckpt__pickled *value, bool *out);

/* Appends the JSON of a value that has passed that check. */
int ckpt__plain_put_json(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__buffer *out);

/* Gives the array and tag of a plain value that is stored as one variable. `out` has no tag if it
 * is a container whose items are stored apart, or is not plain. */
int ckpt__plain_value_parse(ckpt__torch_source *torch, ckpt__pickles *pickles,
                            const ckpt__pickled *value, ckpt__torch_value *out);
