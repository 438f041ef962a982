/* Which value of one checkpoint goes with which of another, whatever their layouts. */
#pragma once

#include "inspect/subject.h"

/* Where a name leads on one side. */
typedef struct place {
    size_t variable, component;
    bool found;
} place;

typedef struct pair {
    char *name;
    place sides[2];
} pair;

typedef LIST(pair) pair_list;

/* One pair for each name and alias on either side, in natural order, and one for each further
 * replica that has state of its own, under the name that an export gives it. The caller frees the
 * names and the items. */
pair_list pair_values(const subject *first, const subject *second);
