#include "format/source/hash.h"

#include "base/error.h"

#if defined CKPT_HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#elif defined CKPT_XXH_AVX2
#include "format/source/hash_avx2.h"
#else
#include <xxhash.h>
#endif

#ifdef CKPT_XXH_AVX2
#define FASTEST(plain, avx2) (__builtin_cpu_supports("avx2") ? (avx2) : (plain))
#else
#define FASTEST(plain, avx2) plain
#endif

static const char digits[] = "0123456789abcdef";

static ckpt__hash canonical(XXH128_hash_t hash)
{
    XXH128_canonical_t ordered;
    ckpt__hash out;
    XXH128_canonicalFromHash(&ordered, hash);
    memcpy(out.bytes, ordered.digest, sizeof out.bytes);
    return out;
}

ckpt__hash ckpt__hash_of(const void *bytes, size_t size)
{
    return canonical(FASTEST(XXH3_128bits, ckpt__xxh128_avx2)(bytes, size));
}

uint64_t ckpt__hash64_of(const void *bytes, size_t size)
{
    return FASTEST(XXH3_64bits, ckpt__xxh64_avx2)(bytes, size);
}

ckpt__hash_string ckpt__hash_text(ckpt__hash hash)
{
    ckpt__hash_string out = {{0}};
    for (size_t i = 0; i < sizeof hash.bytes; i++) {
        out.text[2 * i] = digits[hash.bytes[i] >> 4];
        out.text[2 * i + 1] = digits[hash.bytes[i] & 15];
    }
    return out;
}

bool ckpt__hash_parse(const char *text, ckpt__hash *out)
{
    size_t length = 2 * sizeof out->bytes;
    if (strspn(text, digits) != length || text[length] != '\0')
        return false;
    for (size_t i = 0; i < sizeof out->bytes; i++)
        out->bytes[i] = (unsigned char)((strchr(digits, text[2 * i]) - digits) << 4 |
                                        (strchr(digits, text[2 * i + 1]) - digits));
    return true;
}

int ckpt__hasher_new(ckpt__hasher **out)
{
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory for a checksum");
    XXH3_128bits_reset(state);
    *out = (ckpt__hasher *)state;
    return CKPT_OK;
}

void ckpt__hasher_add(ckpt__hasher *hasher, const void *bytes, size_t size)
{
    if (size > 0)
        FASTEST(XXH3_128bits_update, ckpt__xxh128_add_avx2)((XXH3_state_t *)hasher, bytes, size);
}

ckpt__hash ckpt__hasher_finish(ckpt__hasher *hasher)
{
    ckpt__hash hash = canonical(XXH3_128bits_digest((XXH3_state_t *)hasher));
    XXH3_freeState((XXH3_state_t *)hasher);
    return hash;
}
