/* Finding out whether a range of a file is in the page cache. */
#include "format/storage/disk/disk.h"

#include "base/clock.h"
#include "format/storage/sys.h"

#include <sys/mman.h>

enum {
    MOST_PAGES = 256,
    PROBES = 4,
    FAR_PAST_THE_END = 1 << 30 /* further than any large page of the cache reaches */
};

/* How many of the pages mincore() calls resident; all of them if it fails. */
static size_t count_resident(const ckpt__disk_file *disk, uint64_t first, size_t pages)
{
    unsigned char resident[MOST_PAGES] = {0};
    size_t page = ckpt__direct_unit(), count = 0;
    void *map = ckpt__sys_mmap(disk->fd, (off_t)(first * page), pages * page);
    if (map == MAP_FAILED)
        return pages;
    bool known = mincore(map, pages * page, resident) == 0;
    munmap(map, pages * page);
    for (size_t i = 0; i < pages; i++)
        count += resident[i] & 1;
    return known ? count : pages;
}

/* Of a file that the caller neither owns nor may write, Linux calls every page resident, even one
 * that cannot exist. */
static bool is_residence_hidden(const ckpt__file *file)
{
    ckpt__disk_file *disk = file->state;
    if (disk->residence == CKPT__RESIDENCE_UNTRIED) {
        uint64_t beyond = (file->size + FAR_PAST_THE_END) / ckpt__direct_unit();
        disk->residence =
            count_resident(disk, beyond, 1) ? CKPT__RESIDENCE_HIDDEN : CKPT__RESIDENCE_SHOWN;
    }
    return disk->residence == CKPT__RESIDENCE_HIDDEN;
}

/* A read that does not wait may still start to fetch its page. So the places vary, or one restore
 * would mislead the next. */
static bool reads_at_once(const ckpt__disk_file *disk, uint64_t offset, uint64_t size)
{
    uint64_t part = size / PROBES, skip = (uint64_t)(ckpt__seconds() * 1e9) * 4099 % part;
    unsigned char byte;
    for (uint64_t i = PROBES; i-- > 0;)
        if (ckpt__sys_pread_cached(disk->fd, &byte, 1, (off_t)(offset + i * part + skip)) != 1)
            return false;
    return true;
}

bool ckpt__disk_is_cached(const ckpt__file *file, uint64_t offset, uint64_t size)
{
    const ckpt__disk_file *disk = file->state;
    if (disk->residence != CKPT__RESIDENCE_HIDDEN) {
        size_t page = ckpt__direct_unit(), pages = CKPT_MIN(size / page + 1, MOST_PAGES);
        /* The end of the range, which the read-ahead of an earlier one is least likely to reach. */
        size_t resident = count_resident(disk, (offset + size) / page + 1 - pages, pages);
        if (resident < pages || !is_residence_hidden(file))
            return 2 * resident > pages;
    }
    return reads_at_once(disk, offset, size);
}
