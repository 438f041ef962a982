/* A zip archive in one of our files, so that libzip does all its I/O through them. */
#pragma once

#include "format/storage/file.h"

#include <zip.h>

enum {
    CKPT__ARCHIVE_TAIL = 66 << 10 /* covers the end, in which libzip looks for the directory */
};

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct ckpt__archive {
    zip_t *zip;
    const ckpt__file *file;
    const unsigned char *bytes; /* in place of a file */
    uint64_t start;             /* in the file */
    uint64_t position, size;
    bool writing;
    bool locating;            /* the next read of one byte only notes its place */
    ckpt__byte_ranges *noted; /* if set, every read only notes its place there */
    ckpt__buffer pending;     /* what was written up to `position`, but is not yet in the file */
    ckpt__error error; /* the first failure in a callback, which says more than libzip would */
    zip_error_t zip_error;
} ckpt__archive;

/* Reads the archive in a file, or starts one if the file is for writing. */
int ckpt__archive_open(ckpt__archive *archive, const ckpt__file *file);

/* These read an archive that is a part of a file, and one that is in memory. */
int ckpt__archive_open_within(ckpt__archive *archive, const ckpt__file *file, uint64_t start,
                              uint64_t size);
int ckpt__archive_open_memory(ckpt__archive *archive, const void *bytes, size_t size);

/* Call before going through the members, each of which has a header in a place of its own. */
int ckpt__archive_preload_headers(const ckpt__archive *archive);

int ckpt__archive_describe(ckpt__archive *archive, uint64_t index, zip_stat_t *member);

/* Fails after a call to libzip did, with `error` or else the archive's own. */
int ckpt__archive_fail(ckpt__archive *archive, zip_error_t *error);

/* For callbacks: keeps a failure and gives -1, or gives `result`. */
zip_int64_t ckpt__archive_answer(ckpt__archive *archive, int status, zip_int64_t result);

/* Where the bytes of a member that is not empty start in the file. It reads none of them, and
 * checks that they are stored or deflated, and fit the archive. */
int ckpt__archive_locate(ckpt__archive *archive, const zip_stat_t *member, uint64_t *offset);

/* Reads the first bytes of a member's contents. */
int ckpt__archive_peek(ckpt__archive *archive, uint64_t member, void *out, size_t size);

/* Pulls the members' contents, and writes all of the archive. The caller syncs the file. */
int ckpt__archive_finish(ckpt__archive *archive);
void ckpt__archive_clear(ckpt__archive *archive);
