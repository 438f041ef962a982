#include "base/cache.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>

enum {
    LINE = CKPT__CACHE_LINE,
    AHEAD = 2048,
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

void ckpt__copy_twice(void *kept, void *to, const void *from, size_t size)
{
    char *out = to, *near = kept;
    const char *in = from;
    size_t head = -(uintptr_t)to % LINE, at = head < size ? head : size;
    memcpy(out, memcpy(near, in, at), at);
    for (; at + LINE <= size; at += LINE) {
        __builtin_prefetch(in + at + AHEAD);
        for (size_t i = at; i < at + LINE; i += sizeof(__m128i)) {
            __m128i bytes = _mm_loadu_si128((const void *)(in + i));
            _mm_storeu_si128((void *)(near + i), bytes);
            _mm_stream_si128((void *)(out + i), bytes);
        }
    }
    memcpy(out + at, memcpy(near + at, in + at, size - at), size - at);
    _mm_sfence();
}
#else
void ckpt__copy_twice(void *kept, void *to, const void *from, size_t size)
{
    memcpy(to, memcpy(kept, from, size), size);
}

void ckpt__copy_past_cache(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}
#endif
