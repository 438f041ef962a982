/* Keeping bytes out of the processor's caches when it will not use them again. */
#pragma once

#include <stddef.h>

/* Like memcpy(). An ordinary store first reads the line that it replaces, and memcpy() avoids that
 * only for copies far larger than a chunk. */
void ckpt__copy_past_cache(void *to, const void *from, size_t size);
