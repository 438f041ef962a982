/* Keeping bytes out of the processor's caches when it will not use them again. */
#pragma once

#include <stddef.h>

/* Like memcpy(). An ordinary store first reads the line that it replaces, and memcpy() avoids that
 * only for copies far larger than a chunk. */
void ckpt__copy_past_cache(void *to, const void *from, size_t size);

/* Call on a buffer that has been used, and that a device will fill again. A virtual disk is a
 * thread of the host, and where groups of cores each have their own last cache, as AMD's do, it
 * writes far more slowly to lines that another group holds. This changes no byte. */
void ckpt__drop_from_cache(const void *bytes, size_t size);
