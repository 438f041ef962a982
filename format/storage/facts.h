/* What storage says of a name. */
#pragma once

#include <stdint.h>

typedef enum ckpt__name_kind {
    CKPT__IS_FILE,
    CKPT__IS_FOLDER, /* on an object store, a prefix that some object has */
    CKPT__IS_LINK,
    CKPT__IS_SPECIAL /* a pipe, a socket or a device */
} ckpt__name_kind;

/* Changes when a file's bytes do. Only its backend knows what it means; empty if it cannot tell. */
typedef struct ckpt__version {
    char text[96];
} ckpt__version;

typedef struct ckpt__facts {
    ckpt__name_kind kind;
    uint64_t size;
    int64_t modified; /* when it was last written or cloned, in seconds since 1970 */
    ckpt__version version;

    /* Zero on an object store. */
    uint64_t volume, number; /* together, which file it is under any of its names */
    uint64_t changed;        /* when anything about it last changed, in nanoseconds since 1970 */
} ckpt__facts;
