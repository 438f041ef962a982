#include "format/storage/disk/early_sync.h"

#include "format/storage/disk/disk.h"

enum {
    LARGEST_SAVE = 512 << 20
};

/* During a longer save the disk empties its cache by itself, and syncs get in its way. A worker on
 * its own has nobody to go on while it syncs. */
bool ckpt__early_sync_pays(uint64_t save_bytes, const ckpt__worker *worker)
{
    return save_bytes <= LARGEST_SAVE && worker->team;
}

void ckpt__early_sync_begin_write(ckpt__early_sync *sync)
{
    sync->busy++;
}

int ckpt__early_sync_end_write(ckpt__early_sync *sync, const ckpt__file *file, size_t size)
{
    unsigned idle = 0;
    sync->unsynced += size;
    sync->busy--;
    if (sync->unsynced < CKPT__EARLY_SYNC_BYTES ||
        !atomic_compare_exchange_strong(&sync->busy, &idle, 1))
        return CKPT_OK;
    sync->unsynced = 0;
    int status = ckpt__disk_sync(file);
    sync->busy--;
    return status;
}
