/* The base of a save that is a delta. */
#pragma once

#include "format/native/kept_base.h"
#include "libckpt/save/writing.h"
#include "variables/group/group.h"

/* The caller sets the first three members, and zeroes the rest. */
typedef struct ckpt__delta {
    const char *path;      /* of the base, absolute; NULL for a whole save */
    const ckpt__hash *id;  /* from a manager, which has seen that it is a whole step; else NULL */
    ckpt__kept_base *kept; /* optional. A whole save fills it, and a delta reads and completes it */

    ckpt__source *base, *view;
    ckpt__hash found_id;
    char *place, *way; /* the base's path without links, and from the delta's folder */
} ckpt__delta;

int ckpt__check_delta_compression(int compression);

/* On every rank, before anything is written. */
int ckpt__delta_begin(ckpt__delta *delta, const char *destination);

/* Each rank ends its receipt with what tells its base from any other, and rank 0 compares those. */
void ckpt__delta_sign(const ckpt__delta *delta, ckpt__buffer *receipt);
int ckpt__delta_compare_signatures(const ckpt__rank_messages *receipts);

/* Gives the orders their `base` and `kept`. */
int ckpt__delta_match(ckpt__delta *delta, ckpt__writing *writing);

/* On rank 0, just before the commit. Checks that the base is still there, notes beside it that it
 * is needed, and fills `out`, which borrows from `delta`. */
int ckpt__delta_record(ckpt__delta *delta, const char *destination, const ckpt__catalog *saved,
                       ckpt__base_record *out);

void ckpt__delta_clear(ckpt__delta *delta);
