/* The 32-bit CRCs of foreign formats. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct ckpt__crc {
    uint32_t polynomial; /* reflected */
    /* The CRC of some bytes, from that of the bytes before them, which is 0 for none. */
    uint32_t (*extend)(uint32_t crc, const void *bytes, size_t size);
} ckpt__crc;

/* CRC32C, by the processor's instruction where it has one. */
extern const ckpt__crc ckpt__castagnoli;
uint32_t ckpt__crc32c(uint32_t crc, const void *bytes, size_t size);
uint32_t ckpt__crc32c_portable(uint32_t crc, const void *bytes, size_t size);

/* What a piece with this CRC gives to the CRC of a whole in which `following` bytes come after it.
 * The whole's is the exclusive or of all such shares, so pieces can be summed in any order. */
uint32_t ckpt__crc_share(const ckpt__crc *kind, uint32_t crc, uint64_t following);
