#include "format/codec/repeats.h"

#include "base/error.h"
#include "format/codec/histogram.h"

#include <string.h>

enum {
    NEAR_RUN = 8,
    NEAR_SAMPLES = 64
};

bool ckpt__has_near_repeats(const unsigned char *elements, size_t count, size_t size)
{
    size_t repeats = 0, run = 2 * (size_t)NEAR_RUN;
    for (size_t i = 0; count / NEAR_SAMPLES >= run && i < NEAR_SAMPLES; i++) {
        const unsigned char *tops =
            elements + ckpt__sample_at(i, NEAR_SAMPLES, count, run) * size + size - 1;
        unsigned differences = 0;
        for (size_t j = 0; j < NEAR_RUN; j++)
            differences |= tops[j * size] ^ tops[(j + NEAR_RUN) * size];
        repeats += differences == 0;
    }
    return repeats >= NEAR_SAMPLES / 8;
}

/* The stretches that start at every `stride`th element are noted as marks. Those that start at each
 * element of some windows are then looked up. Every WINDOWS_IN_STRIDE windows between them start at
 * all the remainders of the stride, so whatever the distance between two copies, one of those
 * windows meets a mark. */
enum {
    WINDOWS = 64,
    WINDOWS_IN_STRIDE = 8,
    ENOUGH_WINDOWS = 2,
    FEWEST_ELEMENTS = 1024,
    STRETCH_ELEMENTS = 16,
    STRETCH_BYTES = 32,
    TABLE_BITS = 12,
    MARKS_AHEAD = 24
};

struct search {
    const unsigned char *elements;
    size_t size, stride;
    size_t stretch; /* in bytes */
    struct mark {
        uint16_t tag, number;
    } marks[1 << TABLE_BITS];
};

static uint64_t fingerprint(const unsigned char *stretch)
{
    uint64_t first, last;
    memcpy(&first, stretch, sizeof first);
    memcpy(&last, stretch + STRETCH_BYTES - sizeof last, sizeof last);
    return (first + (last << 3 | last >> 61)) * 0x9e3779b97f4a7c15u;
}

static struct mark *mark_of(struct search *search, uint64_t print)
{
    return &search->marks[print >> (64 - TABLE_BITS)];
}

/* Never 0, which an empty mark has. */
static uint16_t tag_of(uint64_t print)
{
    return (uint16_t)(print >> (48 - TABLE_BITS)) | 1;
}

static void note_marks(struct search *search, size_t starts)
{
    size_t step = search->stride * search->size, count = starts / search->stride;
    count = CKPT_MIN(count, UINT16_MAX);
    for (size_t i = 0; i < count; i++) {
        if (i + MARKS_AHEAD < count)
            __builtin_prefetch(search->elements + (i + MARKS_AHEAD) * step);
        uint64_t print = fingerprint(search->elements + i * step);
        *mark_of(search, print) = (struct mark){tag_of(print), (uint16_t)i};
    }
}

/* Runs of one value are near repeats, which a quicker search finds. */
static bool is_varied(const struct search *search, const unsigned char *stretch)
{
    size_t changes = 0, size = search->size;
    for (size_t at = size; at < search->stretch; at += size)
        changes += memcmp(stretch + at - size, stretch + at, size) != 0;
    return 2 * changes * size >= search->stretch;
}

static bool meets_copy(struct search *search, size_t first, size_t count)
{
    const unsigned char *stretch = search->elements + first * search->size;
    for (size_t i = 0; i < count; i++, stretch += search->size) {
        uint64_t print = fingerprint(stretch);
        const struct mark *mark = mark_of(search, print);
        if (__builtin_expect(mark->tag != tag_of(print), true))
            continue;
        const unsigned char *copy = search->elements + mark->number * search->stride * search->size;
        if (copy != stretch && memcmp(copy, stretch, search->stretch) == 0)
            return is_varied(search, stretch);
    }
    return false;
}

bool ckpt__has_far_repeats(const unsigned char *elements, size_t count, size_t size)
{
    if (count < FEWEST_ELEMENTS)
        return false;
    /* A mark costs a read from memory, so there are about four look-ups for each. */
    size_t window = 2, found = 0;
    while (2 * window * window * WINDOWS_IN_STRIDE * WINDOWS_IN_STRIDE < count)
        window++;
    struct search search = {.elements = elements,
                            .size = size,
                            .stride = window * WINDOWS_IN_STRIDE - 1,
                            .stretch = CKPT_MAX(STRETCH_BYTES, STRETCH_ELEMENTS * size)};
    size_t starts = count - search.stretch / size, strides = starts / search.stride - 1;
    note_marks(&search, starts);
    for (size_t i = 0; i < WINDOWS && found < ENOUGH_WINDOWS; i++) {
        size_t first = i * strides / WINDOWS * search.stride + i % WINDOWS_IN_STRIDE * window;
        found += meets_copy(&search, first, window);
    }
    return found >= ENOUGH_WINDOWS;
}
