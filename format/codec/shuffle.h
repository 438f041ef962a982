/* HDF5's shuffle filter: byte b of every element goes to plane b. */
#pragma once

#include <stddef.h>

/* `count` elements of `size` bytes, which is 1, 2, 4, 8 or 16, and as many planes. */
typedef struct ckpt__shuffler {
    void (*shuffle)(unsigned char *const *planes, const unsigned char *elements, size_t count,
                    size_t size);
    void (*unshuffle)(unsigned char *elements, const unsigned char *const *planes, size_t count,
                      size_t size);
} ckpt__shuffler;

extern const ckpt__shuffler ckpt__portable_shuffler;

/* The fastest that this processor runs. */
const ckpt__shuffler *ckpt__best_shuffler(void);
