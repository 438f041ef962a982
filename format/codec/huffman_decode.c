/* Each look-up waits for the one before it, so a block's four streams are decoded in step. */
#include "format/codec/huffman.h"
#include "format/codec/kernel.h"

/* An entry says what the next 11 bits start with: from its lowest byte up, how many bits whole
 * codes take of them, how many codes those are, and their bytes. */
enum {
    COUNT_SHIFT = 8,
    BYTES_SHIFT = 16,
    MOST_BYTES = 6,
    INDEX_SHIFT = 64 - CKPT__LONGEST_CODE,

    /* A round makes as many look-ups as one word has bits for. */
    LOOKUPS = 5,
    ROUND_BITS = LOOKUPS * CKPT__LONGEST_CODE,
    ROUND_BYTES = LOOKUPS * MOST_BYTES,

    LANES = 4,
    ROUND_LINES = 3 /* a round's codes stand for about this much of a tensor */
};

/* Fills the entries that start with the codes of `entry`, and have `bits` bits more. */
static void fill(const ckpt__huffman *code, uint64_t *entries, unsigned bits, uint64_t entry)
{
    unsigned count = (uint8_t)(entry >> COUNT_SHIFT);
    size_t unfilled = (size_t)1 << bits;
    for (size_t i = 0; count < MOST_BYTES && i < code->count; i++) {
        uint64_t byte = code->used[i];
        unsigned length = code->lengths[byte];
        if (length > bits)
            break;
        uint64_t longer = entry + length + (1 << COUNT_SHIFT) + (byte << (BYTES_SHIFT + 8 * count));
        if (length == bits)
            entries[code->codes[byte]] = longer;
        else
            fill(code, entries + (code->codes[byte] << (bits - length)), bits - length, longer);
        unfilled -= (size_t)1 << (bits - length);
    }
    for (size_t i = 0; i < unfilled; i++)
        entries[i] = entry;
}

void ckpt__huffman_decoder_set(ckpt__huffman_decoder *decoder, const ckpt__huffman *code)
{
    decoder->code = code;
    fill(code, decoder->entries, CKPT__LONGEST_CODE, 0);
}

struct lane {
    const unsigned char *stored;
    size_t bits; /* that are left: the stream's lowest */
    unsigned char *out, *end;
};

/* At least the next 57 bits, from the top down. Past the stream's start, they are the margin's. */
CKPT_KERNEL uint64_t peek(const struct lane *lane)
{
    uint64_t word;
    memcpy(&word, lane->stored + (lane->bits + 7) / 8 - sizeof word, sizeof word);
    return word << (-lane->bits % 8);
}

/* How many rounds every lane has the bits and the room for, whatever the bits are. */
CKPT_KERNEL size_t safe_rounds(const struct lane *lanes, size_t width)
{
    size_t rounds = SIZE_MAX;
    for (size_t i = 0; i < width; i++) {
        size_t room = (size_t)(lanes[i].end - lanes[i].out);
        rounds = CKPT_MIN(rounds, lanes[i].bits / ROUND_BITS);
        rounds = CKPT_MIN(rounds, (room - CKPT_MIN(room, sizeof(uint64_t))) / ROUND_BYTES);
    }
    return rounds;
}

/* A bit set at the bottom of each word rises with it, and so counts the bits that were taken. */
CKPT_KERNEL void run_rounds(const uint64_t *entries, struct lane *lanes, size_t width,
                            ckpt__fetching *wanted)
{
    for (size_t rounds; (rounds = safe_rounds(lanes, width)) > 0;) {
        uint64_t words[LANES];
        unsigned char *outs[LANES];
#pragma GCC unroll 4
        for (size_t i = 0; i < width; i++)
            outs[i] = lanes[i].out;
        while (rounds-- > 0) {
            ckpt__fetch_some(wanted, ROUND_LINES);
#pragma GCC unroll 4
            for (size_t i = 0; i < width; i++)
                words[i] = peek(&lanes[i]) | 1;
#pragma GCC unroll 20
            for (size_t step = 0; step < LOOKUPS * width; step++) {
                size_t i = step % width;
                uint64_t entry = entries[words[i] >> INDEX_SHIFT];
                uint64_t bytes = entry >> BYTES_SHIFT | entry << (64 - BYTES_SHIFT);
                memcpy(outs[i], &bytes, sizeof bytes);
                outs[i] += (uint8_t)(entry >> COUNT_SHIFT);
                words[i] <<= entry % 64;
            }
#pragma GCC unroll 4
            for (size_t i = 0; i < width; i++)
                lanes[i].bits -= (size_t)__builtin_ctzll(words[i]);
        }
#pragma GCC unroll 4
        for (size_t i = 0; i < width; i++)
            lanes[i].out = outs[i];
    }
}

CKPT_KERNEL bool finish(const ckpt__huffman_decoder *decoder, struct lane *lane)
{
    run_rounds(decoder->entries, lane, 1, &(ckpt__fetching){0});
    for (; lane->out < lane->end; lane->out++) {
        *lane->out = (uint8_t)(decoder->entries[peek(lane) >> INDEX_SHIFT] >> BYTES_SHIFT);
        if (decoder->code->lengths[*lane->out] > lane->bits)
            return false;
        lane->bits -= decoder->code->lengths[*lane->out];
    }
    return lane->bits == 0;
}

CKPT_KERNEL bool decode(const ckpt__huffman_decoder *decoder, const ckpt__huffman_stream *streams,
                        unsigned char *out, ckpt__fetching *wanted)
{
    struct lane lanes[LANES];
    for (size_t i = 0; i < LANES; i++) {
        const ckpt__huffman_stream *stream = &streams[i];
        /* The highest bit that is set marks the end. */
        unsigned last = stream->stored_size ? stream->stored[stream->stored_size - 1] : 0;
        if (last == 0)
            return false;
        size_t bits = 8 * (stream->stored_size - 1) + (size_t)(31 - __builtin_clz(last));
        lanes[i] = (struct lane){stream->stored, bits, out, out + stream->count};
        out += stream->count;
    }
    ckpt__fetching rest = *wanted;
    run_rounds(decoder->entries, lanes, LANES, &rest);
    *wanted = rest;
    for (size_t i = 0; i < LANES; i++)
        if (!finish(decoder, &lanes[i]))
            return false;
    return true;
}

CKPT_AVX2 static bool decode_avx2(const ckpt__huffman_decoder *decoder,
                                  const ckpt__huffman_stream *streams, unsigned char *out,
                                  ckpt__fetching *wanted)
{
    return decode(decoder, streams, out, wanted);
}

bool ckpt__huffman_decode(const ckpt__huffman_decoder *decoder,
                          const ckpt__huffman_stream streams[4], unsigned char *out,
                          ckpt__fetching *wanted)
{
    return ckpt__has_avx2() ? decode_avx2(decoder, streams, out, wanted)
                            : decode(decoder, streams, out, wanted);
}
