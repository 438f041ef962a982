#include "format/native/kept_base.h"

#include "base/warning.h"
#include "format/storage/path.h"

int ckpt__kept_base_use_folder(ckpt__kept_base *kept, const char *folder)
{
    if (!*folder || ckpt__is_remote(folder))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a base can be kept only in a local folder");
    char *absolute;
    CKPT_TRY(ckpt__path_absolute(folder, &absolute));
    int status = ckpt__file_create_unnamed_in(&kept->file, absolute);
    free(absolute);
    return ckpt__prefix_error(status, "cannot keep a base");
}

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
    for (size_t i = 0; i < count; i++)
        (*out)[i].owner = kept;
    CKPT_TRY(CKPT_PUSH(&kept->runs, (struct ckpt__kept_run){*out, count}));
    *copy = key;
    return ckpt__index_put_bytes(&kept->keys, copy, sizeof key, kept->runs.count - 1);
}

static void fill_in_file(ckpt__kept_chunk *kept, const void *stored)
{
    ckpt__kept_base *owner = kept->owner;
    ckpt__chunk *chunk = &kept->stored;
    chunk->offset = atomic_fetch_add(&owner->end, chunk->stored_size);
    chunk->stored_hash = ckpt__hash64_of(stored, chunk->stored_size);
    kept->filled =
        ckpt__file_write(&owner->file, stored, chunk->stored_size, chunk->offset) == CKPT_OK;
    if (!kept->filled)
        ckpt__warn(CKPT_WARNING_SAVE,
                   "%s; each delta will read the part of its base that is not kept",
                   ckpt_last_error());
}

int ckpt__kept_chunk_fill(ckpt__kept_chunk *kept, const ckpt__chunk *chunk, const void *stored)
{
    unsigned char *bytes;
    kept->stored = *chunk;
    if (kept->owner->file.path) {
        fill_in_file(kept, stored);
        return CKPT_OK;
    }
    CKPT_TRY(CKPT_ALLOC(bytes, chunk->stored_size));
    kept->bytes = memcpy(bytes, stored, chunk->stored_size);
    kept->filled = true;
    return CKPT_OK;
}

static int load_from_file(const ckpt__kept_chunk *kept, unsigned char *out)
{
    const ckpt__file *file = &kept->owner->file;
    const ckpt__chunk *chunk = &kept->stored;
    int status = ckpt__file_read(file, out, chunk->stored_size, chunk->offset);
    CKPT_TRY(status == CKPT_ERR_DAMAGED ? CKPT_OK : status);
    /* No checkpoint is damaged, so that status would mislead. */
    if (status != CKPT_OK || ckpt__hash64_of(out, chunk->stored_size) != chunk->stored_hash)
        return ckpt__fail(CKPT_ERR_IO, "the copy in %s has changed", file->path);
    return CKPT_OK;
}

int ckpt__kept_chunk_load(ckpt__kept_chunk *kept, ckpt__scratch *room, const void **out)
{
    *out = kept->bytes;
    if (kept->bytes)
        return CKPT_OK;
    CKPT_TRY(ckpt__scratch_reserve(room, kept->stored.stored_size));
    *out = room->bytes;
    int status = load_from_file(kept, room->bytes);
    kept->filled = status == CKPT_OK;
    return ckpt__prefix_error(status, "cannot read the kept base");
}

void ckpt__kept_base_empty(ckpt__kept_base *kept)
{
    for (size_t i = 0; i < kept->runs.count; i++)
        for (size_t k = 0; k < kept->runs.items[i].count; k++)
            free(kept->runs.items[i].chunks[k].bytes);
    CKPT_CLEAR(&kept->runs);
    ckpt__index_clear(&kept->keys);
    ckpt__arena_clear(&kept->arena);
    kept->end = 0;
}

void ckpt__kept_base_clear(ckpt__kept_base *kept)
{
    ckpt__kept_base_empty(kept);
    ckpt__file_close(&kept->file);
}
