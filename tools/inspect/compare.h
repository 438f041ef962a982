/* Comparing two values of one shape, element by element. */
#pragma once

#include "inspect/subject.h"

/* Elements are equal if they are the same number, whatever their dtypes, or are both NaN. */
typedef struct comparison {
    uint64_t unequal;
    uint64_t beyond;                   /* of those, the ones outside the tolerance */
    uint64_t nan;                      /* of those, the ones where only one side is NaN */
    long double largest;               /* error, among the rest */
    uint64_t largest_at, first_nan_at; /* in C order */
} comparison;

int compare_values(const value *a, const value *b, const tolerance *allowed, comparison *out);
