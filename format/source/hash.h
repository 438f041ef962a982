/* XXH3, the one checksum of the format. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* XXH3-128 in its canonical, big-endian form. */
typedef struct ckpt__hash {
    unsigned char bytes[16];
} ckpt__hash;

typedef struct ckpt__hash_string {
    char text[33];
} ckpt__hash_string;

ckpt__hash ckpt__hash_of(const void *bytes, size_t size);
uint64_t ckpt__hash64_of(const void *bytes, size_t size);

static inline bool ckpt__hash_equal(ckpt__hash a, ckpt__hash b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

ckpt__hash_string ckpt__hash_text(ckpt__hash hash);

/* Takes exactly 32 lower-case hexadecimal digits. */
bool ckpt__hash_parse(const char *text, ckpt__hash *out);

/* The hash of bytes that come in several pieces. */
typedef struct ckpt__hasher ckpt__hasher;

int ckpt__hasher_new(ckpt__hasher **out);
void ckpt__hasher_add(ckpt__hasher *hasher, const void *bytes, size_t size);

/* Frees the hasher. */
ckpt__hash ckpt__hasher_finish(ckpt__hasher *hasher);
