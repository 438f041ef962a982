/* Syncs a file in the moments when its writers leave the disk idle, so that the sync at its end has
 * less to wait for. Where the disk is the limit, those moments are rare, and so are these syncs. */
#pragma once

#include "format/storage/file.h"

#include <stdatomic.h>

enum {
    CKPT__EARLY_SYNC_BYTES = 6 << 20 /* the least that is worth a sync */
};

/* It starts zeroed, and the writers of one file share it. */
typedef struct ckpt__early_sync {
    atomic_uint busy; /* writes and syncs under way */
    _Atomic uint64_t unsynced;
} ckpt__early_sync;

/* Whether the writes to this file, in a save of this many bytes in all its files, should be
 * bracketed with the next two. */
bool ckpt__early_sync_pays(int fd, uint64_t save_bytes);

void ckpt__early_sync_begin_write(ckpt__early_sync *sync);

/* May sync. If that fails the file is lost, whatever a later sync says. */
int ckpt__early_sync_end_write(ckpt__early_sync *sync, const ckpt__file *file, size_t size);
