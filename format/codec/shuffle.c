#include "format/codec/shuffle.h"

#include "format/codec/kernel.h"

#include <string.h>

/* Calls a kernel with its element size as a constant, so that its loops unroll and vectorise. */
#define WITH_CONSTANT_SIZE(kernel, size, ...)                                                      \
    ((size) == 1   ? kernel(__VA_ARGS__, 1)                                                        \
     : (size) == 2 ? kernel(__VA_ARGS__, 2)                                                        \
     : (size) == 4 ? kernel(__VA_ARGS__, 4)                                                        \
     : (size) == 8 ? kernel(__VA_ARGS__, 8)                                                        \
                   : kernel(__VA_ARGS__, 16))

CKPT_KERNEL void split_bytes(unsigned char *const *planes, const unsigned char *restrict elements,
                             size_t from, size_t count, size_t size)
{
    for (size_t byte = 0; byte < size; byte++) {
        unsigned char *restrict plane = planes[byte];
        for (size_t i = from; i < count; i++)
            plane[i] = elements[i * size + byte];
    }
}

CKPT_KERNEL void join_bytes(unsigned char *restrict elements, const unsigned char *const *planes,
                            size_t from, size_t count, size_t size)
{
    for (size_t i = from; i < count; i++)
        for (size_t byte = 0; byte < size; byte++)
            elements[i * size + byte] = planes[byte][i];
}

static void shuffle_portable(unsigned char *const *planes, const unsigned char *elements,
                             size_t count, size_t size)
{
    WITH_CONSTANT_SIZE(split_bytes, size, planes, elements, 0, count);
}

static void unshuffle_portable(unsigned char *elements, const unsigned char *const *planes,
                               size_t count, size_t size)
{
    WITH_CONSTANT_SIZE(join_bytes, size, elements, planes, 0, count);
}

const ckpt__shuffler ckpt__portable_shuffler = {shuffle_portable, unshuffle_portable};

#ifdef __x86_64__
#include <immintrin.h>

/* 32 elements fill `size` vectors. Moving all the even bytes ahead of all the odd ones rotates each
 * byte's index by one bit, so log2(size) such rounds turn elements into planes. */
enum {
    BLOCK = 32,
    SWAP_MIDDLE_QUARTERS = 0xd8
};

CKPT_AVX2 CKPT_KERNEL void separate_even_and_odd(__m256i *vectors, size_t size)
{
    const __m256i low = _mm256_set1_epi16(0xff);
    __m256i out[16];
#pragma GCC unroll 16
    for (size_t i = 0; i < size / 2; i++) {
        __m256i a = vectors[2 * i], b = vectors[2 * i + 1];
        out[i] = _mm256_packus_epi16(_mm256_and_si256(a, low), _mm256_and_si256(b, low));
        out[size / 2 + i] = _mm256_packus_epi16(_mm256_srli_epi16(a, 8), _mm256_srli_epi16(b, 8));
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < size; i++)
        vectors[i] = _mm256_permute4x64_epi64(out[i], SWAP_MIDDLE_QUARTERS);
}

CKPT_AVX2 CKPT_KERNEL void interleave_halves(__m256i *vectors, size_t size)
{
    __m256i in[16];
#pragma GCC unroll 16
    for (size_t i = 0; i < size; i++)
        in[i] = _mm256_permute4x64_epi64(vectors[i], SWAP_MIDDLE_QUARTERS);
#pragma GCC unroll 16
    for (size_t i = 0; i < size / 2; i++) {
        vectors[2 * i] = _mm256_unpacklo_epi8(in[i], in[size / 2 + i]);
        vectors[2 * i + 1] = _mm256_unpackhi_epi8(in[i], in[size / 2 + i]);
    }
}

CKPT_AVX2 CKPT_KERNEL void split_blocks(unsigned char *const *planes, const unsigned char *elements,
                                        size_t count, size_t size)
{
    __m256i vectors[16];
    unsigned char *starts[16];
    memcpy(starts, planes, size * sizeof *planes);
    for (size_t at = 0; at < count; at += BLOCK) {
#pragma GCC unroll 16
        for (size_t i = 0; i < size; i++)
            vectors[i] = _mm256_loadu_si256((const void *)(elements + at * size + i * BLOCK));
#pragma GCC unroll 16
        for (size_t round = 1; round < size; round *= 2)
            separate_even_and_odd(vectors, size);
#pragma GCC unroll 16
        for (size_t i = 0; i < size; i++)
            _mm256_storeu_si256((void *)(starts[i] + at), vectors[i]);
    }
}

CKPT_AVX2 CKPT_KERNEL void join_blocks(unsigned char *elements, const unsigned char *const *planes,
                                       size_t count, size_t size)
{
    __m256i vectors[16];
    const unsigned char *starts[16];
    memcpy(starts, planes, size * sizeof *planes);
    for (size_t at = 0; at < count; at += BLOCK) {
#pragma GCC unroll 16
        for (size_t i = 0; i < size; i++)
            vectors[i] = _mm256_loadu_si256((const void *)(starts[i] + at));
#pragma GCC unroll 16
        for (size_t round = 1; round < size; round *= 2)
            interleave_halves(vectors, size);
#pragma GCC unroll 16
        for (size_t i = 0; i < size; i++)
            _mm256_storeu_si256((void *)(elements + at * size + i * BLOCK), vectors[i]);
    }
}

CKPT_AVX2 static void shuffle_avx2(unsigned char *const *planes, const unsigned char *elements,
                                   size_t count, size_t size)
{
    size_t bulk = count - count % BLOCK;
    WITH_CONSTANT_SIZE(split_blocks, size, planes, elements, bulk);
    split_bytes(planes, elements, bulk, count, size);
}

CKPT_AVX2 static void unshuffle_avx2(unsigned char *elements, const unsigned char *const *planes,
                                     size_t count, size_t size)
{
    size_t bulk = count - count % BLOCK;
    WITH_CONSTANT_SIZE(join_blocks, size, elements, planes, bulk);
    join_bytes(elements, planes, bulk, count, size);
}
#endif

const ckpt__shuffler *ckpt__best_shuffler(void)
{
#ifdef __x86_64__
    static const ckpt__shuffler avx2 = {shuffle_avx2, unshuffle_avx2};
    if (ckpt__has_avx2())
        return &avx2;
#endif
    return &ckpt__portable_shuffler;
}
