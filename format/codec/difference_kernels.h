/* The inner loops of difference.h, for words of one width. No pointer need be aligned. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    CKPT__LONG_GAP = 255, /* a byte of the gaps that skips so many words, and changes none */
    CKPT__ESCAPE = 127    /* a narrowed difference that stands for one at least as large */
};

typedef struct ckpt__sparse {
    const unsigned char *gaps, *changes;
    size_t gap_bytes, count;
} ckpt__sparse;

/* A byte for each word, and the whole differences of the words whose bytes are escapes. */
typedef struct ckpt__narrow {
    const unsigned char *bytes, *escaped;
    size_t count; /* of the escaped */
} ckpt__narrow;

typedef struct ckpt__difference_kernels {
    /* Replaces the base's words by zigzagged differences, and counts those that are not zero. */
    size_t (*subtract)(unsigned char *base, const unsigned char *values, size_t words);
    void (*add)(unsigned char *values, const unsigned char *differences, size_t words);

    /* Lists the differences that are not zero, and returns the size of the gaps between them. */
    size_t (*gather)(const unsigned char *differences, size_t words, unsigned char *gaps,
                     unsigned char *changes);

    /* Adds such a list. False if its gaps do not fit the words or the changes. */
    bool (*scatter)(unsigned char *values, size_t words, ckpt__sparse sparse);

    /* Makes a byte of each difference, and returns how many are escapes. It lists their
     * differences, but stops counting at `most`. */
    size_t (*narrow)(const unsigned char *differences, size_t words, unsigned char *bytes,
                     unsigned char *escaped, size_t most);

    /* Adds such differences. False if the escapes are not as many as stated. */
    bool (*add_narrow)(unsigned char *values, size_t words, ckpt__narrow narrow);
} ckpt__difference_kernels;

/* The fastest that this processor runs. `width` is 1, 2, 4 or 8. */
const ckpt__difference_kernels *ckpt__difference_kernels_for(size_t width);
