/* LZF, the compression that comes with h5py. */
#pragma once

#include <stddef.h>

/* Decodes LZF into at most `capacity` bytes, and returns how many; 0 if it is invalid. */
size_t ckpt__lzf_decode(const void *bytes, size_t size, unsigned char *out, size_t capacity);
