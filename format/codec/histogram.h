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

/* Where to take `run` elements from stretch `index` of `stretches`. The place in the stretch
 * varies, or every sample of a matrix might fall in the same columns. */
static inline size_t ckpt__sample_at(size_t index, size_t stretches, size_t count, size_t run)
{
    uint64_t stretch = count / stretches, fraction = (uint32_t)(index * 0x9e3779b9u);
    return index * stretch + (size_t)(fraction * (stretch - run) >> 32);
}

/* Takes one histogram for each byte of an element, of which there are more than the sample. */
void ckpt__histogram_sample(ckpt__histogram *histograms, const unsigned char *elements,
                            size_t count, size_t size);

/* Adds each byte of the plane that the sample missed, and returns how many now have a count. */
size_t ckpt__histogram_complete(ckpt__histogram *histogram, const unsigned char *plane,
                                size_t size);
