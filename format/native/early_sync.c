#include "format/native/early_sync.h"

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
    int status = ckpt__file_sync(file);
    sync->busy--;
    return status;
}
