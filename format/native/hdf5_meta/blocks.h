/* The pieces that HDF5's structures have in common. Addresses and lengths all take 8 bytes. */
#pragma once

#include "base/bytes.h"

#define CKPT__NO_ADDRESS UINT64_MAX

/* The end of a file, to which structures are appended. The buffer remembers a failure to grow. */
typedef struct ckpt__tail {
    uint64_t offset; /* of its first byte in the file */
    ckpt__buffer bytes;
} ckpt__tail;

/* The address of what is appended next. */
static inline uint64_t ckpt__tail_end(const ckpt__tail *tail)
{
    return tail->offset + tail->bytes.count;
}

/* The low `width` bytes of a number. */
void ckpt__put_uint(ckpt__buffer *out, uint64_t value, size_t width);

/* The fewest bytes that hold a number. */
size_t ckpt__width_of(uint64_t value);

/* Appends a signature of four letters and a version, and returns their address. */
uint64_t ckpt__block_begin(ckpt__tail *tail, const char *signature, unsigned version);

/* Appends the checksum of all that follows the address `start`. */
void ckpt__block_seal(ckpt__tail *tail, uint64_t start);

/* Appends zeros up to the address `end`. */
void ckpt__tail_pad(ckpt__tail *tail, uint64_t end);

/* Overwrites bytes that were appended. */
void ckpt__tail_patch(ckpt__tail *tail, uint64_t address, const void *bytes, size_t size);

/* The checksum of all that follows the address `start`. */
uint32_t ckpt__tail_checksum(const ckpt__tail *tail, uint64_t start);

/* Jenkins's lookup3, which HDF5 uses for checksums and to order names. `size` must not be 0. */
uint32_t ckpt__lookup3(const void *bytes, size_t size);
