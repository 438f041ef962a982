/* Open files: whole transfers, with retries, and errors that name the path. */
#pragma once

#include "base/bytes.h"

/* Zeroed, it is closed. Threads may share one for reading and writing. */
typedef struct ckpt__file {
    char *path;
    int fd;
    int direct_fd; /* bypasses the page cache; -1 until ckpt__file_allow_direct() finds it can */
    _Atomic bool direct_refused;
    bool writable;
    _Atomic uint64_t reserved;
    uint64_t size, modified; /* when it was opened; the time is in nanoseconds */
} ckpt__file;

/* Opens a regular file to read. CKPT_ERR_NOT_FOUND if there is none, and CKPT_ERR_FORMAT if it is
 * something else, such as a pipe, on which this does not wait. */
int ckpt__file_open(ckpt__file *file, const char *path);

/* Makes a new file to write. CKPT_ERR_EXISTS if there is one. */
int ckpt__file_create(ckpt__file *file, const char *path);

/* Makes a file to write and read in TMPDIR, or else /var/tmp. It has no name, and goes when closed.
 */
int ckpt__file_create_unnamed(ckpt__file *file);

/* CKPT_ERR_DAMAGED if the file ends first. */
int ckpt__file_read(const ckpt__file *file, void *bytes, size_t size, uint64_t offset);
int ckpt__file_write(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset);

/* A sync that failed must never be tried again: the second would succeed, with the bytes lost. */
int ckpt__file_sync(const ckpt__file *file);

/* Syncs and closes a file that was written. */
int ckpt__file_finish(ckpt__file *file);
void ckpt__file_close(ckpt__file *file);

/* Reads a whole file, and puts an uncounted zero byte after it. CKPT_ERR_LIMIT past `limit`. */
int ckpt__file_load(const char *path, uint64_t limit, ckpt__buffer *out);

/* Makes a new file with these contents, and syncs it. The caller removes it on failure. */
int ckpt__file_store(const char *path, const void *bytes, size_t size);

/* Direct I/O. Where the file system refuses it, these are the plain transfers above. */

/* Direct transfers start and end on multiples of this, in the file and in memory. */
size_t ckpt__direct_unit(void);

enum {
    CKPT__BLOCK = 64 << 10 /* a multiple of the unit; writes on multiples of this are the fastest */
};

void ckpt__file_allow_direct(ckpt__file *file);

/* Direct writes into space that a file does not have yet wait for each other. This gives it the
 * space up to `end`, and at most `ahead` more if it had too little. Where it fails, writes are only
 * slower.
 */
void ckpt__file_reserve(ckpt__file *file, uint64_t end, uint64_t ahead);

/* Gives back what was reserved past `size`, once no write is under way. */
int ckpt__file_trim(ckpt__file *file, uint64_t size);

/* `bytes` and `offset` must be equal modulo the unit. The ragged ends go through the cache. */
int ckpt__file_write_direct(ckpt__file *file, const void *bytes, size_t size, uint64_t offset);

/* `bytes` and `offset` must be multiples of the unit, and there must be room to round `size` up. */
int ckpt__file_read_direct(ckpt__file *file, void *bytes, size_t size, uint64_t offset);

/* Whether most of a range is in the page cache; true if there is no telling. */
bool ckpt__file_is_cached(const ckpt__file *file, uint64_t offset, uint64_t size);
