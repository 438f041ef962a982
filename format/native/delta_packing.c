#include "format/native/delta_packing.h"

#include "base/cache.h"

enum {
    PIECE_BYTES = 8 << 10, /* with as much of the base, it stays in the first cache */
    SMALLEST_SAMPLE = 1024
};

static int unpack_kept(ckpt__delta_packer *delta, ckpt__delta_chunk input, unsigned char **base)
{
    const ckpt__chunk *chunk = &input.kept->stored;
    const void *stored;
    CKPT_TRY(ckpt__kept_chunk_load(input.kept, &delta->loaded, &stored));
    CKPT_TRY(ckpt__scratch_reserve(&delta->unpacked, input.form.size));
    *base = delta->unpacked.bytes;
    if (chunk->filter_mask == 0)
        return ckpt__decode(&delta->differ.codec, input.form, stored, chunk->stored_size, *base);
    memcpy(*base, stored, input.form.size);
    return CKPT_OK;
}

/* `room` takes the padded chunk. */
static int keep(ckpt__packer *packer, ckpt__delta_chunk input, const unsigned char *base,
                unsigned char *room)
{
    ckpt__chunk chunk;
    CKPT_TRY(ckpt__pack_encoded(packer, CKPT__COMPRESS_FAST, input.form, base, room, &chunk));
    return ckpt__kept_chunk_fill(input.kept, &chunk, room);
}

/* Hashes the very bytes that it subtracts the base from. */
static int subtract(ckpt__delta_chunk input, unsigned char *base, ckpt__hash *hash, size_t *changed)
{
    _Alignas(CKPT__CACHE_LINE) unsigned char piece[PIECE_BYTES];
    const unsigned char *values = input.bytes;
    ckpt__hasher *hasher;
    CKPT_TRY(ckpt__hasher_new(&hasher));
    for (size_t at = 0; at < input.form.size; at += sizeof piece) {
        size_t size = CKPT_MIN(sizeof piece, input.form.size - at);
        ckpt__hasher_add(hasher, memcpy(piece, values + at, size), size);
        *changed += ckpt__subtract_bits(base + at, piece, size, input.form.element_size);
    }
    *hash = ckpt__hasher_finish(hasher);
    return CKPT_OK;
}

/* Whether the start of the chunk alone takes `size` bytes in the plain form. That spares most
 * chunks of a small delta their compression, which would cost more than all else. */
static int start_takes(ckpt__packer *packer, ckpt__delta_chunk input, size_t size,
                       unsigned char *room, bool *takes)
{
    size_t sample = ckpt__round_up(2 * size, SMALLEST_SAMPLE);
    ckpt__chunk chunk;
    *takes = false;
    if (sample > input.form.size / 2)
        return CKPT_OK;
    CKPT_TRY(ckpt__pack_encoded(packer, input.compression,
                                (ckpt__chunk_form){sample, sample, input.form.element_size},
                                input.bytes, room, &chunk));
    *takes = chunk.stored_size >= size;
    return CKPT_OK;
}

static int take_base(ckpt__delta_packer *delta, ckpt__packer *packer, ckpt__delta_chunk input,
                     unsigned char *room, unsigned char **base, ckpt__base_mark *mark)
{
    if (input.kept && input.kept->filled) {
        CKPT_TRY(unpack_kept(delta, input, base));
    } else {
        *base = delta->base.refs.items[delta->taken++].target;
        CKPT_TRY(input.kept ? keep(packer, input, *base, room) : CKPT_OK);
    }
    mark->hash = input.kept ? input.kept->stored.hash : ckpt__hash_of(*base, input.form.size);
    mark->start = ckpt__start_hash(*base, input.form.size);
    return CKPT_OK;
}

int ckpt__pack_delta(ckpt__delta_packer *delta, ckpt__packer *packer, ckpt__delta_chunk input,
                     unsigned char *out, ckpt__chunk *chunk, ckpt__base_mark *mark)
{
    const ckpt__buffer *coded = &delta->differ.best;
    unsigned char *base;
    ckpt__hash hash;
    size_t changed = 0;
    bool smaller;
    CKPT_TRY(take_base(delta, packer, input, out, &base, mark));
    CKPT_TRY(subtract(input, base, &hash, &changed));
    CKPT_TRY(ckpt__differences_encode(&delta->differ, input.compression, base, input.form.size,
                                      input.form.element_size, changed));
    size_t cost = coded->count + sizeof *mark;
    CKPT_TRY(start_takes(packer, input, cost, out, &smaller));
    if (!smaller) {
        CKPT_TRY(
            ckpt__pack_encoded(packer, input.compression, input.form, input.bytes, out, chunk));
        if (chunk->stored_size <= cost)
            return CKPT_OK;
    }
    chunk->stored_size = (uint32_t)coded->count;
    chunk->filter_mask = CKPT__DELTA_MASK;
    chunk->hash = hash;
    chunk->stored_hash = ckpt__hash64_of(memcpy(out, coded->items, coded->count), coded->count);
    return CKPT_OK;
}

void ckpt__delta_packer_clear(ckpt__delta_packer *delta)
{
    ckpt__base_reading_clear(&delta->base);
    ckpt__differ_clear(&delta->differ);
    ckpt__scratch_clear(&delta->loaded);
    ckpt__scratch_clear(&delta->unpacked);
}
