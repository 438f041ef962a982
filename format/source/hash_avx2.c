#include "format/source/hash_avx2.h"

XXH64_hash_t ckpt__xxh64_avx2(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

XXH128_hash_t ckpt__xxh128_avx2(const void *bytes, size_t size)
{
    return XXH3_128bits(bytes, size);
}

XXH_errorcode ckpt__xxh128_add_avx2(XXH3_state_t *state, const void *bytes, size_t size)
{
    return XXH3_128bits_update(state, bytes, size);
}
