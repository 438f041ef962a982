/* A stream is read from its end, so the last byte's code goes in the lowest bits. */
#include "format/codec/huffman.h"
#include "format/codec/kernel.h"

/* An entry is two codes, above their length. */
enum {
    LENGTH_BITS = 8,
    WORD_ROOM = 56 /* the bits that a word takes after a flush */
};

void ckpt__huffman_encoder_set(ckpt__huffman_encoder *encoder, const ckpt__huffman *code)
{
    encoder->code = code;
    for (size_t j = 0; j < code->count; j++) {
        unsigned second = code->used[j], length = code->lengths[second];
        for (size_t i = 0; i < code->count; i++) {
            unsigned first = code->used[i];
            uint32_t both = (uint32_t)code->codes[first] << length | code->codes[second];
            encoder->pairs[second << 8 | first] =
                both << LENGTH_BITS | (code->lengths[first] + length);
        }
    }
}

struct bits {
    uint64_t value;
    unsigned count;
};

CKPT_KERNEL struct bits join(struct bits low, struct bits high)
{
    return (struct bits){low.value | high.value << low.count, low.count + high.count};
}

CKPT_KERNEL struct bits code_two(const uint32_t *pairs, const unsigned char *bytes)
{
    uint16_t pair;
    memcpy(&pair, bytes, sizeof pair);
    return (struct bits){pairs[pair] >> LENGTH_BITS, (uint8_t)pairs[pair]};
}

CKPT_KERNEL struct bits code_four(const uint32_t *pairs, const unsigned char *bytes)
{
    return join(code_two(pairs, bytes + 2), code_two(pairs, bytes));
}

/* Leaves less than a byte in `held`. */
CKPT_KERNEL unsigned char *append(unsigned char *out, struct bits *held, struct bits more)
{
    struct bits all = join(*held, more);
    memcpy(out, &all.value, sizeof all.value);
    *held = (struct bits){all.value >> (all.count & WORD_ROOM), all.count % 8};
    return out + all.count / 8;
}

CKPT_KERNEL size_t encode(const ckpt__huffman_encoder *encoder, const unsigned char *bytes,
                          size_t count, unsigned char *start)
{
    const ckpt__huffman *code = encoder->code;
    const unsigned char *at = bytes + count;
    unsigned char *out = start;
    struct bits held = {0};
    for (; (at - bytes) % 8 != 0; at--)
        out = append(out, &held, (struct bits){code->codes[at[-1]], code->lengths[at[-1]]});
    for (; at > bytes; at -= 8) {
        struct bits low = code_four(encoder->pairs, at - 4);
        struct bits high = code_four(encoder->pairs, at - 8);
        if (__builtin_expect(low.count + high.count <= WORD_ROOM, true))
            out = append(out, &held, join(low, high));
        else
            out = append(append(out, &held, low), &held, high);
    }
    out = append(out, &held, (struct bits){1, 1});
    return (size_t)(out - start) + (held.count > 0);
}

CKPT_AVX2 static size_t encode_avx2(const ckpt__huffman_encoder *encoder,
                                    const unsigned char *bytes, size_t count, unsigned char *out)
{
    return encode(encoder, bytes, count, out);
}

size_t ckpt__huffman_encode(const ckpt__huffman_encoder *encoder, const unsigned char *bytes,
                            size_t count, unsigned char *out)
{
    return ckpt__has_avx2() ? encode_avx2(encoder, bytes, count, out)
                            : encode(encoder, bytes, count, out);
}
