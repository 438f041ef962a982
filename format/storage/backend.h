/* The table of operations behind file.h and folder.h, which state each one's contract. Only this
 * folder includes it.
 *
 * Any thread may call any operation. A path comes whole, with its scheme. An outage or a refused
 * permission is CKPT_ERR_IO, never CKPT_ERR_NOT_FOUND or CKPT_ERR_DAMAGED. A backend that waits
 * long for a worker or a job gives up with CKPT_ERR_CANCELLED when that job is cancelled. */
#pragma once

#include "format/storage/file.h"
#include "format/storage/folder.h"

typedef struct ckpt__backend {
    ckpt__traits traits;
    /* Optional: in place of the traits' own number. */
    uint32_t (*count_in_flight)(void);
    /* Optional: shortens a path from a user, in place, to the form that the library keeps. */
    int (*accept)(char *path);

    /* Reading. Every backend has the first four. */
    int (*examine)(const char *path, bool follow_link, ckpt__facts *out);
    /* The file comes with its path and an alignment of 1, and gets its state, size and version. */
    int (*open)(ckpt__file *file);
    /* Reads the version that was opened. */
    int (*read)(const ckpt__file *file, void *bytes, size_t size, uint64_t offset);
    /* Frees the state, and aborts an unfinished upload. Called whenever there is a state, even
     * after a failed open. It leaves the message alone. */
    void (*close)(ckpt__file *file);

    /* Optional: opens without a request. The file comes with its size, and its version if that is
     * known. Reads then fail through ckpt__file_check(). */
    int (*open_known)(ckpt__file *file);
    /* Optional: ckpt__file_load_examined() in one request. */
    int (*load)(const char *path, uint64_t limit, ckpt__buffer *out, ckpt__facts *facts);
    /* Optional: for ckpt__file_preload(). */
    int (*preload)(const ckpt__file *file, ckpt__byte_range *ranges, size_t count);
    /* Optional: without it, every range is cold. */
    bool (*is_cold)(const ckpt__file *file, uint64_t offset, uint64_t size);
    /* Optional: in place of `read`. The worker has given up its core. */
    int (*read_batch)(const ckpt__file *file, ckpt__worker *worker, void *bytes, size_t size,
                      uint64_t offset);
    /* Optional: calls ckpt__listing_add() for each name, in any order. */
    int (*list)(const char *path, ckpt__listing *out);

    /* Writing. A backend has all four or none, and then either `publish` or `rename`. */
    int (*create)(ckpt__file *file, const ckpt__new_file *plan);
    int (*write)(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset);
    int (*finish)(ckpt__file *file); /* `close` follows */
    int (*remove)(const char *path); /* succeeds if it is absent */

    /* In one step. After a failure, the caller reads the file to see whether it took effect. */
    int (*publish)(const char *path, const void *bytes, size_t size, bool replace);
    int (*rename)(const char *from, const char *to, bool replace);

    /* Optional: in place of `write`. It gives up the worker's core itself. */
    int (*write_batch)(const ckpt__file *file, ckpt__worker *worker, ckpt__batch batch);
    int (*end_batches)(const ckpt__file *file, uint64_t end);
    /* Optional. Both paths are this backend's. */
    int (*clone)(const char *from, const char *to);

    /* Optional: for ckpt__discard_uploads(). */
    int (*clear_uploads)(const char *folder, ckpt__upload_choice choose, void *context);

    /* Only a file system has these. */
    int (*resolve)(const char *path, char **out);
    int (*exclude_writers)(const ckpt__file *file);
    void (*withhold_from_forks)(const ckpt__file *file);
    int (*make_folder)(const char *path, size_t *made);
    void (*unmake_folder)(const char *path, size_t made);
    int (*sync_folder)(const char *path);
    int (*sync_above)(const char *path, size_t levels);
} ckpt__backend;

extern const ckpt__backend ckpt__disk, ckpt__object_store, ckpt__web;

/* The file comes with the path of the folder to make it in. */
int ckpt__disk_create_unnamed(ckpt__file *file);

/* CKPT_ERR_UNSUPPORTED, naming the scheme, if none serves the path or can write to it. */
int ckpt__backend_of(const char *path, const ckpt__backend **out);
int ckpt__backend_to_write(const char *path, const ckpt__backend **out);

/* NULL if none serves the path. Leaves the message alone. */
const ckpt__backend *ckpt__find_backend(const char *path);

/* `facts` is NULL if they would cost another call. A name that is not one segment is skipped. */
int ckpt__listing_add(ckpt__listing *listing, const char *name, const ckpt__facts *facts);
