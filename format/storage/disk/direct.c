/* Moving large batches at the disk's own speed: direct I/O, whole blocks, reserved space and early
 * syncs. */
#include "format/storage/disk/disk.h"

#include "format/storage/sys.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#ifndef O_DIRECT
#define O_DIRECT 0
#endif

enum {
    SMALLEST_DIRECT = 256 << 10,
    FIRST_RESERVED = 32 << 20,
    LONGEST_ALIGNED_EXTENT = 32 << 20,
    VERY_LONG_EXTENT = 256 << 20
};

size_t ckpt__direct_unit(void)
{
    /* A whole page, so that direct and cached writes never share one. */
    return (size_t)CKPT_MAX(sysconf(_SC_PAGESIZE), 4096);
}

static void allow_direct(const ckpt__file *file)
{
    ckpt__disk_file *disk = file->state;
    int error, flags = (file->writable ? O_WRONLY : O_RDONLY) | O_DIRECT;
    if (disk->direct_fd >= 0 || disk->direct_refused)
        return;
    bool withhold = ckpt__descriptor_is_withheld(disk->fd);
    CKPT_RETRY(error, disk->direct_fd = ckpt__descriptor_open(file->path, flags, withhold));
    disk->direct_refused = error != 0;
}

/* Ext4 starts an extent on a multiple of its size if that is a power of two, up to 32 MiB; and very
 * long ones have groups of blocks to themselves. Others start anywhere, which would keep the file's
 * blocks from matching the disk's. */
static uint64_t next_extent(uint64_t left)
{
    if (left >= VERY_LONG_EXTENT)
        return left / LONGEST_ALIGNED_EXTENT * LONGEST_ALIGNED_EXTENT;
    return CKPT_MIN(UINT64_C(1) << (63 - __builtin_clzll(left)), LONGEST_ALIGNED_EXTENT);
}

void ckpt__disk_reserve(ckpt__disk_file *disk, uint64_t end, uint64_t ahead)
{
    uint64_t start = disk->reserved;
    struct rlimit largest;
    if (start >= end || getrlimit(RLIMIT_FSIZE, &largest) != 0)
        return;
    /* Each call waits for the writes under way, so a few short extents are not worth having early.
     */
    uint64_t odd = (end + ahead - start) % LONGEST_ALIGNED_EXTENT;
    if (odd <= ahead)
        ahead -= odd;
    /* Asking for more than `ulimit -f` allows raises SIGXFSZ, even if the file never needs it. */
    end = CKPT_MIN(ckpt__round_up(end + ahead, CKPT__BLOCK), largest.rlim_cur);
    if (start >= end || !atomic_compare_exchange_strong(&disk->reserved, &start, end))
        return;
    for (uint64_t size; start < end; start += size)
        if (ckpt__sys_fallocate(disk->fd, (off_t)start, (off_t)(size = next_extent(end - start))))
            return;
}

/* Guesses that the rest will shrink as this batch did. A wrong guess takes space from other
 * writers until the file is trimmed, so it is kept in proportion to what has been written. */
static void reserve_ahead(ckpt__disk_file *disk, ckpt__batch batch)
{
    uint64_t end = batch.offset + batch.size;
    uint64_t left = atomic_fetch_sub(&disk->plain_left, batch.plain_size) - batch.plain_size;
    double guess = (double)left * (double)batch.size / (double)batch.plain_size;
    uint64_t most = CKPT_MAX(end / 8, FIRST_RESERVED);
    ckpt__disk_reserve(disk, end, (uint64_t)CKPT_MIN(guess, (double)most));
}

/* Transfers whole units for as long as that works, and leaves the rest to a plain transfer. */
static int transfer_direct(const ckpt__file *file, char *bytes, size_t size, uint64_t offset,
                           size_t *done)
{
    ckpt__disk_file *disk = file->state;
    size_t unit = ckpt__direct_unit();
    for (*done = 0; *done < size && *done % unit == 0;) {
        if (disk->direct_fd < 0 || disk->direct_refused)
            break;
        off_t at = (off_t)(offset + *done);
        ssize_t moved = file->writable
                            ? ckpt__sys_pwrite(disk->direct_fd, bytes + *done, size - *done, at)
                            : ckpt__sys_pread(disk->direct_fd, bytes + *done, size - *done, at);
        if (moved == 0)
            break;
        if (moved > 0)
            *done += (size_t)moved;
        else if (errno == EINVAL || errno == EOPNOTSUPP)
            disk->direct_refused = true;
        else if (errno != EINTR)
            return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot %s %s",
                                    file->writable ? "write" : "read", file->path);
    }
    return CKPT_OK;
}

/* The ragged ends go through the cache. */
static int write_direct(const ckpt__file *file, const void *bytes, size_t size, uint64_t offset)
{
    size_t unit = ckpt__direct_unit(), done;
    size_t head = CKPT_MIN(ckpt__round_up(offset, unit) - offset, size);
    char *middle = (char *)bytes + head;
    CKPT_TRY(transfer_direct(file, middle, (size - head) / unit * unit, offset + head, &done));
    CKPT_TRY(ckpt__file_write(file, bytes, head, offset));
    return ckpt__file_write(file, middle + done, size - head - done, offset + head + done);
}

void ckpt__disk_plan_batches(ckpt__file *file, const ckpt__new_file *plan)
{
    ckpt__disk_file *disk = file->state;
    if (plan->batching == CKPT__NO_BATCHES || plan->job->buffered_io ||
        plan->size < SMALLEST_DIRECT)
        return;
    file->alignment = ckpt__direct_unit();
    disk->batching = plan->batching;
    disk->syncs_early = ckpt__early_sync_pays(disk->fd, CKPT_MAX(plan->size, plan->job->total));
    disk->plain_left = plan->size;
    allow_direct(file);
    if (plan->batching == CKPT__PLACED_BATCHES)
        ckpt__disk_reserve(disk, plan->size, 0);
}

static int write_blocks(const ckpt__file *file, const ckpt__worker *worker, ckpt__range range)
{
    ckpt__disk_file *disk = file->state;
    /* A worker on its own has nobody to go on while it syncs. */
    if (!disk->syncs_early || !worker->team)
        return write_direct(file, range.bytes, range.size, range.offset);
    ckpt__early_sync_begin_write(&disk->early_sync);
    CKPT_TRY(write_direct(file, range.bytes, range.size, range.offset));
    return ckpt__early_sync_end_write(&disk->early_sync, file, range.size);
}

int ckpt__disk_write_batch(const ckpt__file *file, ckpt__worker *worker, ckpt__batch batch)
{
    ckpt__disk_file *disk = file->state;
    ckpt__range range = {batch.bytes, batch.size, batch.offset};
    bool scattered = disk->batching == CKPT__SCATTERED_BATCHES;
    bool in_blocks = disk->batching != CKPT__NO_BATCHES && !scattered;
    if (scattered && batch.size < SMALLEST_DIRECT)
        return ckpt__file_write(file, batch.bytes, batch.size, batch.offset);
    if (disk->batching == CKPT__APPENDED_BATCHES && batch.plain_size > 0)
        reserve_ahead(disk, batch);
    if (in_blocks)
        CKPT_TRY(ckpt__block_writer_add(&disk->blocks, &range));
    ckpt__worker_yield(worker);
    int status = in_blocks   ? write_blocks(file, worker, range)
                 : scattered ? write_direct(file, range.bytes, range.size, range.offset)
                             : ckpt__file_write(file, range.bytes, range.size, range.offset);
    ckpt__worker_resume(worker);
    return status;
}

/* Also gives back what was reserved past the end. */
int ckpt__disk_end_batches(const ckpt__file *file, uint64_t end)
{
    ckpt__disk_file *disk = file->state;
    int error = 0;
    CKPT_TRY(ckpt__block_writer_finish(&disk->blocks, file, end));
    if (disk->reserved > end)
        CKPT_RETRY(error, ckpt__sys_ftruncate(disk->fd, (off_t)end));
    return error ? ckpt__fail_errno(CKPT_ERR_IO, error, "cannot set the size of %s", file->path)
                 : CKPT_OK;
}

int ckpt__disk_read_batch(const ckpt__file *file, ckpt__worker *worker, void *bytes, size_t size,
                          uint64_t offset)
{
    size_t done;
    if (!worker->job->buffered_io)
        allow_direct(file);
    CKPT_TRY(
        transfer_direct(file, bytes, ckpt__round_up(size, ckpt__direct_unit()), offset, &done));
    done = CKPT_MIN(done, size);
    return ckpt__file_read(file, (char *)bytes + done, size - done, offset + done);
}

bool ckpt__disk_is_cold(const ckpt__file *file, uint64_t offset, uint64_t size)
{
    return size > SMALLEST_DIRECT && !ckpt__disk_is_cached(file, offset, size);
}
