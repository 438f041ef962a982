#include "format/storage/backend.h"

#include "base/text.h"

#include <string.h>
#include <strings.h>

static const struct scheme {
    const char *name;
    const ckpt__backend *backend;
} schemes[] = {
    {"", &ckpt__disk},
#ifdef CKPT_WITH_CURL
    {"s3", &ckpt__object_store}, {"gs", &ckpt__object_store},
    {"http", &ckpt__web},        {"https", &ckpt__web},
#else
    {"s3", NULL},      {"gs", NULL}, {"http", NULL}, {"https", NULL},
#endif
};

static const struct scheme *scheme_named(const char *name, size_t length)
{
    for (size_t i = 0; i < CKPT_COUNT(schemes); i++)
        if (strlen(schemes[i].name) == length && strncasecmp(name, schemes[i].name, length) == 0)
            return &schemes[i];
    return NULL;
}

const ckpt__backend *ckpt__find_backend(const char *path)
{
    size_t length = ckpt__scheme_length(path);
    const struct scheme *scheme = scheme_named(path, length);
    return scheme && (length == 0 || ckpt__starts_with(path + length, "://")) ? scheme->backend
                                                                              : NULL;
}

/* The messages leave out the rest of the URL, which may hold a secret. */
int ckpt__backend_of(const char *path, const ckpt__backend **out)
{
    int length = (int)ckpt__scheme_length(path);
    if ((*out = ckpt__find_backend(path)))
        return CKPT_OK;
    if (!ckpt__starts_with(path + length, "://"))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "a path that starts with %.*s:/ looks like a %.*s:// URL that has lost a "
                          "slash, as happens in pathlib.Path. Pass a URL as a string, or put ./ "
                          "ahead of a local path",
                          length, path, length, path);
    if (scheme_named(path, (size_t)length))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "this libckpt does not support %.*s:// URLs: it was built with "
                          "CKPT_WITH_CURL=OFF",
                          length, path);
    return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                      "this libckpt does not support %.*s:// URLs. Mount that storage, or use a "
                      "local path and copy the files",
                      length, path);
}

int ckpt__backend_to_write(const char *path, const ckpt__backend **out)
{
    CKPT_TRY(ckpt__backend_of(path, out));
    if (!(*out)->create)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%.*s:// URLs can only be read",
                          (int)ckpt__scheme_length(path), path);
    return CKPT_OK;
}

ckpt__traits ckpt__traits_of(const char *path)
{
    const ckpt__backend *backend = ckpt__find_backend(path);
    ckpt__traits traits = (backend ? backend : &ckpt__disk)->traits;
    if (backend && backend->count_in_flight)
        traits.in_flight = backend->count_in_flight();
    return traits;
}

bool ckpt__is_remote(const char *path)
{
    const ckpt__backend *backend = path ? ckpt__find_backend(path) : NULL;
    return backend && backend->traits.remote;
}

void ckpt__discard_uploads(const char *folder, ckpt__upload_choice choose, void *context)
{
    const ckpt__backend *backend = ckpt__find_backend(folder);
    if (!backend || !backend->clear_uploads)
        return;
    ckpt__error message = {0};
    ckpt__watch watch = {.brief = true};
    ckpt__error_keep(&message, CKPT_ERR_STATE);
    ckpt__watch_begin(&watch);
    backend->clear_uploads(folder, choose, context);
    ckpt__watch_end(&watch);
    ckpt__error_raise(&message);
}
