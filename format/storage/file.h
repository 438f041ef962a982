/* Open files on any backend: whole transfers, with retries, and errors that name the path. */
#pragma once

#include "base/bytes.h"
#include "base/parallel.h"
#include "format/storage/facts.h"

/* Zeroed, it is closed. Threads may share one for reading and writing. */
typedef struct ckpt__file {
    char *path;
    uint64_t size; /* when it was opened to read */
    ckpt__version version;
    bool writable;
    size_t alignment; /* of batches, in the file and in memory; at most CKPT__BLOCK */

    const struct ckpt__backend *backend;
    void *state; /* the backend's */
} ckpt__file;

/* How a backend is best used. */
typedef struct ckpt__traits {
    uint64_t write_unit; /* writes go out in multiples of this */
    uint64_t read_gap;   /* unwanted bytes that are cheaper to read than to skip */
    uint32_t in_flight;  /* how many transfers to keep waiting, beyond the threads that compute */
    bool remote;         /* every operation costs a round trip */
} ckpt__traits;

/* A remote transfer this small waits for round trips and not for bytes, so it keeps more in flight.
 */
enum {
    CKPT__SMALL_TRANSFER = 32 << 20,
    CKPT__SMALL_FACTOR = 3
};

/* Small reads of a remote file share requests if each starts at most this far past the last. */
enum {
    CKPT__READ_AHEAD_GAP = 16 << 10
};

/* The file system's, if no backend serves the path. */
ckpt__traits ckpt__traits_of(const char *path);

/* The trait alone, which is quick. The path may be NULL. */
bool ckpt__is_remote(const char *path);

/* Opens a regular file to read. CKPT_ERR_NOT_FOUND if there is none, and CKPT_ERR_FORMAT if it is
 * something else, such as a pipe, on which this does not wait. */
int ckpt__file_open(ckpt__file *file, const char *path);

/* Opens a file that should have this size and, unless it is NULL, this version. CKPT_ERR_DAMAGED if
 * it is missing or differs. A backend may save a request by leaving that to the first read. */
int ckpt__file_open_known(ckpt__file *file, const char *path, uint64_t size, const char *version);

/* Asks storage, now and past any cache, whether the file is there with this size. */
int ckpt__file_confirm(const char *path, uint64_t size);

/* Fails as ckpt__file_open_known() does for a file that has these facts, or is missing (NULL). */
int ckpt__file_check(const char *path, const ckpt__facts *found, uint64_t size,
                     const char *version);

/* CKPT_ERR_DAMAGED if the file ends first. */
int ckpt__file_read(const ckpt__file *file, void *bytes, size_t size, uint64_t offset);

typedef struct ckpt__byte_range {
    uint64_t offset, size;
} ckpt__byte_range;

typedef CKPT_VECTOR(ckpt__byte_range) ckpt__byte_ranges;

/* Announces small reads that would otherwise wait for one round trip each. A remote file fetches
 * the ranges all at once, and keeps up to CKPT__SMALL_TRANSFER bytes of them until it is closed.
 * Ranges may overlap, or pass the file's end. It sorts and changes them. */
int ckpt__file_preload(const ckpt__file *file, ckpt__byte_range *ranges, size_t count);

/* Whether reading a range means a long wait, so that it is best read as one batch. */
bool ckpt__file_is_cold(const ckpt__file *file, uint64_t offset, uint64_t size);

/* Gives up the worker's core while it waits. `bytes` and `offset` must be multiples of the file's
 * alignment, and there must be room to round `size` up to one. */
int ckpt__file_read_batch(const ckpt__file *file, ckpt__worker *worker, void *bytes, size_t size,
                          uint64_t offset);

/* Keeps programs that lock files, as the HDF5 library does, from writing this one while it is open.
 * CKPT_ERR_IO if one is. Does nothing where there are no locks. */
int ckpt__file_exclude_writers(const ckpt__file *file);

/* For a file that is open only during one call: the child of a fork does not get it. A file that is
 * being written is so from the start. */
void ckpt__file_withhold_from_forks(const ckpt__file *file);

/* Reads a whole file, and puts an uncounted zero byte after it. CKPT_ERR_LIMIT past `limit`. */
int ckpt__file_load(const char *path, uint64_t limit, ckpt__buffer *out);

/* The same, with the facts of the version that was read, or of an earlier one. */
int ckpt__file_load_examined(const char *path, uint64_t limit, ckpt__buffer *out,
                             ckpt__facts *facts);

/* How a new file's tensors will be written. */
typedef enum ckpt__batching {
    CKPT__NO_BATCHES,
    CKPT__SCATTERED_BATCHES, /* among plain writes */
    CKPT__PLACED_BATCHES,    /* first, and side by side up to `size` */
    CKPT__APPENDED_BATCHES   /* the same, but compressed, so that they end sooner */
} ckpt__batching;

typedef struct ckpt__new_file {
    const char *path;
    uint64_t size; /* roughly the most that it will have; 0 if that is small */
    ckpt__batching batching;
    ckpt__job *job; /* may be NULL without batches; it must outlast the file */
    bool replace;   /* only where there is no rename: finishing may replace a file */

    /* Optional. It is set if finishing fails, but the file may have appeared, or may yet. */
    bool *in_doubt;
} ckpt__new_file;

/* Makes a new file to write. CKPT_ERR_EXISTS, now or when it is finished, if there is one.
 *
 * An object store sends a stretch of the file once it has all of it, and holds it in memory until
 * then. So write no byte twice, write roughly from front to back, and leave few gaps open at a
 * time. What is never written is zero. */
int ckpt__file_create_as(ckpt__file *file, const ckpt__new_file *plan);

/* The same, for a small file. */
int ckpt__file_create(ckpt__file *file, const char *path);

/* Makes a local file to write and read in TMPDIR, or else /var/tmp. It has no name, and goes when
 * closed. */
int ckpt__file_create_unnamed(ckpt__file *file);

/* The same, in this local folder. */
int ckpt__file_create_unnamed_in(ckpt__file *file, const char *folder);

int ckpt__file_write(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset);

enum {
    CKPT__BLOCK = 64 << 10
};

typedef struct ckpt__batch {
    unsigned char *bytes; /* equal to `offset` modulo the file's alignment */
    size_t size;
    uint64_t offset;
    uint64_t plain_size; /* if it is appended: its size before compression */
} ckpt__batch;

/* Gives up the worker's core while it waits. Unless batches are scattered, the backend may write to
 * CKPT__BLOCK bytes of memory on either side of one. */
int ckpt__file_write_batch(const ckpt__file *file, ckpt__worker *worker, ckpt__batch batch);

/* Call when placed or appended batches have reached their `end`, before any plain write. */
int ckpt__file_end_batches(const ckpt__file *file, uint64_t end);

/* Makes a file that was written durable, and closes it, also on failure. */
int ckpt__file_finish(ckpt__file *file);

/* Leaves the message alone. An unfinished file is abandoned; the caller discards its name. */
void ckpt__file_close(ckpt__file *file);

/* Makes a new file with these contents, and finishes it. The caller discards it on failure. */
int ckpt__file_store(const char *path, const void *bytes, size_t size);
int ckpt__file_store_as(ckpt__new_file plan, const void *bytes, size_t size);
