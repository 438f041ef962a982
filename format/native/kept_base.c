#include "format/native/kept_base.h"

int ckpt__kept_base_find(ckpt__kept_base *kept, ckpt__hash key, size_t count,
                         ckpt__kept_chunk **out)
{
    size_t at = ckpt__index_find_bytes(&kept->keys, &key, sizeof key);
    if (at != CKPT__NONE) {
        *out = kept->runs.items[at].chunks;
        return CKPT_OK;
    }
    ckpt__hash *copy;
    CKPT_TRY(CKPT_ARENA_ALLOC(&kept->arena, copy, 1));
    CKPT_TRY(CKPT_ARENA_ALLOC(&kept->arena, *out, count));
    CKPT_TRY(CKPT_PUSH(&kept->runs, (struct ckpt__kept_run){*out, count}));
    *copy = key;
    return ckpt__index_put_bytes(&kept->keys, copy, sizeof key, kept->runs.count - 1);
}

int ckpt__kept_chunk_fill(ckpt__kept_chunk *kept, const ckpt__chunk *chunk, const void *stored)
{
    unsigned char *bytes;
    CKPT_TRY(CKPT_ALLOC(bytes, chunk->stored_size));
    *kept = (ckpt__kept_chunk){memcpy(bytes, stored, chunk->stored_size), chunk->stored_size,
                               chunk->filter_mask, chunk->hash};
    return CKPT_OK;
}

void ckpt__kept_base_clear(ckpt__kept_base *kept)
{
    for (size_t i = 0; i < kept->runs.count; i++)
        for (size_t k = 0; k < kept->runs.items[i].count; k++)
            free(kept->runs.items[i].chunks[k].bytes);
    CKPT_CLEAR(&kept->runs);
    ckpt__index_clear(&kept->keys);
    ckpt__arena_clear(&kept->arena);
}
