/* The data files of a remote DCP checkpoint. Asking for each one's size, and for each value that is
 * not a tensor, would cost a round trip after the last one's. So they are all opened at once. */
#pragma once

#include "base/index.h"
#include "format/foreign/pickle/pickle.h"
#include "format/storage/file.h"

/* Zeroed, it is empty. */
typedef struct ckpt__dcp_files {
    ckpt__index names;
    CKPT_VECTOR(struct ckpt__dcp_file) files;
} ckpt__dcp_files;

/* Opens the files that the metadata's `storage_data` names, and preloads the values in them. It
 * skips what is invalid or missing, for the caller to report, and does nothing on a file system. */
int ckpt__dcp_files_open(ckpt__dcp_files *files, const char *folder, ckpt__pickles *pickles,
                         const ckpt__pickled *storage_data);

/* NULL if it is not open. */
const ckpt__file *ckpt__dcp_files_find(const ckpt__dcp_files *files, const char *name);

void ckpt__dcp_files_clear(ckpt__dcp_files *files);
