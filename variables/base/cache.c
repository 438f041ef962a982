#include "base/cache.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>

enum {
    LINE = 64,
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

/* Asked once, since a virtual machine traps the question. */
static bool has_split_cache(void)
{
    static atomic_int known; /* 0 until it is, and then 1 more than the answer */
    unsigned a, b, c, d;
    if (known == 0)
        known = 1 + (__builtin_cpu_is("amd") && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
                     (b & bit_CLFLUSHOPT));
    return known > 1;
}

__attribute__((target("clflushopt"))) static void flush_lines(const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += LINE)
        _mm_clflushopt((void *)(bytes + at));
}

void ckpt__drop_from_cache(const void *bytes, size_t size)
{
    if (has_split_cache())
        flush_lines(bytes, size);
}
#else
void ckpt__copy_past_cache(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

void ckpt__drop_from_cache(const void *bytes, size_t size)
{
    (void)bytes, (void)size;
}
#endif
