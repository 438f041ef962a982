/* Getting bytes into the processor's caches before it needs them, and keeping out those that it
 * will not use again. */
#pragma once

#include <stddef.h>

enum {
    CKPT__CACHE_LINE = 64
};

/* What is left of a range that is being fetched. Zeroed, it is empty. */
typedef struct ckpt__fetching {
    const unsigned char *next;
    size_t left;
} ckpt__fetching;

/* Asks for the next few lines, without waiting. They stay out of the innermost cache. */
static inline void ckpt__fetch_some(ckpt__fetching *range, size_t lines)
{
    if (range->left < lines * CKPT__CACHE_LINE)
        return;
    for (size_t i = 0; i < lines; i++)
        __builtin_prefetch(range->next + i * CKPT__CACHE_LINE, 0, 2);
    range->next += lines * CKPT__CACHE_LINE;
    range->left -= lines * CKPT__CACHE_LINE;
}

/* Like memcpy(). An ordinary store first reads the line that it replaces, and memcpy() avoids that
 * only for copies far larger than a chunk. */
void ckpt__copy_past_cache(void *to, const void *from, size_t size);

/* Copies to `kept`, and past the cache to `to`. Both get the same bytes, even if `from` changes. */
void ckpt__copy_twice(void *kept, void *to, const void *from, size_t size);
