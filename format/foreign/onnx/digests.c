#include "format/foreign/onnx/digests.h"

#include "format/source/stream.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <strings.h>

enum {
    DIGITS = 40,
    PIECE_BYTES = 4 << 20
};

struct ckpt__onnx_digest {
    char text[DIGITS + 1];
    atomic_bool passed;
};

struct checking {
    ckpt__file file;
    ckpt__scratch piece;
    EVP_MD_CTX *hasher;
};

int ckpt__onnx_digest_note(ckpt__onnx_digests *digests, ckpt__catalog *catalog, uint32_t file,
                           const char *text)
{
    if (strlen(text) != DIGITS || strspn(text, "0123456789abcdefABCDEF") != DIGITS)
        return ckpt__catalog_warn(catalog, "the checksum of %s is not a SHA-1, and is not checked",
                                  catalog->files.items[file].name);
    while (digests->count <= file)
        CKPT_TRY(CKPT_PUSH(digests, NULL));
    struct ckpt__onnx_digest **digest = &digests->items[file];
    if (*digest && strcasecmp((*digest)->text, text) != 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its data file %s has two different checksums",
                          catalog->files.items[file].name);
    if (!*digest)
        CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, *digest, 1));
    memcpy((*digest)->text, text, DIGITS);
    return CKPT_OK;
}

static int check(struct checking *checking, const char *expected)
{
    const ckpt__file *file = &checking->file;
    unsigned char sum[EVP_MAX_MD_SIZE];
    char text[DIGITS + 1];
    CKPT_TRY(ckpt__scratch_reserve(&checking->piece, CKPT_MIN(file->size + 1, PIECE_BYTES)));
    bool works = checking->hasher && EVP_DigestInit_ex(checking->hasher, EVP_sha1(), NULL);
    for (uint64_t at = 0; works && at < file->size; at += PIECE_BYTES) {
        size_t size = CKPT_MIN(file->size - at, PIECE_BYTES);
        CKPT_TRY(ckpt__file_read(file, checking->piece.bytes, size, at));
        works = EVP_DigestUpdate(checking->hasher, checking->piece.bytes, size);
    }
    if (!works || !EVP_DigestFinal_ex(checking->hasher, sum, NULL))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "OpenSSL cannot compute the SHA-1 of %s",
                          file->path);
    for (size_t i = 0; i < DIGITS / 2; i++)
        snprintf(text + 2 * i, 3, "%02x", sum[i]);
    if (strcasecmp(text, expected) != 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s is damaged: its SHA-1 does not match", file->path);
    return CKPT_OK;
}

int ckpt__onnx_digest_check(const ckpt__onnx_digests *digests, const ckpt__catalog *catalog,
                            uint32_t file)
{
    struct ckpt__onnx_digest *digest = file < digests->count ? digests->items[file] : NULL;
    struct checking checking = {0};
    if (!digest || digest->passed)
        return CKPT_OK;
    CKPT_TRY(ckpt__open_catalog_file(catalog, file, &checking.file));
    checking.hasher = EVP_MD_CTX_new();
    int status = check(&checking, digest->text);
    digest->passed = status == CKPT_OK;
    EVP_MD_CTX_free(checking.hasher);
    ckpt__scratch_clear(&checking.piece);
    ckpt__file_close(&checking.file);
    return status;
}
