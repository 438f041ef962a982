#include "format/codec/difference_kernels.h"

#include "format/codec/kernel.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum {
    BLOCK = 64,  /* bytes that are searched at once */
    PIECE = 2048 /* words that stay in the first cache until their escapes are dealt with */
};

/* Bit i is set if byte i of the block is not zero. */
CKPT_KERNEL uint64_t nonzero_bytes(const unsigned char *block)
{
    uint64_t mask = 0;
#ifdef __x86_64__
    for (size_t at = 0; at < BLOCK; at += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const void *)(block + at));
        mask |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) << at;
    }
    return ~mask;
#else
    const uint64_t low = 0x7f7f7f7f7f7f7f7f, to_top_byte = 0x0002040810204081;
    for (size_t at = 0; at < BLOCK; at += sizeof(uint64_t)) {
        uint64_t bytes;
        memcpy(&bytes, block + at, sizeof bytes);
        mask |= ((((bytes & low) + low) | bytes) & ~low) * to_top_byte >> 56 << at;
    }
    return mask;
#endif
}

/* The bit of a word's first byte is set if the word is not zero. */
CKPT_KERNEL uint64_t nonzero_words(const unsigned char *block, size_t width)
{
    uint64_t mask = nonzero_bytes(block);
    for (size_t shift = 1; shift < width; shift *= 2)
        mask |= mask >> shift;
    return mask & UINT64_MAX / ((UINT64_C(1) << width) - 1);
}

CKPT_KERNEL size_t gather(const unsigned char *differences, size_t words, unsigned char *gaps,
                          unsigned char *changes, size_t width)
{
    unsigned char *out = gaps;
    for (size_t at = 0, next = 0, size = words * width; at < size; at += BLOCK) {
        unsigned char last[BLOCK];
        const unsigned char *block = differences + at;
        if (size - at < BLOCK)
            block = memcpy(memset(last, 0, BLOCK), block, size - at);
        for (uint64_t mask = nonzero_words(block, width); mask; mask &= mask - 1) {
            size_t byte = (size_t)__builtin_ctzll(mask), word = (at + byte) / width;
            for (; word - next >= CKPT__LONG_GAP; next += CKPT__LONG_GAP)
                *out++ = CKPT__LONG_GAP;
            *out++ = (unsigned char)(word - next);
            next = word + 1;
            memcpy(changes, block + byte, width);
            changes += width;
        }
    }
    return (size_t)(out - gaps);
}

/* The place of the first escape from `at` on, or `words`. */
CKPT_KERNEL size_t next_escape(const unsigned char *bytes, size_t at, size_t words)
{
    const unsigned char *found = memchr(bytes + at, CKPT__ESCAPE, words - at);
    return found ? (size_t)(found - bytes) : words;
}

/* Compilers turn the loops over all words into vector code. A count as narrow as the words
 * keeps the vectors full, so it is emptied before it can overflow. */
/* NOLINTBEGIN(bugprone-macro-parentheses): TARGET is an attribute */
#define KERNELS(NAME, BITS, TARGET)                                                                \
    typedef uint##BITS##_t NAME##_word __attribute__((aligned(1), may_alias));                     \
                                                                                                   \
    CKPT_KERNEL uint##BITS##_t NAME##_sum(uint##BITS##_t base, uint##BITS##_t zigzag)              \
    {                                                                                              \
        return (uint##BITS##_t)(base + (uint##BITS##_t)(zigzag >> 1 ^ -(zigzag & 1)));             \
    }                                                                                              \
                                                                                                   \
    CKPT_KERNEL uint##BITS##_t NAME##_run(NAME##_word *restrict base,                              \
                                          const NAME##_word *restrict values, size_t words)        \
    {                                                                                              \
        uint##BITS##_t changed = 0;                                                                \
        for (size_t i = 0; i < words; i++) {                                                       \
            uint##BITS##_t step = (uint##BITS##_t)(values[i] - base[i]);                           \
            base[i] = (uint##BITS##_t)(step << 1 ^ (uint##BITS##_t) - (step >> ((BITS)-1)));       \
            changed = (uint##BITS##_t)(changed + (step != 0));                                     \
        }                                                                                          \
        return changed;                                                                            \
    }                                                                                              \
                                                                                                   \
    static TARGET size_t NAME##_subtract(unsigned char *base, const unsigned char *values,         \
                                         size_t words)                                             \
    {                                                                                              \
        size_t changed = 0, most = (BITS) == 8 ? 224 : 1 << 15;                                    \
        for (size_t at = 0; at < words; at += most)                                                \
            changed += NAME##_run((NAME##_word *)base + at, (const NAME##_word *)values + at,      \
                                  words - at < most ? words - at : most);                          \
        return changed;                                                                            \
    }                                                                                              \
                                                                                                   \
    static TARGET void NAME##_add(unsigned char *restrict values,                                  \
                                  const unsigned char *restrict differences, size_t words)         \
    {                                                                                              \
        NAME##_word *out = (NAME##_word *)values;                                                  \
        for (size_t i = 0; i < words; i++)                                                         \
            out[i] = NAME##_sum(out[i], ((const NAME##_word *)differences)[i]);                    \
    }                                                                                              \
                                                                                                   \
    static TARGET size_t NAME##_gather(const unsigned char *differences, size_t words,             \
                                       unsigned char *gaps, unsigned char *changes)                \
    {                                                                                              \
        return gather(differences, words, gaps, changes, (BITS) / 8);                              \
    }                                                                                              \
                                                                                                   \
    static TARGET bool NAME##_scatter(unsigned char *values, size_t words, ckpt__sparse sparse)    \
    {                                                                                              \
        NAME##_word *out = (NAME##_word *)values;                                                  \
        size_t at = 0, used = 0;                                                                   \
        for (size_t i = 0; i < sparse.gap_bytes; i++) {                                            \
            at += sparse.gaps[i];                                                                  \
            if (sparse.gaps[i] == CKPT__LONG_GAP)                                                  \
                continue;                                                                          \
            if (at >= words || used == sparse.count)                                               \
                return false;                                                                      \
            out[at] = NAME##_sum(out[at], ((const NAME##_word *)sparse.changes)[used++]);          \
            at++;                                                                                  \
        }                                                                                          \
        return used == sparse.count;                                                               \
    }                                                                                              \
                                                                                                   \
    static TARGET size_t NAME##_narrow(const unsigned char *restrict differences, size_t words,    \
                                       unsigned char *restrict bytes, unsigned char *escaped,      \
                                       size_t most)                                                \
    {                                                                                              \
        const NAME##_word *in = (const NAME##_word *)differences;                                  \
        size_t count = 0;                                                                          \
        for (size_t i = 0; i < words; i++)                                                         \
            bytes[i] = (unsigned char)(in[i] < CKPT__ESCAPE ? in[i] : CKPT__ESCAPE);               \
        for (size_t at = 0; count < most && (at = next_escape(bytes, at, words)) < words; at++)    \
            ((NAME##_word *)escaped)[count++] = in[at];                                            \
        return count;                                                                              \
    }                                                                                              \
                                                                                                   \
    static TARGET void NAME##_add_bytes(NAME##_word *restrict out,                                 \
                                        const unsigned char *restrict bytes, size_t words)         \
    {                                                                                              \
        for (size_t i = 0; i < words; i++) {                                                       \
            signed char step = (signed char)(bytes[i] >> 1 ^ -(bytes[i] & 1));                     \
            out[i] = (uint##BITS##_t)(out[i] + (uint##BITS##_t)step);                              \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static TARGET bool NAME##_add_narrow(unsigned char *values, size_t words, ckpt__narrow narrow) \
    {                                                                                              \
        NAME##_word *out = (NAME##_word *)values;                                                  \
        const NAME##_word *escaped = (const NAME##_word *)narrow.escaped;                          \
        size_t used = 0;                                                                           \
        for (size_t at = 0, end; at < words; at = end) {                                           \
            end = words - at < PIECE ? words : at + PIECE;                                         \
            NAME##_add_bytes(out + at, narrow.bytes + at, end - at);                               \
            for (; (at = next_escape(narrow.bytes, at, end)) < end; at++) {                        \
                if (used == narrow.count)                                                          \
                    return false;                                                                  \
                out[at] = NAME##_sum((uint##BITS##_t)(out[at] - NAME##_sum(0, CKPT__ESCAPE)),      \
                                     escaped[used++]);                                             \
            }                                                                                      \
        }                                                                                          \
        return used == narrow.count;                                                               \
    }                                                                                              \
                                                                                                   \
    static const ckpt__difference_kernels NAME = {                                                 \
        NAME##_subtract, NAME##_add,    NAME##_gather,                                             \
        NAME##_scatter,  NAME##_narrow, NAME##_add_narrow}
/* NOLINTEND(bugprone-macro-parentheses) */

KERNELS(portable8, 8, );
KERNELS(portable16, 16, );
KERNELS(portable32, 32, );
KERNELS(portable64, 64, );
KERNELS(wide8, 8, CKPT_AVX2);
KERNELS(wide16, 16, CKPT_AVX2);
KERNELS(wide32, 32, CKPT_AVX2);
KERNELS(wide64, 64, CKPT_AVX2);

const ckpt__difference_kernels *ckpt__difference_kernels_for(size_t width)
{
    static const ckpt__difference_kernels *const all[][4] = {
        {&portable8, &portable16, &portable32, &portable64}, {&wide8, &wide16, &wide32, &wide64}};
    return all[ckpt__has_avx2()][__builtin_ctzll(width)];
}
