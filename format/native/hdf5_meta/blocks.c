#include "format/native/hdf5_meta/blocks.h"

#include <string.h>

void ckpt__put_uint(ckpt__buffer *out, uint64_t value, size_t width)
{
    if (out->capacity - out->count < sizeof value) {
        ckpt__put(out, &value, width);
        return;
    }
    memcpy(out->items + out->count, &value, sizeof value);
    out->count += width;
}

size_t ckpt__width_of(uint64_t value)
{
    return (size_t)(63 - __builtin_clzll(value | 1)) / 8 + 1;
}

uint64_t ckpt__block_begin(ckpt__tail *tail, const char *signature, unsigned version)
{
    uint64_t start = ckpt__tail_end(tail);
    ckpt__put(&tail->bytes, signature, 4);
    ckpt__put_uint(&tail->bytes, version, 1);
    return start;
}

uint32_t ckpt__tail_checksum(const ckpt__tail *tail, uint64_t start)
{
    if (tail->bytes.status != CKPT_OK)
        return 0;
    return ckpt__lookup3(tail->bytes.items + (start - tail->offset), ckpt__tail_end(tail) - start);
}

void ckpt__block_seal(ckpt__tail *tail, uint64_t start)
{
    ckpt__put_uint(&tail->bytes, ckpt__tail_checksum(tail, start), 4);
}

void ckpt__tail_pad(ckpt__tail *tail, uint64_t end)
{
    static const unsigned char zeros[512];
    while (tail->bytes.status == CKPT_OK && ckpt__tail_end(tail) < end)
        ckpt__put(&tail->bytes, zeros, CKPT_MIN(end - ckpt__tail_end(tail), sizeof zeros));
}

void ckpt__tail_patch(ckpt__tail *tail, uint64_t address, const void *bytes, size_t size)
{
    if (tail->bytes.status == CKPT_OK)
        memcpy(tail->bytes.items + (address - tail->offset), bytes, size);
}

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

static void absorb(uint32_t *state, const unsigned char *bytes, size_t size)
{
    uint32_t words[3] = {0};
    memcpy(words, bytes, size);
    for (size_t i = 0; i < 3; i++)
        state[i] += words[i];
}

uint32_t ckpt__lookup3(const void *bytes, size_t size)
{
    static const unsigned mixing[] = {4, 6, 8, 16, 19, 4}, ending[] = {14, 11, 25, 16, 4, 14, 24};
    const unsigned char *at = bytes;
    uint32_t start = 0xdeadbeef + (uint32_t)size, state[3] = {start, start, start};
    for (; size > sizeof state; at += sizeof state, size -= sizeof state) {
        absorb(state, at, sizeof state);
#pragma GCC unroll 6
        for (size_t i = 0; i < CKPT_COUNT(mixing); i++) {
            uint32_t *last = &state[(i + 2) % 3];
            state[i % 3] = (state[i % 3] - *last) ^ rotate(*last, mixing[i]);
            *last += state[(i + 1) % 3];
        }
    }
    absorb(state, at, size);
#pragma GCC unroll 7
    for (size_t i = 0; i < CKPT_COUNT(ending); i++) {
        uint32_t other = state[(i + 1) % 3];
        state[(i + 2) % 3] = (state[(i + 2) % 3] ^ other) - rotate(other, ending[i]);
    }
    return state[2];
}
