#include "libckpt/read/extras.h"

#include "format/storage/folder.h"

ckpt__dictionary *ckpt__extras_notes(ckpt__catalog *catalog, ckpt_notes notes)
{
    if (notes == CKPT_METADATA)
        return &catalog->metadata;
    return notes == CKPT_ANNOTATIONS ? &catalog->annotations : NULL;
}

int ckpt__extras_set_note(ckpt__catalog *catalog, ckpt_notes notes, const char *key,
                          const char *value)
{
    ckpt__dictionary *dictionary = ckpt__extras_notes(catalog, notes);
    if (!dictionary)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown set of notes %d", (int)notes);
    return ckpt__dictionary_set(dictionary, key, value);
}

static int attach_file(ckpt__catalog *catalog, ckpt_attachment_kind kind, const char *name,
                       const char *path)
{
    ckpt__facts facts;
    char *absolute;
    CKPT_TRY(ckpt__examine(path, &facts));
    if (facts.kind != CKPT__IS_FILE)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s is not a regular file", path);
    CKPT_TRY(ckpt__path_absolute(path, &absolute));
    int status = ckpt__catalog_attach(
        catalog, &(ckpt__attachment){kind, name, facts.size, .path = absolute});
    free(absolute);
    return status;
}

int ckpt__extras_attach_file(ckpt__catalog *catalog, ckpt_attachment_kind kind, const char *name,
                             const char *path)
{
    char *accepted;
    CKPT_TRY(ckpt__path_accept(path, &accepted));
    int status = attach_file(catalog, kind, name, accepted);
    free(accepted);
    return status;
}
