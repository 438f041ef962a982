/* The tables of object stores and of web servers. */
#include "format/storage/http/tuning.h"
#include "format/storage/object/operations.h"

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

static int examine_in_store(const char *path, bool follow_link, ckpt__facts *out)
{
    size_t length = ckpt__path_length(path);
    bool bucket = ckpt__path_parent_length(path, length) >= length;
    int status = bucket ? CKPT_ERR_NOT_FOUND : ckpt__object_examine(path, out);
    (void)follow_link;
    return status == CKPT_ERR_NOT_FOUND ? ckpt__prefix_examine(path, out) : status;
}

static void close_in_store(ckpt__file *file)
{
    (file->writable ? ckpt__upload_close : ckpt__object_close)(file);
}

static int examine_on_web(const char *path, bool follow_link, ckpt__facts *out)
{
    (void)follow_link;
    return ckpt__object_examine(path, out);
}

const ckpt__backend ckpt__object_store = {
    .traits = {.write_unit = 8 << 20, .read_gap = READ_GAP, .remote = true},
    .count_in_flight = count_in_flight,
    .examine = examine_in_store,
    .open = ckpt__object_open,
    .open_known = ckpt__object_open_known,
    .read = ckpt__object_read,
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
    .load = ckpt__object_load,
    .close = ckpt__object_close,
};
