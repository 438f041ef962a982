/* The requests that make a new object, whole or in parts. */
#pragma once

#include "format/storage/object/call.h"
#include "format/storage/path.h"

enum {
    CKPT__MOST_PARTS = 10000
};

/* What a store calls a part that it has. */
typedef struct ckpt__part_tag {
    char text[128];
} ckpt__part_tag;

typedef struct ckpt__new_object {
    const char *path;
    bool replace;
    ckpt__save_id mark; /* stored with the object, to know it after a reply is lost */
    char *upload;       /* the id of its upload, from its start to its completion */
    bool strays;        /* a reply was lost, so an upload with an unknown id may exist too */
    bool *in_doubt;     /* as in ckpt__new_file */
} ckpt__new_object;

int ckpt__put_whole(ckpt__new_object *object, const void *bytes, size_t size);

int ckpt__multipart_start(ckpt__new_object *object);

/* Parts are numbered from 0. Threads may send them at once. */
int ckpt__multipart_put(const ckpt__new_object *object, size_t part, const void *bytes, size_t size,
                        ckpt__part_tag *out);

/* `source` is "/bucket/key", encoded. */
int ckpt__multipart_copy(const ckpt__new_object *object, size_t part, const char *source,
                         uint64_t size, uint64_t offset, ckpt__part_tag *out);
int ckpt__multipart_complete(ckpt__new_object *object, const ckpt__part_tag *tags, size_t count);

/* Aborts an upload that was not completed. Leaves the message alone. */
void ckpt__new_object_clear(ckpt__new_object *object);

int ckpt__abort_upload(const char *path, const char *id);

/* Runs a write that must not replace an object. */
int ckpt__call_if_absent(ckpt__call *call);

/* The least multiple of 1 MiB, from `smallest` on, in which `size` bytes fit with parts to spare.
 */
uint64_t ckpt__choose_part_size(uint64_t size, uint64_t smallest);
