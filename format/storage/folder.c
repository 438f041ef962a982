#include "format/storage/folder.h"

#include "base/text.h"
#include "format/storage/backend.h"
#include "format/storage/mistaken_names.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

int ckpt__examine(const char *path, ckpt__facts *out)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_of(path, &backend));
    return backend->examine(path, true, out);
}

int ckpt__examine_name(const char *path, ckpt__facts *out)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_of(path, &backend));
    return backend->examine(path, false, out);
}

bool ckpt__is_unchanged(const ckpt__facts *a, const ckpt__facts *b)
{
    return a->number == b->number && a->size == b->size && a->changed == b->changed &&
           strcmp(a->version.text, b->version.text) == 0;
}

bool ckpt__has_changed(const char *path, const ckpt__facts *before)
{
    ckpt__facts now;
    ckpt__error message = {0};
    ckpt__error_keep(&message, CKPT_ERR_STATE);
    int status = ckpt__examine(path, &now);
    ckpt__error_raise(&message);
    return status == CKPT_OK ? !ckpt__is_unchanged(&now, before) : status == CKPT_ERR_NOT_FOUND;
}

int ckpt__is_same_place(const char *a, const char *b, bool *out)
{
    ckpt__facts first, second;
    size_t length = ckpt__path_length(a);
    *out = false;
    if (ckpt__scheme_length(a) > 0 || ckpt__scheme_length(b) > 0) {
        *out = length == ckpt__path_length(b) && memcmp(a, b, length) == 0;
        return CKPT_OK;
    }
    CKPT_TRY(ckpt__examine(a, &first));
    CKPT_TRY(ckpt__examine(b, &second));
    *out = first.volume == second.volume && first.number == second.number;
    return CKPT_OK;
}

int ckpt__path_exists(const char *path, bool *out)
{
    ckpt__facts facts;
    int status = ckpt__examine(path, &facts);
    *out = status == CKPT_OK;
    return status == CKPT_ERR_NOT_FOUND || ckpt_last_errno() == ENAMETOOLONG ? CKPT_OK : status;
}

int ckpt__fail_absent(const char *path)
{
    return ckpt__fail_errno(CKPT_ERR_NOT_FOUND, ENOENT, "cannot open %s", path);
}

int ckpt__path_expect_size(const char *path, uint64_t size)
{
    ckpt__facts facts;
    int status = ckpt__examine(path, &facts);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s is missing", path);
    if (status == CKPT_OK && facts.size != size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s has %" PRIu64 " bytes, but should have %" PRIu64,
                          path, facts.size, size);
    return status;
}

int ckpt__path_resolve(const char *path, char **out)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_of(path, &backend));
    return backend->resolve ? backend->resolve(path, out) : ckpt__path_absolute(path, out);
}

int ckpt__folder_make(const char *path, size_t *made)
{
    const ckpt__backend *backend;
    *made = 0;
    CKPT_TRY(ckpt__backend_to_write(path, &backend));
    if (backend->make_folder)
        CKPT_TRY(backend->make_folder(path, made));
    /* Where folders are only implied, nothing shows which are new. */
    ckpt__warn_of_new_folders(path, backend->make_folder ? *made : 1);
    return CKPT_OK;
}

void ckpt__folder_unmake(const char *path, size_t made)
{
    const ckpt__backend *backend = ckpt__find_backend(path);
    if (backend && backend->unmake_folder)
        backend->unmake_folder(path, made);
}

int ckpt__folder_sync(const char *path)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_of(path, &backend));
    return backend->sync_folder ? backend->sync_folder(path) : CKPT_OK;
}

int ckpt__folder_sync_above(const char *path, size_t levels)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_of(path, &backend));
    return backend->sync_above ? backend->sync_above(path, levels) : CKPT_OK;
}

int ckpt__listing_add(ckpt__listing *listing, const char *name, const ckpt__facts *facts)
{
    if (!ckpt__is_file_name(name))
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_text(&listing->arena, name, &name));
    if (facts) {
        CKPT_TRY(CKPT_PUSH(&listing->facts, *facts));
        CKPT_TRY(ckpt__index_put(&listing->positions, name, listing->facts.count - 1));
    }
    return CKPT_PUSH(&listing->names, name);
}

int ckpt__folder_list(const char *path, ckpt__listing *out)
{
    const ckpt__backend *backend;
    CKPT_TRY(ckpt__backend_of(path, &backend));
    if (!backend->list)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%.*s:// URLs cannot be listed",
                          (int)ckpt__scheme_length(path), path);
    CKPT_TRY(ckpt__arena_text(&out->arena, path, &out->folder));
    int status = backend->list(path, out);
    ckpt__sort(out->names.items, out->names.count, sizeof *out->names.items, ckpt__compare_texts);
    return status;
}

bool ckpt__listing_has(const ckpt__listing *listing, const char *name)
{
    return listing->names.count > 0 &&
           bsearch((const void *)&name, (const void *)listing->names.items, listing->names.count,
                   sizeof name, ckpt__compare_texts);
}

/* Needs no memory, as clean-up must work without. */
static int join_within(char path[PATH_MAX], const char *folder, const char *name)
{
    if (snprintf(path, PATH_MAX, "%s%s%s", folder, ckpt__ends_with(folder, "/") ? "" : "/", name) >=
        PATH_MAX)
        return ckpt__fail_errno(CKPT_ERR_IO, ENAMETOOLONG, "cannot reach %s in %s", name, folder);
    return CKPT_OK;
}

int ckpt__listing_examine(const ckpt__listing *listing, const char *name, ckpt__facts *out)
{
    char path[PATH_MAX];
    size_t at = ckpt__index_find(&listing->positions, name);
    if (at != CKPT__NONE) {
        *out = listing->facts.items[at];
        return CKPT_OK;
    }
    CKPT_TRY(join_within(path, listing->folder, name));
    return ckpt__examine_name(path, out);
}

void ckpt__listing_clear(ckpt__listing *listing)
{
    CKPT_CLEAR(&listing->names);
    CKPT_CLEAR(&listing->facts);
    ckpt__index_clear(&listing->positions);
    ckpt__arena_clear(&listing->arena);
    *listing = (ckpt__listing){0};
}

bool ckpt__can_rename(const char *path)
{
    const ckpt__backend *backend = ckpt__find_backend(path);
    return backend && backend->rename;
}

int ckpt__rename(const char *from, const char *to, bool replace)
{
    const ckpt__backend *backend = ckpt__find_backend(from);
    if (!backend || !backend->rename || backend != ckpt__find_backend(to))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s cannot be renamed to %s", from, to);
    return backend->rename(from, to, replace);
}

bool ckpt__clone(const char *from, const char *to)
{
    const ckpt__backend *backend = ckpt__find_backend(from);
    if (!backend || !backend->clone || backend != ckpt__find_backend(to))
        return false;
    ckpt__error message = {0};
    ckpt__error_keep(&message, CKPT_ERR_STATE);
    int status = backend->clone(from, to);
    /* Over a network, a call that took effect may report a failure. */
    if (status != CKPT_OK)
        backend->remove(to);
    ckpt__error_raise(&message);
    return status == CKPT_OK;
}

int ckpt__remove(const char *folder, const char *name)
{
    const ckpt__backend *backend;
    char path[PATH_MAX];
    CKPT_TRY(join_within(path, folder, name));
    CKPT_TRY(ckpt__backend_to_write(path, &backend));
    return backend->remove(path);
}

void ckpt__discard(const char *folder, const char *name)
{
    ckpt__error message = {0};
    ckpt__error_keep(&message, CKPT_ERR_STATE);
    ckpt__remove(folder, name);
    ckpt__error_raise(&message);
}
