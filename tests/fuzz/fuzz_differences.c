/* The input is a byte for the size of an element, two for their number, and the rest. That is
 * decoded as a delta's chunk, and then also taken as changes to encode. */
#include "format/codec/difference.h"
#include "fuzz.h"

static ckpt__differ differ;

/* Exactly `size` bytes, so that a sanitizer sees any access past them. */
static unsigned char *copy_of(const void *bytes, size_t size)
{
    unsigned char *copy;
    MUST(CKPT_ALLOC(copy, size));
    return size ? memcpy(copy, bytes, size) : copy;
}

static bool applies(ckpt__cursor stored, unsigned char *values, size_t size, size_t width)
{
    unsigned char *exact = copy_of(stored.at, stored.left);
    bool accepted =
        ACCEPTS(ckpt__differences_apply(&differ, exact, stored.left, values, size, width));
    free(exact);
    return accepted;
}

static void check_round_trip(const unsigned char *base, const unsigned char *values, size_t size,
                             size_t width)
{
    unsigned char *work = copy_of(base, size);
    size_t changed = ckpt__subtract_bits(work, values, size, width);
    MUST(ckpt__differences_encode(&differ, 0, work, size, width, changed));
    EXPECT(applies(ckpt__cursor_over(differ.best.items, differ.best.count),
                   memcpy(work, base, size), size, width));
    EXPECT(memcmp(work, values, size) == 0);
    free(work);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    ckpt__cursor input = ckpt__cursor_over(bytes, size);
    unsigned char head[3] = {0};
    ckpt__buffer base = {0};
    ckpt__take_into(&input, head, sizeof head);
    if (input.overrun)
        return;
    size_t width = (size_t)1 << head[0] % 5;
    fuzz_put_pattern(&base, (1 + (head[1] | (size_t)head[2] << 8) % 4096) * width);
    unsigned char *values = copy_of(base.items, base.count);
    if (!applies(input, values, base.count, width))
        for (size_t i = 0, at = 0; i + 1 < input.left; i += 2)
            values[(at += input.at[i]) % base.count] ^= input.at[i + 1];
    check_round_trip(base.items, values, base.count, width);
    free(values);
    ckpt__buffer_clear(&base);
}
