/* Structs that carry their size, and flags, where they cross the API. */
#include "base/error.h"

#include <stdint.h>
#include <string.h>

static int read_struct_size(const void *theirs, const char *type, uint64_t *size)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > 65536)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: set struct_size to sizeof(%s)", type, type);
    return CKPT_OK;
}

int ckpt__import_struct(void *ours, size_t size, const void *theirs, const char *type)
{
    uint64_t their_size = 0, our_size = size;
    memset(ours, 0, size);
    if (theirs) {
        CKPT_TRY(read_struct_size(theirs, type, &their_size));
        memcpy(ours, theirs, CKPT_MIN(size, their_size));
    }
    for (size_t i = size; i < their_size; i++)
        if (((const unsigned char *)theirs)[i])
            return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s sets a field that libckpt %s does not have",
                              type, ckpt_version());
    memcpy(ours, &our_size, sizeof our_size);
    return CKPT_OK;
}

int ckpt__export_struct(void *theirs, const void *ours, size_t size, const char *type)
{
    uint64_t their_size;
    CKPT_TRY(read_struct_size(theirs, type, &their_size));
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, CKPT_MIN(size, their_size));
    memcpy(theirs, &their_size, sizeof their_size);
    return CKPT_OK;
}

int ckpt__check_flags(unsigned flags, unsigned known, const char *type)
{
    if (flags & ~known)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: unknown flags 0x%x", type, flags & ~known);
    return CKPT_OK;
}

int ckpt__check_reserved(unsigned reserved, const char *type)
{
    return reserved ? ckpt__fail(CKPT_ERR_ARGUMENT, "%s: `reserved` must be 0", type) : CKPT_OK;
}
