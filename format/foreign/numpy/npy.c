#include "format/foreign/numpy/numpy.h"

#include "base/text.h"
#include "format/foreign/numpy/arrays.h"

#include <inttypes.h>

bool ckpt__is_npy(const ckpt__probe *probe)
{
    return CKPT_PROBE_HAS(probe, 0, CKPT__NPY_MAGIC);
}

bool ckpt__is_zip(const ckpt__probe *probe)
{
    return CKPT_PROBE_HAS(probe, 0, "PK\3\4") || CKPT_PROBE_HAS(probe, 0, "PK\5\6");
}

static int read_header(const ckpt__probe *probe, ckpt__npy_header *header)
{
    const ckpt__file *file = &probe->file;
    uint64_t size;
    char *bytes;
    CKPT_TRY(ckpt__prefix_error(
        ckpt__npy_header_size(probe->head, probe->head_size, file->size, &size), "%s", file->path));
    CKPT_TRY(CKPT_ALLOC(bytes, size));
    int status = ckpt__file_read(file, bytes, size, 0);
    if (status == CKPT_OK)
        status =
            ckpt__prefix_error(ckpt__npy_parse(bytes, size, file->size, header), "%s", file->path);
    free(bytes);
    return status;
}

/* The file's name without its ending. Where that is not UTF-8, '_' stands for each high byte. */
static int name_by_stem(ckpt__arena *arena, const char *file, char **out)
{
    const char *dot = strrchr(file, '.');
    size_t length = dot && dot > file ? (size_t)(dot - file) : strlen(file);
    bool valid = ckpt__utf8_valid(file, length);
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, *out, length + 1));
    for (size_t i = 0; i < length; i++)
        (*out)[i] = (char)(valid || (unsigned char)file[i] < 0x80 ? file[i] : '_');
    return CKPT_OK;
}

int ckpt__npy_open(const ckpt__probe *probe, ckpt__source **out)
{
    ckpt__npy_header header;
    ckpt__stored_array *array;
    char *name;
    CKPT_TRY(read_header(probe, &header));
    CKPT_TRY(ckpt__arrays_new(probe, "npy", sizeof(ckpt__arrays), out));
    ckpt__catalog *catalog = &(*out)->catalog;
    CKPT_TRY(name_by_stem(&catalog->arena, probe->name, &name));
    CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, array, 1));
    CKPT_TRY(ckpt__arrays_add((ckpt__arrays *)*out, name, &header, 0, array));
    uint64_t rest = probe->file.size - header.size - header.data_size;
    if (rest == 0)
        return CKPT_OK;
    return ckpt__catalog_warn(catalog,
                              "the %" PRIu64 " bytes after the first array of %s are left out",
                              rest, probe->file.path);
}
