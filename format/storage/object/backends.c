/* The tables of object stores and of web servers. */
#include "format/storage/http/tuning.h"
#include "format/storage/object/address.h"
#include "format/storage/object/operations.h"

#include <errno.h>
#include <string.h>

enum {
    READ_GAP = 256 << 10, /* a tenth of what one connection moves in a round trip */
    READ_MIB = 8          /* the memory that a worker reads into */
};

static uint32_t count_in_flight(void)
{
    ckpt__tuning tuning;
    ckpt__tuning_read(&tuning); /* a request will report a mistake */
    return (uint32_t)CKPT_MIN(tuning.requests, CKPT_MAX(tuning.memory_mib / READ_MIB, 1));
}

/* Later messages show the path, which may have keys where its bucket belongs. */
static int accept_in_store(char *path)
{
    ckpt__arena arena = {0};
    int status = ckpt__object_name_parse(path, &arena, &(ckpt__object_name){0});
    ckpt__arena_clear(&arena);
    return status;
}

/* Where nothing can be listed, a checkpoint's folder is known by its manifest. Otherwise the
 * outcome of the first look stands. */
static int look_for_manifest(const char *path, int status, ckpt__facts *out)
{
    ckpt__error first = {0};
    ckpt__facts facts;
    char *manifest;
    ckpt__error_keep(&first, status);
    CKPT_TRY(ckpt__path_join(path, "manifest.json", &manifest));
    status = ckpt__object_examine(manifest, &facts);
    free(manifest);
    if (status == CKPT_OK)
        *out = (ckpt__facts){.kind = CKPT__IS_FOLDER};
    bool absent = status == CKPT_ERR_NOT_FOUND || (status && ckpt_last_errno() == EACCES);
    return absent ? ckpt__error_raise(&first) : status;
}

static bool is_forbidden(int status)
{
    return status == CKPT_ERR_IO && ckpt_last_errno() == EACCES;
}

static int examine_in_store(const char *path, bool follow_link, ckpt__facts *out)
{
    size_t length = ckpt__path_length(path);
    bool bucket = ckpt__path_parent_length(path, length) >= length;
    int status = bucket ? CKPT_ERR_NOT_FOUND : ckpt__object_examine(path, out);
    (void)follow_link;
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__prefix_examine(path, out);
    /* That is how a public bucket that may not be listed answers for an absent key. */
    return is_forbidden(status) ? look_for_manifest(path, status, out) : status;
}

static void close_in_store(ckpt__file *file)
{
    (file->writable ? ckpt__upload_close : ckpt__object_close)(file);
}

static int examine_on_web(const char *path, bool follow_link, ckpt__facts *out)
{
    ckpt__call call = {.path = path};
    int status = ckpt__object_peek(&call, out);
    const char *type = ckpt__reply_header(&call.reply, "content-type");
    bool page = ckpt__reply_is_success(&call.reply) && type && strstr(type, "text/html");
    ckpt__call_clear(&call);
    (void)follow_link;
    if (page || status == CKPT_ERR_NOT_FOUND || is_forbidden(status))
        return look_for_manifest(path, status, out);
    return status;
}

const ckpt__backend ckpt__object_store = {
    .traits = {.write_unit = 8 << 20, .read_gap = READ_GAP, .remote = true},
    .count_in_flight = count_in_flight,
    .accept = accept_in_store,
    .examine = examine_in_store,
    .open = ckpt__object_open,
    .open_known = ckpt__object_open_known,
    .read = ckpt__object_read,
    .preload = ckpt__object_preload,
    .load = ckpt__object_load,
    .close = close_in_store,
    .list = ckpt__prefix_list,
    .create = ckpt__upload_create,
    .write = ckpt__upload_write,
    .finish = ckpt__upload_finish,
    .remove = ckpt__object_remove,
    .publish = ckpt__object_publish,
    .clone = ckpt__object_clone,
    .clear_uploads = ckpt__uploads_clear,
};

const ckpt__backend ckpt__web = {
    .traits = {.read_gap = READ_GAP, .remote = true},
    .count_in_flight = count_in_flight,
    .accept = ckpt__web_accept,
    .examine = examine_on_web,
    .open = ckpt__object_open,
    .open_known = ckpt__object_open_known,
    .read = ckpt__object_read,
    .preload = ckpt__object_preload,
    .load = ckpt__object_load,
    .close = ckpt__object_close,
};
