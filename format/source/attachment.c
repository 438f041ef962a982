#include "format/source/attachment.h"

#include "format/storage/file.h"

enum {
    PIECE_BYTES = 1 << 20
};

struct reading {
    int (*take)(void *context, const void *bytes, size_t size, uint64_t offset);
    void *context;
    ckpt__hasher *hasher;
    ckpt__file file;
    ckpt__scratch piece;
};

static int pass_on(struct reading *reading, const void *bytes, size_t size, uint64_t offset)
{
    ckpt__hasher_add(reading->hasher, bytes, size);
    return reading->take && size ? reading->take(reading->context, bytes, size, offset) : CKPT_OK;
}

static int read_file(struct reading *reading, const ckpt__attachment *attachment, uint64_t *size)
{
    int status = ckpt__file_open(&reading->file, attachment->path);
    if (status != CKPT_OK)
        return status == CKPT_ERR_NOT_FOUND && attachment->hashed ? CKPT_ERR_DAMAGED : status;
    *size = reading->file.size;
    if (attachment->hashed && *size != attachment->size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s is damaged: it has the wrong size",
                          attachment->path);
    CKPT_TRY(ckpt__scratch_reserve(&reading->piece, PIECE_BYTES));
    for (uint64_t at = 0; at < *size; at += PIECE_BYTES) {
        size_t length = CKPT_MIN(*size - at, PIECE_BYTES);
        CKPT_TRY(ckpt__file_read(&reading->file, reading->piece.bytes, length, at));
        CKPT_TRY(pass_on(reading, reading->piece.bytes, length, at));
    }
    return CKPT_OK;
}

int ckpt__attachment_stream(const ckpt__attachment *attachment,
                            int (*take)(void *context, const void *bytes, size_t size,
                                        uint64_t offset),
                            void *context, ckpt__hash *hash, uint64_t *size)
{
    struct reading reading = {.take = take, .context = context};
    CKPT_TRY(ckpt__hasher_new(&reading.hasher));
    *size = attachment->size;
    int status = attachment->path ? read_file(&reading, attachment, size)
                                  : pass_on(&reading, attachment->bytes, attachment->size, 0);
    *hash = ckpt__hasher_finish(reading.hasher);
    ckpt__file_close(&reading.file);
    ckpt__scratch_clear(&reading.piece);
    if (status == CKPT_OK && attachment->hashed && !ckpt__hash_equal(*hash, attachment->hash))
        status = ckpt__fail(CKPT_ERR_DAMAGED, "%s is damaged: its checksum does not match",
                            attachment->path);
    return ckpt__prefix_error(status, "%s", attachment->name);
}

struct destination {
    unsigned char *bytes;
    uint64_t size;
};

static int copy_piece(void *context, const void *bytes, size_t size, uint64_t offset)
{
    const struct destination *to = context;
    if (offset + size <= to->size)
        memcpy(to->bytes + offset, bytes, size);
    return CKPT_OK;
}

int ckpt__attachment_read(const ckpt__attachment *attachment, void *out)
{
    struct destination to = {out, attachment->size};
    ckpt__hash hash;
    uint64_t size;
    CKPT_TRY(ckpt__attachment_stream(attachment, copy_piece, &to, &hash, &size));
    if (size != attachment->size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s has changed its size", attachment->path);
    return CKPT_OK;
}
