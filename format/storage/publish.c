#include "format/storage/backend.h"

#include <string.h>

struct publishing {
    ckpt__publication *request;
    const ckpt__backend *backend;
    char *path, *draft;
    ckpt__buffer found;
};

/* Over a network, a call that took effect may report a failure. */
static int look_after_failure(struct publishing *publishing, int failure)
{
    ckpt__publication *request = publishing->request;
    ckpt__buffer *found = &publishing->found;
    ckpt__error error = {0};
    ckpt__error_keep(&error, failure);
    ckpt__watch watch = {.brief = true};
    if (failure == CKPT_ERR_CANCELLED)
        ckpt__watch_begin(&watch);
    int status = ckpt__file_load(publishing->path, request->size, found);
    if (failure == CKPT_ERR_CANCELLED)
        ckpt__watch_end(&watch);
    if (status == CKPT_OK && found->count == request->size &&
        memcmp(found->items, request->bytes, request->size) == 0)
        return CKPT_OK;
    /* A request that was given up may still arrive, unless its condition has failed. */
    bool may_arrive = publishing->backend->traits.remote && failure != CKPT_ERR_EXISTS;
    request->visible = may_arrive || status == CKPT_ERR_IO || status == CKPT_ERR_MEMORY ||
                       status == CKPT_ERR_CANCELLED;
    return ckpt__error_raise(&error);
}

static int put_in_place(struct publishing *publishing)
{
    ckpt__publication *request = publishing->request;
    const ckpt__backend *backend = publishing->backend;
    int status =
        backend->rename
            ? backend->rename(publishing->draft, publishing->path, request->replace)
            : backend->publish(publishing->path, request->bytes, request->size, request->replace);
    request->visible = true;
    return status == CKPT_OK ? CKPT_OK : look_after_failure(publishing, status);
}

static int publish(struct publishing *publishing)
{
    const ckpt__publication *request = publishing->request;
    CKPT_TRY(ckpt__backend_to_write(request->folder, &publishing->backend));
    CKPT_TRY(ckpt__path_join(request->folder, request->name, &publishing->path));
    if (publishing->backend->rename) {
        CKPT_TRY(ckpt__path_join(request->folder, request->draft, &publishing->draft));
        CKPT_TRY(ckpt__file_store(publishing->draft, request->bytes, request->size));
    }
    if (request->check)
        CKPT_TRY(request->check(request->context));
    CKPT_TRY(put_in_place(publishing)); /* the commit point */
    return ckpt__folder_sync(request->folder) == CKPT_OK ? CKPT_OK : CKPT_ERR_NOT_DURABLE;
}

int ckpt__publish(ckpt__publication *publication)
{
    struct publishing publishing = {.request = publication};
    publication->visible = false;
    int status = publish(&publishing);
    if (publishing.draft && !publication->visible)
        ckpt__discard(publication->folder, publication->draft);
    free(publishing.path);
    free(publishing.draft);
    ckpt__buffer_clear(&publishing.found);
    return status;
}
