#include "format/native/packing.h"

#include "base/cache.h"

enum {
    PIECE_BYTES = 64 << 10
};

int ckpt__pack_plain(const void *bytes, size_t size, unsigned char *out, ckpt__chunk *chunk)
{
    chunk->stored_size = (uint32_t)size;
    chunk->filter_mask = CKPT__SKIP_FILTERS;
    if (size <= PIECE_BYTES) {
        chunk->hash = ckpt__hash_of(memcpy(out, bytes, size), size);
        return CKPT_OK;
    }
    _Alignas(CKPT__CACHE_LINE) unsigned char piece[PIECE_BYTES];
    ckpt__hasher *hasher;
    CKPT_TRY(ckpt__hasher_new(&hasher));
    for (size_t at = 0; at < size; at += sizeof piece) {
        size_t length = CKPT_MIN(sizeof piece, size - at);
        ckpt__copy_twice(piece, out + at, (const unsigned char *)bytes + at, length);
        ckpt__hasher_add(hasher, piece, length);
    }
    chunk->hash = ckpt__hasher_finish(hasher);
    return CKPT_OK;
}

struct hashing {
    ckpt__hasher *hasher;
    int status;
};

static ckpt__hash finish(struct hashing *hashing)
{
    ckpt__hash hash = hashing->hasher ? ckpt__hasher_finish(hashing->hasher) : (ckpt__hash){0};
    hashing->hasher = NULL;
    return hash;
}

static void hash_piece(void *context, const void *bytes, size_t size, size_t offset)
{
    struct hashing *hashing = context;
    if (offset == 0) {
        finish(hashing);
        hashing->status = ckpt__hasher_new(&hashing->hasher);
    }
    if (hashing->hasher)
        ckpt__hasher_add(hashing->hasher, bytes, size);
}

int ckpt__pack_encoded(ckpt__packer *packer, int compression, ckpt__chunk_form form,
                       const void *bytes, unsigned char *out, ckpt__chunk *chunk)
{
    struct hashing hashing = {0};
    ckpt__encoded encoded;
    CKPT_TRY(ckpt__scratch_reserve(&packer->encoded, ckpt__encoded_bound(form.padded_size)));
    packer->codec.witness = hash_piece;
    packer->codec.context = &hashing;
    int status =
        ckpt__encode(&packer->codec, compression, form, bytes, packer->encoded.bytes, &encoded);
    packer->codec.context = NULL;
    chunk->hash = finish(&hashing);
    CKPT_TRY(status != CKPT_OK ? status : hashing.status);
    chunk->stored_size = encoded.size;
    chunk->filter_mask = encoded.filter_mask;
    if (encoded.filter_mask == CKPT__SKIP_FILTERS) {
        chunk->hash = ckpt__hash_of(memcpy(out, encoded.bytes, encoded.size), form.size);
        chunk->stored_hash = ckpt__hash64_of(out, encoded.size);
    } else {
        chunk->stored_hash = ckpt__hash64_of(encoded.bytes, encoded.size);
        ckpt__copy_past_cache(out, encoded.bytes, encoded.size);
    }
    return CKPT_OK;
}

void ckpt__packer_clear(ckpt__packer *packer)
{
    ckpt__codec_clear(&packer->codec);
    ckpt__scratch_clear(&packer->encoded);
}
