#include "format/foreign/onnx/external.h"

#include "base/text.h"
#include "format/foreign/common/probe.h"
#include "format/foreign/onnx/tensor.h"
#include "format/storage/folder.h"

#include <inttypes.h>

/* Paths without links. */
struct resolved {
    char *data, *folder, *model;
};

static int resolve(const char *folder, const char *name, char **out)
{
    char *path;
    CKPT_TRY(ckpt__path_join(folder, name, &path));
    int status = ckpt__path_resolve(path, out);
    free(path);
    return status;
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

/* Hugging Face's cache has CACHE/REPOSITORY/snapshots/..., whose files are links into
 * CACHE/REPOSITORY/blobs or CACHE/blobs. */
static bool is_cached_blob(const char *path, const char *folder)
{
    const char *snapshots = strstr(folder, "/snapshots/");
    for (; snapshots; snapshots = strstr(snapshots + 1, "/snapshots/")) {
        size_t repository = (size_t)(snapshots - folder);
        size_t roots[] = {repository, ckpt__path_parent_length(folder, repository)};
        for (size_t i = 0; i < CKPT_COUNT(roots); i++)
            if (strncmp(path, folder, roots[i]) == 0 &&
                ckpt__starts_with(path + roots[i], "/blobs/"))
                return true;
    }
    return false;
}

/* Where the model is itself a link, as in a download cache, its target's folder counts too. */
static int examine_inside(struct resolved *paths, const ckpt__catalog *catalog,
                          const char *location, ckpt__facts *out)
{
    bool inside = !ckpt__path_leads_out(location);
    if (inside) {
        CKPT_TRY(resolve(catalog->folder, location, &paths->data));
        CKPT_TRY(resolve(catalog->folder, ".", &paths->folder));
        CKPT_TRY(resolve(catalog->folder, catalog->files.items[0].name, &paths->model));
        *strrchr(paths->model, '/') = '\0';
        inside = is_within(paths->data, paths->folder) ||
                 is_cached_blob(paths->data, paths->folder) ||
                 (*paths->model && is_within(paths->data, paths->model));
    }
    if (!inside)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its data file %s is outside the model's folder",
                          location);
    return ckpt__examine(paths->data, out);
}

static int measure_inside(const ckpt__catalog *catalog, const char *location, uint64_t *size)
{
    struct resolved paths = {0};
    ckpt__facts facts;
    int status = examine_inside(&paths, catalog, location, &facts);
    free(paths.data);
    free(paths.folder);
    free(paths.model);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its data file %s is missing", location);
    CKPT_TRY(status);
    if (facts.kind != CKPT__IS_FILE)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its data file %s is not a regular file", location);
    *size = facts.size;
    return CKPT_OK;
}

static int find_file(ckpt__onnx_files *files, const char *location, uint32_t *out)
{
    ckpt__catalog *catalog = files->catalog;
    if (!location || !*location || !ckpt__utf8_valid(location, strlen(location)))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its data is external, but it names no file");
    size_t at = ckpt__index_find(&files->positions, location);
    if (at == CKPT__NONE) {
        uint64_t size;
        at = catalog->files.count;
        CKPT_TRY(measure_inside(catalog, location, &size));
        CKPT_TRY(ckpt__catalog_add_file(catalog, location, size));
        CKPT_TRY(ckpt__index_put(&files->positions, catalog->files.items[at].name, at));
    }
    *out = (uint32_t)at;
    return CKPT_OK;
}

/* Leaves `*out` alone if the key is absent. */
static int read_number(const Ckpt__Onnx__Tensor *tensor, const char *key, uint64_t *out)
{
    const char *text = ckpt__pairs_get(tensor->external_data, tensor->n_external_data, key);
    if (!text)
        return CKPT_OK;
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits] != '\0')
        return ckpt__fail(CKPT_ERR_DAMAGED, "the %s of its data is '%s'", key, text);
    *out = strtoull(text, NULL, 10);
    return CKPT_OK;
}

static int note_digest(ckpt__onnx_files *files, const Ckpt__Onnx__Tensor *tensor, uint32_t file)
{
    const char *text = ckpt__pairs_get(tensor->external_data, tensor->n_external_data, "checksum");
    return text && *text ? ckpt__onnx_digest_note(files->digests, files->catalog, file, text)
                         : CKPT_OK;
}

int ckpt__onnx_find_external(ckpt__onnx_files *files, const Ckpt__Onnx__Tensor *tensor,
                             uint64_t size, uint32_t *file, ckpt__span *out)
{
    if (ckpt__onnx_binding(tensor))
        return ckpt__fail(CKPT_ERR_FORMAT, "its data is a variable of a saved model; open the "
                                           "model's folder instead of this file");
    const char *name = ckpt__pairs_get(tensor->external_data, tensor->n_external_data, "location");
    uint64_t offset = 0, length = size;
    CKPT_TRY(find_file(files, name, file));
    CKPT_TRY(note_digest(files, tensor, *file));
    CKPT_TRY(read_number(tensor, "offset", &offset));
    CKPT_TRY(read_number(tensor, "length", &length));
    uint64_t file_size = files->catalog->files.items[*file].size;
    if (size != UINT64_MAX)
        CKPT_TRY(ckpt__onnx_check_size(tensor, length, size));
    if (length == UINT64_MAX)
        length = file_size - CKPT_MIN(offset, file_size);
    if (offset > file_size || length > file_size - offset)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "its data file %s is cut short: it ends before byte %" PRIu64, name,
                          offset + length);
    *out = (ckpt__span){offset, offset + length};
    return CKPT_OK;
}
