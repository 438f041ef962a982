/* What the bytes of a chunk's planes are like, found without counting them all. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CKPT__HISTOGRAM_SAMPLE = 6144
};

typedef struct ckpt__histogram {
    uint32_t counts[256]; /* in a sample */
    bool noise;           /* coding would gain next to nothing */
} ckpt__histogram;

/* Takes one histogram for each byte of an element, of which there are more than the sample. */
void ckpt__histogram_sample(ckpt__histogram *histograms, const unsigned char *elements,
                            size_t count, size_t size);

/* Adds each byte of the plane that the sample missed, and returns how many now have a count. */
size_t ckpt__histogram_complete(ckpt__histogram *histogram, const unsigned char *plane,
                                size_t size);

/* Weights have no repeats in their most significant bytes. Masks, ids and sparse tensors do. */
bool ckpt__has_repeats(const unsigned char *elements, size_t count, size_t size);
