#include "format/storage/disk/early_sync.h"

#include "format/storage/disk/disk.h"
#include "format/storage/sys.h"

enum {
    LARGEST_SAVE = 512 << 20
};

/* On these a sync is a round trip, and may send the whole file again, as gcsfuse does. The numbers
 * are those of statfs(2); no one header has them all. */
static const uint32_t distant_file_systems[] = {
    0x65735546, /* FUSE, and virtiofs */
    0x00006969, /* NFS */
    0x0000517b, /* SMB */
    0xfe534d42, /* SMB2 */
    0xff534d42, /* CIFS */
    0x01021997, /* 9P */
    0x00c36400, /* Ceph */
    0x5346414f, /* OpenAFS */
    0x6b414653, /* kAFS */
    0x73757245, /* Coda */
    0x0bd00bd0, /* Lustre */
    0x47504653, /* GPFS */
    0x19830326, /* BeeGFS */
    0x20030528, /* OrangeFS */
    0xaad7aaea, /* PanFS */
    0x18031977, /* WekaFS */
    0x01161970, /* GFS2 */
    0x7461636f, /* OCFS2 */
    0x786f4256, /* VirtualBox's shared folders */
};

static bool is_local(int fd)
{
    struct statfs about;
    if (ckpt__sys_fstatfs(fd, &about) != 0)
        return false;
    for (size_t i = 0; i < CKPT_COUNT(distant_file_systems); i++)
        if ((uint32_t)about.f_type == distant_file_systems[i])
            return false;
    return true;
}

/* During a longer save the disk empties its cache by itself, and syncs get in its way. */
bool ckpt__early_sync_pays(int fd, uint64_t save_bytes)
{
    return save_bytes <= LARGEST_SAVE && is_local(fd);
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
