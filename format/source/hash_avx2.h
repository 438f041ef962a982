/* XXH3 compiled for AVX2, for an xxHash that cannot choose its vector code at run time. Only a
 * processor that has AVX2 may call these. */
#pragma once

/* Inlined, so that both forms agree on a state's layout whichever shared library is loaded. */
#define XXH_INLINE_ALL
#include <xxhash.h>

XXH64_hash_t ckpt__xxh64_avx2(const void *bytes, size_t size);
XXH128_hash_t ckpt__xxh128_avx2(const void *bytes, size_t size);
XXH_errorcode ckpt__xxh128_add_avx2(XXH3_state_t *state, const void *bytes, size_t size);
