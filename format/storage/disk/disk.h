/* The file system's backend. Its operations are those of backend.h. */
#pragma once

#include "format/storage/backend.h"
#include "format/storage/disk/block_writer.h"
#include "format/storage/disk/early_sync.h"

#include <errno.h>
#include <sys/stat.h>

/* Yields 0, or the errno of a call that failed for another reason than a signal. */
#define CKPT_RETRY(error, call)                                                                    \
    do                                                                                             \
        (error) = (call) < 0 ? errno : 0;                                                          \
    while ((error) == EINTR)

/* Whether the system tells which of a file's pages are cached. */
enum {
    CKPT__RESIDENCE_UNTRIED,
    CKPT__RESIDENCE_SHOWN,
    CKPT__RESIDENCE_HIDDEN
};

/* The state of an open file. */
typedef struct ckpt__disk_file {
    int fd;
    int direct_fd; /* bypasses the page cache; -1 until it is wanted, and if that is refused */
    _Atomic bool direct_refused;
    atomic_int residence;

    ckpt__batching batching;
    bool syncs_early;
    _Atomic uint64_t plain_left; /* of appended batches that are yet to come */
    _Atomic uint64_t reserved;
    ckpt__block_writer blocks;
    ckpt__early_sync early_sync;
} ckpt__disk_file;

/* descriptors.c. One that is withheld is of no use in the child of a fork, and keeps no file there.
 */
int ckpt__descriptor_open(const char *path, int flags, bool withhold);
int ckpt__descriptor_close(int fd);
void ckpt__descriptor_withhold(int fd);
bool ckpt__descriptor_is_withheld(int fd);

/* names.c */
void ckpt__disk_describe(const struct stat *about, ckpt__facts *out);
int ckpt__disk_examine(const char *path, bool follow_link, ckpt__facts *out);
int ckpt__disk_resolve(const char *path, char **out);
int ckpt__disk_list(const char *path, ckpt__listing *out);
int ckpt__disk_remove(const char *path);
int ckpt__disk_rename(const char *from, const char *to, bool replace);
int ckpt__disk_link(const char *from, const char *to);
int ckpt__disk_make_folder(const char *path, size_t *made);
void ckpt__disk_unmake_folder(const char *path, size_t made);
int ckpt__disk_sync_folder(const char *path);
int ckpt__disk_sync_above(const char *path, size_t levels);

/* file.c. A sync that failed must never be tried again: the second would succeed, with the bytes
 * lost. */
int ckpt__disk_sync(const ckpt__file *file);

/* page_cache.c. Whether most of a range, of more than a page, is there. False if there is no
 * telling. */
bool ckpt__disk_is_cached(const ckpt__file *file, uint64_t offset, uint64_t size);

/* direct.c. Where the file system refuses direct I/O, batches are plain transfers. */

/* Direct transfers start and end on multiples of this, in the file and in memory. */
size_t ckpt__direct_unit(void);
void ckpt__disk_plan_batches(ckpt__file *file, const ckpt__new_file *plan);
int ckpt__disk_write_batch(const ckpt__file *file, ckpt__worker *worker, ckpt__batch batch);
int ckpt__disk_end_batches(const ckpt__file *file, uint64_t end);
bool ckpt__disk_is_cold(const ckpt__file *file, uint64_t offset, uint64_t size);
int ckpt__disk_read_batch(const ckpt__file *file, ckpt__worker *worker, void *bytes, size_t size,
                          uint64_t offset);

/* Direct writes into space that a file does not have yet wait for each other. This gives it the
 * space up to `end`, and at most `ahead` more if it had too little. Where it fails, writes are only
 * slower. */
void ckpt__disk_reserve(ckpt__disk_file *disk, uint64_t end, uint64_t ahead);
