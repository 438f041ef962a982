#include "format/foreign/common/probe.h"

#include "base/text.h"
#include "format/storage/folder.h"

int ckpt__probe_open(ckpt__probe *probe, const char *path, bool raw_names)
{
    CKPT_TRY(ckpt__file_open(&probe->file, path));
    uint64_t size = probe->file.size;
    probe->name = ckpt__path_name(probe->file.path);
    probe->raw_names = raw_names;
    probe->head_size = CKPT_MIN(size, sizeof probe->head);
    probe->tail_size = CKPT_MIN(size, sizeof probe->tail);
    CKPT_TRY(ckpt__file_read(&probe->file, probe->head, probe->head_size, 0));
    return ckpt__file_read(&probe->file, probe->tail, probe->tail_size, size - probe->tail_size);
}

int ckpt__probe_beside(const ckpt__probe *other, const char *name, ckpt__probed_fn use,
                       void *context)
{
    ckpt__probe probe = {0};
    char *path;
    CKPT_TRY(ckpt__format(&path, "%.*s%s", (int)(other->name - other->file.path), other->file.path,
                          name));
    int status = ckpt__probe_open(&probe, path, other->raw_names);
    if (status == CKPT_OK)
        status = use(context, &probe);
    ckpt__file_close(&probe.file);
    free(path);
    return status;
}

bool ckpt__probe_has(const ckpt__probe *probe, size_t offset, const char *bytes, size_t size)
{
    return offset + size <= probe->head_size && memcmp(probe->head + offset, bytes, size) == 0;
}

/* The folder is absolute, so that the source outlives a change of the current one. */
static int set_folder(ckpt__catalog *catalog, const char *file)
{
    char *path = NULL, *folder = NULL;
    int status = ckpt__path_absolute(file, &path);
    if (status == CKPT_OK)
        status = ckpt__path_parent(path, &folder);
    if (status == CKPT_OK)
        status = ckpt__arena_text(&catalog->arena, folder, &catalog->folder);
    free(path);
    free(folder);
    return status;
}

int ckpt__catalog_add_version(ckpt__catalog *catalog, const char *name, uint64_t size,
                              const ckpt__version *version)
{
    CKPT_TRY(ckpt__catalog_add_file(catalog, name, size));
    return ckpt__arena_text(&catalog->arena, version->text,
                            &catalog->files.items[catalog->files.count - 1].version);
}

int ckpt__catalog_add_probed(ckpt__catalog *catalog, const char *name, const ckpt__probe *probe)
{
    return ckpt__catalog_add_version(catalog, name, probe->file.size, &probe->file.version);
}

int ckpt__probe_source(const ckpt__probe *probe, const ckpt__source_type *type, size_t size,
                       ckpt__source **out)
{
    if (!(*out = ckpt__source_new(type, size)))
        return CKPT_ERR_MEMORY;
    CKPT_TRY(set_folder(&(*out)->catalog, probe->file.path));
    return ckpt__catalog_add_probed(&(*out)->catalog, probe->name, probe);
}

bool ckpt__path_leads_out(const char *path)
{
    return *path == '/' || strcmp(path, "..") == 0 || ckpt__starts_with(path, "../") ||
           ckpt__ends_with(path, "/..") || strstr(path, "/../");
}

static bool is_empty(const ckpt__probe *probe)
{
    return probe->head_size == 0;
}

bool ckpt__probe_is_lfs_pointer(const ckpt__probe *probe)
{
    return CKPT_PROBE_HAS(probe, 0, "version https://git-lfs.github.com/spec/");
}

/* Protocols 2 to 5 start with their number. A safetensors header's size may start the same way,
 * but its upper half is zero. */
static bool is_pickle(const ckpt__probe *probe)
{
    const unsigned char *head = probe->head;
    return head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 &&
           !CKPT_PROBE_HAS(probe, 4, "\0\0\0\0{");
}

static bool is_gguf(const ckpt__probe *probe)
{
    return CKPT_PROBE_HAS(probe, 0, "GGUF");
}

static bool is_packed(const ckpt__probe *probe)
{
    return CKPT_PROBE_HAS(probe, 257, "ustar\0") || CKPT_PROBE_HAS(probe, 257, "ustar  ") ||
           CKPT_PROBE_HAS(probe, 0, "\x28\xb5\x2f\xfd") ||
           CKPT_PROBE_HAS(probe, 0,
                          "\xfd"
                          "7zXZ") ||
           (CKPT_PROBE_HAS(probe, 0, "\x1f\x8b\x08") && !CKPT_PROBE_HAS(probe, 4, "\0\0\0\0{"));
}

static bool is_web_page(const ckpt__probe *probe)
{
    return CKPT_PROBE_HAS(probe, 0, "<!DOCTYPE") || CKPT_PROBE_HAS(probe, 0, "<!doctype") ||
           CKPT_PROBE_HAS(probe, 0, "<html");
}

static const struct stranger {
    bool (*matches)(const ckpt__probe *probe);
    const char *description;
} strangers[] = {
    {is_empty, "is empty"},
    {ckpt__probe_is_lfs_pointer,
     "is a Git LFS pointer, not the data. Fetch the real file with `git lfs pull`"},
    {is_pickle, "is a Python pickle that torch.save() did not write, so libckpt does not read it"},
    {is_gguf, "is a GGUF model, which libckpt does not read"},
    {is_packed, "is a tar or compressed archive. Unpack it first"},
    {is_web_page, "is a web page, not a checkpoint. Its download probably failed"},
};

static const struct stranger *find_stranger(const ckpt__probe *probe)
{
    for (size_t i = 0; i < CKPT_COUNT(strangers); i++)
        if (strangers[i].matches(probe))
            return &strangers[i];
    return NULL;
}

bool ckpt__probe_is_known_foreign(const ckpt__probe *probe)
{
    return find_stranger(probe) != NULL;
}

int ckpt__probe_refuse(const ckpt__probe *probe)
{
    const struct stranger *stranger = find_stranger(probe);
    return ckpt__fail(CKPT_ERR_FORMAT, "%s %s", probe->file.path,
                      stranger ? stranger->description
                               : "is not a checkpoint in any format that libckpt reads");
}

int ckpt__catalog_leave_out(ckpt__catalog *catalog, const char *name)
{
    return ckpt__catalog_warn(catalog, "'%.*s' is left out: %s", (int)ckpt__utf8_prefix(name, 511),
                              name, ckpt_last_error());
}
