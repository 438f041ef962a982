/* Slices of a value, whose elements are read as they are asked for. */
#pragma once

#include "cli/slices.h"
#include "inspect/numbers.h"
#include "inspect/slabs.h"

/* It must not move once it is started. */
typedef struct selection {
    value from;
    slice slices[CKPT_MAX_RANK];
    size_t rank; /* of the result, which lacks the axes that have an index */
    int64_t shape[CKPT_MAX_RANK];
    slabs cut;
    uint64_t slab; /* the one that `window` is part of; UINT64_MAX: none yet */
    box window;
} selection;

/* `slices` is the text between the brackets, and `name` is for messages. */
void selection_start(selection *out, value from, const char *slices, const char *name);

/* The element at a position of the result. Neighbours are cheap. */
number selection_element(selection *chosen, const int64_t *position);
