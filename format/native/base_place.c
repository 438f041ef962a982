#include "format/native/base_place.h"

#include "base/text.h"
#include "format/storage/folder.h"

/* The length of "s3://bucket"; 0 for a path on a file system. */
static size_t root_length(const char *path)
{
    size_t scheme = ckpt__scheme_length(path);
    return scheme ? scheme + strlen("://") + strcspn(path + scheme + strlen("://"), "/") : 0;
}

/* The length of the whole segments that two paths start with. */
static size_t shared_length(const char *a, const char *b)
{
    size_t shared = 0;
    for (size_t i = 0;; i++) {
        if ((a[i] == '/' || !a[i]) && (b[i] == '/' || !b[i]))
            shared = i;
        if (a[i] != b[i] || !a[i])
            return shared;
    }
}

int ckpt__path_between(const char *folder, const char *path, char **out)
{
    size_t root = root_length(folder), shared = shared_length(folder, path);
    if (root != root_length(path) || shared < root)
        return ckpt__copy_text(out, path);
    ckpt__buffer way = {0};
    ckpt__put_format(&way, ".");
    for (const char *at = folder + shared; *at; at++)
        if (*at == '/' && at[1])
            ckpt__put_format(&way, way.count == 1 ? "." : "/..");
    ckpt__put_format(&way, "%s", path + shared);
    int status = way.status == CKPT_OK ? ckpt__copy_text(out, (const char *)way.items) : way.status;
    ckpt__buffer_clear(&way);
    return status;
}

int ckpt__path_follow(const char *folder, const char *way, char **out)
{
    if (*way == '/' || ckpt__scheme_length(way))
        return ckpt__copy_text(out, way);
    size_t length = ckpt__path_length(folder);
    while (*way == '.') {
        size_t dots = strspn(way, ".");
        if (dots > 2 || (way[dots] && way[dots] != '/'))
            break;
        length = dots == 2 ? ckpt__path_parent_length(folder, length) : length;
        way += dots + (way[dots] == '/');
    }
    bool slash = *way && (length == 0 || folder[length - 1] != '/');
    return ckpt__format(out, "%.*s%s%s", (int)length, folder, slash ? "/" : "", way);
}

const ckpt__base_record *ckpt__base_record_of(const ckpt__source *source)
{
    const ckpt__manifest *manifest = ckpt__native_manifest(source);
    return manifest && manifest->base.path ? &manifest->base : NULL;
}

int ckpt__base_place(const ckpt__source *delta, char **out)
{
    char *folder;
    CKPT_TRY(ckpt__path_resolve(delta->catalog.folder, &folder));
    int status = ckpt__path_follow(folder, ckpt__base_record_of(delta)->path, out);
    free(folder);
    return status;
}

int ckpt__manifest_id(const ckpt__manifest *manifest, ckpt__hash *out)
{
    ckpt__hasher *hasher;
    CKPT_TRY(ckpt__hasher_new(&hasher));
    for (size_t i = 0; i < manifest->seals.count; i++)
        ckpt__hasher_add(hasher, &manifest->seals.items[i].table_hash, sizeof(ckpt__hash));
    *out = ckpt__hasher_finish(hasher);
    return CKPT_OK;
}

int ckpt__checkpoint_id(const ckpt__source *source, ckpt__hash *out)
{
    const ckpt__manifest *manifest = ckpt__native_manifest(source);
    *out = (ckpt__hash){0};
    return manifest ? ckpt__manifest_id(manifest, out) : CKPT_OK;
}
