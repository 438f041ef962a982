#include "format/codec/histogram.h"

#include "format/codec/kernel.h"

#include <string.h>

enum {
    RUN = 32,
    SAMPLE = CKPT__HISTOGRAM_SAMPLE,
    RUNS = SAMPLE / RUN
};

void ckpt__histogram_sample(ckpt__histogram *histograms, const unsigned char *elements,
                            size_t count, size_t size)
{
    memset(histograms, 0, size * sizeof *histograms);
    for (size_t i = 0; i < RUNS; i++) {
        const unsigned char *run = elements + ckpt__sample_at(i, RUNS, count, RUN) * size;
        for (size_t byte = 0; byte < size; byte++)
            for (size_t j = 0; j < RUN; j++)
                histograms[byte].counts[run[j * size + byte]]++;
    }
    /* Two bytes of noise are equal once in 256 times. At once in 204, coding could gain about 2%.
     */
    for (ckpt__histogram *histogram = histograms; histogram < histograms + size; histogram++) {
        uint32_t equal_pairs = 0;
        for (size_t byte = 0; byte < 256; byte++)
            equal_pairs += histogram->counts[byte] * (histogram->counts[byte] - 1);
        histogram->noise = equal_pairs < SAMPLE * SAMPLE / 204;
    }
}

static void note_bytes(uint32_t *counts, const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (counts[bytes[i]] == 0)
            counts[bytes[i]] = 1;
}

#ifdef __x86_64__
#include <immintrin.h>

/* Tests 32 bytes at once against the set of those with no count. A byte's low half picks an entry
 * in a table, its top bit picks the table, and the other three bits pick a bit of that entry. */
CKPT_AVX2 static size_t note_most_bytes(uint32_t *counts, const unsigned char *bytes, size_t size)
{
    const __m256i top = _mm256_set1_epi8(INT8_MIN), seven = _mm256_set1_epi8(7);
    const __m256i bits = _mm256_set1_epi64x((int64_t)0x8040201008040201u);
    unsigned char missing[2][16] = {{0}};
    for (size_t byte = 0; byte < 256; byte++)
        missing[byte / 128][byte % 16] |= (unsigned char)((counts[byte] == 0) << byte / 16 % 8);
    size_t at = 0;
    for (; at + sizeof(__m256i) <= size; at += sizeof(__m256i)) {
        __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)missing[0]));
        __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)missing[1]));
        __m256i vector = _mm256_loadu_si256((const void *)(bytes + at));
        __m256i entries = _mm256_or_si256(_mm256_shuffle_epi8(low, vector),
                                          _mm256_shuffle_epi8(high, _mm256_xor_si256(vector, top)));
        __m256i picked = _mm256_and_si256(_mm256_srli_epi16(vector, 4), seven);
        if (__builtin_expect(_mm256_testz_si256(entries, _mm256_shuffle_epi8(bits, picked)), true))
            continue;
        note_bytes(counts, bytes + at, sizeof vector);
        for (const unsigned char *byte = bytes + at; byte < bytes + at + sizeof vector; byte++)
            missing[*byte / 128][*byte % 16] &= (unsigned char)~(1 << *byte / 16 % 8);
    }
    return at;
}
#endif

size_t ckpt__histogram_complete(ckpt__histogram *histogram, const unsigned char *plane, size_t size)
{
    size_t done = 0, distinct = 0;
#ifdef __x86_64__
    if (ckpt__has_avx2())
        done = note_most_bytes(histogram->counts, plane, size);
#endif
    note_bytes(histogram->counts, plane + done, size - done);
    for (size_t byte = 0; byte < 256; byte++)
        distinct += histogram->counts[byte] > 0;
    return distinct;
}
