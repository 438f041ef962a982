#include "base/cache.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>

enum {
    LINE = CKPT__CACHE_LINE,
    SMALLEST_STREAMED = 64 << 10
};

void ckpt__copy_past_cache(void *to, const void *from, size_t size)
{
    char *out = to;
    const char *in = from;
    size_t at = size < SMALLEST_STREAMED ? size : -(uintptr_t)to % LINE;
    memcpy(out, in, at);
    if (at == size)
        return;
    for (; at + LINE <= size; at += LINE)
        for (size_t i = 0; i < LINE; i += sizeof(__m128i))
            _mm_stream_si128((void *)(out + at + i), _mm_loadu_si128((const void *)(in + at + i)));
    memcpy(out + at, in + at, size - at);
    _mm_sfence();
}
#else
void ckpt__copy_past_cache(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}
#endif
