/* Summaries of values, in memory that does not grow with them. */
#pragma once

#include "inspect/subject.h"

enum {
    BINS = 16
};

/* All but the counts of NaN and infinity are of the finite elements, and of complex ones'
 * magnitudes. */
typedef struct statistics {
    uint64_t finite, nan, infinite;
    long double lowest, highest;
    double mean, deviation;
    uint64_t bins[BINS]; /* of equal width, from the lowest to the highest */
} statistics;

/* Of the elements of several values together, which have one dtype. */
int measure(const value *values, size_t count, statistics *out);

/* How many bytes measure() reads. */
uint64_t bytes_to_measure(const value *values, size_t count);
